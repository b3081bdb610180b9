//! What one scan says about its sensor, and where that is at odds with the model or the parameters.

use std::{array, f64::consts::FRAC_PI_2};

use nalgebra::Vector3;

use super::{
    Setup, beams,
    ground::{Attitude, Ground},
    intensity::Distribution,
    mount::Mount,
};
use crate::cloud::Cloud;

/// A scan with fewer returns is too sparse to conclude that something is wrong.
const FEWEST_RETURNS: usize = 1000;
/// Half of a lidar's points lie within some tens of metres of their middle.
const WIDEST_SPREAD: f32 = 200.0;
const FARTHEST_MIDDLE: f32 = 100.0;
/// A road's own camber and grade give up to half of this, in radians.
const MOST_TILT: f64 = 0.1;
const MOST_HEIGHT_ERROR: f64 = 0.25;
/// Of the fewest that the model saw. A beam that hits nothing may go uncounted.
const FEWEST_BEAMS_SHARE: f64 = 0.75;

/// A reason to expect poor labels.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// With its cure, in words.
    pub text: String,
    /// The sensor's parameters that cure it, by their last name.
    pub settings: Vec<(&'static str, f64)>,
}

/// The first usable scan, measured.
#[derive(Debug, Clone, PartialEq)]
pub struct Survey {
    pub(super) ground: Option<Ground>,
    /// Points that are neither NaN, infinite nor all zeros, nor nearer than `range.min`.
    pub returns: usize,
    /// Of a spinning lidar.
    pub beams: Option<usize>,
    /// Metres from the origin, of the middle return.
    pub median_range: f32,
    /// Of the field that holds intensity.
    pub intensity: Option<Distribution>,
    /// The `intensity_max` that the values suggest, where their scale is unknown.
    pub suggested_intensity_max: Option<f64>,
    /// Empty if the sensor suits the model.
    pub findings: Vec<Finding>,
}

impl Survey {
    /// Metres above the ground, whatever the sensor's attitude.
    pub fn height(&self) -> Option<f64> {
        self.ground.map(|ground| ground.height)
    }

    /// Radians that the ground still slopes after the mount's own angles.
    pub fn tilt(&self) -> Option<f64> {
        self.ground.as_ref().map(Ground::tilt)
    }

    /// The height, if it can be used with the mount as it is.
    pub(super) fn usable_height(&self) -> Option<f64> {
        self.ground.filter(|ground| ground.attitude == Attitude::Level).map(|ground| ground.height)
    }

    /// `None` if the scan shows too little.
    pub(super) fn of(cloud: &Cloud, mount: &Mount, setup: &Setup) -> Option<Self> {
        let mut beyond_min = setup.range.in_units_of(mount.scale);
        beyond_min.max = f32::MAX.into();
        let returns: Vec<_> = cloud.positions().filter(|&at| beyond_min.contains(at)).collect();
        let mut points: Vec<_> = returns.iter().copied().map(mount.turn()).collect();
        let enough = points.len() >= FEWEST_RETURNS;

        let middle = array::from_fn(|axis| median(points.iter().map(|point| point[axis])));
        let spread = median(points.iter().map(|&point| distance(point, middle)));
        let mut inspector = Inspector { mount, setup, findings: Vec::new() };
        if enough && spread > WIDEST_SPREAD {
            let problem = format!(
                "the cloud is {:.0} units wide, so it seems to be in millimetres",
                2.0 * spread
            );
            inspector.suggest(problem, vec![("scale", mount.scale / 1e3)]);
            points.as_flattened_mut().iter_mut().for_each(|axis| *axis /= 1e3);
        }
        let median_range = median(points.iter().map(|&point| distance(point, [0.0; 3])));
        let ground = Ground::under(&points);
        if !enough && ground.is_none_or(|ground| ground.attitude != Attitude::Level) {
            return None;
        }

        let beams = beams::count(cloud, &returns);
        if inspector.findings.is_empty() && median_range > FARTHEST_MIDDLE.max(3.0 * spread) {
            inspector.advise(format!(
                "the points lie {median_range:.0} m from the origin, so they seem to be in map \
                 coordinates; give clouds in the sensor's or the vehicle's frame"
            ));
        } else {
            inspector.judge_ground(ground);
            inspector.judge_range(median_range);
        }
        inspector.judge_beams(beams);
        Some(Self {
            ground,
            returns: returns.len(),
            beams,
            median_range,
            intensity: None,
            suggested_intensity_max: None,
            findings: inspector.findings,
        })
    }
}

fn distance(from: [f32; 3], to: [f32; 3]) -> f32 {
    (Vector3::from(from) - Vector3::from(to)).norm()
}

fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<_> = values.collect();
    match values.len() {
        0 => 0.0,
        count => *values.select_nth_unstable_by(count / 2, f32::total_cmp).1,
    }
}

struct Inspector<'a> {
    mount: &'a Mount,
    setup: &'a Setup,
    findings: Vec<Finding>,
}

impl Inspector<'_> {
    fn advise(&mut self, text: String) {
        self.findings.push(Finding { text, settings: Vec::new() });
    }

    fn suggest(&mut self, problem: String, settings: Vec<(&'static str, f64)>) {
        let group = &self.setup.group;
        let words: Vec<_> =
            settings.iter().map(|(name, value)| format!("{group}.{name}: {value}")).collect();
        self.findings
            .push(Finding { text: format!("{problem}; set {}", words.join(", ")), settings });
    }

    fn remount(&mut self, problem: String, settings: Vec<(&'static str, f64)>) {
        match &self.setup.ground_frame {
            Some(frame) => self.advise(format!(
                "{problem}; check the static transforms, and that {frame:?} lies on the ground"
            )),
            None => self.suggest(problem, settings),
        }
    }

    fn judge_ground(&mut self, ground: Option<Ground>) {
        let Some(ground) = ground else {
            if self.mount.height.is_none() {
                let (own, group) = (self.setup.encoding.sensor_height, &self.setup.group);
                self.advise(format!(
                    "found no ground, so using the model's height of {own} m; set {group}.height, \
                     and {group}.roll and {group}.pitch if the sensor is not level"
                ));
            }
            return;
        };
        let up = self.mount.rotation.inverse() * ground.up;
        let rounded = |radians: f64| (radians * 1e3).round() / 1e3 + 0.0;
        let mut mount = vec![
            ("height", ground.height),
            ("roll", rounded(up.y.atan2(up.z))),
            ("pitch", rounded(-up.x.atan2(up.y.hypot(up.z)))),
        ];
        let problem = match (ground.attitude, self.mount.height) {
            (Attitude::UpsideDown, _) => "the sensor seems to be upside down".into(),
            (Attitude::Optical, _) => {
                mount.push(("yaw", rounded(-FRAC_PI_2)));
                "the cloud seems to be in a camera's optical frame".into()
            }
            (attitude, _) if attitude == Attitude::Tilted || ground.tilt() > MOST_TILT => {
                format!("the sensor seems to be tilted by {:.2} rad", ground.tilt())
            }
            (_, Some(height)) if (height - ground.height).abs() > MOST_HEIGHT_ERROR => {
                mount.truncate(1);
                format!("the ground lies {} m below the sensor, not {height:.3} m", ground.height)
            }
            _ => return,
        };
        self.remount(problem, mount);
    }

    fn judge_range(&mut self, median_range: f32) {
        let max = self.setup.range.max;
        if f64::from(median_range) > max {
            self.advise(format!("most returns lie beyond range.max ({max} m); raise it"));
        }
    }

    fn judge_beams(&mut self, beams: Option<usize>) {
        if let (Some(beams), Some([fewest, _])) = (beams, self.setup.encoding.beams)
            && (beams as f64) < FEWEST_BEAMS_SHARE * f64::from(fewest)
        {
            self.advise(format!(
                "the sensor has {beams} beams, and the model never saw fewer than {fewest}; use a \
                 model that was trained on a sensor like this"
            ));
        }
    }
}

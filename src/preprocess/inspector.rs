//! Compares a scan's survey with the model and the parameters, and says what to set.

use std::f64::consts::FRAC_PI_2;

use super::{
    Expectations, Extrinsics,
    ground::{Attitude, Ground},
    height::{MAX_ERROR, MeasuredHeight},
    survey::{MAX_TILT, Survey},
};
use crate::{
    config::Lidar,
    finding::{Finding, Subject},
};

/// A share of the fewest beams that the model saw. A beam that hits nothing may go uncounted.
const MIN_BEAMS_SHARE: f64 = 0.75;
/// A height from a view of fewer sectors can be far off.
const MIN_SECTORS: usize = 3;
/// Traffic can hide the ground for a moment.
const MAX_SCANS_WITHOUT_GROUND: usize = 4;

pub struct Inspector<'a> {
    pub survey: &'a Survey,
    pub lidar: Lidar<'a>,
    pub expected: Expectations,
    pub extrinsics: Extrinsics,
    /// Declared, or from tf.
    pub given_height: Option<f64>,
    pub measured: &'a MeasuredHeight,
    pub scans_without_ground: usize,
}

impl Inspector<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let place = match self.origin() {
            Some(origin) => vec![Some(origin)],
            None => vec![self.ground(), self.range()],
        };
        [self.units()].into_iter().chain(place).chain([self.beams()]).flatten().collect()
    }

    fn units(&self) -> Option<Finding> {
        let width = self.survey.millimetres?;
        let problem =
            format!("the cloud is {width:.0} units wide, so it seems to be in millimetres");
        Some(self.suggest(Subject::Units, problem, vec![("scale", self.extrinsics.scale / 1e3)]))
    }

    fn origin(&self) -> Option<Finding> {
        let text = format!(
            "the points lie {:.0} m from the origin, so they seem to be in map coordinates; give \
             clouds in the sensor's or the vehicle's frame",
            self.survey.median_range
        );
        self.survey.is_far_from_origin.then(|| Finding::new(Subject::Origin, text))
    }

    fn ground(&self) -> Option<Finding> {
        let Some(ground) = self.survey.ground else { return self.no_ground() };
        if self.measured.outweighs(&ground) && ground.attitude == Attitude::Level {
            return None;
        }
        self.attitude(&ground).or_else(|| self.height(&ground)).or_else(|| self.narrow_view())
    }

    fn no_ground(&self) -> Option<Finding> {
        let group = self.lidar.group();
        let fallback = match (self.given_height, self.measured.metres()) {
            (None, None) => format!("the model's height of {} m", self.expected.default_height),
            (None, Some(height)) if self.scans_without_ground > MAX_SCANS_WITHOUT_GROUND => {
                format!("the last measured height of {height} m")
            }
            _ => return None,
        };
        let angles = format!(", and {group}.roll and {group}.pitch if the sensor is not level");
        let angles = if self.survey.is_room { "" } else { &angles };
        let text = format!("found no ground, so using {fallback}; set {group}.height{angles}");
        Some(Finding::new(Subject::NoGround, text))
    }

    fn attitude(&self, ground: &Ground) -> Option<Finding> {
        let up = self.extrinsics.mount.rotation.inverse() * ground.up;
        let rounded = |radians: f64| (radians * 1e3).round() / 1e3 + 0.0;
        let mut mount = vec![
            ("height", ground.height),
            ("roll", rounded(up.y.atan2(up.z))),
            ("pitch", rounded(-up.x.atan2(up.y.hypot(up.z)))),
        ];
        let problem = match ground.attitude {
            Attitude::Level if ground.tilt() <= MAX_TILT => return None,
            Attitude::Level | Attitude::Tilted => {
                format!("the sensor seems to be tilted by {:.2} rad", ground.tilt())
            }
            Attitude::UpsideDown => "the sensor seems to be upside down".into(),
            Attitude::OnItsSide => "the sensor seems to lie on its side".into(),
            Attitude::Optical => {
                mount.push(("yaw", rounded(-FRAC_PI_2)));
                "the cloud seems to be in a camera's optical frame".into()
            }
        };
        Some(self.remount(Subject::Attitude, problem, mount))
    }

    fn height(&self, ground: &Ground) -> Option<Finding> {
        let in_use = self.given_height.or(self.measured.metres())?;
        if (in_use - ground.height).abs() <= MAX_ERROR {
            return None;
        }
        let mut problem =
            format!("the ground lies {} m below the sensor, not {in_use:.3} m", ground.height);
        if self.given_height.is_none() {
            problem += " as measured before, and is measured again if that lasts";
        }
        Some(self.remount(Subject::Height, problem, vec![("height", ground.height)]))
    }

    fn narrow_view(&self) -> Option<Finding> {
        let height = self.measured.metres().filter(|_| self.survey.sectors < MIN_SECTORS)?;
        let text = format!(
            "the view is too narrow to be sure of the measured height of {height} m; set {}.height",
            self.lidar.group()
        );
        Some(Finding::new(Subject::NarrowView, text))
    }

    fn range(&self) -> Option<Finding> {
        let max = self.lidar.config.range.max;
        let text = format!("most returns lie beyond range.max ({max} m); raise it");
        (f64::from(self.survey.median_range) > max).then(|| Finding::new(Subject::Range, text))
    }

    fn beams(&self) -> Option<Finding> {
        let (beams, fewest) = self.survey.beams.zip(self.expected.fewest_beams)?;
        let text = format!(
            "the sensor has {beams} beams, and the model never saw fewer than {fewest}; use a \
             model that was trained on a sensor like this"
        );
        ((beams as f64) < MIN_BEAMS_SHARE * f64::from(fewest))
            .then(|| Finding::new(Subject::Beams, text))
    }

    fn suggest(
        &self,
        subject: Subject,
        problem: String,
        settings: Vec<(&'static str, f64)>,
    ) -> Finding {
        let group = self.lidar.group();
        let words: Vec<_> =
            settings.iter().map(|(name, value)| format!("{group}.{name}: {value}")).collect();
        Finding { subject, text: format!("{problem}; set {}", words.join(", ")), settings }
    }

    fn remount(
        &self,
        subject: Subject,
        problem: String,
        settings: Vec<(&'static str, f64)>,
    ) -> Finding {
        match &self.lidar.config.ground_frame {
            Some(frame) => Finding::new(
                subject,
                format!("{problem}; check the transforms, and that {frame:?} lies on the ground"),
            ),
            None => self.suggest(subject, problem, settings),
        }
    }
}

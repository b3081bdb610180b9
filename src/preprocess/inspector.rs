//! Finds what only a person can mend: what the parameters or tf say, and the scans contradict.

use nalgebra::UnitQuaternion;

use super::{
    Expectations,
    mount::{Given, Ground, MAX_ERROR_M, Survey},
};
use crate::{
    config::Lidar,
    finding::{Finding, Subject},
    frame::CloudFrame,
};

/// A share of the fewest beams that the model saw. A beam that hits nothing may go uncounted.
const MIN_BEAMS_SHARE: f64 = 0.75;
/// Radians by which a road may slope against a mount that is declared rightly.
const MAX_DECLARED_TILT: f64 = 0.1;

pub struct Inspector<'a> {
    pub survey: &'a Survey,
    pub lidar: Lidar<'a>,
    pub expected: Expectations,
    pub given: &'a Given,
    /// The measured rotation that is in use.
    pub levelling: UnitQuaternion<f64>,
    /// Of the survey frame, if that is known.
    pub height: Option<f64>,
    pub is_from_tf: bool,
}

impl Inspector<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        if let Some(only) = self.units().or_else(|| self.origin()) {
            return vec![only];
        }
        let ground = match &self.survey.ground {
            Some(ground) => {
                self.attitude(ground).or_else(|| self.height(ground)).or_else(|| self.doubt(ground))
            }
            None => self.no_ground(),
        };
        [ground.or_else(|| self.overruled_tf()), self.range(), self.beams()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn units(&self) -> Option<Finding> {
        let text = format!(
            "the cloud seems to be in millimetres or centimetres; set {}.scale: auto",
            self.lidar.group()
        );
        self.survey.seems_in_millimetres.then(|| Finding::new(Subject::Units, text))
    }

    fn origin(&self) -> Option<Finding> {
        let text = format!(
            "the points lie {:.0} m from the origin, so they seem to be in map coordinates; name \
             their frame odom or map, and publish base_link in it on tf",
            self.survey.median_range
        );
        self.survey.is_far_from_origin.then(|| Finding::new(Subject::Origin, text))
    }

    fn no_ground(&self) -> Option<Finding> {
        let (problem, sensor) =
            ("found no ground that is surely the floor, so nothing is free", self.lidar.sensor);
        self.height.is_none().then(|| match sensor.roll.or(sensor.pitch) {
            Some(_) => {
                let problem = format!("{problem}, as when the mount's angles are wrong");
                self.remount(Subject::NoGround, problem, &["roll", "pitch"])
            }
            None => {
                let cure = format!(
                    "publish the lidar's transform to base_footprint, or set {0}.height, {0}.roll and {0}.pitch",
                    self.lidar.group()
                );
                Finding::new(Subject::NoGround, format!("{problem}; {cure}"))
            }
        })
    }

    fn attitude(&self, ground: &Ground) -> Option<Finding> {
        let tilt = ground.tilt_after(&self.levelling);
        let is_fixed = !self.given.is_tilt_open
            || self.lidar.sensor.roll.or(self.lidar.sensor.pitch).is_some();
        let problem = format!("the ground is tilted by {tilt:.2} rad against the mount");
        (is_fixed && tilt > MAX_DECLARED_TILT)
            .then(|| self.remount(Subject::Attitude, problem, &["roll", "pitch"]))
    }

    fn doubt(&self, ground: &Ground) -> Option<Finding> {
        let text = format!(
            "the only ground in view is {} m below the sensor and tilted by {:.2} rad, which does not \
             fit the lidar's transform, so nothing is free until driving shows that it is the \
             robot's own; correct that transform, or set {}.height",
            ground.height,
            ground.tilt_after(&self.levelling),
            self.lidar.group()
        );
        self.height.is_none().then(|| Finding::new(Subject::NoGround, text))
    }

    fn overruled_tf(&self) -> Option<Finding> {
        let text = format!(
            "the ground is tilted by {:.2} rad against the lidar's transform, so the mount is \
             levelled by the ground; correct that transform",
            self.levelling.angle()
        );
        (self.is_from_tf && self.levelling.angle() > 0.0)
            .then(|| Finding::new(Subject::Attitude, text))
    }

    fn height(&self, ground: &Ground) -> Option<Finding> {
        let in_use = self.given.base_height.and(self.height)?;
        let problem =
            format!("the ground lies {} m below the sensor, not {in_use:.3} m", ground.height);
        ((in_use - ground.height).abs() > MAX_ERROR_M)
            .then(|| self.remount(Subject::Height, problem, &["height"]))
    }

    fn range(&self) -> Option<Finding> {
        let max = self.lidar.config.range.max;
        let text =
            format!("most returns lie beyond range.max ({max} m), and get no label; raise it");
        (f64::from(self.survey.median_range) > max).then(|| Finding::new(Subject::Range, text))
    }

    /// In the open the upper beams meet nothing, and only half of them are counted.
    fn beams(&self) -> Option<Finding> {
        let (beams, fewest) = self.survey.beams.zip(self.expected.fewest_beams)?;
        // Rings cannot be counted from any other place.
        (self.given.cloud_frame == CloudFrame::Lidar).then_some(())?;
        let text = format!(
            "the sensor has {beams} beams, and the model never saw fewer than {fewest}; use a \
             model that was trained on a sensor like this"
        );
        let most = if self.survey.sees_upwards { beams } else { 2 * beams };
        ((most as f64) < MIN_BEAMS_SHARE * f64::from(fewest))
            .then(|| Finding::new(Subject::Beams, text))
    }

    fn remount(&self, subject: Subject, problem: String, names: &[&str]) -> Finding {
        let settings: Vec<_> =
            names.iter().map(|name| format!("{}.{name}: auto", self.lidar.group())).collect();
        let cure = match self.lidar.config.ground_frame.name() {
            Some(frame) => format!("check the transforms, and that {frame:?} lies on the ground"),
            None => format!("set {}", settings.join(", ")),
        };
        Finding::new(subject, format!("{problem}; {cure}"))
    }
}

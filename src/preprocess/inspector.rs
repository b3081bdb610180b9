//! Finds the problems that only the user can fix, mostly where the scans contradict the parameters
//! or tf.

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

/// A lidar gets a warning if it has less than this share of the fewest beams in the model's
/// training data. The margin allows for beams that hit nothing, and so are not counted.
const MIN_BEAMS_SHARE: f64 = 0.75;
/// The largest tilt of the road relative to a correctly declared mount, in radians.
const MAX_DECLARED_TILT: f64 = 0.1;

pub struct Inspector<'a> {
    pub survey: &'a Survey,
    pub lidar: Lidar<'a>,
    pub expected: Expectations,
    pub given: &'a Given,
    /// The measured rotation that is in use.
    pub levelling: UnitQuaternion<f64>,
    /// The height of the survey frame above the ground in metres, if it is known.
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
            "the points lie about {:.0} m from the origin, so they seem to be in map coordinates; \
             give the points in the lidar's own frame, or name their frame odom or map and publish \
             the pose of base_link in that frame on tf",
            self.survey.median_range
        );
        self.survey.is_far_from_origin.then(|| Finding::new(Subject::Origin, text))
    }

    fn no_ground(&self) -> Option<Finding> {
        if self.height.is_some() {
            return None;
        }
        let problem =
            "no surface in the scan is clearly the ground, so no grid cell is marked as free";
        let sensor = self.lidar.sensor;
        if self.given.cloud_frame == CloudFrame::World {
            return Some(self.remount(Subject::NoGround, problem.into(), &[]));
        }
        if sensor.roll.or(sensor.pitch).is_some() {
            let problem = format!("{problem}, and the mount's roll or pitch may be wrong");
            return Some(self.remount(Subject::NoGround, problem, &["roll", "pitch"]));
        }
        let group = self.lidar.group();
        let text = format!(
            "{problem}; set {group}.height, {group}.roll and {group}.pitch, or publish the \
             transform from base_footprint to the lidar on tf"
        );
        Some(Finding::new(Subject::NoGround, text))
    }

    fn attitude(&self, ground: &Ground) -> Option<Finding> {
        let tilt = ground.tilt_after(&self.levelling);
        let is_fixed = !self.given.is_tilt_open
            || self.lidar.sensor.roll.or(self.lidar.sensor.pitch).is_some();
        let problem = format!("the ground is tilted by {tilt:.2} rad relative to the given mount");
        (is_fixed && tilt > MAX_DECLARED_TILT)
            .then(|| self.remount(Subject::Attitude, problem, &["roll", "pitch"]))
    }

    fn doubt(&self, ground: &Ground) -> Option<Finding> {
        let text = format!(
            "the only ground in view is {} m below the sensor and tilted by {:.2} rad, which does \
             not match the lidar's mount, so no grid cell is marked as free until driving shows \
             that the robot is on this ground; correct the lidar's transform, or set {}.height",
            ground.height,
            ground.tilt_after(&self.levelling),
            self.lidar.group()
        );
        self.height.is_none().then(|| Finding::new(Subject::NoGround, text))
    }

    fn overruled_tf(&self) -> Option<Finding> {
        let text = format!(
            "the ground is tilted by {:.2} rad relative to the lidar's transform on tf, so the \
             measured roll and pitch are used instead; correct that transform",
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
        let text = format!(
            "most returns lie beyond range.max ({max} m), so they get no label; raise range.max"
        );
        (f64::from(self.survey.median_range) > max).then(|| Finding::new(Subject::Range, text))
    }

    /// Warns if the lidar has far fewer beams than the model was trained on.
    fn beams(&self) -> Option<Finding> {
        let (beams, fewest) = self.survey.beams.zip(self.expected.fewest_beams)?;
        // The count is reliable only for a cloud in the lidar's own frame.
        if self.given.cloud_frame != CloudFrame::Lidar {
            return None;
        }
        let text = format!(
            "the sensor has {beams} beams, but the model was not trained on sensors with fewer \
             than {fewest}; use a model that was trained on a similar sensor"
        );
        // In the open, the upper beams hit nothing, so only half of the beams are counted.
        let most = if self.survey.sees_upwards { beams } else { 2 * beams };
        ((most as f64) < MIN_BEAMS_SHARE * f64::from(fewest))
            .then(|| Finding::new(Subject::Beams, text))
    }

    /// A finding whose cure is to let the scans determine the mount parameters in `names`.
    fn remount(&self, subject: Subject, problem: String, names: &[&str]) -> Finding {
        let settings: Vec<_> =
            names.iter().map(|name| format!("{}.{name}: auto", self.lidar.group())).collect();
        let cure = match self.lidar.config.ground_frame.name() {
            Some(frame) => {
                format!("check the transforms, and that ground_frame {frame:?} lies on the ground")
            }
            // The mount's parameters do not apply to a cloud in a world frame.
            None if self.given.cloud_frame == CloudFrame::World => {
                "check the pose of base_link on tf, or give the points in the lidar's own frame"
                    .into()
            }
            None => format!("set {}", settings.join(", ")),
        };
        Finding::new(subject, format!("{problem}; {cure}"))
    }
}

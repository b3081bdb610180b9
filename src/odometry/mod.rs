//! Estimates the vehicle's motion by registering each frame against a local map of the earlier
//! frames.

mod deskew_trial;
mod estimate;
mod given;
mod lift;
mod local_map;
mod localizer;
mod plane;
mod registration;
mod sampling;
mod search;
mod standstill;
mod support;
#[cfg(test)]
mod tests;

use nalgebra::Translation3;

pub use self::estimate::{Estimate, Velocity};
use self::{
    deskew_trial::DeskewTrial,
    lift::Lift,
    localizer::{Localizer, Located, Scenery},
    sampling::{Sampler, View},
};
use crate::{
    config::Config,
    frame::{Motion, Points, Pose, PoseStatus, Prediction},
    network::Category,
};

/// A deskewed sweep does not fit raw sweeps that have more skew than this.
const MAX_HARMLESS_SKEW_M: f64 = 0.1;

/// The odometry's result for one frame.
pub struct Outcome {
    pub motion: Motion,
    /// The pose and velocity, if the pose is known.
    pub estimate: Option<Estimate>,
    /// The error of the given odometry's step, if that step was clearly wrong.
    pub given_error: Option<Pose>,
    /// Whether the pose was known earlier, and is unknown in this frame.
    pub has_lost_track: bool,
}

impl Outcome {
    /// The outcome for a frame that is processed without odometry.
    pub fn alone() -> Self {
        Self { motion: Motion::alone(), estimate: None, given_error: None, has_lost_track: false }
    }
}

#[derive(Default)]
pub struct Odometry {
    localizer: Localizer,
    deskew_trial: DeskewTrial,
    lift: Lift,
    /// The transform from the registration frame to the vehicle's frame on tf. The registration
    /// frame is the level frame of the first scan. It does not change when the ground is measured
    /// again.
    registered_to_vehicle: Option<Pose>,
    last: Option<Motion>,
    was_deskewed: bool,
    /// Whether any frame has been localized relative to an earlier frame.
    has_had_pose: bool,
    has_had_given: bool,
}

impl Odometry {
    pub fn predict(&self) -> Prediction {
        let has_pose = self.last.is_some_and(|last| last.status != PoseStatus::Unknown);
        Prediction {
            velocity: self.localizer.velocity().filter(|_| has_pose),
            are_clouds_deskewed: self.deskew_trial.are_clouds_deskewed(),
        }
    }

    /// Processes one frame. `category_of` returns the category of a row of `points`. `to_vehicle`
    /// transforms the points to the vehicle's frame on tf.
    pub fn update(
        &mut self,
        points: &Points,
        category_of: impl Fn(usize) -> Category,
        to_vehicle: &Pose,
        config: &Config,
    ) -> Outcome {
        let registered_to_vehicle = *self.registered_to_vehicle.get_or_insert(*to_vehicle);
        // A sweep is registered at its middle time. There, a wrong velocity distorts the sweep but
        // does not shift it, so the error is not fed back into the next velocity.
        let to_registered = registered_to_vehicle.inv_mul(to_vehicle) * points.to_middle;
        let sampler = Sampler { frame: points, category_of, to_registered: to_registered.cast() };
        let view = sampler.view();
        let given = points.given_pose.map(|pose| pose * to_registered.inverse());
        let mut located = self.locate(points, (&view, &|| sampler.scenery()), given, config);
        if located.status == PoseStatus::Known && self.deskew_trial.update(&view, &located.pose) {
            tracing::info!("the clouds are already deskewed, so deskewing is turned off");
            self.localizer.forget_map();
            located.status = PoseStatus::Skipped;
        }

        let pose = located.pose * to_registered;
        let motion = self.motion_at(pose, &located, points, config);
        self.last = Some(motion);
        let estimate = motion.is_known().then(|| {
            let (pose, velocity) =
                (pose * to_vehicle.inverse(), self.localizer.measured_velocity());
            Estimate::new(pose, &located.covariance, velocity, &registered_to_vehicle)
        });
        let in_vehicle_frame = |error: Pose| to_registered.inv_mul(&error) * to_registered;
        Outcome {
            motion,
            estimate,
            given_error: located.given_error.map(in_vehicle_frame),
            has_lost_track: self.has_had_pose && motion.status == PoseStatus::Unknown,
        }
    }

    /// Forgets all earlier frames. If there was a given odometry, it is still expected.
    pub fn restart(&mut self) {
        *self = Self { has_had_given: self.has_had_given, ..Self::default() };
    }

    /// Prepares for a different given odometry. sparseg's own odometry frame is not affected.
    pub fn forget_given(&mut self) {
        self.localizer.forget_given();
    }

    fn locate(
        &mut self,
        points: &Points,
        (view, scenery): (&View, Scenery),
        given: Option<Pose>,
        config: &Config,
    ) -> Located {
        if points.sweeps.iter().all(|sweep| sweep.is_stale) {
            return Located::new(self.localizer.pose(), PoseStatus::Skipped);
        }
        let is_deskewed = points.sweeps.iter().any(|sweep| !sweep.corrections.is_empty());
        let begins_to_deskew = is_deskewed && !self.was_deskewed;
        // While the velocity is known, a frame from a lidar without point times does not reset this
        // flag.
        self.was_deskewed = is_deskewed || (self.was_deskewed && self.predict().velocity.is_some());
        if self.last.is_none() {
            let vehicle = self.registered_to_vehicle.unwrap_or_default().inverse();
            let origin = Translation3::from(-vehicle.translation.vector);
            self.localizer.begin_at(given.unwrap_or(origin.into()));
        }
        if !config.lidar_odometry {
            self.localizer.follow_given_only(points.time, given)
        } else if begins_to_deskew && given.is_none() && view.skew() > MAX_HARMLESS_SKEW_M {
            self.localizer.restart_deskewed(view, points.time, &points.to_middle)
        } else {
            self.localizer.locate(view, scenery, points.time, given)
        }
    }

    fn motion_at(
        &mut self,
        pose: Pose,
        located: &Located,
        points: &Points,
        config: &Config,
    ) -> Motion {
        let mut step = match self.last {
            Some(last) if located.status != PoseStatus::Unknown => last.pose.inv_mul(&pose),
            _ => Pose::identity(),
        };
        let has_changed_floor =
            self.lift.take_rise_from(&mut step, &located.covariance, points.time, config);
        let in_odom = points.given_pose.or_else(|| self.localizer.in_given_frame(&pose));
        let is_known = located.status == PoseStatus::Known;
        self.has_had_pose |= is_known && !located.is_fresh_start;
        self.has_had_given |= points.given_pose.is_some();
        let expects_given = self.has_had_given || config.odom_frame.name().is_some();
        Motion {
            status: located.status,
            pose,
            step,
            is_fresh_start: located.is_fresh_start || has_changed_floor,
            in_odom,
            is_lost: (expects_given && points.given_pose.is_none())
                || (self.has_had_pose && !is_known),
        }
    }
}

//! The vehicle's own motion, from registering each frame against a local map of the earlier ones.

mod local_map;
mod motion;
mod plane;
mod registration;
mod sampling;
mod search;
#[cfg(test)]
mod tests;

use std::time::Duration;

use nalgebra::{Matrix6, Point3, Vector3};

use self::{
    local_map::LocalMap,
    registration::{Registration, register, unfixed_covariance},
    sampling::thin_out,
    search::search,
};
pub use self::{
    motion::{Motion, Velocity},
    sampling::still_points,
};
use crate::frame::{Pose, scaled};

/// How far the points may be from where the last velocity, or the given odometry, puts them.
const USUAL_ERROR_M: f32 = 0.3;
/// A pose with less `Registration::agreement` is wrong. With less than clear, another may be better.
const MIN_AGREEMENT: f32 = 0.5;
const CLEAR_AGREEMENT: f32 = 0.7;
/// After so many frames in a row with no pose, the map is given up.
const MAX_SKIPPED_FRAMES: u32 = 3;
/// Until a map has so many frames, it may be too thin to fix a pose. A frame that fits it then
/// goes in all the same, though its pose is not given out.
const YOUNG_MAP_FRAMES: u32 = 4;
/// The pose stays exactly as it was until the mean point has moved by this much.
const STANDSTILL_M: f64 = 0.01;
/// A lidar that stands still adds nothing new to the map after so many frames.
const MAPPED_FRAMES_AT_REST: u32 = 10;

/// The last frame that went into the map.
#[derive(Clone, Copy)]
struct Anchor {
    time: Duration,
    pose: Pose,
    /// The vehicle's pose by the given odometry.
    given: Option<Pose>,
    /// The step that led to it, and the seconds which that took.
    step: Option<(Pose, f64)>,
}

#[derive(Default)]
pub struct Odometry {
    map: LocalMap,
    anchor: Option<Anchor>,
    skipped_frames: u32,
    /// Those that have fitted the map.
    frames: u32,
    frames_at_rest: u32,
}

impl Odometry {
    /// `points` are in the vehicle's frame, and of nothing that may move. `given` is the vehicle's
    /// pose by any other odometry. Returns `None` if neither fixes the pose.
    pub fn update(
        &mut self,
        points: &[Vector3<f32>],
        time: Duration,
        given: Option<Pose>,
    ) -> Option<Motion> {
        let Some(anchor) = self.anchor else {
            let pose = Pose::identity();
            self.start_afresh(points, Anchor { time, pose, given, step: None });
            return Some(Motion { pose, covariance: Matrix6::zeros(), velocity: None });
        };
        if time <= anchor.time {
            return None;
        }
        let seconds = (time - anchor.time).as_secs_f64();
        let given_step = anchor.given.zip(given).map(|(before, now)| before.inv_mul(&now));
        let samples = thin_out(points);
        let found = self.locate(&samples, &anchor, seconds, given_step);
        let is_young = self.frames < YOUNG_MAP_FRAMES;
        let Some(found) = found.filter(|it| it.is_fixed || given_step.is_some() || is_young) else {
            let pose = anchor.pose * given_step.unwrap_or_default();
            self.skipped_frames += 1;
            // A map of one frame is no better than this frame, and may be the bad one.
            if self.skipped_frames >= MAX_SKIPPED_FRAMES || anchor.step.is_none() {
                self.start_afresh(points, Anchor { time, pose, given, step: None });
            }
            return given_step
                .map(|_| Motion::after(&anchor.pose, pose, seconds, unfixed_covariance()));
        };

        let measured = if given_step.is_some() { found.cautious_pose } else { found.pose };
        // Only the map can later make up for a slow creep that is held back here.
        let is_at_rest =
            found.is_fixed && mean_shift(&samples, &anchor.pose.inv_mul(&measured)) < STANDSTILL_M;
        self.add_to_map(points, &measured, is_at_rest);
        let pose = if is_at_rest { anchor.pose } else { measured };
        let step = Some((anchor.pose.inv_mul(&pose), seconds));
        (self.anchor, self.skipped_frames) = (Some(Anchor { time, pose, given, step }), 0);
        let is_known = found.is_fixed || given_step.is_some();
        is_known.then(|| Motion::after(&anchor.pose, pose, seconds, found.covariance))
    }

    fn add_to_map(&mut self, points: &[Vector3<f32>], pose: &Pose, is_at_rest: bool) {
        self.frames = self.frames.saturating_add(1);
        self.frames_at_rest = if is_at_rest { self.frames_at_rest.saturating_add(1) } else { 0 };
        if self.frames_at_rest <= MAPPED_FRAMES_AT_REST {
            self.map.add(points, pose);
        }
    }

    /// From the given step, or else the last velocity. If that does not fit, it searches.
    fn locate(
        &self,
        samples: &[Vector3<f32>],
        anchor: &Anchor,
        seconds: f64,
        given_step: Option<Pose>,
    ) -> Option<Registration> {
        let steady_step = anchor.step.map(|(step, took)| scaled(&step, seconds / took));
        let from = |step: Pose| register(&self.map, samples, anchor.pose * step, USUAL_ERROR_M);
        let mut best = given_step.or(steady_step).map(from);
        if best.as_ref().is_none_or(|found| found.agreement < CLEAR_AGREEMENT) {
            // Among so many starts, one may fit another place halfway by chance.
            let other = search(&self.map, samples, &anchor.pose)
                .filter(|found| found.agreement >= CLEAR_AGREEMENT)
                .filter(|found| found.is_fixed || best.is_none());
            best = other.into_iter().chain(best).max_by(|a, b| a.score.total_cmp(&b.score));
        }
        best.filter(|found| found.agreement >= MIN_AGREEMENT)
    }

    fn start_afresh(&mut self, points: &[Vector3<f32>], anchor: Anchor) {
        *self = Self { anchor: Some(anchor), ..Self::default() };
        self.map.add(points, &anchor.pose);
    }
}

/// The root of the mean square of how far `step` moves the points.
fn mean_shift(points: &[Vector3<f32>], step: &Pose) -> f64 {
    let squared_shift = |point: &Vector3<f32>| {
        let point = Point3::from(point.cast());
        (step * point - point).norm_squared()
    };
    (points.iter().map(squared_shift).sum::<f64>() / points.len() as f64).sqrt()
}

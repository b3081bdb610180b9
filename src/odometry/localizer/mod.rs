//! Localizes each frame in the local map, and detects when that fails.

mod guided;

use std::time::Duration;

use nalgebra::{Matrix6, Vector3};

use super::{
    given::Given,
    local_map::LocalMap,
    registration::{Registration, register, unfixed_covariance},
    sampling::{View, mean_shift},
    search::search,
    standstill::{STANDSTILL_M, Standstill},
    support::MIN_AGREEMENT,
};
use crate::frame::{Pose, PoseStatus, Twist};

/// The expected error of the initial guess, which comes from the last velocity or from the given
/// odometry.
const USUAL_ERROR_M: f32 = 0.3;
/// If `Registration::agreement` is below this threshold, another pose may fit better.
const CLEAR_AGREEMENT: f32 = 0.7;
/// After this many consecutive frames that cannot be localized, the map is discarded.
const MAX_MISFITS: u32 = 3;
/// A search is slow. After this many consecutive frames that fit nowhere, as with unrelated scans,
/// the search runs only once in this many frames.
const MAX_FAILED_SEARCHES: u32 = 5;
/// A map with fewer frames than this may be too sparse to constrain a pose. A frame that fits such
/// a map is still added to it, but its pose is not published.
const YOUNG_MAP_FRAMES: u32 = 4;
/// After this many frames, a lidar that stands still adds nothing new to the map.
const MAPPED_FRAMES_AT_REST: u32 = 10;
/// If the last velocity predicts a longer step than this, the vehicle cannot have stopped yet. The
/// standstill check is then skipped, because an object that keeps pace could mislead it.
const MAX_LAST_STEP_M: f64 = 0.05;
/// The shortest interval over which a velocity is measured. Frames of different lidars can be
/// closer in time, and the step between them is then mostly noise.
const MIN_VELOCITY_BASELINE_S: f64 = 0.02;

/// Computes the frame's `Sampler::scenery`. It is a callback because it is slow and seldom needed.
pub type Scenery<'a> = &'a dyn Fn() -> Vec<Vector3<f32>>;

pub struct Located {
    pub pose: Pose,
    pub status: PoseStatus,
    pub covariance: Matrix6<f64>,
    /// Whether this frame's pose has no known relation to the earlier frames.
    pub is_fresh_start: bool,
    /// The given odometry's pose relative to our pose, if the given pose was clearly wrong.
    pub given_error: Option<Pose>,
}

impl Located {
    pub fn new(pose: Pose, status: PoseStatus) -> Self {
        Self {
            pose,
            status,
            covariance: unfixed_covariance(),
            is_fresh_start: status == PoseStatus::Unknown,
            given_error: None,
        }
    }
}

#[derive(Default)]
pub struct Localizer {
    map: LocalMap,
    /// The pose and time of the last frame that was not skipped.
    pose: Pose,
    time: Option<Duration>,
    /// Whether `pose` was measured relative to an earlier frame.
    is_tracking: bool,
    /// The last velocity, and the interval over which it was measured, in seconds.
    velocity: Option<(Twist, f64)>,
    given: Option<Given>,
    standstill: Standstill,
    /// The number of consecutive frames that could not be localized.
    misfits: u32,
    /// The number of consecutive frames that did not fit the map at any pose.
    unmatched_frames: u32,
    frames_at_rest: u32,
    /// Whether the next frame begins a new map.
    is_map_invalid: bool,
}

impl Localizer {
    pub fn pose(&self) -> Pose {
        self.pose
    }

    pub fn velocity(&self) -> Option<Twist> {
        self.velocity.map(|(twist, _)| twist)
    }

    pub fn measured_velocity(&self) -> Option<(Twist, f64)> {
        self.velocity
    }

    /// Transforms `pose` to the given odometry's frame. Returns `None` until there has been a given
    /// pose.
    pub fn in_given_frame(&self, pose: &Pose) -> Option<Pose> {
        self.given.map(|given| given.to_their_frame(pose))
    }

    /// Sets the pose of the first frame.
    pub fn begin_at(&mut self, pose: Pose) {
        self.pose = pose;
    }

    pub fn forget_given(&mut self) {
        self.given = None;
    }

    pub fn forget_map(&mut self) {
        self.is_map_invalid = true;
    }

    /// Localizes one frame. `given` is the vehicle's pose from the given odometry, if there is one.
    pub fn locate(
        &mut self,
        view: &View,
        scenery: Scenery,
        time: Duration,
        given: Option<Pose>,
    ) -> Located {
        let mut located = match (self.given, given) {
            _ if self.time.is_none() => self.begin(view, scenery, time),
            _ if self.is_map_invalid => self.replace_invalid_map(view, time, given),
            (Some(last), Some(now)) => self.follow_given(view, time, last, &now),
            _ => self.follow_scans(view, scenery, time, given.is_some()),
        };
        if let Some(given) = given {
            located.status = PoseStatus::Known;
            self.given = Some(Given::after(self.given, time, located.pose, given));
        }
        located
    }

    /// Uses the given odometry unchanged, and does not register the scans.
    pub fn follow_given_only(&mut self, time: Duration, given: Option<Pose>) -> Located {
        self.is_map_invalid = true;
        let Some(given) = given else {
            let status =
                if self.given.is_some() { PoseStatus::Skipped } else { PoseStatus::Unknown };
            return Located::new(self.pose, status);
        };
        let is_fresh_start = self.given.is_none();
        self.move_to(self.given.map_or(self.pose, |last| last.to_our_frame(&given)), time);
        self.given = Some(Given::after(self.given, time, self.pose, given));
        Located { is_fresh_start, ..Located::new(self.pose, PoseStatus::Known) }
    }

    /// Starts a new map at the first deskewed frame, which would not match the distorted frames
    /// before it. `to_middle` transforms the vehicle's frame at the stamp to that frame in the
    /// middle of the sweep.
    pub fn restart_deskewed(&mut self, view: &View, time: Duration, to_middle: &Pose) -> Located {
        let pose = self.predicted_pose(time).unwrap_or(self.pose) * to_middle.inverse();
        self.pose = pose;
        self.time = Some(time);
        self.start_map(view);
        Located { is_fresh_start: true, ..Located::new(pose, PoseStatus::Skipped) }
    }

    /// Handles the first frame. Its pose counts as known if the frame, registered against itself,
    /// constrains all six directions.
    fn begin(&mut self, view: &View, scenery: Scenery, time: Duration) -> Located {
        self.start_afresh(view, time);
        let found = register(&self.map, &view.samples, self.pose, USUAL_ERROR_M);
        if !found.is_fixed() {
            self.standstill.check(&scenery());
        }
        let status = if found.is_fixed() { PoseStatus::Known } else { PoseStatus::Unknown };
        Located { is_fresh_start: true, ..Located::new(self.pose, status) }
    }

    fn replace_invalid_map(&mut self, view: &View, time: Duration, given: Option<Pose>) -> Located {
        let by_given = self.given.zip(given).map(|(last, now)| last.to_our_frame(&now));
        self.pose = by_given.or(self.predicted_pose(time)).unwrap_or(self.pose);
        self.time = Some(time);
        self.start_map(view);
        Located { is_fresh_start: true, ..Located::new(self.pose, PoseStatus::Skipped) }
    }

    /// Localizes a frame from the scan alone.
    fn follow_scans(
        &mut self,
        view: &View,
        scenery: Scenery,
        time: Duration,
        has_given: bool,
    ) -> Located {
        let found = self.register_unguided(&view.samples, time);
        self.unmatched_frames =
            if found.is_some() { 0 } else { self.unmatched_frames.wrapping_add(1) };
        if let Some(found) = found.as_ref().filter(|found| found.is_fixed()) {
            return self.accept(view, time, found.pose, found.covariance(), true);
        }
        let last_step = self.predicted_pose(time).map(|steady| self.pose.inv_mul(&steady));
        let was_driving = self.is_tracking
            && last_step.is_some_and(|step| step.translation.vector.norm() > MAX_LAST_STEP_M);
        if !was_driving && self.standstill.check(&scenery()) {
            let covariance = Matrix6::identity() * STANDSTILL_M * STANDSTILL_M;
            return self.accept(view, time, self.pose, covariance, true);
        }
        // A map that was restarted during the drive must be able to grow, and the velocity is still
        // valid.
        let is_young = self.map.scans() < YOUNG_MAP_FRAMES;
        if let Some(found) = found.as_ref().filter(|_| is_young && self.is_tracking && !has_given) {
            self.move_to(found.pose, time);
            self.map.add(&view.points, &found.pose);
            return Located::new(self.pose, PoseStatus::Skipped);
        }
        self.misfits = self.misfits.saturating_add(1);
        // If the given odometry returns, it can bridge a gap of any length, so the map is kept.
        let may_wait = self.given.is_some() || (self.is_tracking && self.misfits < MAX_MISFITS);
        if may_wait && !has_given {
            let guess = self.predicted_pose(time).filter(|_| self.misfits < MAX_MISFITS);
            return Located::new(guess.unwrap_or(self.pose), PoseStatus::Skipped);
        }
        if let Some(found) = found {
            // Even a rough velocity saves a search in the next frame.
            self.move_to(found.pose, time);
            self.is_tracking = false;
            if !is_young {
                self.map.clear();
            }
            self.map.add(&view.points, &found.pose);
        } else {
            self.start_afresh(view, time);
        }
        Located::new(self.pose, PoseStatus::Unknown)
    }

    /// Registers from the constant-velocity prediction, and searches if the fit is poor.
    fn register_unguided(&self, samples: &[Vector3<f32>], time: Duration) -> Option<Registration> {
        let from = |guess| register(&self.map, samples, guess, USUAL_ERROR_M);
        if self.unmatched_frames > MAX_FAILED_SEARCHES
            && !self.unmatched_frames.is_multiple_of(MAX_FAILED_SEARCHES)
        {
            return Some(from(self.pose)).filter(|found| found.agreement >= CLEAR_AGREEMENT);
        }
        let mut best = self.predicted_pose(time).map(from);
        if best.as_ref().is_none_or(|found| found.agreement < CLEAR_AGREEMENT) {
            // The search tries many poses, so one of them may partly fit by chance. Its result must
            // therefore pass a stricter test.
            let other = Some(search(&self.map, samples, &self.pose))
                .filter(|found| found.agreement >= CLEAR_AGREEMENT)
                .filter(|found| found.is_fixed() || best.is_none());
            best = other.into_iter().chain(best).max_by(|a, b| a.score.total_cmp(&b.score));
        }
        best.filter(|found| found.agreement >= MIN_AGREEMENT)
    }

    /// Moves to the `measured` pose, and updates the map.
    ///
    /// With `may_hold`, a tiny step is treated as noise, and the pose stays the same. If the
    /// vehicle is in fact creeping, only the map can recover that motion later. So pass true only
    /// if the scan constrains the pose, or if nothing indicates any motion.
    fn accept(
        &mut self,
        view: &View,
        time: Duration,
        measured: Pose,
        covariance: Matrix6<f64>,
        may_hold: bool,
    ) -> Located {
        if may_hold && mean_shift(&view.samples, &self.pose.inv_mul(&measured)) < STANDSTILL_M {
            self.frames_at_rest = self.frames_at_rest.saturating_add(1);
            self.move_to(self.pose, time);
        } else {
            self.frames_at_rest = 0;
            self.standstill = Standstill::default();
            self.move_to(measured, time);
        }
        if self.frames_at_rest <= MAPPED_FRAMES_AT_REST {
            self.map.add(&view.points, &measured);
        }
        self.misfits = 0;
        Located { covariance, ..Located::new(self.pose, PoseStatus::Known) }
    }

    fn move_to(&mut self, mut pose: Pose, time: Duration) {
        let seconds = self.seconds_to(time);
        if pose == self.pose {
            self.velocity =
                self.time.map(|_| (Twist::default(), seconds.max(MIN_VELOCITY_BASELINE_S)));
        } else if seconds >= MIN_VELOCITY_BASELINE_S {
            pose.rotation.renormalize();
            self.velocity = Some((Twist::of(&self.pose.inv_mul(&pose), seconds), seconds));
        }
        self.pose = pose;
        self.time = Some(time);
        self.is_tracking = true;
    }

    fn start_afresh(&mut self, view: &View, time: Duration) {
        self.time = Some(time);
        self.velocity = None;
        self.is_tracking = false;
        self.misfits = 0;
        self.start_map(view);
    }

    fn start_map(&mut self, view: &View) {
        self.map.clear();
        self.map.add(&view.points, &self.pose);
        self.frames_at_rest = 0;
        self.is_map_invalid = false;
    }

    /// The pose at `time`, if the vehicle keeps its last velocity.
    fn predicted_pose(&self, time: Duration) -> Option<Pose> {
        Some(self.pose * self.velocity()?.over(self.seconds_to(time)))
    }

    fn seconds_to(&self, time: Duration) -> f64 {
        self.time.map_or(0.0, |last| time.as_secs_f64() - last.as_secs_f64())
    }
}

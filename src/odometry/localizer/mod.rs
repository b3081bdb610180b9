//! Places each frame in the local map, and knows when it cannot.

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

/// How far the points may be from where the last velocity, or the given odometry, puts them.
const USUAL_ERROR_M: f32 = 0.3;
/// With less `Registration::agreement`, another pose may be better.
const CLEAR_AGREEMENT: f32 = 0.7;
/// After so many frames in a row that it cannot place, the map is given up.
const MAX_MISFITS: u32 = 3;
/// A search is slow. After so many in vain, as among unrelated scans, only one of so many frames has one.
const EAGER_SEARCHES: u32 = 5;
/// Until a map has so many frames, it may be too thin to fix a pose. A frame that fits it then
/// goes in all the same, though its pose is not given out.
const YOUNG_MAP_FRAMES: u32 = 4;
/// A lidar that stands still adds nothing new to the map after so many frames.
const MAPPED_FRAMES_AT_REST: u32 = 10;
/// A vehicle that made a longer step has not stopped since, whatever keeps pace with it.
const MAX_LAST_STEP_M: f64 = 0.05;
/// Frames of different lidars may be closer in time, and their step is then mostly noise.
const MIN_VELOCITY_BASELINE_S: f64 = 0.02;

/// Gives all points of the frame that stand on the ground. It is slow, and seldom needed.
pub type Scenery<'a> = &'a dyn Fn() -> Vec<Vector3<f32>>;

pub struct Located {
    pub pose: Pose,
    pub status: PoseStatus,
    pub covariance: Matrix6<f64>,
    /// Whether the earlier frames cannot be placed against this one.
    pub is_fresh_start: bool,
    /// From our pose to the one that the given odometry led to, if that was clearly wrong.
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
    /// Whether that pose was measured against an earlier frame.
    is_tracking: bool,
    /// With the seconds over which it was measured.
    velocity: Option<(Twist, f64)>,
    given: Option<Given>,
    standstill: Standstill,
    /// Frames in a row that were not placed, and those that fitted nowhere at all.
    misfits: u32,
    strangers: u32,
    frames_at_rest: u32,
    /// Whether the next frame begins a new map.
    is_map_spoilt: bool,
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

    /// `None` until there has been a given pose.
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
        self.is_map_spoilt = true;
    }

    /// `given` is the vehicle's pose by any other odometry.
    pub fn locate(
        &mut self,
        view: &View,
        scenery: Scenery,
        time: Duration,
        given: Option<Pose>,
    ) -> Located {
        let mut located = match (self.given, given) {
            _ if self.time.is_none() => self.begin(view, scenery, time),
            _ if self.is_map_spoilt => self.replace_spoilt_map(view, time, given),
            (Some(last), Some(now)) => self.follow_given(view, time, last, &now),
            _ => self.follow_scans(view, scenery, time, given.is_some()),
        };
        if let Some(given) = given {
            located.status = PoseStatus::Known;
            self.given = Some(Given::after(self.given, time, located.pose, given));
        }
        located
    }

    /// Takes the given odometry as it is, and does not look at the scans.
    pub fn believe(&mut self, time: Duration, given: Option<Pose>) -> Located {
        self.is_map_spoilt = true;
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

    /// For the first frame that is deskewed, which cannot be matched with the bent ones before it.
    /// `to_middle` leads from its stamp to the middle of its sweep.
    pub fn straighten(&mut self, view: &View, time: Duration, to_middle: &Pose) -> Located {
        let pose = self.steady_pose(time).unwrap_or(self.pose) * to_middle.inverse();
        (self.pose, self.time) = (pose, Some(time));
        self.start_map(view);
        Located { is_fresh_start: true, ..Located::new(pose, PoseStatus::Skipped) }
    }

    /// The first frame has a pose if it would fix the next one's.
    fn begin(&mut self, view: &View, scenery: Scenery, time: Duration) -> Located {
        self.start_afresh(view, time);
        let found = register(&self.map, &view.samples, self.pose, USUAL_ERROR_M);
        if !found.is_fixed() {
            self.standstill.check(&scenery());
        }
        let status = if found.is_fixed() { PoseStatus::Known } else { PoseStatus::Unknown };
        Located { is_fresh_start: true, ..Located::new(self.pose, status) }
    }

    fn replace_spoilt_map(&mut self, view: &View, time: Duration, given: Option<Pose>) -> Located {
        let by_given = self.given.zip(given).map(|(last, now)| last.to_our_frame(&now));
        self.pose = by_given.or(self.steady_pose(time)).unwrap_or(self.pose);
        self.time = Some(time);
        self.start_map(view);
        Located { is_fresh_start: true, ..Located::new(self.pose, PoseStatus::Skipped) }
    }

    /// With nothing but the scans to go by.
    fn follow_scans(
        &mut self,
        view: &View,
        scenery: Scenery,
        time: Duration,
        has_given: bool,
    ) -> Located {
        let found = self.register_unguided(&view.samples, time);
        self.strangers = if found.is_some() { 0 } else { self.strangers.wrapping_add(1) };
        if let Some(found) = found.as_ref().filter(|found| found.is_fixed()) {
            return self.accept(view, time, found.pose, found.covariance(), true);
        }
        let last_step = self.steady_pose(time).map(|steady| self.pose.inv_mul(&steady));
        let was_driving = self.is_tracking
            && last_step.is_some_and(|step| step.translation.vector.norm() > MAX_LAST_STEP_M);
        if !was_driving && self.standstill.check(&scenery()) {
            let covariance = Matrix6::identity() * STANDSTILL_M * STANDSTILL_M;
            return self.accept(view, time, self.pose, covariance, true);
        }
        // A map that was begun anew on the way must grow too, and the velocity still holds.
        let is_young = self.map.scans() < YOUNG_MAP_FRAMES;
        if let Some(found) = found.as_ref().filter(|_| is_young && self.is_tracking && !has_given) {
            self.move_to(found.pose, time);
            self.map.add(&view.points, &found.pose);
            return Located::new(self.pose, PoseStatus::Skipped);
        }
        self.misfits = self.misfits.saturating_add(1);
        // Odometry that comes back can bridge any gap, so the map waits for it.
        let may_wait = self.given.is_some() || (self.is_tracking && self.misfits < MAX_MISFITS);
        if may_wait && !has_given {
            let guess = self.steady_pose(time).filter(|_| self.misfits < MAX_MISFITS);
            return Located::new(guess.unwrap_or(self.pose), PoseStatus::Skipped);
        }
        if let Some(found) = found {
            // Even a rough velocity spares the next frame a search.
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

    /// From the last velocity. If that does not fit, it searches.
    fn register_unguided(&self, samples: &[Vector3<f32>], time: Duration) -> Option<Registration> {
        let from = |guess| register(&self.map, samples, guess, USUAL_ERROR_M);
        if self.strangers > EAGER_SEARCHES && !self.strangers.is_multiple_of(EAGER_SEARCHES) {
            return Some(from(self.pose)).filter(|found| found.agreement >= CLEAR_AGREEMENT);
        }
        let mut best = self.steady_pose(time).map(from);
        if best.as_ref().is_none_or(|found| found.agreement < CLEAR_AGREEMENT) {
            // Among so many starts, one may fit another place halfway by chance.
            let other = Some(search(&self.map, samples, &self.pose))
                .filter(|found| found.agreement >= CLEAR_AGREEMENT)
                .filter(|found| found.is_fixed() || best.is_none());
            best = other.into_iter().chain(best).max_by(|a, b| a.score.total_cmp(&b.score));
        }
        best.filter(|found| found.agreement >= MIN_AGREEMENT)
    }

    /// With `may_hold`, a tiny step is taken for noise. Only the map can later make up for a slow
    /// creep that is held back, so the scan must fix the pose, or nothing must say that it moves.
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
        (self.pose, self.time, self.is_tracking) = (pose, Some(time), true);
    }

    fn start_afresh(&mut self, view: &View, time: Duration) {
        (self.time, self.velocity) = (Some(time), None);
        (self.is_tracking, self.misfits) = (false, 0);
        self.start_map(view);
    }

    fn start_map(&mut self, view: &View) {
        self.map.clear();
        self.map.add(&view.points, &self.pose);
        (self.frames_at_rest, self.is_map_spoilt) = (0, false);
    }

    /// Where the last velocity leads.
    fn steady_pose(&self, time: Duration) -> Option<Pose> {
        Some(self.pose * self.velocity()?.over(self.seconds_to(time)))
    }

    fn seconds_to(&self, time: Duration) -> f64 {
        self.time.map_or(0.0, |last| time.as_secs_f64() - last.as_secs_f64())
    }
}

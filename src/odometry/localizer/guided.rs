//! Localizes a frame that has a pose from the given odometry. The scan corrects the given motion in
//! the directions that it constrains. In the other directions, the given motion is kept.

use std::time::Duration;

use super::{CLEAR_AGREEMENT, Localizer, Located, MAX_MISFITS, USUAL_ERROR_M};
use crate::{
    frame::{Pose, PoseStatus},
    odometry::{
        given::{Given, is_reachable},
        registration::{Registration, register},
        sampling::{View, mean_shift},
        search::search,
        support::MIN_AGREEMENT,
    },
};

/// One pose fits clearly better than another if its `Registration::score` is higher by this margin.
const CLEAR_LEAD: f32 = 0.5;
/// The largest error that wheel slip causes in a given step: a constant, plus a share of the step's
/// length.
const SLIP_M: f64 = 0.02;
const SLIP_SHARE: f64 = 0.1;
/// A given step is reported as wrong if its error exceeds these thresholds. The slip is added to
/// the threshold in metres.
const REPORTED_ERROR_M: f64 = 0.1;
const REPORTED_ERROR_RAD: f64 = 0.08;
/// A given step that is smaller than this is only a rounding error.
const NO_STEP_M: f64 = 1e-6;

impl Localizer {
    /// `now` is the current given pose, in the given odometry's frame.
    pub(super) fn follow_given(
        &mut self,
        view: &View,
        time: Duration,
        last: Given,
        now: &Pose,
    ) -> Located {
        let (given, steady) = (last.to_our_frame(now), self.predicted_pose(time));
        let is_possible = steady.is_none_or(|it| is_reachable(&it, &given, self.seconds_to(time)));
        let has_jumped = !is_possible && !last.continues_to(now, time);
        let (guess, mut found) = self.best_start(view, given, steady, has_jumped);
        let (slip, fits) = (self.slip_to(&guess), found.agreement >= MIN_AGREEMENT);
        let drags = found.drags_from(&guess, slip);
        if !drags.is_empty() {
            found = found.without(&drags, &self.map, guess, USUAL_ERROR_M);
        }

        let (pose, covariance) = (found.cautious_pose(&guess), found.covariance());
        let mut located = if fits && drags.is_empty() {
            let is_at_rest = mean_shift(&view.samples, &self.pose.inv_mul(&guess)) < NO_STEP_M;
            self.accept(view, time, pose, covariance, found.is_fixed() || is_at_rest)
        } else {
            // The scan is not added to the map: either it does not fit, or much of what it shows
            // moves along with the vehicle.
            let is_elsewhere = has_jumped && !fits;
            self.move_to(pose, time);
            self.misfits = self.misfits.saturating_add(1);
            if is_elsewhere || self.misfits.is_multiple_of(MAX_MISFITS) {
                self.start_map(view);
            }
            Located {
                covariance,
                is_fresh_start: is_elsewhere,
                ..Located::new(pose, PoseStatus::Known)
            }
        };
        let error = located.pose.inv_mul(&given);
        if error.translation.vector.xy().norm() > slip + REPORTED_ERROR_M
            || error.rotation.scaled_axis().z.abs() > REPORTED_ERROR_RAD
        {
            located.given_error = Some(error);
        }
        located
    }

    /// Chooses the initial guess, and returns it with its registration. The guess is the `given`
    /// pose, unless the given odometry has jumped or the scan clearly fits better elsewhere.
    /// `steady` is the constant-velocity prediction.
    fn best_start(
        &self,
        view: &View,
        given: Pose,
        steady: Option<Pose>,
        has_jumped: bool,
    ) -> (Pose, Registration) {
        let from = |guess| register(&self.map, &view.samples, guess, USUAL_ERROR_M);
        let overrules = |other: &Registration, found: &Registration| {
            other.agreement >= CLEAR_AGREEMENT
                && other.is_fixed()
                && other.score > found.score
                && other.drags_from(&given, self.slip_to(&given)).is_empty()
        };
        let (mut guess, mut found) = (given, from(given));
        if let Some(steady) = steady.filter(|_| has_jumped || found.agreement < CLEAR_AGREEMENT) {
            let other = from(steady);
            let is_confirmed =
                found.agreement >= CLEAR_AGREEMENT && found.score > other.score + CLEAR_LEAD;
            if (has_jumped && !is_confirmed) || overrules(&other, &found) {
                (guess, found) = (steady, other);
            }
        }
        if found.agreement < MIN_AGREEMENT && self.misfits == 0 {
            let other = search(&self.map, &view.samples, &self.pose);
            if overrules(&other, &found) {
                return (other.pose, other);
            }
        }
        (guess, found)
    }

    /// The largest error that wheel slip can cause on the way to `pose`, in metres.
    fn slip_to(&self, pose: &Pose) -> f64 {
        SLIP_M + SLIP_SHARE * self.pose.inv_mul(pose).translation.vector.norm()
    }
}

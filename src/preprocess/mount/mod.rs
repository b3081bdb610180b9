//! Measures the tilt and the height of a mount, where tf and the parameters do not give them.
//!
//! A [`Survey`] finds the ground in one scan. [`MeasuredMount`] compares that ground with the given
//! mount, with the earlier scans, and with the path that the robot has driven.

mod attitude;
mod drive;
mod given;
mod ground;
mod height;
mod origin;
mod plane;
mod rings;
mod survey;
mod upright;

use nalgebra::Vector3;

use self::{
    attitude::{MeasuredAttitude, Prior, SCANS_FOR_A_CHANGE},
    drive::Drive,
    ground::MAX_TILT,
    height::MeasuredHeight,
    origin::OriginFinder,
};
pub use self::{
    given::Given,
    ground::Ground,
    height::{MAX_ERROR_M, NOISE_M},
    survey::{MIN_RETURNS, Survey},
    upright::{USUAL_HEIGHT, Up, find_ground},
};
use super::sample::{SECTORS, Sample};
use crate::frame::{CloudFrame, Scan};

/// While the scans agree with the mount, only one in this many scans is surveyed. The other scans
/// get a quick check.
const SCANS_BETWEEN_SURVEYS: usize = 10;
/// The quick check counts the inliers of the last survey's ground. It passes if the count, relative
/// to the survey's count, is between this share and its reciprocal.
const MIN_KEPT_SHARE: f32 = 0.7;

#[derive(Default)]
pub struct MeasuredMount {
    pub attitude: MeasuredAttitude,
    /// The height of the vehicle's frame above the ground.
    pub height: MeasuredHeight,
    pub drive: Drive,
    pub origin: OriginFinder,
    /// The largest number of returns in any scan so far.
    most_returns: usize,
    settled: Option<Settled>,
}

/// The last survey's ground, which agreed with the mount.
struct Settled {
    ground: Ground,
    inliers: usize,
    scans_since: usize,
}

/// What one scan has changed.
pub struct Update {
    /// `None` if the scan shows too little, or needed only a check.
    pub survey: Option<Survey>,
    pub is_new_tilt: bool,
    pub is_new_height: bool,
}

impl MeasuredMount {
    /// `is_motion_known` says whether the robot's motion since the last scan is known.
    pub fn update(
        &mut self,
        scan: &Scan,
        sample: &Sample,
        given: &Given,
        is_motion_known: bool,
    ) -> Update {
        let (old_tilt, old_height) = (self.attitude.levelling, self.height.metres());
        self.drop_poor_guess(sample, given);
        let mut survey = None;
        if !self.passes_check(sample) {
            survey = self.survey(scan, sample, given);
            self.settled = None;
        }
        if let Some(ground) = survey.as_ref().and_then(|survey| survey.ground) {
            self.take_tilt(&ground, given, is_motion_known);
            if self.take_height(&ground, given, is_motion_known) {
                let inliers = ground.count_inliers(&sample.positions);
                self.settled = Some(Settled { ground, inliers, scans_since: 0 });
            }
        }
        // Driving measures the height only for a cloud in the lidar's frame. In any other frame,
        // the rays do not start at the origin.
        if is_motion_known
            && given.cloud_frame == CloudFrame::Lidar
            && !self.attitude.is_in_doubt()
            && let Some(driven) = self.drive.height(&sample.positions, &self.attitude.levelling)
        {
            self.height.settle(driven - given.survey_origin().z);
        }
        Update {
            survey,
            is_new_tilt: self.attitude.levelling != old_tilt,
            is_new_height: self.height.metres() != old_height,
        }
    }

    /// Whether the last scan agreed with the mount.
    pub fn is_settled(&self) -> bool {
        self.settled.is_some()
    }

    /// Forces a full survey of the next scan.
    pub fn unsettle(&mut self) {
        self.settled = None;
    }

    /// Forgets a mount that was measured on a scan with few returns, or that the robot's motion
    /// contradicts.
    fn drop_poor_guess(&mut self, sample: &Sample, given: &Given) {
        let is_far_fuller = sample.cloud_returns >= 2 * self.most_returns;
        self.most_returns = self.most_returns.max(sample.cloud_returns);
        let is_guessed = !given.is_upright && self.height.metres().is_some();
        if (is_far_fuller && !self.drive.has_driven())
            || (is_guessed && self.drive.rules_out(&self.attitude.levelling))
        {
            self.attitude = MeasuredAttitude::default();
            self.height = MeasuredHeight::default();
            self.settled = None;
        } else if is_guessed {
            self.drive.accept_ground();
        }
    }

    fn passes_check(&mut self, sample: &Sample) -> bool {
        let Some(settled) = &mut self.settled else { return false };
        settled.scans_since += 1;
        let kept = settled.ground.count_inliers(&sample.positions) as f32 / settled.inliers as f32;
        let is_alike = (MIN_KEPT_SHARE..MIN_KEPT_SHARE.recip()).contains(&kept);
        is_alike && settled.scans_since < SCANS_BETWEEN_SURVEYS
    }

    fn survey(&self, scan: &Scan, sample: &Sample, given: &Given) -> Option<Survey> {
        let lift = given.survey_origin().z;
        let around = |metres: f64| metres - MAX_ERROR_M..=metres + MAX_ERROR_M;
        let expected = self.height.metres().map(around).or(given.likely_base_heights());
        let expected = expected.map(|heights| heights.start() + lift..=heights.end() + lift);
        let up = match (self.drive.turn_axis, &scan.odometry) {
            _ if given.is_upright => Up::Given,
            (Some(axis), _) => Up::TurnedAbout(axis),
            (None, Some(odometry)) => {
                let in_cloud = odometry.pose.inverse_transform_vector(&Vector3::z());
                Up::FromPose(given.to_survey_frame() * in_cloud)
            }
            (None, None) => Up::Unknown,
        };
        let is_measured = self.height.metres().is_some();
        let mut survey = Survey::of(sample, &self.attitude.levelling, expected, is_measured, up)?;
        survey.ground.take_if(|it| !given.is_upright && self.drive.rules_out(&it.levelling));
        Some(survey)
    }

    fn take_tilt(&mut self, ground: &Ground, given: &Given, is_motion_known: bool) {
        let prior = match (given.is_upright, is_motion_known) {
            (true, _) => Prior::Given(self.drive.metres),
            (false, true) => Prior::Following,
            (false, false) => Prior::Alone,
        };
        let declared_height = given.base_height.map(|it| it + given.survey_origin().z);
        let is_slope = declared_height.is_some_and(|it| self.attitude.is_slope(ground, it));
        if given.is_tilt_open && !is_slope && self.attitude.update(ground, prior) {
            self.height = MeasuredHeight::default();
        }
    }

    /// Updates the height with `ground`. Returns whether the ground agrees with the mount
    /// afterwards.
    fn take_height(&mut self, ground: &Ground, given: &Given, is_motion_known: bool) -> bool {
        let of_base = Ground { height: ground.height - given.survey_origin().z, ..*ground };
        let likely = given.likely_base_heights();
        if ground.tilt_after(&self.attitude.levelling) > MAX_TILT
            || likely.as_ref().is_some_and(|likely| !likely.contains(&of_base.height))
        {
            return false;
        }
        // Ground on one side only may be a floor below the robot's own.
        let is_all_around = 2 * ground.sectors > SECTORS;
        let max_misfits = match likely {
            None if !is_motion_known => 1,
            None if is_all_around => SCANS_FOR_A_CHANGE,
            _ => usize::MAX,
        };
        self.height.update(&of_base, max_misfits);
        self.height.metres().is_some_and(|it| (it - of_base.height).abs() <= MAX_ERROR_M)
    }
}

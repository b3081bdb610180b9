//! Looks up a scan's mount, its pose, and its motion during the sweep.

use std::{array, time::Duration};

use super::{
    frames::{Frames, is_lidar},
    tf_buffer::{LookupError, TfBuffer},
};
use crate::{
    cloud::{Error, PointTimes},
    config::{Config, FrameChoice},
    finding::{Finding, Subject},
    frame::{CloudFrame, KNOTS, Mount, Odometry, Pose, Scan, SweepMotion, scaled},
};

/// A mount moves little, so one this old is better than no labels at all.
const MAX_MOUNT_AGE: Duration = Duration::from_secs(1);
/// A transform that has never come is seldom just late.
const MAX_WAIT_FOR_A_CHAIN: Duration = Duration::from_millis(100);
/// Metres along any axis, as for a declared mount.
const MAX_MOUNT_OFFSET: f64 = 100.0;
/// Metres and radians by which a step between two knots may differ from the usual one.
const MAX_STEP_ERROR: f64 = 0.05;

pub struct Lookup<'a> {
    tf: &'a TfBuffer,
    config: &'a Config,
    frames: Frames,
    cloud: String,
    stamp: Duration,
}

impl<'a> Lookup<'a> {
    pub fn new(scan: &Scan, tf: &'a TfBuffer, config: &'a Config) -> Self {
        let header = &scan.message.header;
        let frames = Frames::of(&header.frame_id, tf, config);
        Self { tf, config, frames, cloud: header.frame_id.clone(), stamp: header.time() }
    }

    /// How long the scan may wait for a transform that it lacks. A lidar's first scan may have come
    /// before tf's first message.
    pub fn patience(&self, is_first: bool) -> Option<Duration> {
        let timeout = Duration::from_secs_f64(self.config.transform_timeout_ms / 1e3);
        let patience = |target: &String| match self.pose_in(target, Duration::ZERO).err()? {
            LookupError::Chain(_) if is_first => Some(timeout),
            LookupError::Chain(_) => Some(timeout.min(MAX_WAIT_FOR_A_CHAIN)),
            // Once a link has been silent for much longer, it has stopped.
            LookupError::Extrapolation(_, lag) => {
                (0.0..2.0 * timeout.as_secs_f64()).contains(&lag).then_some(timeout)
            }
            LookupError::Invalid(_) => None,
        };
        let is_sought = self.config.odom_frame == FrameChoice::Auto && self.frames.odom.is_none();
        let for_odometry = (is_first && is_sought).then_some(timeout.min(MAX_WAIT_FOR_A_CHAIN / 2));
        self.frames
            .base
            .iter()
            .chain(&self.frames.odom)
            .filter_map(patience)
            .chain(for_odometry)
            .max()
    }

    /// Fills in the scan, and returns what is wrong. It fails without a mount that it must have.
    pub fn attach(&self, scan: &mut Scan) -> Result<Vec<Finding>, Error> {
        let mut findings = Vec::new();
        scan.cloud_frame = self.frames.cloud;
        scan.mount = self.mount(&mut findings)?;
        let Some(odom) = self.frames.odom.as_ref().filter(|_| scan.is_fresh) else {
            return Ok(findings);
        };
        // A cloud in the world's frame needs no transform to get there, but its vehicle does.
        let is_unplaced = self.frames.cloud == CloudFrame::World && !findings.is_empty();
        match self.pose_in(odom, Duration::ZERO) {
            Ok(_) if is_unplaced => {}
            Ok(pose) => {
                let times = scan.times.filter(|_| !self.stamp.is_zero());
                let sweep = times.and_then(|times| self.sweep_motion(odom, &pose, &times));
                scan.odometry = Some(Odometry { sweep, ..Odometry::new(odom, pose) });
                findings.extend(self.gap(odom));
            }
            Err(why) => {
                let why = why.explain(&self.cloud, "odom_frame", odom);
                let text = format!("scans have no pose and are labelled alone, because {why}");
                findings.push(Finding::new(Subject::Pose, text));
            }
        }
        Ok(findings)
    }

    fn pose_in(&self, target: &str, tolerance: Duration) -> Result<Pose, LookupError> {
        self.tf.look_up(&self.cloud, target, self.stamp, tolerance)
    }

    fn mount(&self, findings: &mut Vec<Finding>) -> Result<Option<Mount>, Error> {
        let Some(base) = &self.frames.base else { return Ok(None) };
        let is_required = self.config.ground_frame.name().is_some();
        let explain = |why: LookupError| why.explain(&self.cloud, "ground_frame", base);
        let mut warn = |text| findings.push(Finding::new(Subject::MountTransform, text));
        let exact = self.pose_in(base, Duration::ZERO);
        let nearest = self.pose_in(base, if is_required { MAX_MOUNT_AGE } else { Duration::MAX });
        let pose = match nearest.map_err(explain).and_then(|pose| self.checked(pose, base)) {
            Ok(pose) => pose,
            Err(why) if is_required => return Err(why),
            Err(why) => {
                warn(format!("measuring the mount, because {why}"));
                return Ok(None);
            }
        };
        if let Err(why) = exact {
            warn(format!("using the nearest mount, because {}", explain(why)));
        }
        let lidar = (self.frames.cloud != CloudFrame::Lidar).then(|| self.only_lidar(base));
        let is_on_ground = self.frames.is_base_on_ground;
        Ok(Some(Mount { frame: base.clone(), pose, is_on_ground, lidar: lidar.flatten() }))
    }

    fn checked(&self, mount: Pose, base: &str) -> Result<Pose, Error> {
        let offset = mount.translation.vector;
        if self.frames.cloud != CloudFrame::World && offset.amax() > MAX_MOUNT_OFFSET {
            return Err(Error(format!(
                "the transforms put the cloud's frame {:?} {:.0} m from {base:?}; publish them in \
                 metres, and choose a ground_frame that moves with the robot",
                self.cloud,
                offset.norm()
            )));
        }
        Ok(mount)
    }

    /// Its place in `base`. A lidar often has several frames, a few centimetres apart.
    fn only_lidar(&self, base: &str) -> Option<[f64; 3]> {
        let named = self.tf.frames().filter(|frame| is_lidar(frame));
        let poses =
            named.filter_map(|it| self.tf.look_up(it, base, self.stamp, Duration::MAX).ok());
        let places: Vec<_> = poses.map(|pose| pose.translation.vector).collect();
        let last = places.last()?;
        let is_one = places.iter().all(|place| (place - last).norm() < 0.1);
        (is_one && last.amax() <= MAX_MOUNT_OFFSET).then_some((*last).into())
    }

    fn gap(&self, odom: &str) -> Option<Finding> {
        let gap = self.tf.gap_at(&self.cloud, odom, self.stamp)?.as_secs_f64();
        let text = format!("{odom:?} had no transforms for {gap:.1} s; check the odometry");
        Some(Finding::new(Subject::Pose, text))
    }

    fn sweep_motion(&self, odom: &str, pose: &Pose, times: &PointTimes) -> Option<SweepMotion> {
        let seconds = |knot: usize| times.start + times.span * knot as f64 / (KNOTS - 1) as f64;
        let knots = (0..KNOTS).map(|knot| {
            let time =
                Duration::try_from_secs_f64(self.stamp.as_secs_f64() + seconds(knot)).ok()?;
            Some(pose.inv_mul(&self.tf.extrapolate(&self.cloud, odom, time)?))
        });
        let knots: SweepMotion = knots.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let mut steps: Vec<_> = knots.windows(2).map(|pair| pair[0].inv_mul(&pair[1])).collect();
        steps.sort_by(|a, b| size_of_step(a).total_cmp(&size_of_step(b)));
        let usual = steps[steps.len() / 2];
        if steps.iter().all(|step| size_of_step(&usual.inv_mul(step)) < MAX_STEP_ERROR) {
            return Some(knots);
        }
        // The odometry jumped during the sweep, and the lidar did not.
        let steps_to = |knot| seconds(knot) / times.span * (KNOTS - 1) as f64;
        Some(array::from_fn(|knot| scaled(&usual, steps_to(knot))))
    }
}

fn size_of_step(step: &Pose) -> f64 {
    step.translation.vector.norm().max(step.rotation.angle())
}

//! Looks up a scan's mount, its pose, and its motion during the sweep.

use std::{array, time::Duration};

use super::{
    frames::{Frames, is_lidar},
    given_poses::{GivenPose, GivenPoses},
    tf_buffer::{LookupError, TfBuffer, side_of_samples},
};
use crate::{
    cloud::{Error, PointTimes},
    config::{Config, FrameChoice},
    finding::{Finding, Subject},
    frame::{CloudFrame, KNOTS, Mount, Odometry, Pose, Scan, SweepMotion, scaled, seconds_to_knot},
};

/// A mount moves little, so a transform of this age is still used. That is better than rejecting
/// the scan.
const MAX_MOUNT_AGE: Duration = Duration::from_secs(1);
/// The longest wait for a transform that has never been received. Such a transform is usually
/// missing, and not just late.
const MAX_WAIT_FOR_A_CHAIN: Duration = Duration::from_millis(100);
/// The largest mount offset along any axis, in metres. A declared mount has the same limit.
const MAX_MOUNT_OFFSET: f64 = 100.0;
/// The most by which a step between two knots may differ from the sweep's median step, in metres or
/// radians. A larger difference is a jump of the odometry.
const MAX_STEP_ERROR: f64 = 0.05;

pub struct Lookup<'a> {
    tf: &'a TfBuffer,
    config: &'a Config,
    frames: Frames,
    route: Option<Route<'a>>,
    /// The reason why the given poses cannot be used, if there is one.
    unlinked: Option<String>,
    cloud: String,
    stamp: Duration,
}

/// The chain of transforms from a cloud's frame to the odometry's frame, either on tf or through
/// given poses.
struct Route<'a> {
    buffer: &'a TfBuffer,
    /// The frames at the two ends of the chain in `buffer`.
    start: String,
    end: String,
    /// The pose of the cloud's frame in `start`.
    mount: Pose,
    odom: String,
    source: &'a str,
}

impl<'a> Route<'a> {
    fn on_tf(cloud: &str, odom: &str, tf: &'a TfBuffer) -> Self {
        let (start, end, mount) = (cloud.into(), odom.into(), Pose::identity());
        Self { buffer: tf, start, end, mount, odom: odom.into(), source: "tf" }
    }

    fn by_given(given: &'a GivenPose, buffer: &'a TfBuffer, mount: Pose) -> Self {
        let (start, end) = (GivenPoses::CHILD.into(), GivenPoses::PARENT.into());
        let odom = given.transform.parent.clone();
        Self { buffer, start, end, mount, odom, source: &given.source }
    }

    fn pose_at(&self, stamp: Duration) -> Result<Pose, LookupError> {
        Ok(self.buffer.look_up(&self.start, &self.end, stamp, Duration::ZERO)? * self.mount)
    }

    /// Explains why `pose_at` failed. Given poses have their own texts, because they may come from
    /// a file, and because the frame names in their buffer mean nothing to the user.
    fn explain(&self, why: &LookupError, cloud: &str) -> String {
        let source = self.source;
        if source == "tf" {
            return why.explain(cloud, "odom_frame", &self.odom).to_string();
        }
        match why {
            LookupError::Chain(_) => {
                format!("no pose has come from {source} since time jumped back; check {source}")
            }
            LookupError::Extrapolation(_, seconds) => format!(
                "the scan's stamp lies {:.3} s {} pose from {source}; give poses that cover the \
                 time of the scans and use the lidar's clock, or raise transform_timeout_ms if \
                 the poses arrive late",
                seconds.abs(),
                side_of_samples(*seconds)
            ),
            LookupError::Invalid(_) => format!(
                "the poses from {source} are not valid; give poses that are finite, and whose \
                 quaternions have length 1"
            ),
        }
    }
}

impl<'a> Lookup<'a> {
    pub fn new(scan: &Scan, tf: &'a TfBuffer, given: &'a GivenPoses, config: &'a Config) -> Self {
        let (cloud, stamp) = (scan.message.header.frame_id.clone(), scan.message.header.time());
        let frames = Frames::of(&cloud, tf, config);
        let on_tf = frames.odom.as_ref().map(|odom| Route::on_tf(&cloud, odom, tf));
        let is_on_tf =
            frames.odom.as_ref().is_some_and(|it| tf.common_ancestor(&cloud, it).is_some());
        let latest = given.latest.as_ref().filter(|latest| match &config.odom_frame {
            FrameChoice::None => false,
            _ if latest.overrules_tf => true,
            FrameChoice::Named(name) => !is_on_tf && *name == latest.transform.parent,
            FrameChoice::Auto => !is_on_tf,
        });
        let (mut route, mut unlinked) = (on_tf, None);
        if let Some(latest) = latest {
            let child = Some(&latest.transform.child).filter(|it| !it.is_empty()).unwrap_or(&cloud);
            match tf.look_up(&cloud, child, stamp, Duration::MAX) {
                Ok(mount) => route = Some(Route::by_given(latest, &given.buffer, mount)),
                Err(_) => {
                    unlinked = Some(format!(
                        "the poses from {} are not used, because tf has no transform between their \
                         frame {child:?} and the cloud's frame {cloud:?}; publish that transform \
                         on /tf_static, or stop using these poses (clear odom_topic, or leave out \
                         --poses)",
                        latest.source
                    ));
                }
            }
        }
        Self { tf, config, frames, route, unlinked, cloud, stamp }
    }

    /// How long the scan may wait for a missing transform, or `None` if it need not wait. A lidar's
    /// first scan (`is_first`) waits longer, because it may arrive before the first message on tf.
    pub fn max_wait(&self, is_first: bool) -> Option<Duration> {
        let timeout = Duration::from_secs_f64(self.config.transform_timeout_ms / 1e3);
        let max_wait = |found: Result<Pose, LookupError>| match found.err()? {
            LookupError::Chain(_) if is_first => Some(timeout),
            LookupError::Chain(_) => Some(timeout.min(MAX_WAIT_FOR_A_CHAIN)),
            // A link that lags by much more than the timeout has stopped, so waiting is useless.
            LookupError::Extrapolation(_, lag) => {
                (0.0..2.0 * timeout.as_secs_f64()).contains(&lag).then_some(timeout)
            }
            LookupError::Invalid(_) => None,
        };
        let is_sought = self.config.odom_frame == FrameChoice::Auto && self.route.is_none();
        let for_odometry =
            if is_first && is_sought { Some(timeout.min(MAX_WAIT_FOR_A_CHAIN / 2)) } else { None };
        let mount = self.frames.base.iter().map(|base| self.pose_in(base, Duration::ZERO));
        let pose = self.route.iter().map(|route| route.pose_at(self.stamp));
        mount.chain(pose).filter_map(max_wait).chain(for_odometry).max()
    }

    /// Fills in the scan's mount and odometry, and returns the problems found. It fails if
    /// `ground_frame` is named and its transform is missing or invalid.
    pub fn attach(&self, scan: &mut Scan) -> Result<Vec<Finding>, Error> {
        let mut findings = Vec::new();
        scan.cloud_frame = self.frames.cloud;
        scan.mount = self.mount(&mut findings)?;
        // A cloud in a world frame needs no transform to that frame. But without the mount, the
        // vehicle's pose is unknown.
        let is_unplaced = self.frames.cloud == CloudFrame::World && !findings.is_empty();
        findings.extend(self.unlinked.clone().map(|text| Finding::new(Subject::Unlinked, text)));
        let Some(route) = self.route.as_ref().filter(|_| scan.is_fresh) else {
            return Ok(findings);
        };
        match route.pose_at(self.stamp) {
            Ok(_) if is_unplaced => {}
            Ok(pose) => {
                let times = scan.times.filter(|_| !self.stamp.is_zero());
                let sweep = times.and_then(|times| self.sweep_motion(&pose, &times));
                let source = route.source.into();
                scan.odometry =
                    Some(Odometry { sweep, source, ..Odometry::new(&route.odom, pose) });
                findings.extend(self.gap(route));
            }
            Err(why) => {
                let text = format!(
                    "scans have no pose from the odometry, so the output \"occupied\" is paused: \
                     {}",
                    route.explain(&why, &self.cloud)
                );
                findings.push(Finding::new(Subject::Pose, text));
            }
        }
        Ok(findings)
    }

    /// The pose of the cloud's frame in the odometry's frame. Outside the samples, it is
    /// extrapolated at constant velocity.
    pub fn extrapolated_pose(&self, time: Duration) -> Option<Pose> {
        let Route { buffer, start, end, mount, .. } = self.route.as_ref()?;
        Some(buffer.extrapolate(start, end, time)? * mount)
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
                warn(format!("the mount is measured from the scans, because {why}"));
                return Ok(None);
            }
        };
        if let Err(why) = exact {
            warn(format!("the mount that is nearest in time is used, because {}", explain(why)));
        }
        let lidar = (self.frames.cloud != CloudFrame::Lidar).then(|| self.only_lidar(base));
        let is_on_ground = self.frames.is_base_on_ground;
        Ok(Some(Mount { frame: base.clone(), pose, is_on_ground, lidar: lidar.flatten() }))
    }

    fn checked(&self, mount: Pose, base: &str) -> Result<Pose, Error> {
        let offset = mount.translation.vector;
        if self.frames.cloud != CloudFrame::World && offset.amax() > MAX_MOUNT_OFFSET {
            return Err(Error(format!(
                "the transforms put the cloud's frame {:?} {:.0} m from {base:?}, which is too far \
                 for a mount; publish the transforms in metres, and choose a ground_frame that \
                 moves with the robot",
                self.cloud,
                offset.norm()
            )));
        }
        Ok(mount)
    }

    /// The lidar's position in `base`, if tf has exactly one lidar. A lidar often has several
    /// frames, a few centimetres apart.
    fn only_lidar(&self, base: &str) -> Option<[f64; 3]> {
        let named = self.tf.frames().filter(|frame| is_lidar(frame));
        let poses =
            named.filter_map(|it| self.tf.look_up(it, base, self.stamp, Duration::MAX).ok());
        let places: Vec<_> = poses.map(|pose| pose.translation.vector).collect();
        let last = places.last()?;
        let is_one = places.iter().all(|place| (place - last).norm() < 0.1);
        if is_one && last.amax() <= MAX_MOUNT_OFFSET { Some((*last).into()) } else { None }
    }

    fn gap(&self, Route { buffer, start, end, odom, source, .. }: &Route) -> Option<Finding> {
        let gap = buffer.gap_at(start, end, self.stamp)?.as_secs_f64();
        let text = format!(
            "the poses in the frame {odom:?} have a gap of {gap:.1} s; check the odometry that \
             comes from {source}"
        );
        Some(Finding::new(Subject::PoseGap, text))
    }

    fn sweep_motion(&self, pose: &Pose, times: &PointTimes) -> Option<SweepMotion> {
        let seconds = |knot| seconds_to_knot(times, knot);
        let knots = (0..KNOTS).map(|knot| {
            let time =
                Duration::try_from_secs_f64(self.stamp.as_secs_f64() + seconds(knot)).ok()?;
            Some(pose.inv_mul(&self.extrapolated_pose(time)?))
        });
        let knots: SweepMotion = knots.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let mut steps: Vec<_> = knots.windows(2).map(|pair| pair[0].inv_mul(&pair[1])).collect();
        steps.sort_by(|a, b| size_of_step(a).total_cmp(&size_of_step(b)));
        let usual = steps[steps.len() / 2];
        if steps.iter().all(|step| size_of_step(&usual.inv_mul(step)) < MAX_STEP_ERROR) {
            return Some(knots);
        }
        // The odometry jumped during the sweep, but the lidar did not. So the median step is used
        // for the whole sweep.
        let steps_to = |knot| seconds(knot) / times.span * (KNOTS - 1) as f64;
        Some(array::from_fn(|knot| scaled(&usual, steps_to(knot))))
    }
}

fn size_of_step(step: &Pose) -> f64 {
    step.translation.vector.norm().max(step.rotation.angle())
}

//! The tf buffer: the tree of frames from `/tf_static` and `/tf`, with tf2's rules.

use std::{
    collections::{BTreeMap, VecDeque},
    iter, mem,
    time::Duration,
};

use nalgebra::{Quaternion, UnitQuaternion, Vector3};

use crate::{
    cloud::{Error, Header, tf_name},
    frame::{Pose, scaled, shifted},
};

/// tf2's own bound on how far a quaternion's squared length may be from 1.
const QUATERNION_TOLERANCE: f64 = 1e-2;
/// A link keeps its samples for this long before its newest sample, as in tf2.
const HISTORY: Duration = Duration::from_secs(10);
/// If this many consecutive samples are more than `MAX_DISORDER` older than the newest sample, the
/// link's clock has restarted.
const MAX_STRAGGLERS: usize = 3;
const MAX_DISORDER: Duration = Duration::from_secs(1);
/// A longer interval between samples is a gap, unless the link is always that slow.
const MAX_INTERVAL: Duration = Duration::from_millis(500);
/// Extrapolation uses the mean velocity over this many seconds.
const VELOCITY_BASELINE: f64 = 0.05;
/// A link *travels* once its child has moved this far horizontally. A joint that only rotates never
/// travels.
const MIN_TRAVEL_M: f64 = 0.001;
/// An odometry starts within this distance of its origin. An object that a camera tracks does not.
const MAX_START_OFFSET_M: f64 = 0.1;
const MAX_SAMPLES: usize = 20_000;
const MAX_FRAMES: usize = 10_000;

/// The pose of the frame `child` in the frame `parent`, as a `TransformStamped` gives it.
#[derive(Debug, Clone, PartialEq)]
pub struct Transform {
    /// The time of the transform. It is ignored for a static transform.
    pub stamp: Duration,
    /// The message's `header.frame_id`.
    pub parent: String,
    /// The message's `child_frame_id`.
    pub child: String,
    /// The pose. A lookup rejects a pose that is not finite, or whose quaternion is far from unit
    /// length.
    pub pose: Pose,
}

impl Transform {
    /// Builds a transform from a message's translation `shift` and its quaternion `turn`, in the
    /// order x, y, z, w.
    pub fn from_message(header: Header, child: String, shift: [f64; 3], turn: [f64; 4]) -> Self {
        let rotation = UnitQuaternion::new_unchecked(Quaternion::from(turn));
        let pose = Pose::from_parts(shift.into(), rotation);
        Self { stamp: header.time(), parent: header.frame_id, child, pose }
    }

    fn checked_pose(&self) -> Result<Pose, String> {
        let Self { parent, child, pose: Pose { rotation, translation }, .. } = self;
        let is_unit = (rotation.norm_squared() - 1.0).abs() < QUATERNION_TOLERANCE;
        if !is_unit || !translation.vector.iter().all(|metres| metres.is_finite()) {
            return Err(format!(
                "the transform from {parent:?} to {child:?} has the translation {:?} and the \
                 quaternion {:?}, which is not a valid pose; make its publisher send finite values \
                 and a quaternion of length 1",
                translation.vector.as_slice(),
                rotation.coords.as_slice()
            ));
        }
        Ok(Pose::from_parts(*translation, UnitQuaternion::from_quaternion(**rotation)))
    }
}

/// Why there is no pose.
#[derive(Debug, Clone, PartialEq)]
pub enum LookupError {
    /// No chain of transforms joins the frames. The text lists the known ancestors of both frames.
    Chain(String),
    /// The stamp is outside a link's samples. The values are a description of the link, and the
    /// seconds by which the stamp is after the newest sample, or (if negative) before the oldest.
    Extrapolation(String, f64),
    Invalid(String),
}

/// The words for the side of the samples on which a `LookupError::Extrapolation` lies.
pub fn side_of_samples(seconds: f64) -> &'static str {
    if seconds > 0.0 { "after the newest" } else { "before the oldest" }
}

impl LookupError {
    /// The message for a failed lookup from `frame` to `target`. `parameter` is the parameter that
    /// names `target`.
    pub fn explain(&self, frame: &str, parameter: &str, target: &str) -> Error {
        Error(match self {
            Self::Chain(known) => format!(
                "no chain of static transforms or dynamic transforms joins the cloud's frame \
                 {frame:?} to {parameter} {target:?} (known: {known}); publish the missing \
                 transform on /tf_static or /tf, or clear {parameter}"
            ),
            Self::Extrapolation(link, seconds) => {
                let side = side_of_samples(*seconds);
                let cure = match *seconds {
                    0.0..1.0 => "publish the transform sooner, or raise transform_timeout_ms",
                    _ => {
                        "check that the transform is still published, and that the lidar and tf \
                         use the same clock"
                    }
                };
                format!(
                    "the scan's stamp lies {:.3} s {side} transform {link}, which \
                     {parameter} needs; {cure}",
                    seconds.abs()
                )
            }
            Self::Invalid(why) => why.clone(),
        })
    }
}

#[derive(Debug, Clone)]
enum Motion {
    Fixed(Pose),
    Sampled {
        /// The samples, sorted by stamp. There is always at least one.
        samples: VecDeque<(Duration, Pose)>,
        /// The stamp of the sample that was received last.
        last_received: Duration,
        /// The consecutive samples that were far older than the newest sample.
        stragglers: Vec<(Duration, Pose)>,
    },
    Invalid(String),
}

#[derive(Debug, Clone)]
struct Link {
    parent: String,
    motion: Motion,
    /// The translation of the link's first transform.
    start: Vector3<f64>,
    has_travelled: bool,
}

/// Each frame's link to its parent.
#[derive(Debug, Clone, Default)]
pub struct TfBuffer(BTreeMap<String, Link>);

impl TfBuffer {
    /// A frame has only one parent, so this replaces everything that was known about the child.
    pub fn insert_static(&mut self, transform: &Transform) {
        self.replace(
            transform,
            transform.checked_pose().map_or_else(Motion::Invalid, Motion::Fixed),
        );
    }

    pub fn insert_sample(&mut self, transform: &Transform) {
        let stamp = transform.stamp;
        let link = self.0.get_mut(tf_name(&transform.child));
        let mut link = link.filter(|link| link.parent == tf_name(&transform.parent));
        if let Some(link) = &mut link {
            let travel = (transform.pose.translation.vector - link.start).xy().norm();
            link.has_travelled |= travel > MIN_TRAVEL_M;
        }
        match (transform.checked_pose(), link.map(|link| &mut link.motion)) {
            (Ok(pose), Some(Motion::Sampled { samples, last_received, stragglers }))
                if stamp + MAX_DISORDER < samples[samples.len() - 1].0 =>
            {
                stragglers.push((stamp, pose));
                if stragglers.len() == MAX_STRAGGLERS {
                    stragglers.sort_by_key(|&(stamp, _)| stamp);
                    stragglers.dedup_by_key(|&mut (stamp, _)| stamp);
                    *samples = mem::take(stragglers).into();
                    *last_received = stamp;
                }
            }
            (Ok(pose), Some(Motion::Sampled { samples, last_received, stragglers })) => {
                stragglers.clear();
                match samples.binary_search_by_key(&stamp, |&(stamp, _)| stamp) {
                    Ok(index) => samples[index].1 = pose,
                    Err(index) => samples.insert(index, (stamp, pose)),
                }
                // One sample older than the history is kept, to interpolate across a long gap.
                while samples.len() > MAX_SAMPLES
                    || samples.get(1).is_some_and(|second| second.0 + HISTORY < stamp)
                {
                    samples.pop_front();
                }
                *last_received = stamp;
            }
            (Ok(pose), _) => {
                let (samples, stragglers) = ([(stamp, pose)].into(), Vec::new());
                self.replace(
                    transform,
                    Motion::Sampled { samples, last_received: stamp, stragglers },
                );
            }
            // A single invalid sample is ignored. If all samples are invalid, lookups report that.
            (Err(_), Some(Motion::Sampled { .. })) => {}
            (Err(why), _) => self.replace(transform, Motion::Invalid(why)),
        }
    }

    /// Drops the samples from before time jumped back from `from` to `to`. Some links may already
    /// have received samples from after the jump, and those are kept.
    pub fn rewind(&mut self, from: Duration, to: Duration) {
        self.0.retain(|_, link| match &mut link.motion {
            Motion::Sampled { samples, stragglers, last_received } if !stragglers.is_empty() => {
                stragglers.sort_by_key(|&(stamp, _)| stamp);
                *samples = mem::take(stragglers).into();
                *last_received = to;
                true
            }
            Motion::Sampled { samples, last_received, .. } => {
                samples.retain(|(stamp, _)| stamp <= last_received);
                last_received.abs_diff(to) < last_received.abs_diff(from)
            }
            Motion::Fixed(_) | Motion::Invalid(_) => true,
        });
    }

    /// The pose of `frame` in `target` at `stamp`. A stamp of 0 means the newest time that all
    /// links have. Up to `tolerance` outside a link's samples, the nearest sample is used.
    pub fn look_up(
        &self,
        frame: &str,
        target: &str,
        stamp: Duration,
        tolerance: Duration,
    ) -> Result<Pose, LookupError> {
        let Some(common) = self.common_ancestor(frame, target) else {
            let chain = |frame| self.lineage(frame).collect::<Vec<_>>().join(" -> ");
            return Err(LookupError::Chain(format!("{}; {}", chain(frame), chain(target))));
        };
        let below_common = |frame| self.lineage(frame).take_while(move |&frame| frame != common);
        let newest = self.moving_links(frame, target).filter_map(|link| Some(link.back()?.0));
        let stamp = if stamp.is_zero() { newest.min().unwrap_or_default() } else { stamp };
        let pose_in_common = |frame| {
            below_common(frame).try_fold(Pose::identity(), |pose, child| {
                Ok(self.0[child].pose_at(child, stamp, tolerance)? * pose)
            })
        };
        Ok(pose_in_common(target)?.inverse() * pose_in_common(frame)?)
    }

    /// Like `look_up`, but outside the samples it extrapolates at constant velocity.
    pub fn extrapolate(&self, frame: &str, target: &str, stamp: Duration) -> Option<Pose> {
        let beyond = match self.look_up(frame, target, stamp, Duration::ZERO) {
            Err(LookupError::Extrapolation(_, seconds)) => seconds,
            found => return found.ok(),
        };
        let baseline = VELOCITY_BASELINE.copysign(beyond);
        let at = |seconds| self.look_up(frame, target, shifted(stamp, seconds), Duration::MAX).ok();
        let (inner, outer) = (at(-beyond - baseline)?, at(-beyond)?);
        Some(outer * scaled(&inner.inv_mul(&outer), beyond / baseline))
    }

    /// The interval between the samples around `stamp`, if that interval is unusually long.
    pub fn gap_at(&self, frame: &str, target: &str, stamp: Duration) -> Option<Duration> {
        self.moving_links(frame, target).find_map(|samples| {
            let next = samples.partition_point(|sample| sample.0 < stamp);
            let interval_to =
                |end: usize| Some(samples.get(end)?.0 - samples[end.checked_sub(1)?].0);
            let (interval, earlier) = (interval_to(next)?, interval_to(next - 1)?);
            if interval > MAX_INTERVAL.max(3 * earlier) { Some(interval) } else { None }
        })
    }

    /// The names of all frames. A frame appears once for each link that it is part of.
    pub fn frames(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(child, link)| [child.as_str(), &link.parent])
    }

    pub fn common_ancestor<'a>(&'a self, a: &'a str, b: &'a str) -> Option<&'a str> {
        let above_b: Vec<_> = self.lineage(b).collect();
        self.lineage(a).find(|frame| above_b.contains(frame))
    }

    /// Among the frames that satisfy `is_wanted`, the one that is the fewest links away from
    /// `from`.
    pub fn nearest<'a>(
        &'a self,
        from: &'a str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<&'a str> {
        let wanted = self.frames().filter(|frame| is_wanted(frame));
        let linked = wanted.filter(|frame| self.common_ancestor(from, frame).is_some());
        linked.min_by_key(|frame| self.path(from, frame).count())
    }

    /// The children of `parent` whose link is on `/tf`, and so is not static.
    pub fn moving_children<'a>(&'a self, parent: &'a str) -> impl Iterator<Item = &'a str> {
        let children = self.0.iter().filter(move |(_, link)| link.parent == parent);
        children.map(|(child, _)| child.as_str()).filter(|child| self.is_moving(child))
    }

    /// Whether the link from `child` to its parent is on `/tf`.
    pub fn is_moving(&self, child: &str) -> bool {
        self.0.get(child).is_some_and(|link| matches!(link.motion, Motion::Sampled { .. }))
    }

    pub fn moves_between(&self, a: &str, b: &str) -> bool {
        self.moving_links(a, b).next().is_some()
    }

    /// Whether `child` has ever moved horizontally in its parent's frame.
    pub fn has_travelled(&self, child: &str) -> bool {
        self.0.get(child).is_some_and(|link| link.has_travelled)
    }

    pub fn began_at_parent(&self, child: &str) -> bool {
        self.0.get(child).is_some_and(|link| link.start.norm() < MAX_START_OFFSET_M)
    }

    /// The links between two frames, if they are linked.
    fn path<'a>(&'a self, a: &'a str, b: &'a str) -> impl Iterator<Item = &'a Link> {
        let common = self.common_ancestor(a, b);
        let below =
            move |end| self.lineage(end).take_while(move |&it| common.is_some_and(|top| it != top));
        below(a).chain(below(b)).map(|child| &self.0[child])
    }

    fn moving_links<'a>(
        &'a self,
        a: &'a str,
        b: &'a str,
    ) -> impl Iterator<Item = &'a VecDeque<(Duration, Pose)>> {
        self.path(a, b).filter_map(|link| match &link.motion {
            Motion::Sampled { samples, .. } => Some(samples),
            _ => None,
        })
    }

    fn replace(&mut self, transform: &Transform, motion: Motion) {
        let child = tf_name(&transform.child);
        let parent = tf_name(&transform.parent);
        if child != parent && (self.0.len() < MAX_FRAMES || self.0.contains_key(child)) {
            let start = transform.pose.translation.vector;
            self.0.insert(
                child.into(),
                Link { parent: parent.into(), motion, start, has_travelled: false },
            );
        }
    }

    /// The frame and its ancestors. The iterator ends even if the transforms form a loop.
    pub fn lineage<'a>(&'a self, frame: &'a str) -> impl Iterator<Item = &'a str> {
        iter::successors(Some(tf_name(frame)), |&frame| Some(&self.0.get(frame)?.parent))
            .take(self.0.len() + 1)
    }
}

impl Link {
    fn pose_at(
        &self,
        child: &str,
        stamp: Duration,
        tolerance: Duration,
    ) -> Result<Pose, LookupError> {
        let samples = match &self.motion {
            Motion::Fixed(pose) => return Ok(*pose),
            Motion::Invalid(why) => return Err(LookupError::Invalid(why.clone())),
            Motion::Sampled { samples, .. } => samples,
        };
        let next = samples.partition_point(|sample| sample.0 <= stamp);
        let (before, earlier) = samples[next.saturating_sub(1)];
        match samples.get(next).filter(|_| next > 0 && before != stamp) {
            Some((after, later)) => {
                Ok(earlier.lerp_slerp(later, (stamp - before).div_duration_f64(*after - before)))
            }
            None if stamp.abs_diff(before) <= tolerance => Ok(earlier),
            None => Err(LookupError::Extrapolation(
                format!("from {:?} to {child:?} on /tf", self.parent),
                stamp.as_secs_f64() - before.as_secs_f64(),
            )),
        }
    }
}

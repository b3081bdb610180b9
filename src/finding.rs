//! Warnings about a lidar, its transforms, the odometry or the tracker.

/// The kind of problem. It stays the same from scan to scan, while the numbers in the text change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Subject {
    /// The lidar sees nothing, or is covered.
    Blind,
    /// A part of the lidar's view is covered.
    BlindSector,
    /// The cloud seems not to be in metres.
    Units,
    /// The cloud is far from the origin of its frame.
    Origin,
    /// The roll or pitch does not match the ground.
    Attitude,
    /// The height does not match the ground.
    Height,
    /// No ground was found.
    NoGround,
    /// Most points are beyond `range.max`.
    Range,
    /// The lidar has fewer beams than the model was trained for.
    Beams,
    /// The intensities do not fit their scale.
    Intensity,
    /// The lidar's transform in tf is missing or wrong.
    MountTransform,
    /// The given odometry has no pose for a scan.
    Pose,
    /// The given odometry's poses are far apart in time.
    PoseGap,
    /// The given odometry is not linked to the lidar's frame.
    Unlinked,
    /// The given odometry jumped.
    Jump,
    /// The stamps of the clouds are late or repeated.
    Stamps,
    /// The clocks of the lidars do not agree.
    Clocks,
    /// There are too many objects to track.
    Objects,
    /// The robot is too far from the odometry's origin for single precision.
    Precision,
    /// The pose could not be found from the scans.
    LostPose,
}

/// A problem that may make the results worse.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// The kind of problem.
    pub subject: Subject,
    /// A message that describes the problem and how to fix it.
    pub text: String,
}

impl Finding {
    pub(crate) fn new(subject: Subject, text: String) -> Self {
        Self { subject, text }
    }

    /// Replaces `current` with `latest`, and logs the new findings. A finding that persists keeps
    /// its first text.
    pub(crate) fn update(current: &mut Vec<Self>, latest: Vec<Self>) {
        let first_of = |finding: Self| {
            let earlier = current.iter().find(|earlier| earlier.subject == finding.subject);
            earlier.cloned().unwrap_or_else(|| {
                tracing::warn!("{}", finding.text);
                finding
            })
        };
        *current = latest.into_iter().map(first_of).collect();
    }
}

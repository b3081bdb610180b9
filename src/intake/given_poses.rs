//! Poses that do not come on tf, but from an Odometry topic, a file or Python.

use std::sync::Arc;

use super::tf_buffer::{TfBuffer, Transform};
use crate::cloud::tf_name;

/// One sample of an odometry that is not on tf.
#[derive(Debug, Clone, PartialEq)]
pub struct GivenPose {
    /// The pose. Its child is a frame of the robot, and an empty child means the cloud's own frame.
    pub transform: Transform,
    /// The name of the topic or file, for messages.
    pub source: Arc<str>,
    /// Whether it is used even if tf has odometry.
    pub overrules_tf: bool,
}

/// The history of the given poses. They are kept separate from tf, because their child frame may
/// have a different parent there.
#[derive(Default)]
pub struct GivenPoses {
    /// A buffer with a single link, from `PARENT` to `CHILD`.
    pub buffer: TfBuffer,
    pub latest: Option<GivenPose>,
}

impl GivenPoses {
    pub const PARENT: &str = "world";
    pub const CHILD: &str = "robot";

    pub fn insert(&mut self, mut given: GivenPose) {
        let Transform { parent, child, .. } = &mut given.transform;
        *parent = tf_name(parent).into();
        *child = tf_name(child).into();
        let is_other = |latest: &GivenPose| {
            (&latest.transform.parent, &latest.transform.child) != (parent, child)
        };
        if self.latest.as_ref().is_some_and(is_other) {
            self.buffer = TfBuffer::default();
        }
        let (parent, child) = (Self::PARENT.into(), Self::CHILD.into());
        self.buffer.insert_sample(&Transform { parent, child, ..given.transform });
        self.latest = Some(given);
    }
}

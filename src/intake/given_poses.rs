//! Poses that do not come on tf: those of an Odometry topic, or of a file.

use std::sync::Arc;

use super::tf_buffer::{TfBuffer, Transform};
use crate::cloud::tf_name;

/// One sample of an odometry that is not on tf.
#[derive(Debug, Clone, PartialEq)]
pub struct GivenPose {
    /// Its child is a frame of the robot. An empty one stands for the cloud's own frame.
    pub transform: Transform,
    /// A topic or a file, for messages.
    pub source: Arc<str>,
    /// Whether it is used even if tf has odometry.
    pub overrules_tf: bool,
}

/// They are kept apart from tf, where their child may have another parent.
#[derive(Default)]
pub struct GivenPoses {
    /// It has one link, from `PARENT` to `CHILD`.
    pub buffer: TfBuffer,
    pub latest: Option<GivenPose>,
}

impl GivenPoses {
    pub const PARENT: &str = "world";
    pub const CHILD: &str = "robot";

    pub fn insert(&mut self, mut given: GivenPose) {
        let Transform { parent, child, .. } = &mut given.transform;
        (*parent, *child) = (tf_name(parent).into(), tf_name(child).into());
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

//! The tree of static transforms, as `/tf_static` gives it.

use std::{collections::BTreeMap, iter};

use nalgebra::{Isometry3, Quaternion, UnitQuaternion};

use crate::cloud::Error;

/// tf2's own bound on how far a quaternion's squared length may be from 1.
const QUATERNION_TOLERANCE: f64 = 1e-2;

/// The pose of the frame `child` in the frame `parent`: a `TransformStamped` without its stamp.
#[derive(Debug, Clone, PartialEq)]
pub struct Transform {
    /// Its `header.frame_id`.
    pub parent: String,
    /// Its `child_frame_id`.
    pub child: String,
    /// x, y and z, in metres.
    pub translation: [f64; 3],
    /// The quaternion's x, y, z and w.
    pub rotation: [f64; 4],
}

impl Transform {
    fn pose(&self) -> Result<Isometry3<f64>, Error> {
        let rotation = Quaternion::from(self.rotation);
        let is_unit = (rotation.norm_squared() - 1.0).abs() < QUATERNION_TOLERANCE;
        if !is_unit || !self.translation.iter().all(|metres| metres.is_finite()) {
            return Err(Error(format!(
                "the static transform from {:?} to {:?} has the translation {:?} and the \
                 quaternion {:?}, which is no pose; fix its publisher",
                self.parent, self.child, self.translation, self.rotation
            )));
        }
        Ok(Isometry3::from_parts(
            self.translation.into(),
            UnitQuaternion::from_quaternion(rotation),
        ))
    }
}

/// Each frame's transform to its parent.
#[derive(Debug, Clone, Default)]
pub struct Transforms(BTreeMap<String, Transform>);

/// ROS 1 wrote frames with a leading slash, which tf2 ignores.
fn plain(frame: &str) -> &str {
    frame.trim_start_matches('/')
}

impl Transforms {
    /// A frame has one parent, so this replaces an earlier transform of the same child.
    pub fn insert(&mut self, transform: Transform) {
        self.0.insert(plain(&transform.child).into(), transform);
    }

    /// The pose of `frame` in `ground`, through their nearest common ancestor.
    pub fn pose(&self, frame: &str, ground: &str) -> Result<Isometry3<f64>, Error> {
        let above_ground: Vec<_> = self.lineage(ground).collect();
        let Some(common) = self.lineage(frame).find(|own| above_ground.contains(own)) else {
            let chain = |frame| self.lineage(frame).collect::<Vec<_>>().join(" -> ");
            return Err(Error(format!(
                "no chain of static transforms joins the cloud's frame {frame:?} to ground_frame \
                 {ground:?} (known: {}; {}); publish one on /tf_static, or clear ground_frame and \
                 declare the mount",
                chain(frame),
                chain(ground),
            )));
        };
        Ok(self.pose_in(common, ground)?.inverse() * self.pose_in(common, frame)?)
    }

    /// The frame and its ancestors. It ends even if the transforms form a loop.
    fn lineage<'a>(&'a self, frame: &'a str) -> impl Iterator<Item = &'a str> {
        iter::successors(Some(plain(frame)), |own| Some(plain(&self.0.get(*own)?.parent)))
            .take(self.0.len() + 1)
    }

    fn pose_in(&self, ancestor: &str, frame: &str) -> Result<Isometry3<f64>, Error> {
        self.lineage(frame)
            .take_while(|own| *own != ancestor)
            .try_fold(Isometry3::identity(), |pose, own| Ok(self.0[own].pose()? * pose))
    }
}

//! The transforms that join the frames of the topics in a bag that we write.

use std::collections::BTreeMap;

use crate::{
    cloud::tf_name,
    frame::Pose,
    io::ros::ODOMETRY_FRAME,
    pipeline::{Results, Transform},
};

#[derive(Default)]
pub struct BagTransforms {
    /// By the cloud's frame.
    mounts: BTreeMap<String, Transform>,
}

impl BagTransforms {
    /// From the vehicle's frame to each cloud's, whenever one of them is new or has moved. A
    /// latched topic keeps only its last message, so that has them all.
    pub fn changed_mounts(&mut self, results: &Results) -> Vec<Transform> {
        let mut has_changed = false;
        for scan in &results.scans {
            let frame = tf_name(&scan.message.header.frame_id);
            let is_joined =
                frame == results.vehicle_frame || frame == results.grid_frame.0.frame_id;
            let pose = scan.tf_mount.unwrap_or(scan.calibration.extrinsics.mount);
            if !is_joined && self.mounts.get(frame).is_none_or(|known| known.pose != pose) {
                self.mounts
                    .insert(frame.into(), link(results, &results.vehicle_frame, frame, pose));
                has_changed = true;
            }
        }
        self.mounts.values().filter(|_| has_changed).cloned().collect()
    }
}

/// From the given odometry's frame to the vehicle's.
pub fn given_pose(results: &Results) -> Option<Transform> {
    let (header, _) = &results.grid_frame;
    let pose = results.motion.in_odom? * results.to_vehicle_frame.inverse();
    let is_apart = header.frame_id != results.vehicle_frame;
    is_apart.then(|| link(results, &header.frame_id, &results.vehicle_frame, pose))
}

/// A frame has only one parent, so that of our own odometry is a child of the vehicle's.
pub fn own_pose(results: &Results) -> Option<Transform> {
    let pose = results.odometry?.pose.inverse();
    Some(link(results, &results.vehicle_frame, ODOMETRY_FRAME, pose))
}

fn link(results: &Results, parent: &str, child: &str, pose: Pose) -> Transform {
    let (parent, child) = (tf_name(parent).into(), tf_name(child).into());
    Transform { stamp: results.header.time(), parent, child, pose }
}

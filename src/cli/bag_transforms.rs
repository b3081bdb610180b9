//! The transforms that connect the frames used in an output bag.

use std::collections::BTreeMap;

use crate::{
    cloud::tf_name,
    frame::Pose,
    io::ros::ODOMETRY_FRAME,
    pipeline::{Results, Transform},
};

#[derive(Default)]
pub struct BagTransforms {
    /// The mounts found so far, keyed by the cloud's frame id.
    mounts: BTreeMap<String, Transform>,
}

impl BagTransforms {
    /// Returns the transforms from the vehicle's frame to each cloud's frame if any of them is new
    /// or has changed, and nothing otherwise. It returns all of them together, because a latched
    /// topic keeps only its last message.
    pub fn changed_mounts(&mut self, results: &Results) -> Vec<Transform> {
        let mut has_changed = false;
        for scan in &results.scans {
            let frame = tf_name(&scan.message.header.frame_id);
            let is_connected =
                frame == results.vehicle_frame || frame == results.grid_frame.0.frame_id;
            let pose = scan.tf_mount.unwrap_or(scan.calibration.extrinsics.mount);
            if !is_connected && self.mounts.get(frame).is_none_or(|known| known.pose != pose) {
                self.mounts
                    .insert(frame.into(), link(results, &results.vehicle_frame, frame, pose));
                has_changed = true;
            }
        }
        if has_changed { self.mounts.values().cloned().collect() } else { Vec::new() }
    }
}

/// The transform from the frame of the input's odometry to the vehicle's frame.
pub fn given_pose(results: &Results) -> Option<Transform> {
    let (header, _) = &results.grid_frame;
    let pose = results.motion.in_odom? * results.to_vehicle_frame.inverse();
    let frames_differ = header.frame_id != results.vehicle_frame;
    frames_differ.then(|| link(results, &header.frame_id, &results.vehicle_frame, pose))
}

/// The pose from sparseg's own odometry. A tf frame can have only one parent, so the pose is
/// inverted and the odometry frame is a child of the vehicle's frame.
pub fn own_pose(results: &Results) -> Option<Transform> {
    let pose = results.odometry?.pose.inverse();
    Some(link(results, &results.vehicle_frame, ODOMETRY_FRAME, pose))
}

fn link(results: &Results, parent: &str, child: &str, pose: Pose) -> Transform {
    let (parent, child) = (tf_name(parent).into(), tf_name(child).into());
    Transform { stamp: results.header.time(), parent, child, pose }
}

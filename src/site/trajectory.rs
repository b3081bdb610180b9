//! Formats a site's poses as a text file.

use std::{path::Path, time::Duration};

use crate::{frame::Pose, io::pose_line};

/// Returns the file's text. The format is KITTI if the file's name is `poses.txt` or contains
/// `kitti`, and TUM otherwise.
pub fn trajectory_file(path: &Path, poses: &[(Duration, Pose)]) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_kitti = name == "poses.txt" || name.contains("kitti");
    if is_kitti {
        poses.iter().map(|(_, pose)| pose_line(pose)).collect()
    } else {
        poses.iter().map(|(stamp, pose)| tum_line(*stamp, pose)).collect()
    }
}

/// One line in TUM format: the time, the position x y z, and the quaternion x y z w.
fn tum_line(stamp: Duration, pose: &Pose) -> String {
    let mut line = format!("{}.{:09}", stamp.as_secs(), stamp.subsec_nanos());
    for number in pose.translation.vector.iter().chain(&pose.rotation.coords) {
        line += &format!(" {number:.9}");
    }
    line + "\n"
}

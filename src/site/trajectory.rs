//! A site's poses as a text file.

use std::{path::Path, time::Duration};

use crate::frame::Pose;

/// In KITTI's form if the name is `poses.txt` or has `kitti` in it, and otherwise in TUM's.
pub fn trajectory_file(path: &Path, poses: &[(Duration, Pose)]) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_kitti = name == "poses.txt" || name.contains("kitti");
    let line = |(stamp, pose): &(Duration, Pose)| {
        let mut words = Vec::new();
        let number = |value: &f64| format!("{value:.9}");
        if is_kitti {
            words.extend(pose.to_matrix().transpose().iter().take(12).map(number));
        } else {
            words.push(format!("{}.{:09}", stamp.as_secs(), stamp.subsec_nanos()));
            words.extend(pose.translation.vector.iter().chain(&pose.rotation.coords).map(number));
        }
        words.join(" ") + "\n"
    };
    poses.iter().map(line).collect()
}

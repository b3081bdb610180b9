//! Scans and labels in files.

mod kitti;
mod pcd;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use crate::cloud::{self, Cloud};
pub use kitti::label_file;
pub use pcd::pcd_file;

/// Why a file could not be read as a scan.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {reason}")]
pub struct Error {
    path: PathBuf,
    reason: String,
}

type Failure = Box<dyn std::error::Error>;

/// Reads a KITTI `.bin`, a nuScenes `.pcd.bin`, or a `.pcd` file in any of its three encodings.
pub fn read_scan(path: &Path) -> Result<Cloud, Error> {
    let name = path.to_string_lossy().to_lowercase();
    let cloud = if name.ends_with(".pcd.bin") {
        kitti::read(path, &kitti::NUSCENES_FIELDS)
    } else if name.ends_with(".bin") {
        kitti::read(path, &kitti::KITTI_FIELDS)
    } else if name.ends_with(".pcd") {
        pcd::read(path)
    } else {
        Err("a scan's name must end in .bin (KITTI), .pcd.bin (nuScenes) or .pcd".into())
    };
    cloud.map_err(|reason| Error { path: path.into(), reason: reason.to_string() })
}

/// Also returns its size.
fn open(path: &Path) -> Result<(File, usize), Failure> {
    let file = File::open(path).map_err(|error| format!("{error}; check the path"))?;
    let size = file.metadata()?.len().try_into()?;
    Ok((file, size))
}

/// Up to `limit` bytes. It allocates for those that are present, not for those that are claimed.
fn read_up_to(reader: impl Read, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    reader.take(limit.min(cloud::MOST_BYTES + 1) as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

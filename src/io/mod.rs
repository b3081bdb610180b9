//! Reads and writes scan files, label files, bags and ROS messages.

// Public only so that the fuzzer can feed it damaged bags.
#[doc(hidden)]
pub mod bag;
pub(crate) mod boxes;
pub(crate) mod draft;
mod kitti;
mod npy;
mod packed;
mod pcd;
mod ply;
pub(crate) mod predictions;
pub(crate) mod recording;
pub mod ros;

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};

use crate::cloud::Cloud;
pub use kitti::label_file;
pub(crate) use kitti::pose_line;
pub use npy::npy_file;
pub use pcd::pcd_file;

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {reason}")]
pub struct Error {
    path: PathBuf,
    reason: String,
}

impl Error {
    fn at(path: &Path) -> impl Fn(anyhow::Error) -> Self {
        move |reason| Self { path: path.into(), reason: reason.to_string() }
    }
}

/// `.pcd.bin` must come before `.bin`, because the first match is used.
const SCAN_SUFFIXES: [&str; 5] = [".pcd.bin", ".bin", ".pcd", ".ply", ".npy"];

/// The path's suffix, if it is that of a scan file.
pub(crate) fn scan_suffix(path: &Path) -> Option<&'static str> {
    SCAN_SUFFIXES.into_iter().find(|suffix| has_suffix(path, suffix))
}

/// Reads a scan file: a `.bin` of floats such as KITTI's, a nuScenes `.pcd.bin`, a `.pcd` file in
/// any of its three encodings, a `.ply` file, or a `.npy` array.
pub fn read_scan(path: &Path) -> Result<Cloud, Error> {
    read_scan_as(path, None)
}

/// Like [`read_scan`], but the user may give the number of floats per point of a `.bin` file.
pub(crate) fn read_scan_as(path: &Path, floats_per_point: Option<usize>) -> Result<Cloud, Error> {
    let cloud = match scan_suffix(path) {
        Some(".pcd.bin") => kitti::read(path, &kitti::NUSCENES, floats_per_point),
        Some(".bin") => kitti::read(path, &kitti::KITTI, floats_per_point),
        Some(".npy") => npy::read(path),
        Some(".ply") => ply::read(path),
        Some(_) => pcd::read(path),
        None => Err(anyhow!(
            "a scan's name must end in .bin (KITTI), .pcd.bin (nuScenes), .pcd, .ply or .npy"
        )),
    };
    cloud.map_err(Error::at(path))
}

fn has_suffix(path: &Path, suffix: &str) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(suffix)
}

/// Lists a folder without its hidden files. `9` sorts before `10`, because few recorders pad their
/// counters with zeros.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut names =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    alphanumeric_sort::sort_os_str_slice(&mut names);
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

/// Reads a text file, and removes any byte order marks.
fn read_text(path: &Path) -> Result<String> {
    Ok(fs::read_to_string(path)?.replace('\u{feff}', ""))
}

/// Whether `path` is a `.npy` or `.pcd` file that exists and holds data other than sparseg's
/// results.
pub(crate) fn is_foreign_scan(path: &Path) -> bool {
    if !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
        return false;
    }
    (has_suffix(path, ".npy") && !npy::holds_labels(path))
        || (has_suffix(path, ".pcd") && !pcd::holds_results(path))
}

/// Opens a file, and returns it with its size in bytes.
fn open(path: &Path) -> Result<(File, usize)> {
    let file = File::open(path).map_err(|error| anyhow!("{error}; check the path"))?;
    let size = file.metadata()?.len().try_into()?;
    Ok((file, size))
}

/// Reads up to `limit` bytes. Memory is allocated only for the bytes that exist, so `limit` may
/// come from a damaged header.
fn read_up_to(reader: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

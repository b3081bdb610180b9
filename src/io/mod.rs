//! Scans and labels in files.

#[doc(hidden)]
pub mod bag;
mod kitti;
mod packed;
mod pcd;
mod ply;
#[doc(hidden)]
pub mod predictions;
#[doc(hidden)]
pub mod recording;
#[doc(hidden)]
pub mod ros;

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use crate::cloud::Cloud;
pub use kitti::label_file;
pub use pcd::pcd_file;

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {reason}")]
pub struct Error {
    path: PathBuf,
    reason: String,
}

impl Error {
    fn at(path: &Path) -> impl Fn(Failure) -> Self {
        move |reason| Self { path: path.into(), reason: reason.to_string() }
    }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The longer of two that overlap comes first.
const SCAN_SUFFIXES: [&str; 4] = [".pcd.bin", ".bin", ".pcd", ".ply"];

/// Reads a `.bin` of floats such as KITTI's, a nuScenes `.pcd.bin`, a `.pcd` file in any of its three
/// encodings, or a `.ply` file.
pub fn read_scan(path: &Path) -> Result<Cloud, Error> {
    read_scan_as(path, None)
}

/// The same, where the user may have said how many floats a point of a `.bin` has.
#[doc(hidden)]
pub fn read_scan_as(path: &Path, floats_per_point: Option<usize>) -> Result<Cloud, Error> {
    let cloud = match SCAN_SUFFIXES.into_iter().find(|suffix| has_suffix(path, suffix)) {
        Some(".pcd.bin") => kitti::read(path, &kitti::NUSCENES, floats_per_point),
        Some(".bin") => kitti::read(path, &kitti::KITTI, floats_per_point),
        Some(".ply") => ply::read(path),
        Some(_) => pcd::read(path),
        None => {
            Err("a scan's name must end in .bin (KITTI), .pcd.bin (nuScenes), .pcd or .ply".into())
        }
    };
    cloud.map_err(Error::at(path))
}

fn has_suffix(path: &Path, suffix: &str) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(suffix)
}

/// A folder's entries without hidden files, with `9` before `10`: few recorders pad their counters.
fn list(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let mut names = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name()))
        .collect::<Result<Vec<_>, Failure>>()?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort_by_cached_key(|name| {
        let runs =
            name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        let padded = |run: &[u8]| {
            let zeros = if run[0].is_ascii_digit() { 24usize.saturating_sub(run.len()) } else { 0 };
            [&vec![b'0'; zeros], run].concat()
        };
        (runs.flat_map(padded).collect::<Vec<_>>(), name.clone())
    });
    Ok(names.iter().map(|name| folder.join(name)).collect())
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
    reader.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

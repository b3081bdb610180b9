//! Finds the files of a rosbag2 folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;

use tempfile::TempDir;

use crate::io::{has_suffix, list};

pub const METADATA: &str = "metadata.yaml";
const SUFFIXES: [&str; 6] = [".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd", ".bag.active"];

#[derive(Deserialize)]
struct Metadata {
    rosbag2_bagfile_information: Information,
}

/// The only key that is needed. Versions 4 to 9 of the metadata all have it.
#[derive(Deserialize)]
struct Information {
    relative_file_paths: Vec<PathBuf>,
}

pub fn is_bag_file(path: &Path) -> bool {
    path.ends_with(METADATA) || SUFFIXES.iter().any(|suffix| has_suffix(path, suffix))
}

/// Whether the folder has rosbag2 metadata. The file is parsed, because a folder of scans may have
/// an unrelated `metadata.yaml`.
pub fn has_metadata(folder: &Path) -> bool {
    listed_in_metadata(folder).is_ok()
}

pub fn has_bag_files(folder: &Path) -> bool {
    list(folder).is_ok_and(|paths| paths.iter().any(|path| is_bag_file(path)))
}

/// Returns the bag's files in recording order.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let folder = match path.parent() {
        Some(parent) if path.ends_with(METADATA) => &Path::new(".").join(parent),
        _ if path.is_dir() => path,
        _ => return Ok(vec![path.into()]),
    };
    if folder.join(METADATA).exists() {
        match listed_in_metadata(folder) {
            Ok(files) if !files.is_empty() => {
                return match files.iter().find(|file| !file.is_file()) {
                    Some(file) => bail!(
                        "{METADATA} lists {}, which is not there; copy the whole folder, or delete \
                         {METADATA} to read the rest",
                        file.display()
                    ),
                    None => Ok(files),
                };
            }
            Ok(_) => {}
            Err(why) => {
                tracing::warn!(
                    "{METADATA} is damaged ({why}), so the bag's files are found by their names"
                )
            }
        }
    }
    let mut files = list(folder)?;
    // If the uncompressed file still exists, the recorder did not finish compressing it.
    let is_unfinished = |file: &Path| has_suffix(file, ".zstd") && file.with_extension("").exists();
    files.retain(|file| is_bag_file(file) && !file.ends_with(METADATA) && !is_unfinished(file));
    if files.is_empty() {
        bail!("the folder has no .mcap, .db3 or .bag file");
    }
    Ok(files)
}

fn listed_in_metadata(folder: &Path) -> Result<Vec<PathBuf>> {
    let text = fs::read_to_string(folder.join(METADATA))?;
    let metadata: Metadata = serde_yaml::from_str(text.trim_start_matches('\u{feff}'))?;
    let paths = metadata.rosbag2_bagfile_information.relative_file_paths;
    // Some versions prefix the file's name with the folder's, which may have been renamed since.
    Ok(paths.iter().filter_map(|path| Some(folder.join(path.file_name()?))).collect())
}

pub fn temporary_folder() -> Result<TempDir> {
    TempDir::with_prefix("sparseg-")
        .map_err(|error| anyhow!("{error}; set TMPDIR to a writable folder"))
}

//! Scans in files: one, a folder of them, or SemanticKITTI's sequences.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{
    Cloud,
    io::{Error, Failure, SCAN_SUFFIXES, has_suffix, kitti, list, read_scan},
};

#[derive(Debug, Clone)]
pub struct ScanFile {
    pub path: PathBuf,
    /// Without its extension, and after its sequence's if there are several.
    pub name: String,
    /// The name of the folder that holds `velodyne`.
    pub sequence: Option<String>,
}

impl ScanFile {
    fn new(path: PathBuf) -> Self {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let suffix = SCAN_SUFFIXES
            .iter()
            .find(|suffix| has_suffix(&path, suffix))
            .map_or(0, |own| own.len());
        Self { name: file[..file.len() - suffix].into(), path, sequence: None }
    }

    /// Where its labels must be, if any of its sequence's are, or else where they are if at all.
    pub fn truth_path(&self) -> Option<PathBuf> {
        let file = format!("{}.label", self.name.rsplit('/').next()?);
        let folder = std::path::absolute(&self.path).ok()?.parent()?.to_owned();
        let labels = folder.with_file_name("labels");
        if folder.ends_with("velodyne") && labels.is_dir() {
            return Some(labels.join(file));
        }
        Some(folder.join(file)).filter(|beside| beside.exists())
    }

    /// `with_truth` adds its labels, if it has any, as the fields `label` and `instance`.
    pub fn read(&self, with_truth: bool) -> Result<Cloud, Error> {
        let cloud = read_scan(&self.path)?;
        let Some(path) = with_truth.then(|| self.truth_path()).flatten() else { return Ok(cloud) };
        let attach =
            || Ok(cloud.with_truth(&kitti::read_labels(&path, &self.path, cloud.len())?)?);
        attach().map_err(Error::at(&path))
    }
}

/// In the order of their names. There may be none.
pub fn find(path: &Path) -> Result<Vec<ScanFile>, Failure> {
    if !path.is_dir() {
        return Ok(vec![ScanFile::new(path.into())]);
    }
    let mut scans = scans_in(path)?;
    if path.join("velodyne").is_dir() {
        scans = sequence(path)?;
    } else if scans.is_empty() {
        let roots = ["dataset/sequences", "sequences"].map(|below| path.join(below));
        let root = roots.iter().find(|root| root.is_dir()).map_or(path, PathBuf::as_path);
        for folder in list(root)?.iter().filter(|folder| folder.join("velodyne").is_dir()) {
            scans.extend(sequence(folder)?.into_iter().map(|scan| ScanFile {
                name: format!("{}/{}", scan.sequence.as_deref().unwrap_or_default(), scan.name),
                ..scan
            }));
        }
    }
    let mut names = BTreeSet::new();
    if let Some(twin) = scans.iter().find(|scan| !names.insert(&scan.name)) {
        Err(format!("two scans are called {}; keep each kind in a folder of its own", twin.name))?;
    }
    Ok(scans)
}

fn sequence(folder: &Path) -> Result<Vec<ScanFile>, Failure> {
    let sequence =
        std::path::absolute(folder)?.file_name().map(|name| name.to_string_lossy().into_owned());
    let scans = scans_in(&folder.join("velodyne"))?.into_iter();
    Ok(scans.map(|scan| ScanFile { sequence: sequence.clone(), ..scan }).collect())
}

fn scans_in(folder: &Path) -> Result<Vec<ScanFile>, Failure> {
    let is_scan = |path: &PathBuf| {
        !path.is_dir() && SCAN_SUFFIXES.iter().any(|suffix| has_suffix(path, suffix))
    };
    Ok(list(folder)?.into_iter().filter(is_scan).map(ScanFile::new).collect())
}

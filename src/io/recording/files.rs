//! Finds scan files: a single file, a folder of them, or SemanticKITTI's sequences.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use crate::{
    cloud::Cloud,
    io::{Error, SCAN_SUFFIXES, boxes, has_suffix, kitti, list, read_scan_as, scan_suffix},
};

/// The suffixes of label files: SemanticKITTI's, and nuScenes-lidarseg's.
const LABEL_SUFFIXES: [&str; 2] = [".label", "_lidarseg.bin"];
/// The names of a sequence's scan folder in KITTI and in OpenPCDet.
const SCAN_FOLDERS: [&str; 2] = ["velodyne", "points"];

#[derive(Debug, Clone)]
pub struct ScanFile {
    pub path: PathBuf,
    /// The scan's name without its extension, prefixed by its sequence if there are several.
    pub name: String,
    /// The name of the folder that holds `velodyne` or `points`.
    pub sequence: Option<String>,
    floats_per_point: Option<usize>,
    pub(super) ignores_truth: bool,
}

impl ScanFile {
    fn new(path: PathBuf) -> Self {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let suffix = scan_suffix(&path).map_or(0, str::len);
        Self {
            name: file[..file.len() - suffix].into(),
            path,
            sequence: None,
            floats_per_point: None,
            ignores_truth: false,
        }
    }

    pub(super) fn stem(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// The folder that holds `velodyne` or `points`, if the scan is in one.
    pub(super) fn sequence_folder(&self) -> Option<PathBuf> {
        let folder = std::path::absolute(&self.path).ok()?.parent()?.to_owned();
        SCAN_FOLDERS.iter().any(|name| folder.ends_with(name)).then(|| folder.with_file_name(""))
    }

    /// The folder in which to look for `poses.txt` and `times.txt`: the sequence's folder, or else
    /// the scan's own.
    pub(super) fn list_folder(&self) -> PathBuf {
        self.sequence_folder().unwrap_or_else(|| self.path.with_file_name(""))
    }

    /// All the scans in this scan's folder that have the same extension, including this one.
    pub(super) fn neighbours(&self) -> Vec<Self> {
        let mut all = scans_in(&self.path.with_file_name(".")).unwrap_or_default();
        all.retain(|other| other.path.extension() == self.path.extension());
        all
    }

    pub fn has_pose(&self) -> bool {
        let folder = self.list_folder();
        folder.join("poses").is_dir() || folder.join("poses.txt").exists()
    }

    /// Where the scan's pose is, if each scan has a file for it.
    pub fn own_pose_file(&self) -> PathBuf {
        self.list_folder().join(format!("poses/{}.txt", self.stem()))
    }

    /// The path of the scan's labels or boxes. In a sequence that has a label folder, the path is
    /// returned even if the file is missing.
    pub fn truth_path(&self) -> Option<PathBuf> {
        let file = |folder: &Path, suffix: &str| folder.join(format!("{}{suffix}", self.stem()));
        let existing = |folder: &Path, suffixes: &[&str]| {
            suffixes.iter().map(|suffix| file(folder, suffix)).find(|path| path.exists())
        };
        let in_sequence = |name| Some(self.sequence_folder()?.join(name)).filter(|it| it.is_dir());
        match (in_sequence("labels"), in_sequence("label_2")) {
            (Some(labels), _) => existing(&labels, &LABEL_SUFFIXES)
                .or_else(|| existing(&labels, &[".txt"]))
                .or(Some(file(&labels, ".label"))),
            (None, Some(boxes)) => Some(file(&boxes, ".txt")),
            (None, None) => existing(self.path.parent()?, &LABEL_SUFFIXES),
        }
    }

    pub fn has_boxes(&self) -> bool {
        self.truth_path().is_some_and(|path| has_suffix(&path, ".txt"))
    }

    /// Reads the scan. `with_truth` adds its labels, if any, as the fields `label` and `instance`.
    pub fn read(&self, with_truth: bool) -> Result<Cloud, Error> {
        let cloud = read_scan_as(&self.path, self.floats_per_point)?;
        let with_truth = with_truth && !self.ignores_truth;
        let Some(path) = with_truth.then(|| self.truth_path()).flatten() else { return Ok(cloud) };
        let labels = match self.has_boxes() {
            true => boxes::label_points(&path, &cloud),
            false => kitti::read_labels(&path, &self.path, cloud.len()),
        };
        labels.and_then(|labels| Ok(cloud.with_truth(&labels)?)).map_err(Error::at(&path))
    }
}

/// Finds the scan that would use a `.label` file at this path as its ground truth.
pub fn scan_beside(labels: &Path) -> Option<PathBuf> {
    let folder = labels.parent()?;
    let stem = labels.file_stem()?.to_str()?;
    let beside = SCAN_FOLDERS.iter().filter(|_| folder.ends_with("labels"));
    let scans =
        |folder: PathBuf| SCAN_SUFFIXES.map(|suffix| folder.join(format!("{stem}{suffix}")));
    beside
        .map(|name| folder.with_file_name(name))
        .chain([folder.into()])
        .flat_map(scans)
        .find(|scan| scan.exists())
}

/// Finds the scans at `path`, sorted by name. The result may be empty.
pub fn find(path: &Path, floats_per_point: Option<usize>) -> Result<Vec<ScanFile>> {
    let mut scans = if path.is_dir() { scans_in(path)? } else { vec![ScanFile::new(path.into())] };
    if path.join("velodyne").is_dir() || (scans.is_empty() && scan_folder(path).is_some()) {
        scans = sequence(path)?;
    } else if scans.is_empty() {
        let roots = ["dataset/sequences", "sequences"].map(|below| path.join(below));
        let root = roots.iter().find(|root| root.is_dir()).map_or(path, PathBuf::as_path);
        for folder in list(root)?.iter().filter(|folder| scan_folder(folder).is_some()) {
            scans.extend(sequence(folder)?.into_iter().map(|scan| ScanFile {
                name: format!("{}/{}", scan.sequence.as_deref().unwrap_or_default(), scan.name),
                ..scan
            }));
        }
    }
    let mut names = BTreeSet::new();
    if let Some(duplicate) = scans.iter().find(|scan| !names.insert(&scan.name)) {
        bail!("two scans are called {}; put each file format in a separate folder", duplicate.name);
    }
    Ok(scans.into_iter().map(|scan| ScanFile { floats_per_point, ..scan }).collect())
}

fn scan_folder(sequence: &Path) -> Option<PathBuf> {
    SCAN_FOLDERS.iter().map(|name| sequence.join(name)).find(|folder| folder.is_dir())
}

fn sequence(folder: &Path) -> Result<Vec<ScanFile>> {
    let sequence =
        std::path::absolute(folder)?.file_name().map(|name| name.to_string_lossy().into_owned());
    let scans = scans_in(&scan_folder(folder).unwrap_or_default())?.into_iter();
    Ok(scans.map(|scan| ScanFile { sequence: sequence.clone(), ..scan }).collect())
}

fn scans_in(folder: &Path) -> Result<Vec<ScanFile>> {
    let is_scan = |path: &PathBuf| {
        let is_label = LABEL_SUFFIXES.iter().any(|suffix| has_suffix(path, suffix));
        !path.is_dir() && scan_suffix(path).is_some() && !is_label
    };
    Ok(list(folder)?.into_iter().filter(is_scan).map(ScanFile::new).collect())
}

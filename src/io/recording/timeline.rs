//! Finds the time and the pose of each scan in a folder.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::anyhow;

use super::{
    files::ScanFile,
    poses::{PoseFile, read_single, read_times, stamp_of},
};
use crate::{frame::Pose, io::Error};

/// The earliest stamp. It is not 0, because tf takes 0 to mean "the latest".
const FIRST_STAMP: Duration = Duration::from_secs(1);
/// The period that is assumed for scans that have no times.
const USUAL_PERIOD: Duration = Duration::from_millis(100);
/// A file name that is a number above this is a Unix time. A smaller number is a counter.
const MIN_DATE: f64 = 1e8;

pub struct Entry {
    pub time: Duration,
    /// The scan's pose, if it has one, and the pose's source for use in messages. It is an error if
    /// a pose file cannot be read, or cannot be matched to the scans.
    pub pose: Result<Option<(Pose, String)>, Error>,
}

/// Returns one entry for each of `files`. `given` is the file given with `--poses`.
pub fn timeline(files: &[ScanFile], given: Option<&PoseFile>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for scans in files.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
        let folder = Folder::of(&scans[0]);
        let list = folder.pose_list(given);
        let stamps = folder.stamps(scans, list.as_ref().ok().and_then(Option::as_ref));
        let earliest = entries.last().map_or(FIRST_STAMP, |last| last.time + USUAL_PERIOD);
        for (index, scan) in scans.iter().enumerate() {
            let stamp = stamps.as_ref().map(|stamps| stamps[index]);
            let time = match &stamps {
                Some(stamps) => stamps[index] + earliest.saturating_sub(stamps[0]),
                None => earliest + USUAL_PERIOD * index as u32,
            };
            let single = scan.own_pose_file();
            let pose = match &list {
                _ if given.is_none() && single.exists() => {
                    let source = single.with_file_name("").display().to_string();
                    read_single(&single).map(|pose| Some((pose, source)))
                }
                Ok(Some(list)) => folder.pose_of(scan, stamp, list),
                Ok(None) => Ok(None),
                Err(why) => Err(Error::at(&scan.path)(anyhow!("cannot read its pose from {why}"))),
            };
            entries.push(Entry { time, pose });
        }
    }
    entries
}

/// The folder that holds a sequence's lists, such as `poses.txt` and `times.txt`.
struct Folder {
    path: PathBuf,
    /// The index of each scan among all the scans in its folder, even if only some are read.
    places: BTreeMap<PathBuf, usize>,
}

impl Folder {
    fn of(scan: &ScanFile) -> Self {
        let places = scan.neighbours().iter().map(|it| name_of(&it.path)).zip(0..).collect();
        Self { path: scan.list_folder(), places }
    }

    /// Finds the scan's line in a list. If the list has one line for each scan, they are paired in
    /// order. Otherwise the number in the scan's name is the line's index, which suits a folder
    /// that holds only a few scans of a sequence.
    fn line_of(&self, scan: &ScanFile, lines: usize) -> Option<usize> {
        if lines == self.places.len() {
            return self.places.get(&name_of(&scan.path)).copied();
        }
        scan.stem().parse().ok().filter(|&number| number < lines)
    }

    fn pose_list(&self, given: Option<&PoseFile>) -> Result<Option<PoseFile>, Error> {
        let (own, calibration) = (self.path.join("poses.txt"), self.path.join("calib.txt"));
        let list = match given {
            Some(given) => given.clone(),
            None if own.exists() => PoseFile::read(&own)?,
            None => return Ok(None),
        };
        let is_calibrated = list.stamps.is_empty() && (given.is_none() || list.are_a_cameras());
        if is_calibrated && calibration.exists() {
            return list.of_lidar(&calibration).map(Some);
        }
        Ok(Some(list))
    }

    /// The scans' stamps: from `times.txt`, or else from file names that are Unix times, or else
    /// from the stamps of the poses.
    fn stamps(&self, scans: &[ScanFile], poses: Option<&PoseFile>) -> Option<Vec<Duration>> {
        let from_list = |list: &[Duration]| {
            let stamps = scans.iter().map(|scan| Some(list[self.line_of(scan, list.len())?]));
            stamps.collect::<Option<Vec<_>>>().filter(|stamps| is_rising(stamps))
        };
        let path = self.path.join("times.txt");
        if path.exists() {
            match read_times(&path).map(|times| from_list(&times)) {
                Ok(Some(stamps)) => return Some(stamps),
                Ok(None) => tracing::warn!(
                    "ignoring {}, because it does not have one increasing time for each scan",
                    path.display()
                ),
                Err(why) => tracing::warn!("continuing without times, because of {why}"),
            }
        }
        let date =
            |scan: &ScanFile| stamp_of(scan.stem().parse().ok().filter(|it| *it > MIN_DATE)?);
        let dates = scans.iter().map(date).collect::<Option<Vec<_>>>().filter(|it| is_rising(it));
        let paired = poses.filter(|poses| poses.stamps.len() == self.places.len());
        dates.or_else(|| from_list(&paired?.stamps))
    }

    fn pose_of(
        &self,
        scan: &ScanFile,
        stamp: Option<Duration>,
        list: &PoseFile,
    ) -> Result<Option<(Pose, String)>, Error> {
        let (lines, scans) = (list.poses.len(), self.places.len());
        let pose = if list.stamps.is_empty() || lines == scans {
            self.line_of(scan, lines).map(|line| list.poses[line])
        } else {
            stamp.and_then(|stamp| list.at(stamp))
        };
        let has_key = if list.stamps.is_empty() {
            scan.stem().parse::<u32>().is_ok_and(|number| f64::from(number) < MIN_DATE)
        } else {
            stamp.is_some()
        };
        if pose.is_none() && !has_key {
            return Err(Error::at(&scan.path)(anyhow!(
                "{} has {lines} poses for {scans} scans; give one line for each scan",
                list.source
            )));
        }
        Ok(pose.map(|pose| (pose, list.source.clone())))
    }
}

fn name_of(path: &Path) -> PathBuf {
    path.file_name().unwrap_or_default().into()
}

fn is_rising(stamps: &[Duration]) -> bool {
    stamps.is_sorted_by(|a, b| a < b)
}

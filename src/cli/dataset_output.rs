//! Writes a training set in SemanticKITTI's layout. If the input has sequences, they are kept.
//! Otherwise each lidar gets one sequence.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use crate::{
    eval::TruthMap,
    frame::Pose,
    io::{
        draft::Draft,
        pose_line,
        predictions::{LIST, Predictions},
    },
    pipeline::{LabelledScan, Results, Settings},
};
use anyhow::{Result, bail};
use nalgebra::Translation3;

use super::{file_output, guard::Guard, output, replay::Numbered, truth::TruthFlags};

/// The contents of `calib.txt`. KITTI's poses are those of a camera, and `Tr` relates them to the
/// lidar. These poses are already the lidar's, so `Tr` is the identity.
const CALIBRATION: &str = "Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n";

#[derive(Default)]
struct Sequence {
    /// The world pose of each scan's levelled frame.
    poses: Vec<Option<Pose>>,
    stamps: Vec<f64>,
    /// The lidar's height above the ground, as estimated at each scan.
    heights: Vec<f64>,
}

impl Sequence {
    /// Returns the median height, since a sequence stores only one height. Scans with another
    /// height are shifted in z to match it, and their poses are adjusted.
    fn shift_to_median_height(&mut self, folder: &Path) -> Result<f64> {
        let mut sorted = self.heights.clone();
        sorted.sort_by(f64::total_cmp);
        let median = sorted[sorted.len() / 2];
        for (number, (height, pose)) in self.heights.iter().zip(&mut self.poses).enumerate() {
            if *height == median {
                continue;
            }
            let (path, lift) = (scan_path(folder, number), height - median);
            let mut file = fs::read(&path)?;
            for z in file.as_chunks_mut::<4>().0.iter_mut().skip(2).step_by(4) {
                *z = (f32::from_le_bytes(*z) + lift as f32).to_le_bytes();
            }
            fs::write(path, file)?;
            *pose = pose.map(|pose| pose * Translation3::new(0.0, 0.0, -lift));
        }
        Ok(median)
    }
}

fn scan_path(sequence: &Path, number: usize) -> PathBuf {
    sequence.join(format!("velodyne/{number:06}.bin"))
}

pub struct DatasetOutput<'a> {
    path: &'a Path,
    /// The set is written into this draft folder first, and replaces any older set at the end.
    draft: Draft,
    predictions: Predictions,
    settings: Settings,
    truth: &'a TruthFlags,
    truth_map: TruthMap,
    /// The sequences, keyed by folder name.
    sequences: BTreeMap<String, Sequence>,
}

impl<'a> DatasetOutput<'a> {
    pub fn new(path: &'a Path, settings: &Settings, truth: &'a TruthFlags) -> Result<Self> {
        Ok(Self {
            path,
            truth_map: truth.map(&settings.table.classes)?,
            truth,
            draft: Draft::new_in(path)?,
            predictions: Predictions::default(),
            settings: settings.clone(),
            sequences: BTreeMap::new(),
        })
    }

    /// Returns the sequence folders of an older set at `path`. Fails unless all their labels are
    /// unchanged predictions of sparseg.
    pub fn replaceable(path: &Path, guard: &mut Guard) -> Result<Vec<PathBuf>> {
        let folders = files_in(&path.join("sequences"));
        for folder in &folders {
            let (scans, labels) = (files_in(&folder.join("velodyne")), folder.join("labels"));
            if !scans.is_empty() && !labels.join(LIST).exists() {
                bail!(
                    "{} may be ground truth, because it has no {LIST} that marks its labels as \
                     sparseg's; choose another output",
                    folder.display()
                );
            }
            scans.iter().chain(&files_in(&labels)).try_for_each(|file| guard.check(file))?;
        }
        Ok(folders)
    }

    pub fn write(&mut self, frame: &Numbered<Results>) -> Result<()> {
        let results = &frame.content;
        for scan in &results.scans {
            let truth = self.truth_of(scan, &frame.name)?;
            let is_predicted = truth.is_none();
            let labels = truth.unwrap_or_else(|| file_output::labels(scan, &self.settings));
            let (points, labels) = levelled(scan, &labels);

            let sequence = match frame.name.split_once('/') {
                Some((sequence, _)) => sequence.into(),
                None => format!("{:02}", scan.input),
            };
            let folder = self.draft.path().join(&sequence);
            let sequence = self.sequences.entry(sequence).or_default();
            let label_path = folder.join(format!("labels/{:06}.label", sequence.poses.len()));
            output::write(&scan_path(&folder, sequence.poses.len()), &points)?;
            output::write(&label_path, &labels)?;
            if is_predicted {
                self.predictions.record(&label_path, &labels)?;
            }
            let lidar = origin(scan);
            sequence.poses.push(results.pose.or(results.own_pose()).map(|vehicle| vehicle * lidar));
            sequence.stamps.push(scan.message.header.time().as_secs_f64());
            sequence.heights.push(lidar.z);
        }
        Ok(())
    }

    /// The contents of a `.label` file, if the scan has ground truth for any of its points.
    fn truth_of(&self, scan: &LabelledScan, name: &str) -> Result<Option<Vec<u8>>> {
        let (cloud, classes) = (&scan.message.cloud, &self.settings.table.classes);
        self.truth.check_field(cloud, name)?;
        let labels = self.truth_map.as_labels(cloud, self.truth.field(), classes);
        let labels = labels.filter(|labels| labels.iter().any(|&label| label != 0));
        Ok(labels.map(|labels| labels.into_iter().flat_map(u32::to_le_bytes).collect()))
    }

    pub fn finish(mut self, guard: &mut Guard) -> Result<()> {
        for (name, sequence) in &mut self.sequences {
            let folder = self.draft.path().join(name);
            let height = sequence.shift_to_median_height(&folder)?;
            let Sequence { poses, stamps, .. } = sequence;
            let start = stamps[0];
            let missing = poses.iter().filter(|pose| pose.is_none()).count();
            if missing > 0 {
                tracing::warn!(
                    "no pose was found for {missing} of {} scans, so poses.txt repeats the previous \
                     pose for them. Training does not need poses. For other uses, provide \
                     odometry or use --poses",
                    poses.len()
                );
            }
            let to_first = poses.iter().flatten().next().copied().unwrap_or_default().inverse();
            let mut pose = Pose::identity();
            let line = |known: &Option<Pose>| {
                pose = known.map_or(pose, |known| to_first * known);
                pose_line(&pose)
            };
            for (name, text) in [
                ("poses.txt", poses.iter().map(line).collect::<String>()),
                ("calib.txt", CALIBRATION.into()),
                (
                    "times.txt",
                    stamps.iter().map(|stamp| format!("{:.6}\n", stamp - start)).collect(),
                ),
                ("height.txt", format!("{height:.3}\n")),
            ] {
                output::write(&folder.join(name), text.as_bytes())?;
            }
        }
        self.replace_old_set(guard)
    }

    /// Deletes the older set and moves the new one into place. Other files that a user has put in
    /// these folders are kept.
    fn replace_old_set(&self, guard: &mut Guard) -> Result<()> {
        let files_of = |sequence: &Path| {
            let inner = ["velodyne", "labels"].map(|name| files_in(&sequence.join(name))).concat();
            let is_ours = |file: &PathBuf| {
                file.ends_with(LIST)
                    || file.extension().is_some_and(|it| it == "bin" || it == "label")
            };
            let texts = ["poses.txt", "calib.txt", "times.txt", "height.txt"]
                .map(|name| sequence.join(name));
            inner
                .into_iter()
                .filter(is_ours)
                .chain(texts)
                .filter(|file| file.exists())
                .collect::<Vec<_>>()
        };
        for sequence in Self::replaceable(self.path, guard)? {
            files_of(&sequence).into_iter().try_for_each(fs::remove_file)?;
            // Removing a folder fails if it is not empty, which keeps the user's files.
            ["velodyne", "labels", ""]
                .iter()
                .for_each(|name| drop(fs::remove_dir(sequence.join(name))));
        }
        for file in files_in(self.draft.path()).iter().flat_map(|sequence| files_of(sequence)) {
            let target = self.path.join("sequences").join(file.strip_prefix(self.draft.path())?);
            target.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(file, target)?;
        }
        Ok(())
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The lidar's position in the vehicle's frame.
fn origin(scan: &LabelledScan) -> Translation3<f64> {
    let extrinsics = &scan.calibration.extrinsics;
    extrinsics.lidar.map_or(extrinsics.mount.translation, Translation3::from)
}

/// Returns the contents of a scan's `.bin` and `.label` files. They hold only the points that the
/// network saw, levelled and with the lidar at the origin. Intensity runs from 0 to 1, and is 0 for
/// all points if it was not used.
fn levelled(scan: &LabelledScan, labels: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let cloud = &scan.message.cloud;
    let lidar = origin(scan).vector.cast::<f32>();
    let points = scan.calibration.positions(cloud).zip(scan.calibration.intensities(cloud));
    let seen = points
        .zip(labels.as_chunks::<4>().0)
        .zip(&scan.labels.probabilities)
        .filter(|(_, probability)| **probability > 0.0);
    let (points, labels): (Vec<_>, Vec<_>) = seen
        .map(|((([x, y, z], intensity), label), _)| {
            let intensity = if intensity.is_nan() { 0.0 } else { intensity.clamp(0.0, 1.0) };
            ([x - lidar.x, y - lidar.y, z - lidar.z, intensity].map(f32::to_le_bytes), *label)
        })
        .unzip();
    (points.into_flattened().into_flattened(), labels.into_flattened())
}

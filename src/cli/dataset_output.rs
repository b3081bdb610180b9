//! A training set in SemanticKITTI's layout: one sequence for each lidar.

use std::path::{Path, PathBuf};

use anyhow::Result;
use nalgebra::Translation3;
use sparseg::{
    Pose,
    pipeline::{LabelledScan, Results, Settings},
};

use crate::{file_output, guard::Guard};

/// KITTI's poses are a camera's. Ours are the lidar's own.
const CALIBRATION: &str = "Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n";

#[derive(Default, Clone)]
struct Sequence {
    /// Of each scan's level frame in the world.
    poses: Vec<Option<Pose>>,
    stamps: Vec<f64>,
    height: f64,
}

pub struct DatasetOutput<'a> {
    path: &'a Path,
    settings: Settings,
    sequences: Vec<Sequence>,
}

impl<'a> DatasetOutput<'a> {
    pub fn new(path: &'a Path, settings: &Settings) -> Self {
        let sequences = vec![Sequence::default(); settings.config.lidars().len()];
        Self { path, settings: settings.clone(), sequences }
    }

    fn folder(&self, input: usize) -> PathBuf {
        self.path.join(format!("sequences/{input:02}"))
    }

    /// Labels that were corrected must keep their scans too.
    pub fn check(&self, guard: &mut Guard) -> Result<()> {
        let folders = (0..self.sequences.len())
            .filter_map(|input| self.folder(input).join("labels").read_dir().ok());
        folders.flatten().try_for_each(|entry| guard.check(&entry?.path()))
    }

    pub fn write(&mut self, results: &Results, guard: &mut Guard) -> Result<()> {
        for scan in &results.scans {
            let folder = self.folder(scan.input);
            let sequence = &mut self.sequences[scan.input];
            let name = format!("{:06}", sequence.poses.len());
            let lidar = origin(scan);
            let (points, labels) = levelled(scan, &file_output::labels(scan, &self.settings));
            guard.write(&folder.join(format!("velodyne/{name}.bin")), &points)?;
            guard.write(&folder.join(format!("labels/{name}.label")), &labels)?;
            sequence.poses.push(results.pose.map(|vehicle| vehicle * lidar));
            sequence.stamps.push(scan.message.header.time().as_secs_f64());
            sequence.height = lidar.z;
        }
        Ok(())
    }

    pub fn finish(self, guard: &mut Guard) -> Result<()> {
        for (input, Sequence { poses, stamps, height }) in self.sequences.iter().enumerate() {
            let Some(start) = stamps.first() else { continue };
            let missing = poses.iter().filter(|pose| pose.is_none()).count();
            if missing > 0 {
                tracing::warn!(
                    "{missing} scans have no pose, and get the one before; for poses, record /tf with the odometry"
                );
            }
            let to_first = poses.iter().flatten().next().copied().unwrap_or_default().inverse();
            let mut pose = Pose::identity();
            let line = |known: &Option<Pose>| {
                pose = known.map_or(pose, |known| to_first * known);
                let rows = pose.to_matrix().transpose();
                rows.iter()
                    .take(12)
                    .map(|number| format!("{number:.6}"))
                    .collect::<Vec<_>>()
                    .join(" ")
                    + "\n"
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
                guard.write(&self.folder(input).join(name), text.as_bytes())?;
            }
        }
        Ok(())
    }
}

fn origin(scan: &LabelledScan) -> Translation3<f64> {
    let extrinsics = &scan.calibration.extrinsics;
    extrinsics.lidar.map_or(extrinsics.mount.translation, Translation3::from)
}

/// The returns that the network saw, level and around the lidar, and their labels. Intensity runs
/// from 0 to 1, and is 0 throughout if it was not used.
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

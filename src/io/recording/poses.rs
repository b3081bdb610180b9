//! The poses of scans in files: KITTI's `poses.txt` with its `calib.txt`, or one file a scan.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use super::files::ScanFile;
use crate::{
    frame::{Pose, pose_of_matrix},
    io::{Error, read_text},
};

/// Keeps the last `poses.txt` that it read.
#[derive(Default)]
pub struct Poses(Option<(PathBuf, Vec<Pose>)>);

impl Poses {
    /// The lidar's in the world, if the scan has one.
    pub fn of(&mut self, scan: &ScanFile) -> Result<Option<Pose>, Error> {
        let Some(sequence) = scan.sequence_folder() else { return Ok(None) };
        let single = sequence.join(format!("poses/{}.txt", scan.stem()));
        let list = sequence.join("poses.txt");
        if single.exists() {
            let read = || parse(&read_text(&single)?);
            return read().map(Some).map_err(Error::at(&single));
        } else if !list.exists() {
            return Ok(None);
        } else if self.0.as_ref().is_none_or(|(known, _)| *known != list) {
            self.0 = Some((list.clone(), read_list(&list)?));
        }
        let frame = scan.stem().parse::<usize>().ok();
        Ok(self.0.as_ref().zip(frame).and_then(|((_, poses), frame)| poses.get(frame).copied()))
    }
}

/// KITTI's poses are the camera's, and `Tr` leads there from the lidar.
fn read_list(list: &Path) -> Result<Vec<Pose>, Error> {
    let calibration = list.with_file_name("calib.txt");
    let read_calibration = || {
        let text = read_text(&calibration).map_err(|why| anyhow!("{why}; poses.txt needs it"))?;
        parse(
            text.lines()
                .find_map(|line| line.strip_prefix("Tr:"))
                .context("it has no line `Tr:`")?,
        )
    };
    let to_camera = read_calibration().map_err(Error::at(&calibration))?;
    let of_lidar = |line: &str| Ok(to_camera.inverse() * parse(line)? * to_camera);
    read_text(list)
        .and_then(|text| {
            text.lines().filter(|line| !line.trim().is_empty()).map(of_lidar).collect()
        })
        .map_err(Error::at(list))
}

fn parse(text: &str) -> Result<Pose> {
    let numbers: Vec<f64> =
        text.split_whitespace().map(str::parse).collect::<Result<_, _>>().unwrap_or_default();
    if ![12, 16].contains(&numbers.len()) {
        bail!("a pose must be the 12 numbers of a 3 x 4 matrix, row after row");
    }
    pose_of_matrix(&numbers).map_err(anyhow::Error::msg)
}

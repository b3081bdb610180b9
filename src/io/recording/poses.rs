//! The poses of scans in files: KITTI's `poses.txt` with its `calib.txt`, or one file a scan.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use nalgebra::{Matrix3, Rotation3, Vector3};

use super::files::ScanFile;
use crate::{
    frame::Pose,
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
        .and_then(|text| text.trim_end().lines().map(of_lidar).collect())
        .map_err(Error::at(list))
}

fn parse(text: &str) -> Result<Pose> {
    let numbers: Vec<f64> =
        text.split_whitespace().map(str::parse).collect::<Result<_, _>>().unwrap_or_default();
    if ![12, 16].contains(&numbers.len()) || !numbers.iter().all(|number| number.is_finite()) {
        bail!("a pose must be the 12 numbers of a 3 x 4 matrix, row after row");
    }
    let turn = Matrix3::from_fn(|row, column| numbers[4 * row + column]);
    if (turn * turn.transpose() - Matrix3::identity()).amax() > 1e-2 || turn.determinant() < 0.0 {
        bail!("a pose's first three columns must be a rotation");
    }
    let mut rotation =
        nalgebra::UnitQuaternion::from_rotation_matrix(&Rotation3::from_matrix_unchecked(turn));
    rotation.renormalize();
    Ok(Pose::from_parts(Vector3::from_fn(|row, _| numbers[4 * row + 3]).into(), rotation))
}

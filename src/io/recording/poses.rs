//! Reads pose files in the KITTI or TUM format.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use nalgebra::{Quaternion, UnitQuaternion};

use crate::{
    frame::{Pose, pose_of_matrix},
    io::{Error, read_text},
};

/// The largest rounding error that is allowed for a stamp in a text file.
pub const STAMP_ROUNDING: Duration = Duration::from_millis(1);

#[derive(Debug, Clone)]
pub struct PoseFile {
    pub path: PathBuf,
    /// The file's path and the path of any calibration that was applied, for use in messages.
    pub source: String,
    /// There is at least one pose.
    pub poses: Vec<Pose>,
    /// One stamp for each pose in the TUM format. Empty in the KITTI format.
    pub stamps: Vec<Duration>,
}

impl PoseFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let read = || {
            let mut file = Self {
                path: path.into(),
                source: path.display().to_string(),
                poses: vec![],
                stamps: vec![],
            };
            for (number, line) in data_lines(&read_text(path)?) {
                let (stamp, pose) =
                    parse(line).map_err(|why| why.context(format!("line {number}")))?;
                file.stamps.extend(stamp);
                file.poses.push(pose);
            }
            if file.poses.is_empty() {
                bail!("it has no poses; write one pose on each line");
            } else if !file.stamps.is_empty() && file.stamps.len() != file.poses.len() {
                bail!(
                    "some lines are in the KITTI format and some are in the TUM format; use one \
                     format for all lines"
                );
            } else if !file.stamps.is_sorted() {
                bail!("its stamps go backwards; sort the lines by time");
            }
            Ok(file)
        };
        read().map_err(|why| Error::at(path)(anyhow::anyhow!("{why:#}")))
    }

    /// Converts KITTI's camera poses to lidar poses. The line `Tr` in the file `calibration` is the
    /// transform from the lidar to the camera.
    pub fn of_lidar(mut self, calibration: &Path) -> Result<Self, Error> {
        let read = || {
            let text = read_text(calibration)?;
            let line = text.lines().find_map(|line| line.trim().strip_prefix("Tr:"));
            Ok(parse(line.context("it has no line `Tr:`; add that line, or remove the file")?)?.1)
        };
        let to_camera = read().map_err(Error::at(calibration))?;
        for pose in &mut self.poses {
            *pose = to_camera.inverse() * *pose * to_camera;
        }
        self.source += &format!(" with {}", calibration.display());
        Ok(self)
    }

    /// Whether these look like a camera's poses, because they move mostly along z. That axis points
    /// forward for a camera, and up for a lidar.
    pub fn are_a_cameras(&self) -> bool {
        let steps = self.poses.windows(2).map(|pair| pair[0].inv_mul(&pair[1]).translation.vector);
        let travel: nalgebra::Vector3<f64> = steps.map(|step| step.abs()).sum();
        travel.z > travel.xy().norm()
    }

    /// Interpolates the pose at `stamp`. Returns `None` if the file's stamps do not cover that
    /// time.
    pub fn at(&self, stamp: Duration) -> Option<Pose> {
        let next = self.stamps.partition_point(|&it| it + STAMP_ROUNDING < stamp);
        let (after, later) = (*self.stamps.get(next)?, self.poses[next]);
        if after.abs_diff(stamp) <= STAMP_ROUNDING {
            return Some(later);
        }
        let (before, earlier) = (self.stamps[next.checked_sub(1)?], self.poses[next - 1]);
        Some(earlier.lerp_slerp(&later, (stamp - before).div_duration_f64(after - before)))
    }
}

/// Reads a file that holds one pose, which may be spread over several lines.
pub fn read_single(path: &Path) -> Result<Pose, Error> {
    read_text(path).and_then(|text| Ok(parse(&text)?.1)).map_err(Error::at(path))
}

/// Reads KITTI's `times.txt`, which has one line for each scan, with its time in seconds.
pub fn read_times(path: &Path) -> Result<Vec<Duration>, Error> {
    let read = || {
        let text = read_text(path)?;
        let time = |(number, line): (usize, &str)| {
            let time = line.parse().ok().and_then(stamp_of);
            time.with_context(|| format!("line {number} must be one scan's time, in seconds"))
        };
        data_lines(&text).map(time).collect::<Result<_>>()
    };
    read().map_err(Error::at(path))
}

/// Converts a number to a stamp. It may be in seconds, or be a Unix time in milliseconds,
/// microseconds or nanoseconds. The first unit that gives less than 2^31 seconds is used.
pub fn stamp_of(number: f64) -> Option<Duration> {
    const MAX_SECONDS: f64 = i32::MAX as f64;
    let seconds =
        [1.0, 1e3, 1e6, 1e9].map(|unit| number / unit).into_iter().find(|it| *it < MAX_SECONDS)?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// Returns the lines with their line numbers, without comments and blank lines.
fn data_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, it)| !it.is_empty() && !it.starts_with('#'))
}

fn parse(text: &str) -> Result<(Option<Duration>, Pose)> {
    let words = text.split([' ', '\t', '\r', '\n', ',']).filter(|word| !word.is_empty());
    let numbers: Vec<f64> = words.map(str::parse).collect::<Result<_, _>>().unwrap_or_default();
    match numbers[..] {
        [time, x, y, z, qx, qy, qz, qw] => {
            let rotation = Quaternion::new(qw, qx, qy, qz);
            if !numbers.iter().all(|it| it.is_finite()) || (rotation.norm() - 1.0).abs() > 1e-2 {
                bail!("a pose must be finite, and its quaternion must have unit length");
            }
            let stamp = stamp_of(time).context("a stamp must be in seconds, from 0 to 2^31")?;
            Ok((
                Some(stamp),
                Pose::from_parts([x, y, z].into(), UnitQuaternion::from_quaternion(rotation)),
            ))
        }
        _ if [12, 16].contains(&numbers.len()) => {
            Ok((None, pose_of_matrix(&numbers).map_err(anyhow::Error::msg)?))
        }
        _ => bail!(
            "a pose must be the 12 numbers of a 3 x 4 matrix, row by row, or the 8 numbers of the \
             TUM format: time x y z qx qy qz qw"
        ),
    }
}

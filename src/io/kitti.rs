//! Headerless files: scans of little-endian floats, and SemanticKITTI's labels.

use std::path::Path;

use super::{Failure, open, read_up_to};
use crate::{
    cloud::{Cloud, Datatype, Layout, MOST_POINTS, check_limit},
    model::Class,
};

pub const KITTI_FIELDS: [&str; 4] = ["x", "y", "z", "intensity"];
pub const NUSCENES_FIELDS: [&str; 5] = ["x", "y", "z", "intensity", "ring"];
/// No lidar reports this far, but text or doubles read as floats do.
const ABSURD_METRES: f32 = 1e8;

pub fn read(path: &Path, fields: &[&str]) -> Result<Cloud, Failure> {
    let (file, size) = open(path)?;
    let (step, form) = (fields.len() * size_of::<f32>(), format!("float32 {}", fields.join(", ")));
    check_limit(size / step, MOST_POINTS, "points")?;
    let data = read_up_to(file, MOST_POINTS * step + 1)?;
    if data.len() % step != 0 {
        return Err(format!(
            "{} bytes are not whole points of {step} bytes ({form}); the file is cut short or of \
             another kind",
            data.len()
        )
        .into());
    }
    let layout = Layout::packed(
        (data.len() / step) as u32,
        1,
        fields.iter().map(|&name| (name, Datatype::Float32, 1)),
    );
    let cloud = Cloud::new(layout, data)?;
    let absurd = cloud.positions().filter(|position| {
        position.iter().any(|axis| axis.is_finite() && axis.abs() > ABSURD_METRES)
    });
    if absurd.count() > cloud.len() / 10 {
        return Err(format!(
            "these bytes are not {form} in metres; convert the file to that, or to PCD"
        )
        .into());
    }
    Ok(cloud)
}

/// Those of `scan`, which has `points`.
pub fn read_labels(path: &Path, scan: &Path, points: usize) -> Result<Vec<u32>, Failure> {
    let (file, size) = open(path)?;
    if size != points * size_of::<u32>() {
        Err(format!(
            "it has {} labels, but {} has {points} points; take both from the same data set",
            size as f64 / size_of::<u32>() as f64,
            scan.display()
        ))?;
    }
    Ok(read_up_to(file, size)?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

/// The contents of a `.label` file: each point's data set id as a u32, or 0 where it has no class.
pub fn label_file(labels: &[u8], classes: &[Class]) -> Vec<u8> {
    let id = |&label: &u8| classes.get(usize::from(label)).map_or(0, |class| class.id);
    labels.iter().map(id).flat_map(u32::to_le_bytes).collect()
}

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

/// The contents of a `.label` file: each point's data set id as a u32, or 0 where it has no class.
pub fn label_file(labels: &[u8], classes: &[Class]) -> Vec<u8> {
    let id = |&label: &u8| classes.get(usize::from(label)).map_or(0, |class| class.id);
    labels.iter().map(id).flat_map(u32::to_le_bytes).collect()
}

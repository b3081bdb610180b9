//! KITTI's files, which have no header: scans of little-endian floats, labels and poses.

use std::{
    iter::StepBy,
    ops::{Range, RangeInclusive},
    path::Path,
};

use anyhow::{Context, Result, bail};

use super::{open, read_up_to};
use crate::{
    cloud::{Cloud, Datatype, Layout, MAX_POINTS, check_limit},
    frame::Pose,
    model::Class,
};

/// The layout of a data set's scans: the names of up to six fields, and the usual number of floats
/// per point.
pub struct Form([&'static str; 6], usize);

pub const KITTI: Form = Form(["x", "y", "z", "intensity", "extra_0", "extra_1"], 4);
pub const NUSCENES: Form = Form(["x", "y", "z", "intensity", "ring", "extra_0"], 5);
/// The supported numbers of floats per point.
const WIDTHS: RangeInclusive<usize> = 3..=6;
/// No lidar measures this far. Such values appear when text or doubles are read as floats.
const ABSURD_METRES: f32 = 1e8;
/// With fewer values than this, the number of floats per point cannot be detected.
const MIN_VALUES: usize = 240;

/// Reads a scan. `declared` is the number of floats per point, if the user gave it.
pub fn read(path: &Path, &Form(fields, usual): &Form, declared: Option<usize>) -> Result<Cloud> {
    let (file, size) = open(path)?;
    let max_bytes = |width: usize| MAX_POINTS * width * size_of::<f32>();
    let widest = declared.unwrap_or(*WIDTHS.end());
    if size > max_bytes(widest) {
        check_limit(size / (declared.unwrap_or(usual) * size_of::<f32>()), MAX_POINTS, "points")?;
    }
    let data = read_up_to(file, max_bytes(widest) + 1)?;
    let width = declared.map_or_else(|| find_width(data.as_chunks().0, usual), Ok)?;
    let fields = fields
        .get(..width)
        .filter(|_| WIDTHS.contains(&width))
        .context("a point must have 3 to 6 floats")?;
    let step = width * size_of::<f32>();
    let form = format!("float32 {}", fields.join(", "));
    check_limit(data.len() / step, MAX_POINTS, "points")?;
    if data.len() % step != 0 {
        bail!(
            "{} bytes are not whole points of {step} bytes ({form}); the file is cut short, or \
             needs --floats-per-point",
            data.len()
        );
    }
    let fields = fields.iter().map(|&name| (name, Datatype::Float32, 1));
    let cloud = Cloud::new(Layout::packed((data.len() / step) as u32, 1, fields), data)?;
    let is_absurd = |position: &[f32; 3]| {
        position.iter().any(|axis| axis.is_finite() && axis.abs() > ABSURD_METRES)
    };
    if cloud.positions().filter(is_absurd).count() > cloud.len() / 10 {
        bail!("the file does not hold {form} in metres; convert it to that format, or to PCD");
    }
    Ok(cloud)
}

/// Detects the number of floats per point. With the right width, each column has its own
/// distribution of values, whatever the order of the points. With a wrong width, the columns are
/// mixtures that look alike.
fn find_width(values: &[[u8; 4]], usual: usize) -> Result<usize> {
    if values.len() < MIN_VALUES {
        return Ok(usual);
    }
    // 60 is a multiple of every width, so values whose indices are equal modulo 60 are always in
    // the same column.
    const PHASES: usize = 60;
    const BINS: usize = 16;
    // A histogram bin, by the value's sign and the logarithm of its magnitude.
    let bin = |value: f32| match value.abs() {
        size if size == 0.0 || !size.is_finite() => 0,
        size => {
            (size.log2() / 1.5 + 4.0).clamp(1.0, 7.0) as usize + if value < 0.0 { 8 } else { 0 }
        }
    };
    let mut counts = [[0.0f32; BINS]; PHASES];
    for row in values.chunks_exact(PHASES).step_by(1 + values.len() / (PHASES * 300)) {
        row.iter()
            .zip(&mut counts)
            .for_each(|(&bytes, counts)| counts[bin(f32::from_le_bytes(bytes))] += 1.0);
    }
    // How strongly a value's sign and magnitude depend on its column.
    let distinctness = |width: usize| {
        let share = |columns: StepBy<Range<usize>>, bin: usize| {
            let total = columns.len() as f32 * counts[0].iter().sum::<f32>();
            columns.map(|phase| counts[phase][bin]).sum::<f32>() / total
        };
        let gap = |column, bin| {
            (share((column..PHASES).step_by(width), bin) - share((0..PHASES).step_by(1), bin)).abs()
        };
        (0..width).flat_map(|column| (0..BINS).map(move |bin| gap(column, bin))).sum::<f32>()
            / (2 * width) as f32
    };
    let best = WIDTHS.map(distinctness).fold(0.0, f32::max);
    // Data with three columns fits a width of six equally well. In that case, three is chosen.
    let fitting: Vec<_> = WIDTHS.filter(|&width| distinctness(width) >= 0.9 * best).collect();
    match fitting[..] {
        _ if fitting.contains(&usual) || best < 0.1 => Ok(usual),
        [width] | [width @ 3, 6] => Ok(width),
        _ => bail!(
            "the number of floats per point could be any of {fitting:?}; set it with \
             --floats-per-point"
        ),
    }
}

/// Reads the labels of a scan that has `points` points. A label has four bytes, or one byte as in
/// nuScenes-lidarseg.
pub fn read_labels(path: &Path, scan: &Path, points: usize) -> Result<Vec<u32>> {
    let (file, size) = open(path)?;
    if size != points * size_of::<u32>() && size != points {
        bail!(
            "it has {} labels, but {} has {points} points; take both from the same data set",
            size as f64 / size_of::<u32>() as f64,
            scan.display()
        );
    }
    let bytes = read_up_to(file, size)?;
    Ok(match size == points {
        true => bytes.into_iter().map(u32::from).collect(),
        false => bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect(),
    })
}

/// Returns the contents of a `.label` file: for each point, the data set's id of its class as a
/// u32, or 0 if it has no class.
pub fn label_file(labels: &[u8], classes: &[Class]) -> Vec<u8> {
    let id = |&label: &u8| classes.get(usize::from(label)).map_or(0, |class| class.id);
    labels.iter().map(id).flat_map(u32::to_le_bytes).collect()
}

/// Returns one line of a `poses.txt`: the first three rows of the pose's matrix.
pub fn pose_line(pose: &Pose) -> String {
    // nalgebra iterates over columns, so the transpose gives the rows.
    let rows = pose.to_matrix().transpose();
    let numbers: Vec<_> = rows.iter().take(12).map(|number| format!("{number:.9}")).collect();
    numbers.join(" ") + "\n"
}

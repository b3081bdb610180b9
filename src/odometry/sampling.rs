//! Chooses the points that go into the local map, and the fewer that are registered.

use nalgebra::{Point3, Vector3};
use rustc_hash::FxHashSet;

use crate::{
    frame::{Points, Pose},
    network::Probabilities,
};

/// More points make the planes no better.
const MAX_POINTS: usize = 16_000;
/// Ground is most of a scan and fixes only three directions, so one of so many of its points is kept.
const GROUND_THINNING: usize = 4;
const MAX_REGISTERED_POINTS: usize = 1500;
/// One point is registered of each cube that is about this share of its range wide.
const SPACING_SHARE: f32 = 0.04;

/// Some of a frame's points, moved by `to_vehicle`. None is noise, or of a class that may move.
pub fn still_points(
    points: &Points,
    probabilities: &[Probabilities],
    to_vehicle: &Pose,
) -> Vec<Vector3<f32>> {
    let to_vehicle = to_vehicle.cast::<f32>();
    let is_stale = |row| points.sweeps.iter().any(|it| it.is_stale && it.rows.contains(&row));
    let is_still = |&row: &usize| {
        let is_fleeting = probabilities[row].is_movable() || probabilities[row].is_noise();
        points.rows[row].is_in_range && !is_fleeting && !is_stale(row)
    };
    let mut ground_points = 0;
    let is_kept = |&row: &usize| {
        if !probabilities[row].is_ground() {
            return true;
        }
        ground_points += 1;
        ground_points % GROUND_THINNING == 0
    };
    let rows = rows_to_use(points.rows.len()).filter(is_still).filter(is_kept);
    rows.map(|row| (to_vehicle * Point3::from(points.rows[row].position())).coords).collect()
}

/// Evenly spread rows of a scan, in order. The steps are irregular, or they could keep hitting the
/// same few rings.
fn rows_to_use(count: usize) -> impl Iterator<Item = usize> {
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    let used = count.min(MAX_POINTS);
    (0..used).map(move |at| {
        let (first, end) = (at * count / used, (at + 1) * count / used);
        first + ((at as f64 * GOLDEN_RATIO).fract() * (end - first) as f64) as usize
    })
}

/// Without this, the dense returns from near things would outweigh all else.
pub fn thin_out(points: &[Vector3<f32>]) -> Vec<Vector3<f32>> {
    let mut taken = FxHashSet::with_capacity_and_hasher(points.len(), Default::default());
    let is_first_in_cube = |point: &&Vector3<f32>| {
        let exponent = (point.norm() * SPACING_SHARE).log2().round();
        let cube = (*point / exponent.exp2()).map(|cubes| cubes.floor() as i8);
        taken
            .insert(u32::from_le_bytes([cube.x, cube.y, cube.z, exponent as i8].map(|it| it as u8)))
    };
    let spread: Vec<_> = points.iter().filter(is_first_in_cube).collect();
    let used = spread.len().min(MAX_REGISTERED_POINTS);
    (0..used).map(|at| *spread[at * spread.len() / used]).collect()
}

//! Detects a stack: a cloud that holds several sweeps, one after another.

use rustc_hash::FxHashMap;

use crate::cloud::{Cloud, is_return};

/// Smaller clouds are never reported. A lidar with a non-repetitive scan pattern also revisits the
/// same directions, but gives fewer returns than this.
const MIN_RETURNS: usize = 200_000;
const CELL_DEGREES: f32 = 2.0;
/// The cloud is split into this many consecutive parts. Two would not be enough, because two lidars
/// or two echoes may also cover the same directions.
const PARTS: usize = 4;

pub const PROBLEM: &str = "Problem: a cloud holds several sweeps, one after another. The models \
    are less accurate on such clouds, especially for thin objects and people. Provide each sweep \
    as a separate cloud";

/// Whether the cloud is a stack. The parts of a single sweep cover different directions, whereas
/// each part of a stack covers all directions.
pub fn is_stack(cloud: &Cloud) -> bool {
    let cell_of = |[x, y, z]: [f32; 3]| {
        [y.atan2(x), z.atan2(x.hypot(y))].map(|it| (it.to_degrees() / CELL_DEGREES).floor() as i32)
    };
    let cells = Vec::from_iter(cloud.positions().filter(|&it| is_return(it)).map(cell_of));
    // The parts of a shuffled sweep also cover all directions, so require that most consecutive
    // points are neighbours in azimuth.
    let in_order = cells.windows(2).filter(|pair| pair[0][0].abs_diff(pair[1][0]) <= 1).count();
    if cells.len() < MIN_RETURNS || 2 * in_order < cells.len() {
        return false;
    }
    let mut seen_in = FxHashMap::<_, [bool; PARTS]>::default();
    for (index, cell) in cells.iter().enumerate() {
        seen_in.entry(cell).or_default()[index * PARTS / cells.len()] = true;
    }
    let seen_in_all = cells.iter().filter(|cell| seen_in[cell] == [true; PARTS]).count();
    2 * seen_in_all > cells.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sweep(rings: usize, columns: usize, behind: f32) -> Vec<[f32; 4]> {
        let point = |index: usize| {
            let azimuth = (index % columns) as f32 / columns as f32 * std::f32::consts::TAU;
            let z = (index / columns) as f32 / rings as f32 * 8.0 - 4.0;
            [15.0 * azimuth.cos() - behind, 15.0 * azimuth.sin(), z, 0.0]
        };
        (0..rings * columns).map(point).collect()
    }

    #[test]
    fn ten_small_sweeps_are_a_stack_and_one_large_sweep_is_none_in_any_order() {
        let is = |points: &[[f32; 4]]| is_stack(&Cloud::from_xyzi(points).unwrap());
        assert!(is(&Vec::from_iter((0..10).flat_map(|it| sweep(32, 1000, it as f32 * 0.5)))));
        let large = sweep(128, 2048, 0.0);
        let shuffled = (0..large.len()).map(|index| large[index * 100_003 % large.len()]);
        assert!(!is(&large) && !is(&large.repeat(2)) && !is(&Vec::from_iter(shuffled)));
    }
}

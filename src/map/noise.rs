//! Finds the returns that come from nothing solid: rain, snow, dust, and veils behind edges.
//!
//! A solid object also stops the rays around a return. Snow, rain and dust let nearly all of those
//! rays pass.

use rayon::prelude::*;

use super::{
    polar::{COLUMNS, Polar, Return, column_width, columns_around, row_of},
    sensor::{RANGE_NOISE_M, SAME_RING_RAD},
    terrain::{DENSE_REACH_M, Verdict},
};

/// The size of the largest snowflake or raindrop. Returns that are closer together may all come
/// from one flake.
const MAX_FLAKE_SIZE_M: f32 = 0.03;
/// Obstacle returns within this distance of each other are neighbours.
const NEIGHBOUR_DISTANCE_M: f32 = 0.3;
/// A return with more neighbours than this is not sparse. It is on a bush, or on a wall that the
/// rays graze.
pub const MAX_SPARSE_NEIGHBOURS: usize = 8;
/// Dust and veils scatter their returns over about this depth.
const SCATTER_DEPTH_M: f32 = 0.8;
/// The window that tests for a post reaches this far up and down, which is two rings of a 16-beam
/// lidar. The other windows are fractions of it.
const WINDOW_RAD: f32 = 0.075;
/// A solid object stops at least this share of the rays in a window. The share is low because most
/// of the rays pass at the object's corner.
const MIN_STOPPED_SHARE: f32 = 0.3;

/// The indices in `polar.returns` of the returns that the network or the lidar calls noise, and
/// that do not look solid. A return whose z is not above `lowest` is never listed, because it may
/// be the only sign of a hole.
pub fn called_noise(polar: &Polar, lowest: f32) -> Vec<usize> {
    let is_wanted = |point| is_called_noise(point) && point.z > lowest && !is_solid(polar, point);
    let in_column = |column| polar.column_span(column).filter(|&at| is_wanted(&polar.returns[at]));
    (0..COLUMNS).into_par_iter().flat_map_iter(in_column).collect()
}

/// The indices in `polar.returns` of the near obstacle returns that have few neighbours and do not
/// look solid, although nothing calls them noise. A model may have no class for noise.
pub fn sparse_obstacles(polar: &Polar) -> Vec<usize> {
    let in_column = |column| {
        // Most returns have many neighbours in their own cell, which is quick to check.
        let cells = (0..=row_of(DENSE_REACH_M)).map(move |row| polar.span(column, row..row + 1));
        cells.filter(|span| !is_crowded(&polar.returns[span.clone()])).flatten().filter(|&at| {
            let point = &polar.returns[at];
            point.verdict == Verdict::Obstacle
                && point.range < DENSE_REACH_M
                && !is_called_noise(point)
                && obstacle_neighbours(polar, point).nth(MAX_SPARSE_NEIGHBOURS).is_none()
                && !is_solid(polar, point)
        })
    };
    (0..COLUMNS).into_par_iter().flat_map_iter(in_column).collect()
}

/// Whether a return has at most one neighbour, which may be just another raindrop. Neighbours that
/// are close enough to be on the same drop do not count.
pub fn is_isolated(polar: &Polar, point: &Return) -> bool {
    obstacle_neighbours(polar, point).filter(|other| is_apart(other, point)).nth(1).is_none()
}

fn is_called_noise(point: &Return) -> bool {
    point.probabilities.is_noise() || point.is_suspect
}

fn is_crowded(cell: &[Return]) -> bool {
    let mut obstacles = cell.iter().filter(|other| other.verdict == Verdict::Obstacle);
    obstacles.nth(MAX_SPARSE_NEIGHBOURS * 3 / 2).is_some()
}

fn obstacle_neighbours<'a>(
    polar: &'a Polar,
    point: &'a Return,
) -> impl Iterator<Item = &'a Return> {
    let across = (NEIGHBOUR_DISTANCE_M / point.range).min(WINDOW_RAD / 2.0);
    around(polar, point, across, NEIGHBOUR_DISTANCE_M).filter(|other| {
        other.verdict == Verdict::Obstacle && (other.z - point.z).abs() < NEIGHBOUR_DISTANCE_M
    })
}

/// Whether a return is on a post, on a bar, or on a surface. The surface may be rough.
fn is_solid(polar: &Polar, point: &Return) -> bool {
    let depth = 3.0 * RANGE_NOISE_M;
    let post = RayWindow { across: SAME_RING_RAD, upwards: WINDOW_RAD, depth };
    let bar = RayWindow { across: WINDOW_RAD / 2.0, upwards: SAME_RING_RAD, depth };
    let surface =
        RayWindow { across: WINDOW_RAD / 4.0, upwards: WINDOW_RAD / 2.0, depth: 2.0 * depth };
    fills(polar, point, post) || fills(polar, point, bar) || fills(polar, point, surface)
}

/// The rays around a return that one shape of solid object would stop.
struct RayWindow {
    /// Half of the window's width, in radians.
    across: f32,
    /// Half of the window's height, in radians.
    upwards: f32,
    /// A ray is stopped if its range is within this many metres of the return's range.
    depth: f32,
}

/// Whether enough of the rays in a window are stopped at the range of `point`, and few of the
/// others end within `SCATTER_DEPTH_M` of it.
fn fills(polar: &Polar, point: &Return, window: RayWindow) -> bool {
    let RayWindow { across, upwards, depth } = window;
    let ending_within = |depth: f32| {
        around(polar, point, across, depth).filter(move |ray| {
            (ray.slope - point.slope).abs() < upwards
                && ray.offset_of(point.xy).abs() < across * point.range
                && !is_ground_under(ray, point)
        })
    };
    let (mut stopped, mut neighbours) = (0, 0);
    for ray in ending_within(depth) {
        stopped += 1;
        neighbours += usize::from(is_apart(ray, point));
    }
    // The lidar's own noise tag is strong evidence, so twice the share is needed to overrule it.
    let share = if point.is_suspect { 2.0 * MIN_STOPPED_SHARE } else { MIN_STOPPED_SHARE };
    // One neighbour may be another flake, so two are needed.
    neighbours >= 2
        && stopped as f32 >= share * polar.sensor.rays_within(across, upwards)
        && ending_within(SCATTER_DEPTH_M).nth(stopped + stopped / 2).is_none()
}

/// Whether `ray` ended on the ground. A lower ring may hit the ground right under a flake, and that
/// must not make the flake look solid.
fn is_ground_under(ray: &Return, point: &Return) -> bool {
    ray.verdict.is_ground() || (is_called_noise(point) && ray.probabilities.is_ground())
}

/// The returns within `depth` metres of a return's range, in the columns within `across` radians of
/// it. Duplicate returns count once.
#[inline(always)]
fn around<'a>(
    polar: &'a Polar,
    point: &'a Return,
    across: f32,
    depth: f32,
) -> impl Iterator<Item = &'a Return> {
    let beside = (across / column_width(1.0)).ceil() as usize;
    let rows = row_of(point.range - depth)..row_of(point.range + depth) + 1;
    columns_around(point.column(), beside)
        .flat_map(move |column| polar.returns_in(column, rows.clone()))
        .filter(move |other| (other.range - point.range).abs() < depth && !other.is_duplicate)
}

/// Whether two returns are too far apart to come from one flake.
fn is_apart(a: &Return, b: &Return) -> bool {
    let [x, y, z] = [a.xy[0] - b.xy[0], a.xy[1] - b.xy[1], a.z - b.z];
    x * x + y * y + z * z > MAX_FLAKE_SIZE_M * MAX_FLAKE_SIZE_M
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::{at, fan, polar_of};

    #[test]
    fn a_post_and_a_bar_are_solid() {
        assert!(sparse_obstacles(&polar_of(fan(0.0..0.01, 0.5..0.8, 5.0))).is_empty());
        assert!(sparse_obstacles(&polar_of(fan(0.0..0.3, 0.5..0.51, 5.0))).is_empty());
    }

    #[test]
    fn a_raindrop_is_isolated_even_if_its_return_is_duplicated() {
        let polar = polar_of([at(5.0, 1.0, 0); 4]);
        assert_eq!(sparse_obstacles(&polar).len(), 4);
        assert!(is_isolated(&polar, &polar.returns[0]));
    }

    #[test]
    fn a_veil_is_not_solid_where_three_of_its_returns_happen_to_line_up() {
        let ranges = [5.0, 5.5, 4.6, 5.02, 5.7, 4.4, 4.98, 5.4, 4.5];
        let ring = |(range, ring): (f32, u8)| at(range, 1.0 + 0.008 * f32::from(ring) * range, 0);
        assert_eq!(sparse_obstacles(&polar_of(ranges.into_iter().zip(0..).map(ring))).len(), 9);
    }
}

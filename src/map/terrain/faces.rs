//! Finds low things that only one ring meets, so that their height is unknown.
//!
//! A ring that meets an upright face leaps towards the lidar, and back again where the face ends.
//! Over a bump or a slope it moves gradually, and in grass it leaps all the time.

use super::{
    polar::{COLUMNS, Polar, ROWS, Return, SAME_RING, column_width, row_of},
    walk::MAX_OBJECT_WIDTH,
};

/// A face is met at least this far above the ground beside it. Less is the roughness of a road.
pub const MIN_FACE_HEIGHT: f32 = 0.035;
/// Beside a face, the ring's height stays within this for `SMOOTH_COLUMNS`.
const SMOOTH: f32 = 0.02;
const SMOOTH_COLUMNS: usize = 2;
/// A ring that comes this low, as a multiple of `min_height`, meets any thing that matters.
const NEXT_RING: f32 = 1.45;
/// So do rings that are closer in slope than this, which is 0.9 degrees.
const DENSE_RINGS: f32 = 0.016;

/// Whether `point` is on a narrow, upright face that may reach well above `min_height`.
pub fn is_on_face_of_unknown_height(
    polar: &Polar,
    column: usize,
    point: &Return,
    ground: f32,
    min_height: f32,
) -> bool {
    let slope_to = |z: f32| polar.slope_to(point.range, z);
    let slope = point.slope;
    let highest = slope_to(ground + NEXT_RING * min_height).max(slope + DENSE_RINGS);
    let just_above = slope + SAME_RING..highest;
    let beyond = polar.returns_in(column, row_of(point.range).saturating_sub(1)..ROWS);
    if beyond.iter().any(|other| just_above.contains(&other.slope)) {
        return false;
    }
    let widest = ((MAX_OBJECT_WIDTH / column_width(point.range)) as usize).min(COLUMNS / 4);
    let to_edge = |step, most| Walk { polar, column, step }.columns_to_edge(point, most);
    to_edge(1, widest).and_then(|left| to_edge(COLUMNS - 1, widest - left)).is_some()
}

/// One way round from a column.
struct Walk<'a> {
    polar: &'a Polar,
    column: usize,
    step: usize,
}

impl Walk<'_> {
    /// Follows the ring of `start` until it leaps down onto smooth ground.
    fn columns_to_edge(&self, start: &Return, most: usize) -> Option<usize> {
        let mut last = start;
        for count in 1..=most {
            let [lowest, highest] = self.ring_at(count, last)?;
            if last.z.min(start.z) - lowest.z > MIN_FACE_HEIGHT {
                let is_smooth = |more| {
                    let ends = self.ring_at(count + more, lowest);
                    ends.is_some_and(|ends| {
                        ends.iter().all(|end| (end.z - lowest.z).abs() < SMOOTH)
                    })
                };
                return (1..=SMOOTH_COLUMNS).all(is_smooth).then_some(count);
            }
            last = highest;
        }
        None
    }

    /// The lowest and the highest return that the ring of `near` has `count` columns on.
    fn ring_at(&self, count: usize, near: &Return) -> Option<[&Return; 2]> {
        let rows = row_of(0.8 * near.range)..row_of(2.5 * near.range) + 1;
        let returns = self.polar.returns_in((self.column + count * self.step) % COLUMNS, rows);
        let ring = returns.iter().filter(|point| (point.slope - near.slope).abs() < SAME_RING);
        let by_height = |a: &&Return, b: &&Return| a.z.total_cmp(&b.z);
        Some([ring.clone().min_by(by_height)?, ring.max_by(by_height)?])
    }
}

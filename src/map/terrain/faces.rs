//! Finds low obstacles that only one ring hits, so that their height is unknown.
//!
//! Where a ring hits an upright face, its range jumps towards the lidar, and it jumps back where
//! the face ends. Over a bump or a slope the range changes gradually, and in grass it jumps all the
//! time.

use super::{FLUSH_M, walk::MAX_OBJECT_WIDTH_M};
use crate::map::{
    polar::{COLUMNS, Polar, ROWS, Return, column_width, row_of},
    sensor::{RANGE_NOISE_M, SAME_RING_RAD},
};

/// A hit on a face is at least this far above the ground beside it. A smaller jump is the roughness
/// of a road.
pub const MIN_FACE_HEIGHT_M: f32 = 0.035;

/// Whether `point` is on a narrow, upright face that may reach well above `min_height`.
pub fn is_on_face_of_unknown_height(
    polar: &Polar,
    point: &Return,
    ground: f32,
    min_height: f32,
) -> bool {
    // If the next ring passes low enough to hit anything that is higher than a step, the height is
    // not unknown.
    let highest = polar.slope_to(point.range, ground + min_height + FLUSH_M);
    let just_above = point.slope + SAME_RING_RAD..highest;
    let beyond = polar.returns_in(point.column(), row_of(point.range).saturating_sub(1)..ROWS);
    if beyond.iter().any(|other| just_above.contains(&other.slope)) {
        return false;
    }
    let widest = ((MAX_OBJECT_WIDTH_M / column_width(point.range)) as usize).min(COLUMNS / 4);
    let to_edge =
        |step, most| Ring { polar, column: point.column(), step }.columns_to_edge(point, most);
    to_edge(1, widest).and_then(|left| to_edge(COLUMNS - 1, widest - left)).is_some()
}

/// Follows a ring from a column, in one direction.
struct Ring<'a> {
    polar: &'a Polar,
    column: usize,
    /// 1 to go left, or `COLUMNS - 1` to go right.
    step: usize,
}

impl Ring<'_> {
    /// Follows the ring of `start` until it jumps down onto ground that is smooth for two more
    /// columns. Returns the number of columns to that jump, which is at most `most`.
    fn columns_to_edge(&self, start: &Return, most: usize) -> Option<usize> {
        let mut last = start;
        for count in 1..=most {
            let [lowest, highest] = self.returns_after(count, last)?;
            if last.z.min(start.z) - lowest.z > MIN_FACE_HEIGHT_M {
                let is_smooth = |more: usize| {
                    let ends = self.returns_after(count + more, lowest);
                    ends.is_some_and(|ends| {
                        ends.iter().all(|it| (it.z - lowest.z).abs() < RANGE_NOISE_M)
                    })
                };
                return (is_smooth(1) && is_smooth(2)).then_some(count);
            }
            last = highest;
        }
        None
    }

    /// The lowest and the highest return of the ring of `near`, `count` columns from the start. A
    /// return that is much nearer or farther than `near` is from another object, and is ignored.
    fn returns_after(&self, count: usize, near: &Return) -> Option<[&Return; 2]> {
        let rows = row_of(near.range * 4.0 / 5.0)..row_of(3.0 * near.range) + 1;
        let returns = self.polar.returns_in((self.column + count * self.step) % COLUMNS, rows);
        let mut ring = returns.iter().filter(|it| (it.slope - near.slope).abs() < SAME_RING_RAD);
        let mut lowest = ring.next()?;
        let mut highest = lowest;
        for point in ring {
            if point.z < lowest.z {
                lowest = point;
            } else if point.z >= highest.z {
                highest = point;
            }
        }
        Some([lowest, highest])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::{at, polar_of};

    /// Tests a ring that lands on the ground 6 m away. `z` gives the height of its return in each
    /// of 13 columns.
    fn is_face(z: impl Fn(i8) -> f32, others: &[[f32; 3]]) -> bool {
        let ring = (-6..=6).map(|column| at(6.0 * (1.0 - z(column)), z(column), column));
        let polar = polar_of(ring.chain(others.iter().copied()));
        let middle = polar.returns.iter().find(|it| it.index == 6).unwrap();
        is_on_face_of_unknown_height(&polar, middle, 0.0, 0.1)
    }

    #[test]
    fn a_jump_in_a_ring_is_a_face_unless_the_next_ring_shows_that_it_is_low() {
        let parcel = |column: i8| if column.abs() < 2 { 0.06 } else { 0.0 };
        assert!(is_face(parcel, &[]));
        assert!(!is_face(parcel, &[at(6.35, 0.0, 0)]));
        assert!(!is_face(|column| 0.06 - 0.01 * f32::from(column.abs()), &[]));
    }
}

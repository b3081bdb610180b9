//! The limits that follow from packing a coordinate into a 64-bit key.

use std::ops::RangeInclusive;

/// The batch indices that a tensor can hold.
pub const BATCH_RANGE: RangeInclusive<i32> = 0..=1022;
/// The values of x, y and z that a tensor can hold.
pub const COORDINATE_RANGE: RangeInclusive<i32> = -LONGEST_REACH..=LONGEST_REACH - 1;

/// The largest absolute value of a coordinate, a stride or an offset, in cells.
pub const LONGEST_REACH: i32 = 1 << 16;

//! Packs coordinates into 64-bit keys. `kernels/keys.cuh` uses the same layout.
//!
//! Keys sort in the order of (batch, x, y, z), and adding a constant to a key gives a neighbour's
//! key. A coordinate and an offset may each use only half of the range of an axis's bit field, so
//! their sum never carries into the next field.

use std::array;

use super::{
    Error, Result,
    error::invalid,
    limits::{BATCH_RANGE, COORDINATE_RANGE, LONGEST_REACH},
};

/// A cell's batch index, x, y and z. The unit of x, y and z is one cell of stride 1.
pub type Coordinate = [i32; 4];

/// A list of keys has at most `2^ROW_BITS` rows.
pub const ROW_BITS: u32 = 28;
const AXIS_BITS: u32 = 18;
const AXIS_BIAS: i32 = 1 << (AXIS_BITS - 1);
const _: () = assert!(LONGEST_REACH == AXIS_BIAS / 2);

pub type Key = u64;

#[inline(always)]
pub fn pack([batch, x, y, z]: Coordinate) -> Key {
    [x, y, z].iter().fold(batch as Key, |key, &axis| key << AXIS_BITS | (axis + AXIS_BIAS) as Key)
}

#[inline(always)]
pub fn unpack(key: Key) -> Coordinate {
    let axis =
        |place: u32| (key >> (place * AXIS_BITS) & ((1 << AXIS_BITS) - 1)) as i32 - AXIS_BIAS;
    [(key >> (3 * AXIS_BITS)) as i32, axis(2), axis(1), axis(0)]
}

/// The number to add to a key in order to move it by `offset`.
pub fn delta(offset: [i32; 3]) -> i64 {
    offset.iter().fold(0, |delta, &axis| (delta << AXIS_BITS) + i64::from(axis))
}

/// The most children that a cell can have in the map of half its stride.
pub const CORNERS: usize = 8;

/// The offsets from a cell to its children, which have `stride`, multiplied by `sign`. x varies
/// fastest.
pub fn corners(stride: [u32; 3], sign: i32) -> [[i32; 3]; CORNERS] {
    array::from_fn(|corner| {
        array::from_fn(|axis| sign * (corner as i32 >> axis & 1) * stride[axis] as i32)
    })
}

/// The cell of `stride` that contains a coordinate. With stride 0, one cell covers the whole axis.
#[inline(always)]
pub fn floor_to([batch, x, y, z]: Coordinate, stride: [u32; 3]) -> Coordinate {
    let floor = |value: i32, stride: u32| match stride {
        0 => 0,
        _ if stride.is_power_of_two() => value & -(stride as i32),
        _ => value - value.rem_euclid(stride as i32),
    };
    [batch, floor(x, stride[0]), floor(y, stride[1]), floor(z, stride[2])]
}

pub fn checked(wide: [i64; 4]) -> Result<Coordinate> {
    let narrow = wide.map(|value| i32::try_from(value).unwrap_or(i32::MAX));
    let [batch, xyz @ ..] = narrow;
    let fits =
        BATCH_RANGE.contains(&batch) && xyz.iter().all(|axis| COORDINATE_RANGE.contains(axis));
    if fits { Ok(narrow) } else { Err(Error::OutOfRange(wide)) }
}

pub fn checked_reach(cells: i64) -> Result<i32> {
    if cells.abs() <= LONGEST_REACH.into() {
        Ok(cells as i32)
    } else {
        Err(Error::TooFar(cells.abs()))
    }
}

pub fn check_rows(rows: usize) -> Result<()> {
    if rows > 1 << ROW_BITS {
        return invalid(format!(
            "{rows} rows are past the limit of 2^{ROW_BITS} for one tensor; split the input"
        ));
    }
    Ok(())
}

/// A bounding box of a map's coordinates, which the host knows.
///
/// It lets the host refuse a map that would leave the range of the keys, without waiting for the
/// device. It also lets a sort skip the bits that no key uses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bounds {
    pub min: Coordinate,
    pub max: Coordinate,
}

impl Bounds {
    pub fn around(coordinates: impl IntoIterator<Item = [i64; 4]>) -> Result<Self> {
        let mut bounds = None::<Self>;
        for coordinate in coordinates {
            let coordinate = checked(coordinate)?;
            let point = Self { min: coordinate, max: coordinate };
            bounds = Some(bounds.map_or(point, |bounds| bounds.union(point)));
        }
        Ok(bounds.unwrap_or_default())
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            min: array::from_fn(|axis| self.min[axis].min(other.min[axis])),
            max: array::from_fn(|axis| self.max[axis].max(other.max[axis])),
        }
    }

    pub fn floored(self, stride: [u32; 3]) -> Result<Self> {
        Self::around([self.min, self.max].map(|corner| floor_to(corner, stride).map(i64::from)))
    }

    pub fn spread(self, offsets: &[[i32; 3]]) -> Result<Self> {
        Self::around(offsets.iter().flat_map(|[dx, dy, dz]| {
            [self.min, self.max].map(|[b, x, y, z]| [b, x + dx, y + dy, z + dz].map(i64::from))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_offset_from_any_corner_stays_in_its_own_axis() {
        let ends = [*COORDINATE_RANGE.start(), *COORDINATE_RANGE.end()];
        for corner in 0..64 {
            let [x, y, z] = array::from_fn(|axis| ends[corner >> axis & 1]);
            let offset =
                array::from_fn(|axis| [-LONGEST_REACH, LONGEST_REACH][corner >> (3 + axis) & 1]);
            let moved = pack([1022, x, y, z]).wrapping_add_signed(delta(offset));
            assert_eq!(unpack(moved), [1022, x + offset[0], y + offset[1], z + offset[2]]);
        }
    }
}

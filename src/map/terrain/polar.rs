//! A polar grid: a lidar's returns, sorted by bearing and then by range, as its rays run.

use std::{
    f32::consts::{FRAC_PI_2, PI, TAU},
    ops::Range,
};

use rayon::prelude::*;

use crate::{frame::Point, network::Probabilities};

pub const COLUMNS: usize = 360;
pub const ROWS: usize = 150;
/// Rows are this long out to `EVEN_REACH`, and then grow with the gaps between a lidar's rings.
pub const ROW_LENGTH: f32 = 0.2;
const EVEN_REACH: f32 = 10.0;
const EVEN_ROWS: f32 = EVEN_REACH / ROW_LENGTH;

#[derive(Debug, Clone, Copy)]
pub struct Return {
    /// From the lidar.
    pub xy: [f32; 2],
    pub range: f32,
    /// In the vehicle's frame.
    pub z: f32,
    pub probabilities: Probabilities,
    /// Its place in the sweep.
    pub index: u32,
}

#[derive(Default)]
pub struct Polar {
    pub origin: [f32; 3],
    /// By column, and then by row.
    pub returns: Vec<Return>,
    starts: Vec<u32>,
    /// A buffer for each point's cell.
    cells: Vec<u32>,
}

pub fn cell(column: usize, row: usize) -> usize {
    column * ROWS + row
}

/// The range at which a row begins, or a fraction of one.
pub fn range_of(row: f32) -> f32 {
    match row <= EVEN_ROWS {
        true => row * ROW_LENGTH,
        false => EVEN_REACH / (1.5 - row / (2.0 * EVEN_ROWS)).max(0.01).powi(2),
    }
}

#[inline(always)]
pub fn row_of(range: f32) -> usize {
    let beyond = EVEN_ROWS * (3.0 - 2.0 * (EVEN_REACH / range).sqrt());
    let row = if range < EVEN_REACH { range / ROW_LENGTH } else { beyond };
    (row as u8 as usize).min(ROWS - 1)
}

/// Right to a quarter of a column, and unlike `atan2` it vectorises.
#[inline(always)]
pub fn column_of([x, y]: [f32; 2]) -> usize {
    let is_steep = y.abs() > x.abs();
    let ratio = if is_steep { x.abs() / y.abs() } else { y.abs() / (x.abs() + 1e-9) };
    let octant = ratio * (PI / 4.0 + 0.273 * (1.0 - ratio));
    let quadrant = if is_steep { FRAC_PI_2 - octant } else { octant };
    let angle = if x < 0.0 { PI - quadrant } else { quadrant }.copysign(y);
    (((angle + PI) * (COLUMNS as f32 / TAU)) as u16 as usize).min(COLUMNS - 1)
}

impl Polar {
    pub fn fill(&mut self, origin: [f32; 3], points: &[Point], probabilities: &[Probabilities]) {
        self.origin = origin;
        let from_lidar = |[x, y, _]: [f32; 3]| {
            let xy = [x - origin[0], y - origin[1]];
            (xy, (xy[0] * xy[0] + xy[1] * xy[1]).sqrt())
        };
        let cells = points.par_iter().map(|point| {
            let (xy, range) = from_lidar(point.position());
            cell(column_of(xy), row_of(range)) as u32
        });
        cells.collect_into_vec(&mut self.cells);
        // Each cell's end, which the placing below winds back to its start.
        self.starts.clear();
        self.starts.resize(COLUMNS * ROWS + 1, 0);
        self.cells.iter().for_each(|&cell| self.starts[cell as usize] += 1);
        self.starts.iter_mut().fold(0, |total, count| {
            *count += total;
            *count
        });
        let blank = Return {
            xy: [0.0; 2],
            range: 0.0,
            z: 0.0,
            probabilities: Probabilities::NONE,
            index: 0,
        };
        self.returns.resize(points.len(), blank);
        let labelled = points.iter().zip(probabilities);
        for (((point, &probabilities), &cell), index) in labelled.zip(&self.cells).zip(0..) {
            let (xy, range) = from_lidar(point.position());
            self.starts[cell as usize] -= 1;
            self.returns[self.starts[cell as usize] as usize] =
                Return { xy, range, z: point.z as f32, probabilities, index };
        }
    }

    #[inline(always)]
    pub fn span(&self, column: usize, rows: Range<usize>) -> Range<usize> {
        self.starts[cell(column, rows.start)] as usize..self.starts[cell(column, rows.end)] as usize
    }

    #[inline(always)]
    pub fn returns_in(&self, column: usize, rows: Range<usize>) -> &[Return] {
        &self.returns[self.span(column, rows)]
    }

    /// Each column's part of `values`, which has one for each return.
    pub fn by_column<'a, T>(&self, mut values: &'a mut [T]) -> Vec<&'a mut [T]> {
        let lengths = (0..COLUMNS).map(|column| self.span(column, 0..ROWS).len());
        lengths.map(|length| values.split_off_mut(..length).unwrap_or_default()).collect()
    }

    /// As `span`, but counted from the column's first return.
    #[inline(always)]
    pub fn span_in_column(&self, column: usize, rows: Range<usize>) -> Range<usize> {
        let first = self.starts[cell(column, 0)] as usize;
        let span = self.span(column, rows);
        span.start - first..span.end - first
    }

    /// The rise of a return's ray, for each metre outwards.
    #[inline(always)]
    pub fn slope_to(&self, range: f32, z: f32) -> f32 {
        (z - self.origin[2]) / range
    }

    /// Ray tracing: whether a ray passed a place at one of `heights`, and went on.
    pub fn has_ray_through(&self, [x, y]: [f32; 2], heights: Range<f32>) -> bool {
        const WIDTH: f32 = 0.06;
        let xy = [x - self.origin[0], y - self.origin[1]];
        let range = xy[0].hypot(xy[1]);
        self.returns_in(column_of(xy), (row_of(range) + 2).min(ROWS)..ROWS).iter().any(|ray| {
            heights.contains(&(self.origin[2] + range * self.slope_to(ray.range, ray.z)))
                && (ray.xy[0] * xy[1] - ray.xy[1] * xy[0]).abs() < WIDTH * ray.range
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_and_columns_are_where_their_formulas_say() {
        for row in 0..ROWS - 2 {
            assert_eq!(row_of(range_of(row as f32 + 0.5)), row);
        }
        for column in 0..COLUMNS {
            let (y, x) = ((column as f32 + 0.5).to_radians() - PI).sin_cos();
            assert_eq!(column_of([7.0 * x, 7.0 * y]), column);
        }
    }
}

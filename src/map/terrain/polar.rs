//! A polar grid: a lidar's returns, sorted by bearing and then by range, as its rays run.

use std::{
    f32::consts::{FRAC_PI_2, PI, TAU},
    ops::Range,
};

use rayon::prelude::*;

use crate::{cpu::fetch_all, frame::Point, network::Probabilities};

/// How far ahead `fill` asks for its points, which lie scattered in memory.
const POINTS_AHEAD: usize = 24;
pub const COLUMNS: usize = 360;
pub const ROWS: usize = 150;
/// Rows are this long out to `EVEN_REACH`, and then grow with the gaps between a lidar's rings.
pub const ROW_LENGTH: f32 = 0.2;
const EVEN_REACH: f32 = 10.0;
const EVEN_ROWS: f32 = EVEN_REACH / ROW_LENGTH;
/// The rays of one ring differ less than this in slope, from one column to the next.
pub const SAME_RING: f32 = 0.004;

pub type Xy = [f32; 2];

#[derive(Debug, Clone, Copy)]
pub struct Return {
    /// From where its ray started.
    pub xy: Xy,
    pub range: f32,
    /// In the vehicle's frame.
    pub z: f32,
    /// Its ray's rise for each metre outwards.
    pub slope: f32,
    pub probabilities: Probabilities,
    /// Its place in the sweep.
    pub index: u32,
    pub phase: u8,
    pub is_suspect: bool,
}

impl Return {
    /// How many metres to the left of its ray a place lies. `xy` counts from the ray's start.
    #[inline(always)]
    pub fn offset_of(&self, [x, y]: Xy) -> f32 {
        (self.xy[0] * y - self.xy[1] * x) / self.range
    }
}

#[derive(Default)]
pub struct Polar {
    /// The lidar's place in the middle of the sweep.
    pub origin: [f32; 3],
    /// By column, and then by row.
    pub returns: Vec<Return>,
    /// The lidar's place in each phase, and for each column.
    origins: Vec<Xy>,
    column_origins: Vec<Xy>,
    starts: Vec<u32>,
    /// Buffers for each point's cell, and for each return's point.
    cells: Vec<u32>,
    order: Vec<u32>,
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
fn column_of([x, y]: Xy) -> usize {
    let is_steep = y.abs() > x.abs();
    let ratio = if is_steep { x.abs() / y.abs() } else { y.abs() / (x.abs() + 1e-9) };
    let octant = ratio * (PI / 4.0 + 0.273 * (1.0 - ratio));
    let quadrant = if is_steep { FRAC_PI_2 - octant } else { octant };
    let angle = if x < 0.0 { PI - quadrant } else { quadrant }.copysign(y);
    (((angle + PI) * (COLUMNS as f32 / TAU)) as u16 as usize).min(COLUMNS - 1)
}

pub fn column_width(range: f32) -> f32 {
    range * TAU / COLUMNS as f32
}

/// A column, and so many on each side of it.
pub fn columns_around(column: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    (COLUMNS + column - count..=COLUMNS + column + count).map(|column| column % COLUMNS)
}

#[inline(always)]
fn between(origin: Xy, [x, y]: Xy) -> (Xy, f32) {
    let xy = [x - origin[0], y - origin[1]];
    (xy, (xy[0] * xy[0] + xy[1] * xy[1]).sqrt().max(1e-6))
}

impl Polar {
    pub fn fill(
        &mut self,
        origins: &[[f32; 3]],
        points: &[Point],
        probabilities: &[Probabilities],
    ) {
        self.origin = origins[origins.len() / 2];
        self.origins.clear();
        self.origins.extend(origins.iter().map(|&[x, y, _]| [x, y]));
        let from_lidar =
            |point: &Point| between(self.origins[usize::from(point.phase)], [point.x, point.y]);
        let cells = points.par_iter().map(|point| {
            let (xy, range) = from_lidar(point);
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
        self.order.resize(points.len(), 0);
        for (&cell, index) in self.cells.iter().zip(0..) {
            self.starts[cell as usize] -= 1;
            self.order[self.starts[cell as usize] as usize] = index;
        }
        let returns = self.order.par_iter().enumerate().map(|(at, &index)| {
            if let Some(&later) = self.order.get(at + POINTS_AHEAD) {
                fetch_all(&points[later as usize..][..1]);
            }
            let (point, probabilities) = (&points[index as usize], probabilities[index as usize]);
            let ((xy, range), z) = (from_lidar(point), point.z as f32);
            let (slope, Point { phase, is_suspect, .. }) = ((z - self.origin[2]) / range, *point);
            Return { xy, range, z, slope, probabilities, index, phase, is_suspect }
        });
        returns.collect_into_vec(&mut self.returns);
        self.column_origins = (0..COLUMNS).map(|column| self.origin_of(column)).collect();
    }

    /// Takes out the returns whose entry in `is_removed`, in the order of the sweep, is true.
    pub fn remove(&mut self, is_removed: &[bool]) {
        let mut kept = 0;
        for cell in 0..COLUMNS * ROWS {
            let span = self.starts[cell] as usize..self.starts[cell + 1] as usize;
            self.starts[cell] = kept as u32;
            for at in span {
                if !is_removed[self.returns[at].index as usize] {
                    self.returns[kept] = self.returns[at];
                    kept += 1;
                }
            }
        }
        self.starts[COLUMNS * ROWS] = kept as u32;
        self.returns.truncate(kept);
    }

    /// A spinning lidar fires a column's rays from one place. Any other, from all along its way.
    fn origin_of(&self, column: usize) -> Xy {
        let returns = self.returns_in(column, 0..ROWS);
        let some = returns.iter().step_by(returns.len() / 8 + 1).map(|it| usize::from(it.phase));
        let (count, sum) = some.fold((0, 0), |(count, sum), phase| (count + 1, sum + phase));
        self.origins[usize::checked_div(sum, count).unwrap_or(self.origins.len() / 2)]
    }

    /// The column and the range of a place in the vehicle's frame.
    #[inline(always)]
    pub fn locate(&self, place: Xy) -> (usize, f32) {
        let rough = column_of([place[0] - self.origin[0], place[1] - self.origin[1]]);
        let (xy, range) = between(self.column_origins[rough], place);
        (column_of(xy), range)
    }

    /// The place in the vehicle's frame, at each range along the middle of a column.
    pub fn along(&self, column: usize) -> impl Fn(f32) -> Xy + use<> {
        let (sin, cos) = ((column as f32 + 0.5) * (TAU / COLUMNS as f32) - PI).sin_cos();
        let [x, y] = self.column_origins[column];
        move |range| [x + range * cos, y + range * sin]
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

    /// The rise of the ray to a place, for each metre outwards.
    #[inline(always)]
    pub fn slope_to(&self, range: f32, z: f32) -> f32 {
        (z - self.origin[2]) / range
    }

    /// Ray tracing: calls `visit` with the height of each ray that passes within `width` of a place,
    /// and with how far beyond it the ray ends. Rays that end before `from` beyond it are left out.
    #[inline(always)]
    pub fn trace(&self, place: Xy, width: f32, from: f32, mut visit: impl FnMut(f32, f32)) {
        let (middle, range) = self.locate(place);
        let beside = ((width / column_width(range)) as usize).min(3);
        for column in columns_around(middle, beside) {
            for ray in self.returns_in(column, row_of((range + from).max(0.0))..ROWS) {
                let origin = self.origins[usize::from(ray.phase)];
                let xy = [place[0] - origin[0], place[1] - origin[1]];
                let along = (ray.xy[0] * xy[0] + ray.xy[1] * xy[1]) / ray.range;
                if ray.offset_of(xy).abs() < width && ray.range - along > from {
                    visit(self.origin[2] + along * ray.slope, ray.range - along);
                }
            }
        }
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

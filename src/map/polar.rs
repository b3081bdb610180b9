//! The polar grid of one sweep. Its returns are sorted into columns by bearing, and into rows by
//! range, so that the rays that pass a position can be found quickly.

use std::{
    f32::consts::{FRAC_PI_2, PI, TAU},
    ops::Range,
};

use rayon::prelude::*;

use super::{
    noise::MAX_SPARSE_NEIGHBOURS,
    sensor::{RANGE_NOISE_M, SensorModel},
    terrain::Verdict,
};
use crate::{cpu::fetch_all, frame::Point, network::Probabilities};

/// `Polar::new` prefetches this many points ahead, because it reads them in a scattered order.
const POINTS_AHEAD: usize = 24;
/// There is one column for each degree of bearing.
pub const COLUMNS: usize = 360;
/// A third of the rows are within `EVEN_REACH_M`.
pub const ROWS: usize = 150;
/// Rows have this length out to `EVEN_REACH_M`. Farther out they grow, as the gaps between a
/// lidar's rings on the ground do.
pub const ROW_LENGTH_M: f32 = 0.2;
const EVEN_REACH_M: f32 = 10.0;

pub type Xy = [f32; 2];

#[derive(Debug, Clone, Copy)]
pub struct Return {
    /// The x and y of the return, measured from the start of its ray.
    pub xy: Xy,
    /// The length of `xy`.
    pub range: f32,
    /// The height of the return in the vehicle's frame.
    pub z: f32,
    /// The rise of the ray for each metre of range.
    pub slope: f32,
    pub probabilities: Probabilities,
    /// The index of the return among its sweep's points.
    pub index: u32,
    /// The part of the sweep in which the ray was fired, as an index into the sweep's origins.
    pub phase: u8,
    /// Whether the lidar tagged the return as likely noise.
    pub is_suspect: bool,
    /// Whether this is a copy of another return. In dual-return mode, a lidar reports a single echo
    /// twice.
    pub is_duplicate: bool,
    /// This is `Doubtful` until `Polar::set_verdicts` is called.
    pub verdict: Verdict,
}

impl Return {
    pub fn column(&self) -> usize {
        column_of(self.xy)
    }

    /// The distance of a position to the left of this return's ray, in metres. The position is
    /// measured from the start of the ray.
    #[inline(always)]
    pub fn offset_of(&self, [x, y]: Xy) -> f32 {
        (self.xy[0] * y - self.xy[1] * x) / self.range
    }
}

pub struct Polar {
    /// The lidar's position in the middle of the sweep.
    pub origin: [f32; 3],
    /// Sorted by column, and then by row.
    pub returns: Vec<Return>,
    /// The lidar's position in each phase of the sweep.
    origins: Vec<Xy>,
    /// The position from which each column's rays were fired.
    column_origins: Vec<Xy>,
    /// How far the lidar moved during the sweep, in metres.
    travel: f32,
    /// For each cell, the index of its first return. One more entry marks the end of the last cell.
    starts: Vec<u32>,
    /// For each cell, the lowest slope of the rays that end in it or beyond it.
    lowest_slopes: Vec<f32>,
    pub sensor: SensorModel,
}

pub fn cell(column: usize, row: usize) -> usize {
    column * ROWS + row
}

/// The range at which a row begins. A fractional `row` gives a range inside the row.
pub fn range_of(row: f32) -> f32 {
    let even_rows = EVEN_REACH_M / ROW_LENGTH_M;
    if row <= even_rows {
        row * ROW_LENGTH_M
    } else {
        EVEN_REACH_M * (2.0 * even_rows / (ROWS as f32 - row).max(1.0)).powi(2)
    }
}

/// The row that holds a range. The last row ends at infinity.
#[inline(always)]
pub fn row_of(range: f32) -> usize {
    let beyond = ROWS as f32 - 2.0 * EVEN_REACH_M / ROW_LENGTH_M * (EVEN_REACH_M / range).sqrt();
    let row = if range < EVEN_REACH_M { range / ROW_LENGTH_M } else { beyond };
    (row as u8 as usize).min(ROWS - 1)
}

/// The column that holds a direction. It is accurate to a quarter of a column, and unlike `atan2`
/// it vectorises.
#[inline(always)]
fn column_of([x, y]: Xy) -> usize {
    let is_steep = y.abs() > x.abs();
    let ratio = if is_steep { x.abs() / y.abs() } else { y.abs() / (x.abs() + f32::EPSILON) };
    // Rajan's quadratic fit of the arctangent.
    let octant = ratio * (PI / 4.0 + 0.273 * (1.0 - ratio));
    let quadrant = if is_steep { FRAC_PI_2 - octant } else { octant };
    let angle = if x < 0.0 { PI - quadrant } else { quadrant }.copysign(y);
    (((angle + PI) * (COLUMNS as f32 / TAU)) as u16 as usize).min(COLUMNS - 1)
}

pub fn column_width(range: f32) -> f32 {
    range * TAU / COLUMNS as f32
}

/// A column, and the `count` columns on each side of it.
pub fn columns_around(column: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    (COLUMNS + column - count..=COLUMNS + column + count).map(|column| column % COLUMNS)
}

/// The vector from `origin` to a position, and its length, which is never 0.
#[inline(always)]
fn between(origin: Xy, [x, y]: Xy) -> (Xy, f32) {
    let xy = [x - origin[0], y - origin[1]];
    (xy, (xy[0] * xy[0] + xy[1] * xy[1]).sqrt().max(f32::EPSILON))
}

/// Sorts points by their cells. Returns the index at which each cell starts, with one more entry
/// for the end, and the indices of the points in sorted order.
fn counting_sort(cells: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0u32; COLUMNS * ROWS + 1];
    for &cell in cells {
        starts[cell as usize] += 1;
    }
    // This loop stores the end of each cell. The next loop counts it down to the cell's start.
    let mut total = 0;
    for count in &mut starts {
        total += *count;
        *count = total;
    }
    let mut order = vec![0; cells.len()];
    for (&cell, index) in cells.iter().zip(0..) {
        starts[cell as usize] -= 1;
        order[starts[cell as usize] as usize] = index;
    }
    (starts, order)
}

impl Polar {
    /// A ray passes through a position if it comes this close, which is half a cell of the map.
    pub const RAY_WIDTH_M: f32 = 0.05;

    /// `origins` holds the lidar's position in each phase of the sweep.
    pub fn new(origins: &[[f32; 3]], points: &[Point], probabilities: &[Probabilities]) -> Self {
        let origin = origins[origins.len() / 2];
        let origins: Vec<Xy> = origins.iter().map(|&[x, y, _]| [x, y]).collect();
        let from_lidar =
            |point: &Point| between(origins[usize::from(point.phase)], [point.x, point.y]);
        let cells = points.par_iter().map(|point| {
            let (xy, range) = from_lidar(point);
            cell(column_of(xy), row_of(range)) as u32
        });
        let (starts, order) = counting_sort(&cells.collect::<Vec<_>>());
        let returns = order.par_iter().enumerate().map(|(at, &index)| {
            if let Some(&later) = order.get(at + POINTS_AHEAD) {
                fetch_all(&points[later as usize..][..1]);
            }
            let point = &points[index as usize];
            let (xy, range) = from_lidar(point);
            let z = point.z as f32;
            Return {
                xy,
                range,
                z,
                slope: (z - origin[2]) / range,
                probabilities: probabilities[index as usize],
                index,
                phase: point.phase,
                is_suspect: point.is_suspect,
                is_duplicate: false,
                verdict: Verdict::Doubtful,
            }
        });
        let returns = returns.collect();
        let (_, travel) = between(origins[0], origins[origins.len() - 1]);
        let mut polar = Self {
            origin,
            returns,
            origins,
            column_origins: Vec::new(),
            travel,
            starts,
            lowest_slopes: Vec::new(),
            sensor: SensorModel::default(),
        };
        polar.column_origins = (0..COLUMNS).map(|column| polar.origin_of(column)).collect();
        polar.find_duplicates();
        polar.sensor = SensorModel::measure(&polar);
        polar
    }

    /// Sets `is_duplicate`. Only cells with few returns are searched, because a duplicate in a
    /// crowded cell changes no decision.
    fn find_duplicates(&mut self) {
        let mut returns = std::mem::take(&mut self.returns);
        self.by_column(&mut returns).into_par_iter().enumerate().for_each(|(column, returns)| {
            for row in 0..ROWS {
                let returns = &mut returns[self.span_in_column(column, row..row + 1)];
                if returns.len() > 4 * MAX_SPARSE_NEIGHBOURS {
                    continue;
                }
                for at in 1..returns.len() {
                    let Return { xy, z, .. } = returns[at];
                    returns[at].is_duplicate =
                        returns[..at].iter().any(|it| it.z == z && it.xy == xy);
                }
            }
        });
        self.returns = returns;
    }

    /// Stores one verdict for each return, and computes how low the rays pass over each cell.
    pub fn set_verdicts(&mut self, verdicts: &[Verdict]) {
        for (point, &verdict) in self.returns.iter_mut().zip(verdicts) {
            point.verdict = verdict;
        }
        let mut lowest_slopes = vec![f32::INFINITY; COLUMNS * ROWS];
        lowest_slopes.par_chunks_mut(ROWS).enumerate().for_each(|(column, slopes)| {
            let mut lowest = f32::INFINITY;
            for row in (0..ROWS).rev() {
                for ray in self.returns_at(column, row) {
                    lowest = lowest.min(ray.slope);
                }
                slopes[row] = lowest;
            }
        });
        self.lowest_slopes = lowest_slopes;
    }

    /// The z of the lowest ray that reaches a position, or infinity if no ray reaches it.
    pub fn lowest_ray_over(&self, place: Xy) -> f32 {
        let (column, range) = self.locate(place);
        self.origin[2] + range * self.lowest_slopes[cell(column, row_of(range))]
    }

    /// Tests whether a position is empty at these heights.
    ///
    /// Returns `Some(false)` if a return that is not ground lies within `clearance` metres of it.
    /// Otherwise returns `Some(true)` if a ray passes through it, and `None` if no ray does.
    pub fn is_empty(&self, place: Xy, heights: &Range<f32>, clearance: f32) -> Option<bool> {
        let (_, range) = self.locate(place);
        let width = Self::RAY_WIDTH_M.max(self.sensor.ray_spacing_rad * range / 2.0);
        let nearby = heights.start - clearance..heights.end + clearance;
        let (mut has_passed, mut has_hit) = (false, false);
        // A ground return does not show that an object stands there.
        self.trace(place, clearance, -clearance..clearance, &nearby, |_, ray| {
            has_hit |= !ray.verdict.is_ground()
        });
        if has_hit {
            return Some(false);
        }
        self.trace(place, width, clearance..f32::MAX, heights, |_, _| has_passed = true);
        has_passed.then_some(true)
    }

    /// Removes the returns with these indices, which must be in increasing order.
    pub fn remove(&mut self, places: &[usize]) {
        if places.is_empty() {
            return;
        }
        let ends = places[1..].iter().copied().chain([self.returns.len()]);
        for (earlier, (&place, end)) in places.iter().zip(ends).enumerate() {
            self.returns.copy_within(place + 1..end, place - earlier);
        }
        self.returns.truncate(self.returns.len() - places.len());
        let mut earlier = 0;
        for start in &mut self.starts {
            while places.get(earlier).is_some_and(|&place| place < *start as usize) {
                earlier += 1;
            }
            *start -= earlier as u32;
        }
    }

    /// The lidar's position at the mean phase of a column's returns. A spinning lidar fires all of
    /// a column's rays from there. Other lidars fire them throughout the sweep.
    fn origin_of(&self, column: usize) -> Xy {
        let returns = self.returns_in(column, 0..ROWS);
        let phases = returns.iter().step_by(returns.len() / 8 + 1).map(|it| usize::from(it.phase));
        let (count, sum) = phases.fold((0, 0), |(count, sum), phase| (count + 1, sum + phase));
        self.origins[usize::checked_div(sum, count).unwrap_or(self.origins.len() / 2)]
    }

    /// The column and the range of a position in the vehicle's frame.
    #[inline(always)]
    pub fn locate(&self, place: Xy) -> (usize, f32) {
        let rough = column_of([place[0] - self.origin[0], place[1] - self.origin[1]]);
        let (xy, range) = between(self.column_origins[rough], place);
        (column_of(xy), range)
    }

    /// Returns a function from a range along the middle of a column to a position in the vehicle's
    /// frame.
    pub fn along(&self, column: usize) -> impl Fn(f32) -> Xy + use<> {
        let (sin, cos) = ((column as f32 + 0.5) * (TAU / COLUMNS as f32) - PI).sin_cos();
        let [x, y] = self.column_origins[column];
        move |range| [x + range * cos, y + range * sin]
    }

    /// The indices in `returns` of these rows of a column.
    #[inline(always)]
    pub fn span(&self, column: usize, rows: Range<usize>) -> Range<usize> {
        self.starts[cell(column, rows.start)] as usize..self.starts[cell(column, rows.end)] as usize
    }

    #[inline(always)]
    pub fn returns_in(&self, column: usize, rows: Range<usize>) -> &[Return] {
        &self.returns[self.span(column, rows)]
    }

    #[inline(always)]
    pub fn returns_at(&self, column: usize, row: usize) -> &[Return] {
        self.returns_in(column, row..row + 1)
    }

    pub fn column_span(&self, column: usize) -> Range<usize> {
        self.span(column, 0..ROWS)
    }

    /// Splits `values`, which has one entry for each return, into one slice for each column.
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

    /// The slope of the ray that ends at this range and height.
    #[inline(always)]
    pub fn slope_to(&self, range: f32, z: f32) -> f32 {
        (z - self.origin[2]) / range
    }

    /// Calls `visit` for each ray that points at `place`, with the ray's z there and its return.
    ///
    /// The ray must point within `width` metres to either side of `place`, at a z in `heights`. The
    /// distance from `place` to the ray's end must be in `beyond`. That distance is negative for a
    /// ray that ends before `place`.
    #[inline(always)]
    pub fn trace(
        &self,
        place: Xy,
        width: f32,
        beyond: Range<f32>,
        heights: &Range<f32>,
        mut visit: impl FnMut(f32, &Return),
    ) {
        let (middle, range) = self.locate(place);
        // Close to the lidar, a few columns hold enough of the rays.
        let beside = ((width / column_width(range)) as usize).min(3);
        let rows = row_of(range + beyond.start)..row_of(range + beyond.end) + 1;
        let middle_z = heights.start.midpoint(heights.end);
        let half_height = (heights.end - heights.start) / 2.0 + RANGE_NOISE_M;
        for column in columns_around(middle, beside) {
            for ray in self.returns_in(column, rows.clone()) {
                // Most rays fail this quick test, which assumes that all rays have one origin.
                if (self.origin[2] + range * ray.slope - middle_z).abs()
                    > half_height + self.travel * ray.slope.abs()
                {
                    continue;
                }
                let origin = self.origins[usize::from(ray.phase)];
                let xy = [place[0] - origin[0], place[1] - origin[1]];
                let along = (ray.xy[0] * xy[0] + ray.xy[1] * xy[1]) / ray.range;
                let z = self.origin[2] + along * ray.slope;
                if heights.contains(&z)
                    && beyond.contains(&(ray.range - along))
                    && ray.offset_of(xy).abs() < width
                {
                    visit(z, ray);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::{at, polar_of};

    #[test]
    fn a_place_is_empty_only_if_a_ray_passes_it_and_none_ends_near_it() {
        let ([x, y, _], passing) = (at(5.0, 0.0, 0), at(10.0, 0.0, 0));
        let is_empty =
            |rays: &[[f32; 3]]| polar_of(rays.to_vec()).is_empty([x, y], &(0.3..0.8), 0.15);
        assert_eq!(is_empty(&[passing]), Some(true));
        assert_eq!(is_empty(&[passing, at(5.1, 0.7, 1)]), Some(false));
        assert_eq!(is_empty(&[at(3.0, 0.7, 0), at(10.0, 1.0, 0)]), None);
    }

    #[test]
    fn the_lowest_ray_over_a_place_is_one_that_gets_there() {
        let polar = polar_of([at(2.0, 0.0, 0), at(10.0, 0.0, 0), at(8.0, 1.0, 0)]);
        let lowest = |range| polar.lowest_ray_over([at(range, 0.0, 0)[0], at(range, 0.0, 0)[1]]);
        assert!((lowest(1.0) - 0.5).abs() < 1e-3 && (lowest(4.0) - 0.6).abs() < 1e-3);
        assert_eq!(lowest(12.0), f32::INFINITY);
    }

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

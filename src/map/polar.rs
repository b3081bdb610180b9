//! A polar grid: a lidar's returns, sorted by bearing and then by range, as its rays run.

use std::{
    f32::consts::{FRAC_PI_2, PI, TAU},
    ops::Range,
};

use rayon::prelude::*;

use super::{
    noise::MAX_SPARSE_COMPANY,
    sensor::{RANGE_NOISE_M, SensorModel},
    terrain::Verdict,
};
use crate::{cpu::fetch_all, frame::Point, network::Probabilities};

/// How far ahead `Polar::new` asks for its points, which lie scattered in memory.
const POINTS_AHEAD: usize = 24;
/// One for each degree.
pub const COLUMNS: usize = 360;
/// A third of them are within `EVEN_REACH_M`.
pub const ROWS: usize = 150;
/// Rows are this long out to `EVEN_REACH_M`, and then grow with the gaps between a lidar's rings.
pub const ROW_LENGTH_M: f32 = 0.2;
const EVEN_REACH_M: f32 = 10.0;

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
    /// In dual-return mode, a ray with one echo gives it twice. This is the second.
    pub is_duplicate: bool,
    /// `Doubtful` until the terrain has judged it.
    pub verdict: Verdict,
}

impl Return {
    pub fn column(&self) -> usize {
        column_of(self.xy)
    }

    /// How many metres to the left of its ray a place lies. `xy` counts from the ray's start.
    #[inline(always)]
    pub fn offset_of(&self, [x, y]: Xy) -> f32 {
        (self.xy[0] * y - self.xy[1] * x) / self.range
    }
}

pub struct Polar {
    /// The lidar's place in the middle of the sweep.
    pub origin: [f32; 3],
    /// By column, and then by row.
    pub returns: Vec<Return>,
    /// The lidar's place in each phase, and for each column.
    origins: Vec<Xy>,
    column_origins: Vec<Xy>,
    /// How far the lidar moved during the sweep.
    travel: f32,
    starts: Vec<u32>,
    /// For each cell, the lowest slope of the rays that end in it or beyond it.
    lowest_slopes: Vec<f32>,
    pub sensor: SensorModel,
}

pub fn cell(column: usize, row: usize) -> usize {
    column * ROWS + row
}

/// The range at which a row begins, or a fraction of one.
pub fn range_of(row: f32) -> f32 {
    let even_rows = EVEN_REACH_M / ROW_LENGTH_M;
    if row <= even_rows {
        row * ROW_LENGTH_M
    } else {
        EVEN_REACH_M * (2.0 * even_rows / (ROWS as f32 - row).max(1.0)).powi(2)
    }
}

/// The last row ends at infinity.
#[inline(always)]
pub fn row_of(range: f32) -> usize {
    let beyond = ROWS as f32 - 2.0 * EVEN_REACH_M / ROW_LENGTH_M * (EVEN_REACH_M / range).sqrt();
    let row = if range < EVEN_REACH_M { range / ROW_LENGTH_M } else { beyond };
    (row as u8 as usize).min(ROWS - 1)
}

/// Right to a quarter of a column, and unlike `atan2` it vectorises.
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

/// A column, and so many on each side of it.
pub fn columns_around(column: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    (COLUMNS + column - count..=COLUMNS + column + count).map(|column| column % COLUMNS)
}

#[inline(always)]
fn between(origin: Xy, [x, y]: Xy) -> (Xy, f32) {
    let xy = [x - origin[0], y - origin[1]];
    (xy, (xy[0] * xy[0] + xy[1] * xy[1]).sqrt().max(f32::EPSILON))
}

/// Where each cell's points start, with one more entry for the end, and the points in that order.
fn counting_sort(cells: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0u32; COLUMNS * ROWS + 1];
    for &cell in cells {
        starts[cell as usize] += 1;
    }
    // Each cell's end, which the placing below winds back to its start.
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
    /// A ray passes through a place if it comes this close, which is half a cell of the map.
    pub const RAY_WIDTH_M: f32 = 0.05;

    /// `origins` are where the rays of each phase start.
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
            let (point, probabilities) = (&points[index as usize], probabilities[index as usize]);
            let ((xy, range), z) = (from_lidar(point), point.z as f32);
            let (slope, Point { phase, is_suspect, .. }) = ((z - origin[2]) / range, *point);
            Return {
                xy,
                range,
                z,
                slope,
                probabilities,
                index,
                phase,
                is_suspect,
                is_duplicate: false,
                verdict: Verdict::Doubtful,
            }
        });
        let returns = returns.collect();
        let (_, travel) = between(origins[0], origins[origins.len() - 1]);
        let (column_origins, lowest_slopes, sensor) = Default::default();
        let mut polar = Self {
            origin,
            returns,
            origins,
            column_origins,
            travel,
            starts,
            lowest_slopes,
            sensor,
        };
        polar.column_origins = (0..COLUMNS).map(|column| polar.origin_of(column)).collect();
        polar.find_duplicates();
        polar.sensor = SensorModel::measure(&polar);
        polar
    }

    /// Only cells with few returns are searched. In the others a duplicate changes nothing.
    fn find_duplicates(&mut self) {
        let mut returns = std::mem::take(&mut self.returns);
        self.by_column(&mut returns).into_par_iter().enumerate().for_each(|(column, returns)| {
            for row in 0..ROWS {
                let returns = &mut returns[self.span_in_column(column, row..row + 1)];
                if returns.len() > 4 * MAX_SPARSE_COMPANY {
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

    /// Takes one verdict for each return, and then notes how low the rays pass over each cell.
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

    /// The z of the lowest ray that reaches a place, or infinity.
    pub fn lowest_ray_over(&self, place: Xy) -> f32 {
        let (column, range) = self.locate(place);
        self.origin[2] + range * self.lowest_slopes[cell(column, row_of(range))]
    }

    /// Whether rays pass through a place at these heights, and none ends near it. `None` if no ray
    /// came that far.
    pub fn is_empty(&self, place: Xy, heights: &Range<f32>, clearance: f32) -> Option<bool> {
        let (_, range) = self.locate(place);
        let width = Self::RAY_WIDTH_M.max(self.sensor.ray_spacing_rad * range / 2.0);
        let nearby = heights.start - clearance..heights.end + clearance;
        let (mut has_passed, mut has_hit) = (false, false);
        // The ground that a thing stands on is no sign of it.
        self.trace(place, clearance, -clearance..clearance, &nearby, |_, ray| {
            has_hit |= !ray.verdict.is_ground()
        });
        if has_hit {
            return Some(false);
        }
        self.trace(place, width, clearance..f32::MAX, heights, |_, _| has_passed = true);
        has_passed.then_some(true)
    }

    /// Takes out the returns at these places in `returns`, which must be in rising order.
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

    #[inline(always)]
    pub fn returns_at(&self, column: usize, row: usize) -> &[Return] {
        self.returns_in(column, row..row + 1)
    }

    pub fn column_span(&self, column: usize) -> Range<usize> {
        self.span(column, 0..ROWS)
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

    /// Ray tracing: calls `visit` for each ray that aims within `width` of a place, at one of these
    /// `heights`, and ends so many metres `beyond` it. It also gets the ray's height there.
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
        let (middle_z, half_height) = (
            heights.start.midpoint(heights.end),
            (heights.end - heights.start) / 2.0 + RANGE_NOISE_M,
        );
        for column in columns_around(middle, beside) {
            for ray in self.returns_in(column, rows.clone()) {
                // Most rays fail this quick test, which takes them all to start in one place.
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

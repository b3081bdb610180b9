//! Tells returns that are no witness of a solid thing: rain, dust, twins, and veils behind edges.

use super::polar::{Polar, ROWS, Return, SAME_RING, columns_around};

/// Drops and dust return only from within so many metres.
pub const RAIN_REACH: f32 = 10.0;
/// Nearer, rays are so dense that any real thing gives several returns, and so does rain.
pub const DENSE_REACH: f32 = 3.0;
/// A polar cell with more returns holds a surface.
const MAX_SPARSE_RETURNS: usize = 12;
/// Rays into leaves and through windows give lone returns too, but behind a crowd of others.
const CROWD: usize = 8;
const CROWD_ROWS: usize = 8;
/// Metres between two echoes of one ray that are the same.
const TWIN_DISTANCE: f32 = 0.005;
/// Metres of range that the returns of one surface share.
const SAME_DEPTH: f32 = 0.045;
/// Radians: a sliver of the view is about one ray wide and three rings high.
const SLIVER: [f32; 2] = [0.004, 0.075];

/// A return with its place in the polar grid.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub polar: &'a Polar,
    pub point: &'a Return,
    pub column: usize,
    pub row: usize,
}

pub fn is_same_echo(a: &Return, b: &Return) -> bool {
    [a.xy[0] - b.xy[0], a.xy[1] - b.xy[1], a.z - b.z]
        .iter()
        .all(|it| it.abs() < TWIN_DISTANCE / 2.0)
}

impl Located<'_> {
    /// Only returns above `floor` count.
    pub fn is_sparse(&self, floor: f32) -> bool {
        self.point.range < RAIN_REACH
            && self.in_cell().iter().filter(|it| it.z > floor).nth(MAX_SPARSE_RETURNS).is_none()
    }

    /// In dual-return mode, a ray with one echo gives it twice.
    pub fn is_twin(&self) -> bool {
        self.in_cell()
            .iter()
            .any(|other| other.index < self.point.index && is_same_echo(other, self.point))
    }

    /// Whether it hangs in the air with no company. Only returns above `floor` count.
    pub fn is_lone(&self, floor: f32) -> bool {
        let point = self.point;
        // A thin post has a neighbour on the next ring, even with 16 beams.
        let (across, upwards) = (self.spacing(), 0.03 + 0.04 * point.range);
        let is_neighbour = |other: &&Return| {
            let [x, y] = [other.xy[0] - point.xy[0], other.xy[1] - point.xy[1]];
            x * x + y * y < across * across
                && (other.z - point.z).abs() < upwards
                && !is_same_echo(other, point)
        };
        let company = usize::from(point.range < DENSE_REACH);
        if self.in_cell().iter().filter(is_neighbour).nth(company).is_some() {
            return false;
        }
        let raised = self
            .around(1, self.row.saturating_sub(CROWD_ROWS)..self.row + 2)
            .filter(|it| it.z > floor);
        raised.clone().nth(CROWD).is_none() && raised.filter(is_neighbour).nth(company).is_none()
    }

    /// A beam that grazes an edge ends anywhere between that and what lies behind it. Such a return
    /// is alone in its ring at a jump in range, and the rings over and under it do not agree.
    pub fn is_veil(&self) -> bool {
        let point = self.point;
        let is_beside = |other: &&Return| {
            (other.slope - point.slope).abs() < SAME_RING
                && other.offset_of(point.xy).abs() < 3.0 * SLIVER[0] * point.range
                && !is_same_echo(other, point)
        };
        let close = self.around(1, self.row.saturating_sub(1)..self.row + 2).filter(is_beside);
        if close.into_iter().any(|other| (other.range - point.range).abs() < self.spacing()) {
            return false;
        }
        let has_one_in = |rows| {
            self.around(1, rows).any(|other| is_beside(&other) && other.range != point.range)
        };
        has_one_in(0..self.row + 1) && has_one_in(self.row..ROWS) && !self.fills(SLIVER, 3)
    }

    /// Whether a return that the lidar doubts is on a surface, a post or a bar, and not in a cloud.
    pub fn is_coherent(&self) -> bool {
        let [narrow, long] = SLIVER;
        self.fills([long / 2.0; 2], 3)
            || self.fills([1.5 * narrow, long], 3)
            || self.fills([long, 1.5 * narrow], 3)
    }

    /// Whether most rays within these angles, and at least `least` others, end at its range.
    fn fills(&self, [across, upwards]: [f32; 2], least: usize) -> bool {
        let point = self.point;
        let is_near = |other: &&Return| {
            (other.slope - point.slope).abs() < upwards
                && other.offset_of(point.xy).abs() < across * point.range
                && !is_same_echo(other, point)
        };
        let near = self.around(across.to_degrees().ceil() as usize, 0..ROWS).filter(is_near);
        let is_alike = |other: &Return| usize::from((other.range - point.range).abs() < SAME_DEPTH);
        let (all, alike) =
            near.fold((0, 0), |(all, alike), other| (all + 1, alike + is_alike(other)));
        alike >= least && 2 * alike >= all
    }

    /// Metres between neighbouring returns of one surface, with their noise.
    fn spacing(&self) -> f32 {
        0.04 + 0.01 * self.point.range
    }

    fn in_cell(&self) -> &[Return] {
        self.polar.returns_in(self.column, self.row..self.row + 1)
    }

    fn around(
        &self,
        columns: usize,
        rows: std::ops::Range<usize>,
    ) -> impl Iterator<Item = &Return> + Clone {
        let rows = rows.start..rows.end.min(ROWS);
        columns_around(self.column, columns)
            .flat_map(move |column| self.polar.returns_in(column, rows.clone()))
    }
}

//! The square of cells around the robot that the map keeps.

use nalgebra::{Isometry2, Point2, Similarity2, Vector2};

use super::{polar::Xy, terrain::MEMORY_REACH_M};
use crate::config::GridConfig;

/// The size of a cell. The map's thresholds are tuned for it, so it does not depend on the
/// resolution of the published grid.
pub const CELL_M: f64 = 0.1;
/// The largest side of the window. Farther out the rays are too sparse for a map, so the rim of a
/// wider grid is unknown.
const MAX_SIZE_M: f64 = 100.0;
/// The published grid is centred again when the robot is this share of its size from the centre.
pub const GRID_SLACK: f64 = 0.1;
/// The window is centred again when the robot is this many cells from its centre.
const SLACK_CELLS: i64 = 5;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Window {
    /// The number of cells along each side.
    pub side: usize,
    /// The coordinates of the first cell in the map's frame, in cells.
    pub corner: [i64; 2],
}

impl Window {
    /// Returns this window if it has the right size and its centre is near a robot at `place`.
    /// Otherwise returns a new window that is centred on `place`.
    pub fn following(&self, place: Vector2<f64>, config: &GridConfig) -> Self {
        let size = (config.size * (1.0 + 2.0 * GRID_SLACK))
            .clamp(2.0 * f64::from(MEMORY_REACH_M), MAX_SIZE_M);
        let side = (size / CELL_M) as usize + 2 * SLACK_CELLS as usize + 2;
        let corner = [place.x, place.y]
            .map(|metres| (metres / CELL_M).clamp(-1e15, 1e15) as i64 - side as i64 / 2);
        let is_near = (0..2).all(|axis| (corner[axis] - self.corner[axis]).abs() < SLACK_CELLS);
        if is_near && side == self.side { *self } else { Self { side, corner } }
    }

    pub fn len(&self) -> usize {
        self.side * self.side
    }

    /// The index of the cell at a position that is given in cells.
    #[inline(always)]
    pub fn index(&self, [x, y]: Xy) -> Option<usize> {
        let inside = 0.0..self.side as f32;
        (inside.contains(&x) && inside.contains(&y))
            .then(|| y as u16 as usize * self.side + x as u16 as usize)
    }

    pub fn centre_of(&self, index: usize) -> Xy {
        [index % self.side, index / self.side].map(|cells| cells as f32 + 0.5)
    }

    /// A cell and its eight neighbours. At the first and the last column, the neighbours wrap
    /// around to the other side of the window.
    #[inline(always)]
    pub fn around(&self, index: usize) -> impl Iterator<Item = usize> + use<> {
        let (side, len) = (self.side, self.len());
        let rows = [index.wrapping_sub(side), index, index + side].into_iter();
        rows.flat_map(|middle| [middle.wrapping_sub(1), middle, middle.wrapping_add(1)])
            .filter(move |&it| it < len)
    }

    /// The offset, in cells, that converts a position in `old` to a position in this window.
    pub fn shift_from(&self, old: &Self) -> [i64; 2] {
        [0, 1].map(|axis| old.corner[axis] - self.corner[axis])
    }

    /// Moves `layer`, which has one value for each cell of `old`, into this window. New cells get
    /// the value `blank`.
    pub fn carry<T: Copy>(&self, old: &Self, layer: &mut Vec<T>, blank: T) {
        let mut carried = vec![blank; self.len()];
        let [dx, dy] = self.shift_from(old);
        let shared = |shift: i64| shift.max(0)..(old.side as i64 + shift).min(self.side as i64);
        let columns = shared(dx);
        if !columns.is_empty() && layer.len() == old.len() {
            for row in shared(dy) {
                let from = ((row - dy) * old.side as i64 + columns.start - dx) as usize;
                let to = (row * self.side as i64 + columns.start) as usize;
                let width = (columns.end - columns.start) as usize;
                carried[to..][..width].copy_from_slice(&layer[from..][..width]);
            }
        }
        *layer = carried;
    }
}

/// Converts between the vehicle's frame and the cells of a window.
#[derive(Debug)]
pub struct Placement {
    pub window: Window,
    to_cells: Similarity2<f32>,
    to_vehicle: Similarity2<f32>,
}

impl Default for Placement {
    fn default() -> Self {
        Self {
            window: Window::default(),
            to_cells: Similarity2::identity(),
            to_vehicle: Similarity2::identity(),
        }
    }
}

impl Placement {
    /// `pose` is the vehicle's pose in the map's frame.
    pub fn new(window: Window, pose: &Isometry2<f64>) -> Self {
        let place = pose.translation.vector / CELL_M - Vector2::from(window.corner).cast::<f64>();
        let to_cells = Similarity2::from_parts(place.into(), pose.rotation, CELL_M.recip());
        Self { window, to_cells: to_cells.cast(), to_vehicle: to_cells.inverse().cast() }
    }

    #[inline(always)]
    pub fn to_cells(&self, place: Xy) -> Xy {
        (self.to_cells * Point2::from(place)).into()
    }

    #[inline(always)]
    pub fn to_vehicle(&self, cells: Xy) -> Xy {
        (self.to_vehicle * Point2::from(cells)).into()
    }

    /// The centre of a cell, in the vehicle's frame.
    #[inline(always)]
    pub fn centre_of(&self, cell: usize) -> Xy {
        self.to_vehicle(self.window.centre_of(cell))
    }

    /// The cells within `radius` metres of a position in the vehicle's frame.
    pub fn cells_within(&self, place: Xy, radius: f32) -> impl Iterator<Item = usize> + use<> {
        let ([x, y], side) = (self.to_cells(place), self.window.side);
        let radius = radius / CELL_M as f32;
        let span = move |middle: f32, half: f32| {
            (middle - half) as usize..((middle + half).ceil() as usize).min(side)
        };
        span(y, radius).flat_map(move |row| {
            let half = (radius.powi(2) - (row as f32 - y).powi(2)).max(0.0).sqrt();
            span(x, half).map(move |column| row * side + column)
        })
    }

    /// The index of the cell at a position in the vehicle's frame.
    #[inline(always)]
    pub fn index(&self, place: Xy) -> Option<usize> {
        self.window.index(self.to_cells(place))
    }
}

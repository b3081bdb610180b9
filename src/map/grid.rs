//! Turns the map into a grid of costs. Obstacles and drops are lethal, and ground has the cost of
//! its class.

use nalgebra::{Isometry2, Matrix2, Vector2, Vector3};

use super::{
    ground::Surface,
    window::{CELL_M, GRID_SLACK, Window},
};
use crate::{cloud::Header, config::GridConfig, frame::Pose};

pub const UNKNOWN: i8 = -1;
pub const LETHAL: i8 = 100;
/// How far a void spreads into the unknown cells around it. Half a metre covers a manhole from any
/// point inside it.
pub const VOID_REACH_CELLS: usize = 5;

/// A square of cells around the robot, laid out as a `nav_msgs/OccupancyGrid` is.
#[derive(Debug, Clone, PartialEq)]
pub struct CostGrid {
    /// The header of the grid's message. It names a frame that tf knows.
    pub header: Header,
    /// The transform from the grid's frame to the header's frame. With given odometry it is the
    /// identity.
    pub to_header_frame: Pose,
    /// The outer corner of the first cell, at the height of the ground under the robot.
    pub origin: [f64; 3],
    /// The length of a cell's side, in metres.
    pub resolution: f64,
    /// The number of cells along each side of the grid.
    pub side: usize,
    /// The costs, row by row, in order of increasing y. 100 is lethal, 0 to 99 is free ground, and
    /// -1 is unknown.
    pub costs: Vec<i8>,
    /// Whether every lidar gives the map fresh scans, and no pose has been lost.
    pub is_current: bool,
}

impl CostGrid {
    /// The cost at x and y, in metres in the grid's frame. It is -1 outside the grid.
    pub fn cost_at(&self, place: [f64; 2]) -> i8 {
        let [x, y] = [0, 1].map(|axis| (place[axis] - self.origin[axis]) / self.resolution);
        let is_inside = [x, y].iter().all(|cells| (0.0..self.side as f64).contains(cells));
        if is_inside { self.costs[y as usize * self.side + x as usize] } else { UNKNOWN }
    }

    /// The x and y of each lethal cell's centre.
    pub fn lethal_cells(&self) -> impl Iterator<Item = [f64; 2]> {
        let lethal = self.costs.iter().enumerate().filter(|&(_, &cost)| cost == LETHAL);
        lethal.map(|(index, _)| {
            let cells = [index % self.side, index / self.side];
            [0, 1].map(|axis| self.origin[axis] + (cells[axis] as f64 + 0.5) * self.resolution)
        })
    }

    /// The same grid for when the scans have stopped: every cell that is not lethal is unknown.
    pub(crate) fn expired(mut self) -> Self {
        self.costs.iter_mut().filter(|cost| **cost != LETHAL).for_each(|cost| *cost = UNKNOWN);
        Self { is_current: false, ..self }
    }
}

/// The cost of each cell of a window, from its ground alone. Unknown gaps of up to two cells are
/// filled from the ground around them.
pub fn ground_costs(surfaces: &[Surface], side: usize, of_class: &[i8; 256]) -> Vec<i8> {
    // Ground that the network did not label as ground could be of any ground class, so it gets the
    // highest cost that is not lethal.
    let unlabelled_cost =
        of_class.iter().copied().filter(|&cost| cost < LETHAL).max().unwrap_or(0).max(0);
    let cost = |surface: &Surface| match *surface {
        Surface::Ground(class) => {
            class.map_or(unlabelled_cost, |class| of_class[usize::from(class)])
        }
        _ => UNKNOWN,
    };
    let mut costs: Vec<_> = surfaces.iter().map(cost).collect();
    let dilated = sliding(&sliding(&costs, 1, i8::max), side, i8::max);
    let closed = sliding(&sliding(&dilated, 1, i8::min), side, i8::min);
    for ((cost, closed), surface) in costs.iter_mut().zip(closed).zip(surfaces) {
        *cost = match surface {
            Surface::Ground(_) => *cost,
            Surface::Unknown | Surface::NoReturns(_) => closed,
            Surface::Hidden(_) | Surface::CutOff => UNKNOWN,
            Surface::Void => LETHAL,
        };
    }
    widen_voids(surfaces, side, &mut costs);
    costs
}

/// Makes the unknown cells near a void lethal too, because rays show only a part of a hole.
fn widen_voids(surfaces: &[Surface], side: usize, costs: &mut [i8]) {
    let voids = surfaces.iter().enumerate().filter(|(_, it)| matches!(it, Surface::Void));
    let mut frontier = Vec::from_iter(voids.map(|(cell, _)| cell));
    for _ in 0..VOID_REACH_CELLS {
        for middle in std::mem::take(&mut frontier) {
            if !(1..side - 1).contains(&(middle % side)) {
                continue;
            }
            for cell in [middle.wrapping_sub(side), middle - 1, middle + 1, middle + side] {
                let is_unseen =
                    matches!(surfaces.get(cell), Some(Surface::Unknown | Surface::NoReturns(_)));
                if is_unseen && costs[cell] != LETHAL {
                    costs[cell] = LETHAL;
                    frontier.push(cell);
                }
            }
        }
    }
}

/// Reduces each value and its two neighbours at a distance of `step` with `pick`.
fn sliding(values: &[i8], step: usize, pick: impl Fn(i8, i8) -> i8) -> Vec<i8> {
    let mut picked = vec![UNKNOWN; values.len()];
    let neighbours = values.iter().zip(&values[step..]).zip(&values[2 * step..]);
    for (picked, ((&a, &b), &c)) in picked[step..].iter_mut().zip(neighbours) {
        *picked = pick(pick(a, b), c);
    }
    picked
}

/// Positions the published grid. Its origin moves only rarely, because Nav2 logs every move.
#[derive(Default)]
pub struct GridFrame {
    centre: Option<Vector2<f64>>,
}

impl GridFrame {
    /// `vehicle` is the vehicle's pose in the grid's frame.
    pub fn follow(&mut self, vehicle: &Pose, config: &GridConfig) {
        let robot = vehicle.translation.vector.xy();
        if self.centre.is_none_or(|centre| (centre - robot).amax() > GRID_SLACK * config.size) {
            self.centre = Some(robot);
        }
    }

    /// Resamples the `costs` of a window into the published grid. `vehicle` is the vehicle's pose
    /// in the map's frame, and `in_output` is its pose in the grid's frame.
    pub fn render(
        &self,
        window: &Window,
        costs: &[i8],
        vehicle: &Isometry2<f64>,
        in_output: &Pose,
        config: &GridConfig,
    ) -> CostGrid {
        let (side, resolution) = (config.side(), config.resolution);
        let robot = in_output.translation.vector;
        let corner = self
            .centre
            .unwrap_or(robot.xy())
            .map(|metres| ((metres / resolution).floor() - (side / 2) as f64) * resolution);

        // The transform from the window's cells to the grid's cells, in the vehicle's plane.
        let output_from_map =
            in_output.rotation * Pose::rotation(-Vector3::z() * vehicle.rotation.angle()).rotation;
        let turn: Matrix2<f64> =
            output_from_map.to_rotation_matrix().matrix().fixed_view::<2, 2>(0, 0).into();
        let window_corner =
            Vector2::from(window.corner).cast::<f64>() * CELL_M - vehicle.translation.vector;
        let shift = ((turn * window_corner + robot.xy() - corner) / resolution).cast::<f32>();
        let forward = (turn * CELL_M / resolution).cast::<f32>();
        let mut grid = vec![UNKNOWN; side * side];
        if let Some(backward) = forward.try_inverse() {
            for (row, y) in grid.chunks_exact_mut(side).zip(0u16..) {
                let first = backward * (Vector2::new(0.5, f32::from(y) + 0.5) - shift);
                for (cost, x) in row.iter_mut().zip(0u16..) {
                    let place = first + backward.column(0) * f32::from(x);
                    *cost = window.index(place.into()).map_or(UNKNOWN, |cell| costs[cell]);
                }
            }
        }
        // Sampling can skip a lethal cell if the grid is rotated or coarser than the window. So
        // each lethal cell is also copied forwards.
        let published = Window { side, ..Window::default() };
        for (cell, _) in costs.iter().enumerate().filter(|&(_, &cost)| cost == LETHAL) {
            let place = forward * Vector2::from(window.centre_of(cell)) + shift;
            if let Some(cell) = published.index(place.into()) {
                grid[cell] = LETHAL;
            }
        }
        let origin = [corner.x, corner.y, robot.z];
        CostGrid {
            header: Header::default(),
            to_header_frame: Pose::identity(),
            origin,
            resolution,
            side,
            costs: grid,
            is_current: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost_amid_ground(middle: Surface) -> i8 {
        let mut surfaces = [Surface::Ground(Some(0)); 49];
        surfaces[24] = middle;
        ground_costs(&surfaces, 7, &[30; 256])[24]
    }

    #[test]
    fn a_gap_between_rays_is_closed_but_not_where_something_may_lie() {
        let middles = [Surface::Unknown, Surface::Hidden(None), Surface::CutOff, Surface::Void];
        assert_eq!(middles.map(cost_amid_ground), [30, UNKNOWN, UNKNOWN, LETHAL]);
    }

    #[test]
    fn a_void_spreads_over_unknown_cells_only() {
        let mut surfaces = [Surface::Unknown; 25];
        surfaces[11] = Surface::Ground(Some(0));
        surfaces[12] = Surface::Void;
        assert_eq!(ground_costs(&surfaces, 5, &[30; 256])[11..14], [30, LETHAL, LETHAL]);
    }
}

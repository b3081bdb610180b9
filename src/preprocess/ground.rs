//! Estimates a sensor's height, roll and pitch from the ground plane, whichever way up it is.

use std::f64::consts::{FRAC_PI_2, PI};

use nalgebra::{Rotation3, Vector3};

use super::{
    plane::{Plane, count_sectors, is_near, lowest_in_each_cell, weight},
    sample::{SECTORS, quantile},
};

const LEVEL_SLOPE: f32 = 0.15;
/// Anything steeper is taken for a wall.
const MAX_SLOPE: f32 = 1.2;
/// A point this far off a plane counts as being on one side of it.
const CLEARANCE: f32 = 0.3;
/// A vehicle's frame may begin a little under the road, and no sensor lies deeper.
const MIN_HEIGHT: f64 = -0.5;
/// Few sensors stand higher, but many a wall is farther away.
const USUAL_MAX_HEIGHT: f64 = 5.0;
/// A vehicle's roof ends within this many metres of its lidar, and a road does not.
const ROOF_REACH: f32 = 8.0;

/// How the points' axes stand to the ground.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attitude {
    Level,
    Tilted,
    UpsideDown,
    OnItsSide,
    /// z forward and y down, as for a camera.
    Optical,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ground {
    pub attitude: Attitude,
    /// The ground's unit normal, along the points' axes.
    pub up: Vector3<f64>,
    /// The origin's height above the ground, rounded to a millimetre so that declaring it gives the
    /// same labels.
    pub height: f64,
    /// In how many of the `SECTORS` it was seen.
    pub sectors: usize,
    /// The weight of the points on it.
    support: f32,
    /// Its area, in cells.
    cells: usize,
}

impl Ground {
    /// Much quicker than [`under`](Self::under).
    pub fn level_under(points: &[[f32; 3]]) -> Option<Self> {
        Self::assuming(points, Attitude::Level, [0.0; 2], LEVEL_SLOPE)
    }

    /// The likeliest attitude wins, unless another finds far more ground.
    pub fn under(points: &[[f32; 3]]) -> Option<Self> {
        // This test goes first, because in an optical frame a wall ahead or behind would pass for
        // ground.
        let optical = || Self::assuming(points, Attitude::Optical, [-FRAC_PI_2, 0.0], 0.6);
        if let Some(ground) = lies_around_y(points).then(optical).flatten() {
            return Some(ground);
        }
        let upright = [
            Self::level_under(points),
            Self::assuming(points, Attitude::Tilted, [0.0; 2], MAX_SLOPE),
            Self::assuming(points, Attitude::UpsideDown, [PI, 0.0], MAX_SLOPE),
        ];
        let most = upright.iter().flatten().map(|ground| ground.support).fold(0.0, f32::max);
        let upright = upright.into_iter().flatten().find(|ground| 2.0 * ground.support >= most);

        let quarter_turns = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]];
        let sideways = quarter_turns
            .into_iter()
            .filter_map(|turns| {
                Self::assuming(points, Attitude::OnItsSide, turns.map(|turn| turn * FRAC_PI_2), 0.4)
            })
            .filter(|ground| (0.1..USUAL_MAX_HEIGHT).contains(&ground.height))
            .max_by_key(|ground| ground.cells);
        match (upright, sideways) {
            (Some(upright), Some(sideways)) if sideways.outweighs(&upright, points) => {
                Some(sideways)
            }
            (None, sideways) => sideways.filter(|ground| ground.has_nothing_under(points)),
            (upright, _) => upright,
        }
    }

    /// Radians between the ground's normal and z.
    pub fn tilt(&self) -> f64 {
        self.up.z.clamp(-1.0, 1.0).acos()
    }

    /// A robot often passes close to a wall, so being near is not enough.
    fn outweighs(&self, upright: &Self, points: &[[f32; 3]]) -> bool {
        if sees_along_z(points) {
            return self.support > upright.support;
        }
        let area_needed = if upright.height > USUAL_MAX_HEIGHT { 0 } else { 2 * upright.cells };
        self.support > 3.0 * upright.support && self.cells > area_needed
    }

    /// Through a wall's doors and past its ends, a lidar sees what is behind it.
    fn has_nothing_under(&self, points: &[[f32; 3]]) -> bool {
        let is_under = |&&point: &&[f32; 3]| {
            Vector3::from(point).cast::<f64>().dot(&self.up) < -self.height - 1.5
        };
        100 * points.iter().filter(is_under).count() < points.len()
    }

    fn assuming(
        points: &[[f32; 3]],
        attitude: Attitude,
        [roll, pitch]: [f64; 2],
        max_slope: f32,
    ) -> Option<Self> {
        let upright = Rotation3::from_euler_angles(roll, pitch, 0.0);
        let turn = upright.cast::<f32>();
        let turned = points.iter().map(|&point| (turn * Vector3::from(point)).into());
        let near: Vec<[f32; 3]> = turned.filter(is_near).collect();
        let cells = lowest_in_each_cell(near.iter().copied());
        let plane = Plane::ransac(&cells, max_slope)?;
        let mut plane = ground_under_roof(plane, &cells, max_slope).unwrap_or(plane);

        let count =
            |is_so: fn(f32) -> bool| near.iter().filter(|&&at| is_so(plane.height_of(at))).count();
        if plane.offset > 0.0 && count(|rise| rise < -CLEARANCE) > count(|rise| rise > CLEARANCE) {
            return None;
        }
        let support =
            near.iter().filter(|&&at| plane.is_inlier(at)).map(|at| weight(at[0], at[1])).sum();
        let cell_count = cells.len();
        let inliers: Vec<_> = cells.into_iter().filter(|&cell| plane.is_inlier(cell)).collect();
        let sectors = count_sectors(inliers.iter().copied());
        let up = Vector3::new(-plane.slope[0], -plane.slope[1], 1.0).cast::<f64>().normalize();
        // The slope of one narrow patch says little about the ground under the sensor.
        if attitude == Attitude::Level && sectors <= SECTORS / 4 {
            plane = Plane::fit(inliers.iter().copied(), 30.0)?;
        }
        let height = (-f64::from(plane.offset) * up.z * 1e3).round() / 1e3;
        let up = upright.inverse() * up;
        let is_plausible = height >= if attitude == Attitude::Level { MIN_HEIGHT } else { 0.0 }
            && (10 * inliers.len() > 8 * cell_count || !is_one_cone(&near));
        is_plausible.then_some(Self {
            attitude,
            up,
            height,
            sectors,
            support,
            cells: inliers.len(),
        })
    }
}

/// A wider plane all around and well under `plane`, if that ends near the sensor.
fn ground_under_roof(plane: Plane, cells: &[[f32; 3]], max_slope: f32) -> Option<Plane> {
    let inliers = cells.iter().filter(|&&cell| plane.is_inlier(cell));
    let mut distances: Vec<_> = inliers.map(|[x, y, _]| x.hypot(*y)).collect();
    if quantile(&mut distances, 0.9) > ROOF_REACH {
        return None;
    }
    let under: Vec<_> =
        cells.iter().copied().filter(|&cell| plane.height_of(cell) < -0.6).collect();
    let lower = Plane::ransac(&under, max_slope)?;
    let inliers = under.into_iter().filter(|&cell| lower.is_inlier(cell));
    let is_wider = inliers.clone().count() > distances.len() / 2;
    (is_wider && 2 * count_sectors(inliers) >= count_sectors(cells.iter().copied()))
        .then_some(lower)
}

/// A few neighbouring rings cut every wall at much the same height, as if that were a floor.
fn is_one_cone(points: &[[f32; 3]]) -> bool {
    let mut slopes: Vec<_> = points.iter().step_by(4).map(|[x, y, z]| z / x.hypot(*y)).collect();
    quantile(&mut slopes, 0.98) - quantile(&mut slopes, 0.02) < 0.05
}

/// A lidar sees little along its own axis.
fn sees_along_z(points: &[[f32; 3]]) -> bool {
    5 * points.iter().filter(|[x, y, z]| z * z > x * x + y * y).count() > points.len()
}

/// A scene is wider than it is high.
fn lies_around_y(points: &[[f32; 3]]) -> bool {
    let [x, y, z] =
        [0, 1, 2].map(|axis| points.iter().map(|at| f64::from(at[axis].abs())).sum::<f64>());
    sees_along_z(points) && y < x.min(z)
}

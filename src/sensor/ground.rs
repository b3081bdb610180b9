//! Finds the ground around a sensor, whichever way up that is.

use std::{
    collections::BTreeMap,
    f64::consts::{FRAC_PI_2, PI},
};

use nalgebra::{Matrix3, Rotation3, Vector3};

const RADIUS: f64 = 20.0;
const CELL: f64 = 0.5;
/// Less than a kerb, so that road and pavement are different planes.
const TOLERANCE: f64 = 0.05;
const LEVEL_SLOPE: f64 = 0.15;
/// Anything steeper is taken for a wall.
const STEEPEST_SLOPE: f64 = 1.2;
/// A point this far off a plane counts as being on one side of it.
const CLEARANCE: f64 = 0.3;
const CANDIDATES: usize = 400;
const FEWEST_CELLS: usize = 40;
/// Of all cells. Any cloud has some level plane through a few of them.
const SMALLEST_SHARE: f64 = 0.1;

/// z = plane . (x, y, 1)
type Plane = Vector3<f64>;

#[derive(Clone, Copy)]
struct Sample {
    place: Vector3<f64>,
    z: f64,
    weight: f64,
}

/// Near ground counts more: it is what the vehicle stands on.
fn weight(squared_distance: f64) -> f64 {
    1.0 / (squared_distance + 9.0)
}

impl Sample {
    fn lies_on(&self, plane: &Plane) -> bool {
        (plane.dot(&self.place) - self.z).abs() < TOLERANCE
    }
}

/// How the points' axes stand to the ground.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attitude {
    Level,
    Tilted,
    UpsideDown,
    /// z forward and y down, as for a camera.
    Optical,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ground {
    pub attitude: Attitude,
    /// The ground's unit normal, along the points' axes.
    pub up: Vector3<f64>,
    /// Of the origin. To the millimetre, so that once declared it gives the same labels.
    pub height: f64,
    /// The weight of the points on it.
    support: f64,
}

impl Ground {
    /// The likeliest attitude wins, unless another finds twice as much ground.
    pub fn under(points: &[[f32; 3]]) -> Option<Self> {
        // It goes first, because there a wall ahead or behind would pass for ground.
        let optical = || Self::assuming(points, Attitude::Optical, -FRAC_PI_2, 0.6);
        if let Some(ground) = lies_around_y(points).then(optical).flatten() {
            return Some(ground);
        }
        let guesses = [
            (Attitude::Level, 0.0, LEVEL_SLOPE),
            (Attitude::Tilted, 0.0, STEEPEST_SLOPE),
            (Attitude::UpsideDown, PI, STEEPEST_SLOPE),
        ];
        let found = guesses
            .map(|(attitude, roll, steepest)| Self::assuming(points, attitude, roll, steepest));
        let most = found.iter().flatten().map(|ground| ground.support).fold(0.0, f64::max);
        found.into_iter().flatten().find(|ground| 2.0 * ground.support >= most)
    }

    /// Radians between the ground's normal and z.
    pub fn tilt(&self) -> f64 {
        self.up.z.clamp(-1.0, 1.0).acos()
    }

    fn assuming(points: &[[f32; 3]], attitude: Attitude, roll: f64, steepest: f64) -> Option<Self> {
        let upright = Rotation3::from_euler_angles(roll, 0.0, 0.0);
        let near = || {
            let turned = points.iter().map(|&point| upright * Vector3::from(point).cast::<f64>());
            turned.filter(|point| point.xy().norm_squared() < RADIUS * RADIUS)
        };
        let plane = widest_plane(&lowest_in_each_cell(near()), steepest)?;
        let rises = || near().map(|point| point.z - plane.dot(&point.xy().push(1.0)));
        let count = |holds: fn(&f64) -> bool| rises().filter(holds).count();
        let is_overhead =
            plane.z > 0.0 && count(|&rise| rise < -CLEARANCE) > count(|&rise| rise > CLEARANCE);
        let up = (-plane.xy()).push(1.0).normalize();
        (!is_overhead).then(|| Self {
            attitude,
            up: upright.inverse() * up,
            height: (-plane.z * up.z * 1e3).round() / 1e3,
            support: near()
                .zip(rises())
                .filter(|(_, rise)| rise.abs() < TOLERANCE)
                .map(|(point, _)| weight(point.norm_squared()))
                .sum(),
        })
    }
}

/// A lidar sees little along its own axis, and a scene is wider than it is high.
fn lies_around_y(points: &[[f32; 3]]) -> bool {
    let near_z_axis = points.iter().filter(|[x, y, z]| z * z > x * x + y * y).count();
    let [x, y, z] =
        [0, 1, 2].map(|axis| points.iter().map(|at| f64::from(at[axis].abs())).sum::<f64>());
    5 * near_z_axis > points.len() && y < x.min(z)
}

fn widest_plane(samples: &[Sample], steepest: f64) -> Option<Plane> {
    if samples.len() < FEWEST_CELLS {
        return None;
    }
    let on = |plane: Plane| samples.iter().filter(move |sample| sample.lies_on(&plane));
    let support = |plane: Plane| on(plane).map(|sample| sample.weight).sum::<f64>();
    // Steps of irrational size spread the triples evenly, with no random state.
    let pick = |candidate: usize, step: f64| {
        &samples[((candidate as f64 * step.sqrt()).fract() * samples.len() as f64) as usize]
    };
    let candidates = (1..=CANDIDATES)
        .filter_map(|candidate| fit([2.0, 3.0, 5.0].map(|step| pick(candidate, step)), steepest));
    let (_, mut plane) =
        candidates.map(|plane| (support(plane), plane)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    for _ in 0..3 {
        plane = fit(on(plane), steepest)?;
    }
    let enough = FEWEST_CELLS.max((SMALLEST_SHARE * samples.len() as f64) as usize);
    (on(plane).count() >= enough).then_some(plane)
}

fn lowest_in_each_cell(points: impl Iterator<Item = Vector3<f64>>) -> Vec<Sample> {
    let mut cells = BTreeMap::new();
    for [x, y, z] in points.map(<[f64; 3]>::from) {
        let sample = Sample { place: Vector3::new(x, y, 1.0), z, weight: weight(x * x + y * y) };
        let lowest = cells.entry([x, y].map(|axis| (axis / CELL).floor() as i32)).or_insert(sample);
        if z < lowest.z {
            *lowest = sample;
        }
    }
    cells.into_values().collect()
}

/// By least squares, if that is level enough to be ground.
fn fit<'a>(samples: impl IntoIterator<Item = &'a Sample>, steepest: f64) -> Option<Plane> {
    let (mut normal, mut moments) = (Matrix3::zeros(), Vector3::zeros());
    for Sample { place, z, weight } in samples {
        normal += *weight * place * place.transpose();
        moments += weight * z * place;
    }
    Some(normal.try_inverse()? * moments).filter(|plane| plane.xy().norm() < steepest)
}

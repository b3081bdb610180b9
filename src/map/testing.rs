//! Builds small sweeps for the unit tests. The lidar is 1 m above the ground.

use std::ops::Range;

use super::{Polar, SensorModel, Verdict, terrain::Limits};
use crate::{frame::Point, network::Probabilities};

pub const LIMITS: Limits = Limits { min_height: 0.1, max_height: 2.0, max_slope: 0.2 };
/// A lidar whose rays are 5 cm apart at a range of 5 m, both horizontally and vertically.
pub const SENSOR: SensorModel = SensorModel { ring_spacing_rad: 0.01, ray_spacing_rad: 0.01 };
pub const GROUND: Probabilities = Probabilities { class: 0, ground: 255, ..Probabilities::NONE };
pub const WALL: Probabilities = Probabilities { class: 1, ..Probabilities::NONE };

pub fn labelled(returns: impl IntoIterator<Item = ([f32; 3], Probabilities)>) -> Polar {
    let point =
        |([x, y, z], it): ([f32; 3], _)| (Point { x, y, z: z.into(), ..Point::default() }, it);
    let (points, probabilities): (Vec<_>, Vec<_>) = returns.into_iter().map(point).unzip();
    let mut polar = Polar::new(&[[0.0, 0.0, 1.0]], &points, &probabilities);
    polar.sensor = SENSOR;
    polar
}

/// A sweep in which every return is an obstacle.
pub fn polar_of(positions: impl IntoIterator<Item = [f32; 3]>) -> Polar {
    let mut polar = labelled(positions.into_iter().map(|position| (position, WALL)));
    polar.set_verdicts(&vec![Verdict::Obstacle; polar.returns.len()]);
    polar
}

/// The points at which the rays of `SENSOR` hit a wall at `x`.
pub fn fan(ys: Range<f32>, zs: Range<f32>, x: f32) -> impl Iterator<Item = [f32; 3]> {
    let step = SENSOR.ray_spacing_rad * x;
    let along = move |span: Range<f32>| {
        (0u8..)
            .map(move |at| span.start + step * f32::from(at))
            .take_while(move |&it| it < span.end)
    };
    along(ys).flat_map(move |y| along(zs.clone()).map(move |z| [x, y, z]))
}

/// The column straight ahead.
pub const AHEAD: usize = super::polar::COLUMNS / 2;

/// A position in the middle of the column that is `columns_left` columns to the left of `AHEAD`.
pub fn at(range: f32, z: f32, columns_left: i8) -> [f32; 3] {
    let (sin, cos) = (f32::from(columns_left) + 0.5).to_radians().sin_cos();
    [range * cos, range * sin, z]
}

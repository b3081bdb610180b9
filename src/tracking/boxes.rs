//! Upright boxes around points, seen from above.

use std::{array, f32::consts::FRAC_PI_2};

const ANGLES: usize = 30;
/// More points than this make no better heading.
const MAX_SAMPLES: usize = 128;

pub type Xy = [f32; 2];

/// The unit vectors along and across a heading.
pub fn axes(yaw: f32) -> [Xy; 2] {
    let (sin, cos) = yaw.sin_cos();
    [[cos, sin], [-sin, cos]]
}

pub fn dot(a: Xy, b: Xy) -> f32 {
    a[0] * b[0] + a[1] * b[1]
}

/// The lowest and the highest of some values.
pub fn ends(values: impl Iterator<Item = f32>) -> [f32; 2] {
    values.fold([f32::INFINITY, f32::NEG_INFINITY], |[low, high], value| {
        [if value < low { value } else { low }, if value > high { value } else { high }]
    })
}

pub fn ends_along(points: &[Xy], axis: Xy) -> [f32; 2] {
    ends(points.iter().map(|&point| dot(point, axis)))
}

/// The heading of the longer side of the box whose edges the points hug best. A lidar sees two
/// sides of a car, and the box of least area would lie along their diagonal.
pub fn heading(points: &[Xy]) -> f32 {
    let points = || points.iter().copied().step_by(points.len() / MAX_SAMPLES + 1);
    let yaws: [f32; ANGLES] = array::from_fn(|step| step as f32 * FRAC_PI_2 / ANGLES as f32);
    // All angles go side by side, so that the loops vectorise.
    let [sines, cosines] = [yaws.map(f32::sin), yaws.map(f32::cos)];
    let turned = |point: Xy, angle: usize| {
        [dot(point, [cosines[angle], sines[angle]]), dot(point, [-sines[angle], cosines[angle]])]
    };
    let (mut lows, mut highs) = ([[f32::MAX; ANGLES]; 2], [[f32::MIN; ANGLES]; 2]);
    for point in points() {
        for angle in 0..ANGLES {
            for (axis, place) in turned(point, angle).into_iter().enumerate() {
                lows[axis][angle] = lows[axis][angle].min(place);
                highs[axis][angle] = highs[axis][angle].max(place);
            }
        }
    }
    let mut gaps = [0.0f32; ANGLES];
    for point in points() {
        for (angle, sum) in gaps.iter_mut().enumerate() {
            let place = turned(point, angle);
            let gap = |axis: usize| {
                (place[axis] - lows[axis][angle]).min(highs[axis][angle] - place[axis])
            };
            // Points far inside the box are the roof, and are ignored.
            *sum += gap(0).min(gap(1)).min(0.3);
        }
    }
    let best = (0..ANGLES).min_by(|&a, &b| gaps[a].total_cmp(&gaps[b])).unwrap_or(0);
    let [length, width] = [0, 1].map(|axis| highs[axis][best] - lows[axis][best]);
    if length < width { yaws[best] - FRAC_PI_2 } else { yaws[best] }
}

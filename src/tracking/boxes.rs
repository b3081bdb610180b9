//! Upright boxes around points, seen from above.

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
    let points = &Vec::from_iter(points.iter().copied().step_by(points.len() / MAX_SAMPLES + 1));
    let fit = |step: usize| {
        let yaw = step as f32 * std::f32::consts::FRAC_PI_2 / ANGLES as f32;
        let sides = axes(yaw).map(|axis| (axis, ends_along(points, axis)));
        let gap = |&point: &Xy| {
            let [a, b] = sides
                .map(|(axis, [low, high])| (dot(point, axis) - low).min(high - dot(point, axis)));
            // Points far inside the box are the roof, and are ignored.
            a.min(b).min(0.3)
        };
        let [length, width] = sides.map(|(_, [low, high])| high - low);
        let yaw = if length < width { yaw - std::f32::consts::FRAC_PI_2 } else { yaw };
        (points.iter().map(gap).sum::<f32>(), yaw)
    };
    (0..ANGLES).map(fit).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, yaw)| yaw)
}

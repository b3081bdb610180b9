//! Upright boxes around points, seen from above.

use std::{array, f32::consts::FRAC_PI_2};

pub use crate::map::Xy;

/// The number of headings that are tried. They cover a quarter turn in steps of 3 degrees.
const HEADINGS: usize = 30;
/// More points than this do not improve the heading.
const MAX_SAMPLES: usize = 128;
/// A point that is deeper than this inside a box is on the roof, and says nothing about the
/// heading.
const MAX_EDGE_DEPTH_M: f32 = 0.3;

/// The lowest and the highest of some values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span {
    pub low: f32,
    pub high: f32,
}

impl Span {
    pub fn of(values: impl Iterator<Item = f32>) -> Self {
        let empty = Self { low: f32::INFINITY, high: f32::NEG_INFINITY };
        values.fold(empty, |span, value| span.joined(Self { low: value, high: value }))
    }

    pub fn along(places: impl Iterator<Item = Xy>, axis: Xy) -> Self {
        Self::of(places.map(|place| dot(place, axis)))
    }

    pub fn length(self) -> f32 {
        self.high - self.low
    }

    pub fn middle(self) -> f32 {
        self.low.midpoint(self.high)
    }

    #[inline(always)]
    pub fn joined(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn widened(self, margin: f32) -> Self {
        Self { low: self.low - margin, high: self.high + margin }
    }

    /// The distance between two spans, or 0 if they overlap.
    pub fn gap_to(self, other: Self) -> f32 {
        (self.low.max(other.low) - self.high.min(other.high)).max(0.0)
    }

    pub fn holds(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }
}

/// A rectangle on the ground.
#[derive(Debug, Clone, Copy)]
pub struct Footprint {
    pub yaw: f32,
    /// The unit vectors along and across `yaw`.
    pub axes: [Xy; 2],
    /// The extent of the rectangle along each of `axes`.
    pub spans: [Span; 2],
}

impl Footprint {
    pub fn around(places: impl Iterator<Item = Xy> + Clone, yaw: f32) -> Self {
        let axes = axes(yaw);
        Self { yaw, axes, spans: axes.map(|axis| Span::along(places.clone(), axis)) }
    }

    pub fn length(&self) -> f32 {
        self.spans[0].length().max(self.spans[1].length())
    }

    pub fn width(&self) -> f32 {
        self.spans[0].length().min(self.spans[1].length())
    }

    pub fn centre(&self) -> Xy {
        self.place_at(self.spans.map(Span::middle))
    }

    /// The position that has these coordinates along `axes`.
    pub fn place_at(&self, [along, across]: [f32; 2]) -> Xy {
        [0, 1].map(|axis| along * self.axes[0][axis] + across * self.axes[1][axis])
    }

    pub fn widened(self, margin: f32) -> Self {
        Self { spans: self.spans.map(|span| span.widened(margin)), ..self }
    }

    pub fn holds(&self, place: Xy) -> bool {
        (0..2).all(|axis| {
            let Span { low, high } = self.spans[axis];
            (low..=high).contains(&dot(place, self.axes[axis]))
        })
    }
}

/// The unit vectors along and across a heading.
pub fn axes(yaw: f32) -> [Xy; 2] {
    let (sin, cos) = yaw.sin_cos();
    [[cos, sin], [-sin, cos]]
}

#[inline(always)]
pub fn dot(a: Xy, b: Xy) -> f32 {
    a[0] * b[0] + a[1] * b[1]
}

/// L-shape fitting: finds the box whose edges lie closest to the points, and returns the heading of
/// its longer side. The box of least area would not do: a lidar sees two sides of a car, and that
/// box can lie along their diagonal.
pub fn heading(places: impl ExactSizeIterator<Item = Xy> + Clone) -> f32 {
    let samples = places.clone().step_by(places.len() / MAX_SAMPLES + 1);
    let yaws: [f32; HEADINGS] = array::from_fn(|step| step as f32 * FRAC_PI_2 / HEADINGS as f32);
    // The headings are the inner loop, so that it vectorises.
    let [sines, cosines] = [yaws.map(f32::sin), yaws.map(f32::cos)];
    let turned = |place: Xy, angle: usize| {
        [dot(place, [cosines[angle], sines[angle]]), dot(place, [-sines[angle], cosines[angle]])]
    };
    let mut lows = [[f32::MAX; HEADINGS]; 2];
    let mut highs = [[f32::MIN; HEADINGS]; 2];
    for sample in samples.clone() {
        for angle in 0..HEADINGS {
            for (axis, place) in turned(sample, angle).into_iter().enumerate() {
                lows[axis][angle] = lows[axis][angle].min(place);
                highs[axis][angle] = highs[axis][angle].max(place);
            }
        }
    }
    let mut depths = [0.0f32; HEADINGS];
    for sample in samples {
        for (angle, sum) in depths.iter_mut().enumerate() {
            let place = turned(sample, angle);
            let depth = |axis: usize| {
                (place[axis] - lows[axis][angle]).min(highs[axis][angle] - place[axis])
            };
            *sum += depth(0).min(depth(1)).min(MAX_EDGE_DEPTH_M);
        }
    }
    let best = (0..HEADINGS).min_by(|&a, &b| depths[a].total_cmp(&depths[b])).unwrap_or(0);
    let [length, width] = [0, 1].map(|axis| highs[axis][best] - lows[axis][best]);
    if length < width { yaws[best] - FRAC_PI_2 } else { yaws[best] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heading_follows_the_longer_side_and_not_the_diagonal() {
        let car = Footprint::around([[0.0; 2]].into_iter(), 30f32.to_radians());
        let side = (0..8u8).map(|step| car.place_at([0.6 * f32::from(step), 0.0]));
        let rear = (1..5u8).map(|step| car.place_at([0.0, 0.45 * f32::from(step)]));
        let places: Vec<_> = side.chain(rear).collect();
        let found = Footprint::around(places.iter().copied(), heading(places.iter().copied()));
        assert!((found.yaw - car.yaw).abs() < 0.01);
        assert!((found.length() - 4.2).abs() < 0.01 && (found.width() - 1.8).abs() < 0.01);
    }
}

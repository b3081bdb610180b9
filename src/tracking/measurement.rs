//! Measures how far an object is from where it was expected.
//!
//! The centroid of a long object moves whenever more of the object comes into view. So a long
//! object is measured by its nearest true end. An end is true if the object really stops there, and
//! is not just occluded.

use nalgebra::{Matrix2, Vector2};

use super::{
    boxes::{Span, Xy, dot},
    clusters::Pillar,
    detection::Detection,
    motion_test::{CLEARANCE_M, Snapshot},
};

/// A shorter object is compact, and is measured by its centroid. A walker is compact even in
/// mid-stride, and their centroid is steadier than their swinging limbs.
pub const MAX_COMPACT_LENGTH_M: f32 = 1.2;
/// The standard deviation of the position of a centroid or an end, from one scan to the next.
pub const PLACE_SIGMA_M: f32 = 0.08;
/// This share of any change in the object's length is added to the standard deviation.
const SIGMA_PER_GROWTH: f32 = 0.1;
/// If a compact object is less tall than this, the difference is added to the standard deviation.
/// An object that passes under the lowest beam is seen as a thin slice, whose centroid slides away
/// from the lidar.
const SLIVER_HEIGHT_M: f32 = 0.3;

/// The predicted position of an object in the vehicle's frame, if its shape is as it was last seen.
pub struct Expectation {
    pub outline: Vec<Xy>,
    pub centroid: Xy,
    pub velocity: Xy,
}

/// A measurement for the Kalman filter, in the vehicle's frame.
pub struct Measurement {
    /// The measured position minus the predicted position.
    pub innovation: Vector2<f32>,
    pub covariance: Matrix2<f32>,
}

impl Measurement {
    /// `rays` are the rays of the frame that gave the detection.
    pub fn of(seen: &Detection, expected: &Expectation, rays: &Snapshot) -> Self {
        let (mut innovation, mut covariance) = (Vector2::zeros(), Matrix2::zeros());
        for axis in seen.footprint.axes {
            let (shift, sigma) = shift_along(axis, seen, expected, rays);
            let axis = Vector2::from(axis);
            innovation += axis * shift;
            covariance += axis * axis.transpose() * sigma * sigma;
        }
        Self { innovation, covariance }
    }
}

/// The object's displacement from its predicted position along `axis`, and the standard deviation
/// of that displacement.
fn shift_along(axis: Xy, seen: &Detection, expected: &Expectation, rays: &Snapshot) -> (f32, f32) {
    let now = Span::along(seen.cluster.outline(), axis);
    let before = Span::along(expected.outline.iter().copied(), axis);
    let growth = (now.length() - before.length()).abs();
    let sigma = PLACE_SIGMA_M + SIGMA_PER_GROWTH * growth;
    if seen.footprint.length().max(before.length()) < MAX_COMPACT_LENGTH_M {
        let sliver = (SLIVER_HEIGHT_M - seen.heights.length()).max(0.0);
        return (dot(seen.centroid, axis) - dot(expected.centroid, axis), sigma + sliver);
    }
    let mut ends = [(now.low - before.low, axis.map(|it| -it)), (now.high - before.high, axis)];
    if now.middle() < 0.0 {
        ends.reverse();
    }
    let [(near_shift, near_side), (far_shift, far_side)] = ends;
    if is_true_end(seen, near_side, rays) {
        return (near_shift, sigma);
    }
    // Rays only graze the far end, so the whole change in length may be an error in that end.
    let shift =
        if is_true_end(seen, far_side, rays) { far_shift } else { minmod(near_shift, far_shift) };
    (shift, PLACE_SIGMA_M + growth)
}

/// Whether the object's end in the direction `outwards` is a true end. It is true if rays pass just
/// beyond it.
fn is_true_end(seen: &Detection, outwards: Xy, rays: &Snapshot) -> bool {
    let farther = |a: &Xy, b: &Xy| dot(*a, outwards).total_cmp(&dot(*b, outwards));
    seen.cluster.outline().max_by(farther).is_some_and(|end| {
        let place = [0, 1].map(|axis| end[axis] + outwards[axis] * 3.0 * CLEARANCE_M);
        let beyond = Pillar { place, heights: seen.heights };
        rays.is_empty_at(&beyond, &rays.pose, CLEARANCE_M) == Some(true)
    })
}

/// The value that is nearer to 0, or 0 if the signs differ.
fn minmod(a: f32, b: f32) -> f32 {
    if a * b <= 0.0 { 0.0 } else { a.abs().min(b.abs()).copysign(a) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tracking::testing::{no_rays, row_of_posts};

    /// The innovation along x, for an object whose ends no ray confirms.
    fn shift(before: [f32; 2], now: [f32; 2]) -> f32 {
        let [before, now] = [before, now].map(|[from, to]| row_of_posts([from, 3.0], [to, 3.0]));
        let outline = before.cluster.outline().collect();
        let expected = Expectation { outline, centroid: before.centroid, velocity: [0.0; 2] };
        Measurement::of(&now, &expected, &no_rays(0)).innovation.x
    }

    #[test]
    fn a_car_does_not_move_when_more_of_it_comes_into_view() {
        assert!(shift([5.0, 7.0], [5.0, 9.0]).abs() < 1e-4);
        assert!((shift([5.0, 9.0], [5.5, 9.5]) - 0.5).abs() < 1e-4);
    }

    #[test]
    fn a_walker_is_measured_by_the_centroid() {
        assert!((shift([5.0, 5.4], [4.9, 5.7]) - 0.1).abs() < 1e-4);
    }
}

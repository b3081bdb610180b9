//! Measures how well the points of a scan constrain one direction of motion.

use nalgebra::{Matrix2, Vector2, Vector3, Vector6};

/// A surface faces a motion if the cosine between its normal and the motion is larger than this.
/// The noise in the normals of flat ground stays well below it.
pub const MIN_FACING: f32 = 0.4;
/// This many planes must face a direction to fix it. A bare corridor has a few false planes in its
/// corners.
const MIN_PLANES: f32 = 8.0;
/// A pose is wrong if, among the points that face some direction, the share of inliers is below
/// this threshold.
pub const MIN_AGREEMENT: f32 = 0.5;
/// The smallest spread of wide support, as a standard deviation seen from above. The visible part
/// of a lorry or of a lift is narrower.
const MIN_SURROUNDINGS_WIDTH_M: f32 = 1.0;
/// The largest residual of an inlier, in standard deviations (see `Match::variance`).
pub const INLIER_DISTANCE: f32 = 2.0;

/// A point on or near a plane, in the scan's frame.
pub struct Match {
    pub point: Vector3<f32>,
    pub normal: Vector3<f32>,
    pub distance: f32,
    /// The variance of `distance`, assuming that the pose's error is the kernel's width.
    pub variance: f32,
    pub plane_id: u64,
    pub is_thin: bool,
    /// One over the number of points on its plane.
    pub share: f32,
}

impl Match {
    pub fn is_inlier(&self) -> bool {
        self.squared_error() < INLIER_DISTANCE.powi(2)
    }

    pub fn squared_error(&self) -> f32 {
        self.distance * self.distance / self.variance
    }

    /// How much this point constrains `twist`, from 0 to 1. The twist must move the points by one
    /// metre on average.
    #[inline(always)]
    pub fn facing(&self, twist: &Vector6<f32>) -> f32 {
        let moved = twist.fixed_rows::<3>(0) + twist.fixed_rows::<3>(3).cross(&self.point);
        if self.normal.dot(&moved).powi(2) > MIN_FACING.powi(2) * moved.norm_squared() {
            // A point near the axis of a rotation constrains that rotation only weakly.
            moved.norm_squared().min(1.0)
        } else {
            0.0
        }
    }
}

/// The support for one direction of motion. All counts are weighted by `Match::facing`.
#[derive(Default)]
pub struct Support {
    /// The number of points that face the direction.
    facing: f32,
    /// The number of inliers among the facing points.
    inliers: f32,
    /// The number of planes that the inliers lie on.
    planes: f32,
}

impl Support {
    pub fn of(twist: &Vector6<f64>, matches: &[Match]) -> Self {
        let (twist, mut support) = (twist.cast(), Self::default());
        for each in matches {
            let weight = each.facing(&twist);
            support.facing += weight;
            if each.is_inlier() {
                support.inliers += weight;
                support.planes += weight * each.share;
            }
        }
        support
    }

    /// Whether enough points face the direction for ICP to take a step along it.
    pub fn is_faced(&self) -> bool {
        self.facing >= MIN_PLANES
    }

    pub fn is_fixed(&self) -> bool {
        self.planes >= MIN_PLANES && self.agreement() >= MIN_AGREEMENT
    }

    pub fn agreement(&self) -> f32 {
        if self.is_faced() { self.inliers / self.facing } else { 1.0 }
    }

    pub fn score(&self) -> f32 {
        self.inliers.ln_1p()
    }
}

/// Whether the scan fixes `twist` with inliers that are spread too widely to be on one moving
/// object.
pub fn is_widely_supported(twist: &Vector6<f64>, matches: &[Match]) -> bool {
    let (mut total, mut sum, mut squares) = (0.0, Vector2::zeros(), Matrix2::zeros());
    for each in matches.iter().filter(|each| each.is_inlier()) {
        let (weight, place) = (each.facing(&twist.cast()), each.point.xy());
        total += weight;
        sum += weight * place;
        squares += weight * place * place.transpose();
    }
    let scatter = (squares - sum * sum.transpose() / total) / total;
    Support::of(twist, matches).is_fixed()
        && scatter.symmetric_eigenvalues().min() > MIN_SURROUNDINGS_WIDTH_M.powi(2)
}

//! Point-to-plane ICP with a robust kernel that narrows in each iteration.
//!
//! The pose is not changed in a direction that too few surfaces face. The result says how well the
//! scan fits, and which directions the scan *fixes*, that is, constrains.

use nalgebra::{Matrix3, Matrix6, Point3, Vector3, Vector6};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{
    local_map::LocalMap,
    support::{INLIER_DISTANCE, MIN_FACING, Match, Support, is_widely_supported},
};
use crate::frame::Pose;

/// The final width of the kernel. It is about the sum of a lidar's range noise and a plane's error.
pub const FINAL_SCALE_M: f32 = 0.04;
/// Each iteration multiplies the kernel's width by this factor.
const NARROWING: f32 = 0.7;
/// At the final width, the iterations stop after this many steps, or when a step moves the points
/// by less than `SETTLED_M`.
const MAX_FINAL_STEPS: usize = 4;
const SETTLED_M: f64 = 0.002;
/// With fewer points than this, the mean cost is mostly noise.
const MIN_MISFIT_POINTS: usize = 100;
/// This is added to every misfit, so that tiny costs cannot have a large ratio. It is the cost of a
/// residual of 4 mm.
const MISFIT_FLOOR: f32 = 0.01;
/// At least this share of all points must be inliers. It is low because among trees many points
/// have no plane at all.
const MIN_OVERLAP: f32 = 0.15;
/// The standard deviation assumed for a direction that the scan does not fix, in metres or radians.
const UNFIXED_SIGMA: f64 = 0.1;
/// The errors of neighbouring points are correlated, because they share a plane. For the
/// covariance, this many points count as one independent measurement.
const POINTS_PER_MEASUREMENT: f64 = 25.0;

pub struct Registration {
    pub pose: Pose,
    /// The inlier share in the worst of the six directions, counted among the points that face that
    /// direction. A share of all points would say little, because the ground fits at any horizontal
    /// position.
    pub agreement: f32,
    /// A score for comparing poses of the same scan. It grows with the number of inliers in each
    /// direction.
    pub score: f32,
    directions: [Direction; 6],
    /// Whether the scan fixes each of the `directions`.
    fixed: [bool; 6],
    matches: Vec<Match>,
}

/// One direction of motion, and how well the scan constrains it.
struct Direction {
    /// The motion, scaled so that it moves the points by one metre (root mean square).
    twist: Vector6<f64>,
    /// The curvature of the cost along `twist`.
    information: f64,
    support: Support,
}

/// Finds the pose at which `points` fit the map best. `scale` is the expected error of `guess`, in
/// metres.
pub fn register(map: &LocalMap, points: &[Vector3<f32>], guess: Pose, scale: f32) -> Registration {
    let (mut pose, mut scale, mut final_steps) = (guess, scale, 0);
    let motions = unit_motions(points);
    loop {
        let matches = find_matches(map, points, &pose, scale);
        let (hessian, gradient) = normal_equations(&matches);
        let directions = directions_of(&hessian, &motions, &matches);
        let (mut twist, mut squared_step) = (Vector6::zeros(), 0.0);
        for direction in directions.iter().filter(|it| it.support.is_faced()) {
            let metres = -direction.twist.dot(&gradient) / direction.information;
            twist += direction.twist * metres;
            squared_step += metres * metres;
        }
        pose *= step_of(&twist);
        final_steps += usize::from(scale <= FINAL_SCALE_M);
        if final_steps == MAX_FINAL_STEPS || (final_steps > 0 && squared_step.sqrt() < SETTLED_M) {
            pose.rotation.renormalize();
            return Registration::new(pose, directions, matches, points.len());
        }
        scale = (scale * NARROWING).max(FINAL_SCALE_M);
    }
}

fn step_of(twist: &Vector6<f64>) -> Pose {
    Pose::new(twist.fixed_rows::<3>(0).into(), twist.fixed_rows::<3>(3).into())
}

/// The covariance of a pose that the scan does not fix in any direction, in metres and radians.
pub fn unfixed_covariance() -> Matrix6<f64> {
    Matrix6::identity() * UNFIXED_SIGMA * UNFIXED_SIGMA
}

fn find_matches(map: &LocalMap, points: &[Vector3<f32>], pose: &Pose, scale: f32) -> Vec<Match> {
    let to_scan = pose.rotation.inverse().to_rotation_matrix().cast::<f32>();
    let find = |&point: &Vector3<f32>| {
        // The cells must be large enough that a point with an error of `scale` still falls into the
        // cell of its own surface.
        let contact = map.contact(&(pose * Point3::from(point.cast())), f64::from(2.0 * scale))?;
        let (normal, variance) = (to_scan * contact.normal, contact.variance + scale * scale);
        Some(Match {
            point,
            normal,
            distance: contact.distance,
            variance,
            plane_id: contact.plane_id,
            is_thin: contact.is_thin,
            share: 1.0,
        })
    };
    let mut matches: Vec<_> = points.par_iter().with_min_len(256).filter_map(find).collect();
    let mut counts = FxHashMap::with_capacity_and_hasher(matches.len(), Default::default());
    for each in &matches {
        *counts.entry(each.plane_id).or_insert(0.0) += 1.0;
    }
    for each in &mut matches {
        each.share /= counts[&each.plane_id];
    }
    matches
}

/// Returns the Hessian and the gradient. The sums are sequential, so that the result is the same
/// for any number of threads.
fn normal_equations(matches: &[Match]) -> (Matrix6<f64>, Vector6<f64>) {
    let (mut hessian, mut gradient) = (Matrix6::zeros(), Vector6::zeros());
    for each in matches {
        let [shift, turn] = [each.normal, each.point.cross(&each.normal)];
        let slope = Vector6::new(shift.x, shift.y, shift.z, turn.x, turn.y, turn.z).cast::<f64>();
        // The Geman-McClure kernel.
        let robustness = (1.0 + each.squared_error() / INLIER_DISTANCE.powi(2)).powi(-2);
        let weighted = slope * f64::from(robustness / each.variance);
        hessian += weighted * slope.transpose();
        gradient += weighted * f64::from(each.distance);
    }
    (hessian, gradient)
}

/// Returns six independent motions as columns. Each moves the points by one metre (root mean
/// square). In this basis, rotations and translations are comparable, even for a lidar with a
/// narrow field of view.
fn unit_motions(points: &[Vector3<f32>]) -> Matrix6<f64> {
    let mut metric = Matrix6::zeros();
    for point in points {
        let lever = -point.cast::<f64>().cross_matrix();
        metric.fixed_view_mut::<3, 3>(0, 3).zip_apply(&lever, |sum, term| *sum += term);
        metric
            .fixed_view_mut::<3, 3>(3, 3)
            .zip_apply(&lever.tr_mul(&lever), |sum, term| *sum += term);
    }
    metric /= points.len().max(1) as f64;
    metric.fixed_view_mut::<3, 3>(0, 0).copy_from(&Matrix3::identity());
    metric.fill_lower_triangle_with_upper_triangle();
    let inverse_root = metric.cholesky().and_then(|root| root.l().transpose().try_inverse());
    inverse_root.unwrap_or_else(Matrix6::identity)
}

/// The eigenvectors of the Hessian in the basis `motions`, each with its support.
fn directions_of(
    hessian: &Matrix6<f64>,
    motions: &Matrix6<f64>,
    matches: &[Match],
) -> [Direction; 6] {
    let axes = (motions.transpose() * hessian * motions).symmetric_eigen();
    std::array::from_fn(|axis| {
        let twist = motions * axes.eigenvectors.column(axis);
        Direction {
            twist,
            information: axes.eigenvalues[axis],
            support: Support::of(&twist, matches),
        }
    })
}

impl Registration {
    fn new(pose: Pose, directions: [Direction; 6], matches: Vec<Match>, points: usize) -> Self {
        let inliers = matches.iter().filter(|it| it.is_inlier()).count();
        let overlaps = inliers as f32 > MIN_OVERLAP * points as f32;
        let supports = || directions.iter().map(|direction| &direction.support);
        let agreement = supports().map(Support::agreement).fold(1.0, f32::min);
        Self {
            pose,
            agreement: if overlaps { agreement } else { 0.0 },
            score: supports().map(Support::score).sum(),
            fixed: directions.each_ref().map(|it| overlaps && it.support.is_fixed()),
            directions,
            matches,
        }
    }

    /// Whether the scan fixes all six directions.
    pub fn is_fixed(&self) -> bool {
        self.fixed == [true; 6]
    }

    /// The covariance of the pose in the scan's own frame: translation first, then rotation.
    pub fn covariance(&self) -> Matrix6<f64> {
        let along = |(Direction { twist, information, .. }, is_fixed): (&Direction, bool)| {
            let variance =
                if is_fixed { POINTS_PER_MEASUREMENT / information } else { UNFIXED_SIGMA.powi(2) };
            twist * twist.transpose() * variance
        };
        self.directions.iter().zip(self.fixed).map(along).sum()
    }

    /// The mean robust cost of the points on vertical planes, or `None` if there are too few such
    /// points.
    pub fn misfit(&self) -> Option<f64> {
        let upright = self.matches.iter().filter(|it| it.is_thin && it.normal.z.abs() < MIN_FACING);
        let cost = |it: &Match| 1.0 - 1.0 / (1.0 + (it.distance / FINAL_SCALE_M).powi(2));
        let costs: Vec<_> = upright.map(cost).collect();
        let mean = costs.iter().sum::<f32>() / costs.len() as f32;
        if costs.len() < MIN_MISFIT_POINTS {
            return None;
        }
        Some(f64::from(mean + MISFIT_FLOOR))
    }

    /// The pose, but with `guess` kept along each direction that the scan does not fix.
    pub fn cautious_pose(&self, guess: &Pose) -> Pose {
        let to_guess = self.pose.inv_mul(guess);
        let (shift, turn) = (to_guess.translation.vector, to_guess.rotation.scaled_axis());
        let whole = Vector6::new(shift.x, shift.y, shift.z, turn.x, turn.y, turn.z);
        let basis = Matrix6::from_columns(&self.directions.each_ref().map(|it| it.twist));
        let mut parts = basis.lu().solve(&whole).unwrap_or_default();
        for (metres, is_fixed) in parts.iter_mut().zip(self.fixed) {
            if is_fixed {
                *metres = 0.0;
            }
        }
        self.pose * step_of(&(basis * parts))
    }

    /// Finds the *drags*: the horizontal and vertical corrections of `guess` that are longer than
    /// `slip` metres, but have no wide support. An object that moves along with the vehicle causes
    /// such a correction. Each drag is returned as a unit twist.
    pub fn drags_from(&self, guess: &Pose, slip: f64) -> Vec<Vector6<f64>> {
        let shift = self.pose.inv_mul(guess).translation.vector;
        let parts = [Vector6::new(shift.x, shift.y, 0.0, 0.0, 0.0, 0.0), Vector6::ith(2, shift.z)];
        let large =
            parts.into_iter().filter(|part| part.norm() > slip).map(|part| part.normalize());
        large.filter(|twist| !is_widely_supported(twist, &self.matches)).collect()
    }

    /// Registers again from `guess`, without the points that face any of the `drags`. Other parts
    /// of the scan may be moving along too, so a direction then counts as fixed only if it has wide
    /// support.
    pub fn without(&self, drags: &[Vector6<f64>], map: &LocalMap, guess: Pose, scale: f32) -> Self {
        let faces = |each: &Match| drags.iter().any(|twist| each.facing(&twist.cast()) > 0.0);
        let rest = self.matches.iter().filter(|each| !faces(each)).map(|each| each.point);
        let mut found = register(map, &Vec::from_iter(rest), guess, scale);
        for (is_fixed, direction) in found.fixed.iter_mut().zip(&found.directions) {
            *is_fixed &= is_widely_supported(&direction.twist, &found.matches);
        }
        found
    }
}

//! Point-to-plane ICP with a robust kernel that narrows. It leaves alone any direction that the
//! scan does not fix, and then says how well the scan fits.

use nalgebra::{Matrix3, Matrix6, Point3, Vector3, Vector6};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{
    local_map::LocalMap,
    support::{INLIER_DISTANCE, MIN_FACING, Match, Support, is_widely_supported},
};
use crate::frame::Pose;

/// The kernel's last width: about a lidar's range noise and the error of a plane, together.
pub const FINAL_SCALE_M: f32 = 0.04;
const NARROWING: f32 = 0.7;
/// The steps at the final scale end here, or once the points move by less than `SETTLED_M`.
const MAX_FINAL_STEPS: usize = 4;
const SETTLED_M: f64 = 0.002;
/// The mean cost of fewer points is mostly noise.
const MIN_MISFIT_POINTS: usize = 100;
/// The cost of a point that is 4 mm off. No real difference between two fits is smaller.
const MISFIT_FLOOR: f32 = 0.01;
/// At least this share of all points must lie on their planes. Among trees, many have no plane at all.
const MIN_OVERLAP: f32 = 0.15;
/// How far a direction that the scan does not fix may be off, in metres or radians.
const UNFIXED_SIGMA: f64 = 0.1;
/// Neighbouring points share the errors of their planes, so that about this many count as one.
const POINTS_PER_WITNESS: f64 = 25.0;

pub struct Registration {
    pub pose: Pose,
    /// Of the points that face one direction, the share that lies on their planes, in the direction
    /// where that is least. The ground fits any pose, so a share of all points would say little.
    pub agreement: f32,
    /// For comparing poses of one scan. It grows with the inliers of each direction.
    pub score: f32,
    directions: [Direction; 6],
    /// Whether the scan fixes each of them.
    fixed: [bool; 6],
    matches: Vec<Match>,
}

/// A motion that moves the mean point by one metre, and what the scan says of it.
struct Direction {
    twist: Vector6<f64>,
    /// The curvature of the cost along it.
    information: f64,
    support: Support,
}

/// The pose at which `points` lie best on the map. `guess` is expected to be right to about
/// `scale` metres.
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

/// Of a pose that the scan has not confirmed at all, in metres and radians.
pub fn unfixed_covariance() -> Matrix6<f64> {
    Matrix6::identity() * UNFIXED_SIGMA * UNFIXED_SIGMA
}

fn find_matches(map: &LocalMap, points: &[Vector3<f32>], pose: &Pose, scale: f32) -> Vec<Match> {
    let to_scan = pose.rotation.inverse().to_rotation_matrix().cast::<f32>();
    let find = |&point: &Vector3<f32>| {
        // A point that may be `scale` off must still fall into the cell of its own surface.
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

/// Summed in order, so that the result is the same for any number of threads.
fn normal_equations(matches: &[Match]) -> (Matrix6<f64>, Vector6<f64>) {
    let (mut hessian, mut gradient) = (Matrix6::zeros(), Vector6::zeros());
    for each in matches {
        let [shift, turn] = [each.normal, each.point.cross(&each.normal)];
        let slope = Vector6::new(shift.x, shift.y, shift.z, turn.x, turn.y, turn.z).cast::<f64>();
        // Geman and McClure's kernel.
        let robustness = (1.0 + each.squared_error() / INLIER_DISTANCE.powi(2)).powi(-2);
        let weighted = slope * f64::from(robustness / each.variance);
        hessian += weighted * slope.transpose();
        gradient += weighted * f64::from(each.distance);
    }
    (hessian, gradient)
}

/// Six motions, as columns, that each move the points by one metre in the mean, and have nothing in
/// common. They make turns and shifts comparable, however narrow the lidar's view is.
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

/// The Hessian's eigenvectors, among `motions`.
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

    /// Of a shift and then a turn, in the scan's own frame.
    pub fn covariance(&self) -> Matrix6<f64> {
        let along = |(Direction { twist, information, .. }, is_fixed): (&Direction, bool)| {
            let variance =
                if is_fixed { POINTS_PER_WITNESS / information } else { UNFIXED_SIGMA.powi(2) };
            twist * twist.transpose() * variance
        };
        self.directions.iter().zip(self.fixed).map(along).sum()
    }

    /// The mean robust cost of the points on upright planes, if there are enough of them.
    pub fn misfit(&self) -> Option<f64> {
        let upright = self.matches.iter().filter(|it| it.is_thin && it.normal.z.abs() < MIN_FACING);
        let cost = |it: &Match| 1.0 - 1.0 / (1.0 + (it.distance / FINAL_SCALE_M).powi(2));
        let costs: Vec<_> = upright.map(cost).collect();
        let mean = costs.iter().sum::<f32>() / costs.len() as f32;
        (costs.len() >= MIN_MISFIT_POINTS).then_some(f64::from(mean + MISFIT_FLOOR))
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

    /// The shifts, sideways and upwards, that take the pose more than `slip` metres from `guess`
    /// with no wide support. What moves along with the vehicle would drag it so.
    pub fn drags_from(&self, guess: &Pose, slip: f64) -> Vec<Vector6<f64>> {
        let shift = self.pose.inv_mul(guess).translation.vector;
        let parts = [Vector6::new(shift.x, shift.y, 0.0, 0.0, 0.0, 0.0), Vector6::ith(2, shift.z)];
        let large =
            parts.into_iter().filter(|part| part.norm() > slip).map(|part| part.normalize());
        large.filter(|twist| !is_widely_supported(twist, &self.matches)).collect()
    }

    /// Registers again from `guess`, without the points that face `drags`. More of the scan may be
    /// moving along, so only wide support then fixes a direction.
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

//! Point-to-plane ICP with a robust kernel that narrows. It leaves alone any direction that the
//! scan does not fix, and then says how well the scan fits.

use nalgebra::{Matrix3, Matrix6, Point3, Vector3, Vector6};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::local_map::LocalMap;
use crate::frame::Pose;

/// The kernel's last width: about a lidar's range noise and the error of a plane, together.
const FINAL_SCALE_M: f32 = 0.04;
const NARROWING: f32 = 0.7;
/// The steps at the final scale end here, or once the points move by less than `SETTLED_M`.
const MAX_FINAL_STEPS: usize = 4;
const SETTLED_M: f64 = 0.002;
/// A surface faces a motion if the cosine between the two is over this. The noise in the normals of
/// flat ground stays well under it.
const MIN_FACING: f32 = 0.4;
/// So many planes must face a direction to fix it. A bare corridor has a few false ones in its corners.
const MIN_SUPPORT: f32 = 8.0;
/// At least this share of all points must lie on their planes. Among trees, many have no plane at all.
const MIN_OVERLAP: f32 = 0.15;
/// In widths of the kernel.
const INLIER_DISTANCE: f32 = 2.0;
/// How far a direction that the scan does not fix may be off, in metres or radians.
const UNFIXED_SIGMA: f64 = 0.1;
/// Neighbouring points share the errors of their planes, so that about this many count as one.
const POINTS_PER_WITNESS: f64 = 25.0;

pub struct Registration {
    pub pose: Pose,
    /// The same, but with the guess kept in every direction that the scan does not fix.
    pub cautious_pose: Pose,
    /// Whether the scan fixes all six directions.
    pub is_fixed: bool,
    /// Of the points that face one direction, the share that lies on their planes, in the direction
    /// where that is least. The ground fits any pose, so a share of all points would say little.
    pub agreement: f32,
    /// For comparing poses of one scan. It grows with the inliers of each direction.
    pub score: f32,
    /// Of a shift and then a turn, in the scan's own frame.
    pub covariance: Matrix6<f64>,
}

/// A point on or near a plane, in the scan's frame.
struct Match {
    point: Vector3<f32>,
    normal: Vector3<f32>,
    distance: f32,
    /// Of `distance`, were the pose right to within the kernel's width.
    variance: f32,
    plane_id: u64,
    /// One over the number of points on its plane.
    share: f32,
}

/// A motion that moves the mean point by one metre, and what the scan says of it.
struct Direction {
    twist: Vector6<f64>,
    /// The curvature of the cost along it.
    information: f64,
    /// The points that face it, and those among them that lie on their planes.
    facing: f32,
    inliers: f32,
    /// The planes that those lie on.
    planes: f32,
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
        for direction in directions.iter().filter(|it| it.facing >= MIN_SUPPORT) {
            let metres = -direction.twist.dot(&gradient) / direction.information;
            twist += direction.twist * metres;
            squared_step += metres * metres;
        }
        pose *= step_of(&twist);
        final_steps += usize::from(scale <= FINAL_SCALE_M);
        if final_steps == MAX_FINAL_STEPS || (final_steps > 0 && squared_step.sqrt() < SETTLED_M) {
            pose.rotation.renormalize();
            let inliers = matches.iter().filter(|it| it.is_inlier()).count();
            let overlaps = inliers as f32 > MIN_OVERLAP * points.len() as f32;
            return Registration::new(pose, &guess, &directions, overlaps);
        }
        scale = (scale * NARROWING).max(FINAL_SCALE_M);
    }
}

fn step_of(twist: &Vector6<f64>) -> Pose {
    Pose::new(twist.fixed_rows::<3>(0).into(), twist.fixed_rows::<3>(3).into())
}

/// The part of `to_guess` that lies along the directions which the scan has not fixed after all.
fn way_back(to_guess: &Pose, directions: &[Direction; 6]) -> Vector6<f64> {
    let (shift, turn) = (to_guess.translation.vector, to_guess.rotation.scaled_axis());
    let whole = Vector6::new(shift.x, shift.y, shift.z, turn.x, turn.y, turn.z);
    let basis = Matrix6::from_columns(&directions.each_ref().map(|it| it.twist));
    let parts = basis.lu().solve(&whole).unwrap_or_default();
    let unfixed = directions.iter().zip(&parts).filter(|(direction, _)| !direction.is_fixed());
    unfixed.map(|(direction, &part)| direction.twist * part).sum()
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
        let [shift, turn] = [0, 3].map(|first| twist.fixed_rows::<3>(first).map(|it| it as f32));
        let (mut facing, mut inliers, mut planes) = (0.0, 0.0, 0.0);
        for each in matches {
            let moved = shift + turn.cross(&each.point);
            if each.normal.dot(&moved).powi(2) > MIN_FACING.powi(2) * moved.norm_squared() {
                // A point near the axis of a turn says little about it.
                let weight = moved.norm_squared().min(1.0);
                facing += weight;
                if each.is_inlier() {
                    inliers += weight;
                    planes += weight * each.share;
                }
            }
        }
        Direction { twist, information: axes.eigenvalues[axis], facing, inliers, planes }
    })
}

impl Registration {
    fn new(pose: Pose, guess: &Pose, directions: &[Direction; 6], overlaps: bool) -> Self {
        let least_agreement = directions.iter().map(Direction::agreement).fold(1.0, f32::min);
        Self {
            pose,
            cautious_pose: pose * step_of(&way_back(&pose.inv_mul(guess), directions)),
            is_fixed: directions.iter().all(Direction::is_fixed),
            agreement: if overlaps { least_agreement } else { 0.0 },
            score: directions.iter().map(Direction::score).sum(),
            covariance: directions.iter().map(Direction::covariance).sum(),
        }
    }
}

impl Match {
    fn is_inlier(&self) -> bool {
        self.squared_error() < INLIER_DISTANCE.powi(2)
    }

    fn squared_error(&self) -> f32 {
        self.distance * self.distance / self.variance
    }
}

impl Direction {
    fn is_fixed(&self) -> bool {
        self.planes >= MIN_SUPPORT
    }

    fn agreement(&self) -> f32 {
        if self.facing < MIN_SUPPORT { 1.0 } else { self.inliers / self.facing }
    }

    fn score(&self) -> f32 {
        self.inliers.ln_1p()
    }

    fn covariance(&self) -> Matrix6<f64> {
        let variance = if self.is_fixed() {
            POINTS_PER_WITNESS / self.information
        } else {
            UNFIXED_SIGMA * UNFIXED_SIGMA
        };
        self.twist * self.twist.transpose() * variance
    }
}

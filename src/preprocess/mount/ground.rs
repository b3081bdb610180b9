//! Estimates a sensor's height, roll and pitch from the ground plane.

use std::f64::consts::{FRAC_PI_4, TAU};

use nalgebra::{UnitQuaternion, Vector3};

use super::{
    plane::{Plane, TOLERANCE, bare_cells, count_sectors, is_near, weight},
    rings::{MIN_STANDING_HEIGHT_M, rays_start_at_origin},
};
use crate::{
    frame::azimuth_sector,
    preprocess::sample::{SECTORS, quantile},
};

/// The largest tilt that counts as level, in radians (3.5 degrees). The camber and grade of a road
/// can be nearly this large.
pub const MAX_TILT: f64 = 0.061;
/// The largest slope (rise over run) in a search for level ground.
const LEVEL_SLOPE: f32 = 0.1;
/// The search for tilted ground starts from level, and from this many directions at
/// `START_TILT_RAD`. Each search covers only slopes up to `SEARCHED_SLOPE`, because a wider search
/// cannot tell clutter from ground.
const TILTED_STARTS: u8 = 6;
const START_TILT_RAD: f64 = 0.5;
const SEARCHED_SLOPE: f32 = 0.4;
/// A vehicle's roof ends within this many metres of its lidar, and a road does not.
pub const ROOF_REACH: f32 = 8.0;
/// Level ground is preferred to a tilted plane that has up to this many times its support. Such a
/// tilted plane is probably a slope.
const PREFERENCE_FOR_LEVEL: f32 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ground {
    /// The rotation of the points that makes this ground level.
    pub levelling: UnitQuaternion<f64>,
    /// The origin's height above the ground, in metres. It is rounded to a millimetre, so that
    /// declaring the printed value gives the same labels.
    pub height: f64,
    /// The number of `SECTORS` in which the ground was seen.
    pub sectors: usize,
    /// The total weight of the points on the ground plane.
    pub support: f32,
}

impl Ground {
    /// Finds a ground that is about level after the points are rotated by `turn`.
    pub fn level_after(points: &[[f32; 3]], turn: &UnitQuaternion<f64>) -> Option<Self> {
        let near = near_after(points, turn);
        let cells = bare_cells(&near, LEVEL_SLOPE);
        let plane = Plane::ransac(&cells, LEVEL_SLOPE)?;
        let mut plane = ground_under_roof(plane, &cells).unwrap_or(plane);
        // A plane just above the origin with more points below it than above it is a ceiling.
        let count = |side: f32| near.iter().filter(|&&at| side * plane.height_of(at) > 0.3).count();
        if plane.offset > 0.0 && count(-1.0) > count(1.0) {
            return None;
        }
        let support =
            near.iter().filter(|&&at| plane.is_inlier(at)).map(|at| weight(at[0], at[1])).sum();
        let inliers: Vec<_> = cells.iter().copied().filter(|&cell| plane.is_inlier(cell)).collect();
        let (sectors, up) = (count_sectors(inliers.iter().copied()), plane.normal());
        // The slope of one narrow patch says little about the ground under the sensor, so the plane
        // is fitted again with its slope pulled towards level.
        if sectors <= SECTORS / 4 && up.z.acos() <= MAX_TILT {
            plane = Plane::fit(inliers.iter().copied(), 30.0)?;
        }
        let height = (-f64::from(plane.offset) * up.z * 1e3).round() / 1e3;
        let levelling = levelling_of(&(turn.inverse() * up));
        let is_one_ring = height > 0.1 && 10 * inliers.len() > 8 * cells.len();
        let is_surface = !is_one_cone(&near) || is_one_ring || has_depth(&inliers);
        if is_surface { Some(Self { levelling, height, sectors, support }) } else { None }
    }

    /// Finds a ground that is tilted by up to 45 degrees after the points are rotated by `turn`.
    pub fn under(points: &[[f32; 3]], turn: &UnitQuaternion<f64>) -> Option<Self> {
        let level = Self::level_after(points, turn).filter(|it| it.tilt_after(turn) <= MAX_TILT);
        let tilts = (0..TILTED_STARTS).map(|start| {
            let (y, x) = (TAU * f64::from(start) / f64::from(TILTED_STARTS)).sin_cos();
            UnitQuaternion::new(Vector3::new(x, y, 0.0) * START_TILT_RAD) * turn
        });
        let found = [*turn].into_iter().chain(tilts).filter_map(|it| Self::near_level(points, &it));
        // Past 45 degrees, a wall is nearer to level than the floor is.
        let tilted = found
            .filter(|it| it.height > 0.0 && it.tilt_after(turn) < FRAC_PI_4)
            .max_by(|a, b| a.support.total_cmp(&b.support));
        match (level, tilted) {
            (Some(level), Some(tilted)) if tilted.tilt_after(turn) > MAX_TILT => {
                let is_apart = tilted.tilt_after(&level.levelling) > MAX_TILT;
                let preference = if is_apart { PREFERENCE_FOR_LEVEL } else { 1.0 };
                Some(if preference * level.support >= tilted.support { level } else { tilted })
            }
            (level, tilted) => level.or(tilted),
        }
    }

    fn near_level(points: &[[f32; 3]], turn: &UnitQuaternion<f64>) -> Option<Self> {
        let cells = bare_cells(&near_after(points, turn), SEARCHED_SLOPE);
        let rough = Plane::ransac(&cells, SEARCHED_SLOPE)?;
        Self::level_after(points, &(levelling_of(&rough.normal()) * turn))
    }

    /// Whether this plane passes through the lidar itself. No lidar can see such a surface, but the
    /// rings next to the horizontal look like one, for example from a desk in a cluttered room.
    pub fn passes_through_lidar(&self, points: &[[f32; 3]]) -> bool {
        if self.height.abs() > TOLERANCE.into() {
            return false;
        }
        let up = (self.levelling.inverse() * Vector3::z()).cast::<f32>();
        let is_standing = |at: &[f32; 3]| up.dot(&Vector3::from(*at)) > MIN_STANDING_HEIGHT_M;
        rays_start_at_origin(&Vec::from_iter(points.iter().copied().filter(is_standing)))
    }

    /// Counts the `points` that lie on this ground.
    pub fn count_inliers(&self, points: &[[f32; 3]]) -> usize {
        let up = (self.levelling.inverse() * Vector3::z()).cast::<f32>();
        let height_of = |at: &[f32; 3]| up.dot(&Vector3::from(*at)) + self.height as f32;
        points.iter().filter(|at| height_of(at).abs() < TOLERANCE).count()
    }

    /// The tilt of this ground after the points are rotated by `turn`, in radians.
    pub fn tilt_after(&self, turn: &UnitQuaternion<f64>) -> f64 {
        (turn * self.levelling.inverse() * Vector3::z()).z.clamp(-1.0, 1.0).acos()
    }
}

/// The roll and pitch that bring `up` onto z.
pub fn levelling_of(up: &Vector3<f64>) -> UnitQuaternion<f64> {
    UnitQuaternion::from_euler_angles(up.y.atan2(up.z), -up.x.atan2(up.y.hypot(up.z)), 0.0)
}

pub fn near_after(points: &[[f32; 3]], turn: &UnitQuaternion<f64>) -> Vec<[f32; 3]> {
    let turn = turn.to_rotation_matrix().cast::<f32>();
    points.iter().map(|&point| (turn * Vector3::from(point)).into()).filter(is_near).collect()
}

/// If `plane` ends near the sensor, it may be the vehicle's roof. This then looks for a wide plane
/// well below it that is seen in most directions.
fn ground_under_roof(plane: Plane, cells: &[[f32; 3]]) -> Option<Plane> {
    let inliers = cells.iter().filter(|&&cell| plane.is_inlier(cell));
    let mut distances: Vec<_> = inliers.map(|[x, y, _]| (x * x + y * y).sqrt()).collect();
    if quantile(&mut distances, 0.9) > ROOF_REACH {
        return None;
    }
    let under: Vec<_> =
        cells.iter().copied().filter(|&cell| plane.height_of(cell) < -0.6).collect();
    let lower = Plane::ransac(&under, LEVEL_SLOPE)?;
    let inliers = under.into_iter().filter(|&cell| lower.is_inlier(cell));
    let is_wider = inliers.clone().count() > distances.len() / 2;
    if !is_wider {
        return None;
    }
    let is_all_around = 3 * count_sectors(inliers) >= 2 * count_sectors(cells.iter().copied());
    if is_all_around { Some(lower) } else { None }
}

/// Whether all points have nearly the same elevation. A few neighbouring rings hit every wall at
/// about the same height, which can look like a floor.
fn is_one_cone(points: &[[f32; 3]]) -> bool {
    let slope = |[x, y, z]: &[f32; 3]| z / (x * x + y * y).sqrt();
    let mut slopes: Vec<_> = points.iter().step_by(4).map(slope).collect();
    quantile(&mut slopes, 0.98) - quantile(&mut slopes, 0.02) < 0.05
}

/// Whether the cells cover a span of ranges at most bearings. That is true of a floor, but not of a
/// wall.
fn has_depth(cells: &[[f32; 3]]) -> bool {
    const BEARINGS: usize = 180;
    let mut ends = [[f32::MAX, f32::MIN]; BEARINGS];
    for [x, y, _] in cells {
        let [near, far] = &mut ends[azimuth_sector(*x, *y, BEARINGS)];
        *near = near.min(x.hypot(*y));
        *far = far.max(x.hypot(*y));
    }
    let count = |depth: f32| ends.iter().filter(|[near, far]| far - near >= depth).count();
    3 * count(1.0) > 2 * count(0.0)
}

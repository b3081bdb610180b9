//! Chooses the points that go into the local map, and the smaller subset that is registered.

use nalgebra::{Isometry3, Point3, Vector3};
use rustc_hash::FxHashSet;

use crate::{
    frame::{Point, Points, Pose, Sweep},
    network::Category,
};

/// More points than this do not improve the planes.
const MAX_POINTS: usize = 16_000;
/// Only one in this many ground points is kept. The ground is most of a scan, but constrains only
/// three directions.
const GROUND_THINNING: usize = 4;
/// A point that is higher above the ground than this belongs to a standing object.
const MIN_STANDING_HEIGHT_M: f64 = 0.2;
const MAX_REGISTERED_POINTS: usize = 1500;
/// At most one point in each cube is registered. The size of a cube is about this share of its
/// range.
const SPACING_SHARE: f32 = 0.04;

/// The points of one frame that the odometry uses, in the registration frame.
#[derive(Default)]
pub struct View {
    /// The points for the map. They exclude noise and all movable classes.
    pub points: Vec<Vector3<f32>>,
    /// How far deskewing has moved each of the `points`, relative to the middle of the sweep.
    pub corrections: Vec<Vector3<f32>>,
    /// The subset of `points` that is registered.
    pub samples: Vec<Vector3<f32>>,
    /// The points of any class above the ground, for the deskew trial. Each is given deskewed, and
    /// then as it arrived. The list is empty unless the clouds may have arrived deskewed.
    pub trial_points: Vec<[Vector3<f32>; 2]>,
}

/// One frame, with the category of each row.
pub struct Sampler<'a, F> {
    pub frame: &'a Points,
    pub category_of: F,
    pub to_registered: Isometry3<f32>,
}

impl<F: Fn(usize) -> Category> Sampler<'_, F> {
    pub fn view(&self) -> View {
        let from_middle = self.frame.to_middle.inverse().cast::<f32>();
        let (mut view, mut ground_points) = (View::default(), 0);
        for row in rows_to_use(self.frame.rows.len()) {
            let Some(sweep) = self.sweep_of(row) else { continue };
            let (point, category) = (&self.frame.rows[row], (self.category_of)(row));
            ground_points += usize::from(category == Category::Ground);
            if category == Category::Ground && ground_points % GROUND_THINNING != 0 {
                continue;
            }
            let position = Point3::from(point.position());
            let corrected = (self.to_registered * position).coords;
            let as_arrived =
                sweep.corrections.get(usize::from(point.phase)).map_or(corrected, |it| {
                    (self.to_registered * (from_middle * it.inverse_transform_point(&position)))
                        .coords
                });
            if matches!(category, Category::Ground | Category::Static) {
                view.points.push(corrected);
                view.corrections.push(corrected - as_arrived);
            }
            if sweep.may_have_arrived_deskewed && point.z > MIN_STANDING_HEIGHT_M {
                view.trial_points.push([corrected, as_arrived]);
            }
        }
        view.samples = thin_out(&view.points);
        view
    }

    /// All points of static objects and vehicles above the ground, for the standstill check.
    pub fn scenery(&self) -> Vec<Vector3<f32>> {
        let is_scenery = |&(row, point): &(usize, &Point)| {
            point.z > MIN_STANDING_HEIGHT_M
                && matches!((self.category_of)(row), Category::Static | Category::Vehicle)
                && self.sweep_of(row).is_some()
        };
        let scenery = self.frame.rows.iter().enumerate().filter(is_scenery);
        scenery
            .map(|(_, point)| (self.to_registered * Point3::from(point.position())).coords)
            .collect()
    }

    /// The sweep that contains `row`, or `None` if the sweep is stale or the point is out of range.
    fn sweep_of(&self, row: usize) -> Option<&Sweep> {
        let sweep = self.frame.sweeps.iter().find(|sweep| sweep.rows.contains(&row))?;
        (!sweep.is_stale && self.frame.rows[row].is_in_range).then_some(sweep)
    }
}

impl View {
    /// `points` without their corrections.
    pub fn as_arrived(&self) -> Vec<Vector3<f32>> {
        self.points.iter().zip(&self.corrections).map(|(point, moved)| point - moved).collect()
    }

    /// The root mean square of the corrections, in metres.
    pub fn skew(&self) -> f64 {
        let sum: f32 = self.corrections.iter().map(Vector3::norm_squared).sum();
        f64::from(sum / self.corrections.len().max(1) as f32).sqrt()
    }
}

/// Chooses evenly spread rows of a scan, in order. The stride is irregular, because a regular
/// stride could hit only a few of the rings.
fn rows_to_use(count: usize) -> impl Iterator<Item = usize> {
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    let used = count.min(MAX_POINTS);
    (0..used).map(move |at| {
        let (first, end) = (at * count / used, (at + 1) * count / used);
        first + ((at as f64 * GOLDEN_RATIO).fract() * (end - first) as f64) as usize
    })
}

pub fn thin_out(points: &[Vector3<f32>]) -> Vec<Vector3<f32>> {
    spread_rows(points).into_iter().map(|row| points[row]).collect()
}

/// Chooses the rows to register, at most one in each cube. Without this, the dense returns from
/// near objects would outweigh all others.
pub fn spread_rows(points: &[Vector3<f32>]) -> Vec<usize> {
    let mut taken = FxHashSet::with_capacity_and_hasher(points.len(), Default::default());
    let is_first_in_cube = |&row: &usize| {
        let exponent = (points[row].norm() * SPACING_SHARE).log2().round();
        let cube = (points[row] / exponent.exp2()).map(|cubes| cubes.floor() as i8);
        taken
            .insert(u32::from_le_bytes([cube.x, cube.y, cube.z, exponent as i8].map(|it| it as u8)))
    };
    let spread: Vec<_> = (0..points.len()).filter(is_first_in_cube).collect();
    let used = spread.len().min(MAX_REGISTERED_POINTS);
    (0..used).map(|at| spread[at * spread.len() / used]).collect()
}

/// The root mean square of the distances by which `step` moves the points, in metres.
pub fn mean_shift(points: &[Vector3<f32>], step: &Pose) -> f64 {
    let squared_shift = |point: &Vector3<f32>| {
        let point = Point3::from(point.cast());
        (step * point - point).norm_squared()
    };
    (points.iter().map(squared_shift).sum::<f64>() / points.len() as f64).sqrt()
}

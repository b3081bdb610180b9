//! The model of a lidar. The tolerances of the map and the tracker are derived from it.

use super::polar::{COLUMNS, Polar, ROWS, column_width};

/// The standard deviation of a range. Data sheets give 1 to 3 cm.
pub const RANGE_NOISE_M: f32 = 0.02;
/// The slopes of one ring's rays differ by less than this from one column to the next.
pub const SAME_RING_RAD: f32 = 0.004;
/// A wider vertical gap between two returns of a column is caused by the sky or a hole. It is not
/// counted as a gap between rings.
const MAX_RING_SPACING_RAD: f32 = 0.06;
/// Only one column in this many is used to measure the spacings.
const COLUMN_STRIDE: usize = 15;

/// How far apart a lidar's rays are.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct SensorModel {
    /// The vertical angle between two neighbouring rays.
    pub ring_spacing_rad: f32,
    /// The horizontal angle between two neighbouring rays.
    pub ray_spacing_rad: f32,
}

impl SensorModel {
    /// Measures the spacings in one sweep. The rays of a lidar with no rings are assumed to be
    /// evenly spread.
    pub fn measure(polar: &Polar) -> Self {
        let mut gaps = Vec::new();
        let mut returns = 0;
        for column in (0..COLUMNS).step_by(COLUMN_STRIDE) {
            let rays = polar.returns_in(column, 0..ROWS);
            let mut angles: Vec<f32> =
                rays.iter().filter(|ray| !ray.is_duplicate).map(|ray| ray.slope.atan()).collect();
            angles.sort_unstable_by(f32::total_cmp);
            returns += angles.len();
            let all = angles.windows(2).map(|pair| pair[1] - pair[0]);
            gaps.extend(all.filter(|&gap| gap < MAX_RING_SPACING_RAD));
        }
        // The mean is weighted by the size of each gap. That gives the expected size of the gap
        // that a thin obstacle at a random height falls into.
        let covered: f32 = gaps.iter().sum();
        if covered == 0.0 {
            return Self {
                ring_spacing_rad: MAX_RING_SPACING_RAD,
                ray_spacing_rad: column_width(1.0),
            };
        }
        let ring_spacing_rad = gaps.iter().map(|gap| gap * gap).sum::<f32>() / covered;
        let rays_across_a_column = returns as f32 / (covered / ring_spacing_rad);
        Self { ring_spacing_rad, ray_spacing_rad: column_width(1.0) / rays_across_a_column }
    }

    /// The height between two neighbouring rings at a range, in metres.
    pub fn ring_gap_at(&self, range: f32) -> f32 {
        self.ring_spacing_rad * range
    }

    /// The number of rays within these angles to each side of a ray, including that ray.
    pub fn rays_within(&self, across_rad: f32, upwards_rad: f32) -> f32 {
        let rings = (2.0 * upwards_rad / self.ring_spacing_rad).max(1.0);
        rings * (2.0 * across_rad / self.ray_spacing_rad).max(1.0)
    }

    /// Combines two models by taking the wider value of each spacing.
    pub fn coarser(self, other: Self) -> Self {
        Self {
            ring_spacing_rad: self.ring_spacing_rad.max(other.ring_spacing_rad),
            ray_spacing_rad: self.ray_spacing_rad.max(other.ray_spacing_rad),
        }
    }
}

/// How far up a lidar looks at each bearing. A ray into the sky gives no return, so only the
/// returns of earlier scans can show that the ray exists.
#[derive(Clone)]
pub struct FieldOfView {
    /// For each column, the slopes of all returns so far.
    slopes: Vec<SlopeRange>,
}

#[derive(Clone, Copy)]
struct SlopeRange {
    lowest: f32,
    highest: f32,
}

impl Default for FieldOfView {
    fn default() -> Self {
        Self { slopes: vec![SlopeRange { lowest: 0.0, highest: f32::MIN }; COLUMNS] }
    }
}

impl FieldOfView {
    pub fn widen(&mut self, polar: &Polar) {
        for (column, SlopeRange { lowest, highest }) in self.slopes.iter_mut().enumerate() {
            for ray in polar.returns_in(column, 0..ROWS) {
                *lowest = lowest.min(ray.slope);
                *highest = highest.max(ray.slope);
            }
        }
    }

    /// The slope of the top of the field of view, for each column.
    ///
    /// In an open field, too few returns come from above the lidar to show that slope. The lidar is
    /// then assumed to look as far up as it looks down.
    pub fn highest_slopes(&self) -> Vec<f32> {
        let with_high_returns = self.slopes.iter().filter(|slopes| slopes.highest > 0.0).count();
        let is_open_field = 4 * with_high_returns < COLUMNS;
        let top = |&SlopeRange { lowest, highest }: &SlopeRange| {
            if is_open_field { highest.max(-lowest) } else { highest }
        };
        self.slopes.iter().map(top).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::{AHEAD, at, polar_of};

    #[test]
    fn the_spacings_of_a_16_beam_lidar_are_measured() {
        let ray = |ring: u8, step: u8| {
            let bearing = (0.2 + 0.2 * f32::from(step)).to_radians();
            let up = (2.0 * f32::from(ring) - 15.0).to_radians();
            [5.0 * bearing.cos(), 5.0 * bearing.sin(), 1.0 + 5.0 * up.tan()]
        };
        let rays = (0..16).flat_map(|ring| (0..4).map(move |step| ray(ring, step)));
        let sensor = SensorModel::measure(&polar_of(rays));
        assert!((sensor.ring_spacing_rad.to_degrees() - 2.0).abs() < 0.01);
        assert!((sensor.ray_spacing_rad.to_degrees() - 0.25).abs() < 0.03);
    }

    #[test]
    fn walls_show_where_the_view_ends_and_an_empty_field_does_not() {
        let mut view = FieldOfView::default();
        view.widen(&polar_of([at(2.0, 0.0, 0)]));
        assert!((view.highest_slopes()[AHEAD] - 0.5).abs() < 1e-3);
        view.widen(&polar_of((-60..60).map(|column| at(10.0, 1.5, column))));
        assert!((view.highest_slopes()[AHEAD] - 0.05).abs() < 1e-3);
    }
}

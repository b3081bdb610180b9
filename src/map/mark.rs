//! What stands in one cell, and the evidence that it has gone.
//!
//! Rays pass beside, over and under thin things all the time, so a ray through a cell proves
//! nothing. A miss counts only if the obstacle could not have escaped the rays.

use std::{ops::Range, time::Duration};

use super::{
    layers::{Layers, closed, dilated, is_surely_met, runs},
    occupants::Occupant,
    polar::{Polar, Xy},
    sensor::RANGE_NOISE_M,
};

/// A remembered height may be off by this, once the robot has moved.
const HEIGHT_ERROR_M: f32 = 0.06;
/// A column reaches this far over the robot, so that a better estimate of the ground can still tell
/// what is overhead.
const HEADROOM_M: f32 = 0.4;
/// A ray must go on this far beyond a mark, for the depth of its cell and the noise of ranges.
const MIN_BEYOND_M: f32 = 6.0 * RANGE_NOISE_M;
/// Rays can pass on both sides of a thin post, so they must sweep its layers this many times.
const MIN_SWEEPS: u8 = 2;
/// A lidar with no rings can miss a thin thing in a few scans, but hardly in so many.
const MIN_MISSED_SCANS: u8 = 8;
/// A mark that has shifted less than this in the vehicle's frame meets the same rays as before.
const SAME_VIEW_M: f32 = 0.015;
/// From this far, the rings will cross a thin thing again before the robot reaches it.
const SECOND_CHANCE_M: f32 = 3.0;

#[derive(Debug, Clone, Default)]
pub struct Mark {
    pub cell: usize,
    /// Of its latest return, in cells.
    pub place: Xy,
    /// The z of its lowest layer in the vehicle's frame, and the thickness of each.
    pub base: f32,
    pub layer: f32,
    pub solid: Layers,
    /// The layers that the current scan has hit.
    pub fresh: Layers,
    pub returns: u8,
    pub is_confirmed: bool,
    /// Since when it has been there, and when it was last hit.
    pub since: Duration,
    pub last_hit: Duration,
    /// The track of its latest return.
    pub occupant: Occupant,
    /// Its x, y and `base` in the vehicle's frame, when it was last hit.
    pub seen_at: [f32; 3],
    pub absence: Absence,
}

/// The evidence since the last hit.
#[derive(Debug, Clone, Default)]
pub struct Absence {
    swept: Layers,
    sweeps: u8,
    /// The scans in a row in which it was in plain view.
    missed_scans: u8,
}

/// How one sweep looks at a mark.
pub struct Sight<'a> {
    pub rays: &'a Polar,
    /// The mark's, in the vehicle's frame.
    pub place: Xy,
    /// The z up to which the lidar looks there.
    pub highest: f32,
    /// Whether the robot has stood still for some seconds, and so gets no new view.
    pub is_waiting: bool,
}

impl Mark {
    /// A column from `bottom` to `top` with nothing in it. Anything higher counts as its top layer.
    pub fn new(cell: usize, bottom: f32, top: f32, now: Duration) -> Self {
        let base = bottom - HEIGHT_ERROR_M;
        let layer = (top + HEADROOM_M - base) / Layers::BITS as f32;
        Self { cell, base, layer, since: now, last_hit: now, ..Self::default() }
    }

    #[inline(always)]
    pub fn layer_of(&self, z: f32) -> Layers {
        1 << (((z - self.base) / self.layer) as u32).min(Layers::BITS - 1)
    }

    /// Whether an earlier scan hit it at about the height of these layers.
    pub fn is_level_with(&self, layers: Layers) -> bool {
        dilated(layers, self.height_error()) & self.solid != 0
    }

    pub fn top(&self) -> f32 {
        self.z_of(Layers::BITS - self.solid.leading_zeros())
    }

    pub fn cut_above(&mut self, z: f32) {
        if z < self.z_of(Layers::BITS - 1) {
            self.solid &= (self.layer_of(z) << 1) - 1;
        }
    }

    /// Takes in the current scan's returns. Between two rings that hit it, a thing is solid too.
    pub fn absorb(&mut self, place: Xy, ring_gap: f32, now: Duration) {
        let half_gap = ((ring_gap + RANGE_NOISE_M) / self.layer / 2.0).ceil() as u32;
        self.solid |= closed(self.fresh, half_gap.min(Layers::BITS));
        self.fresh = 0;
        self.seen_at = [place[0], place[1], self.base];
        self.last_hit = now;
    }

    /// Takes off what a sweep that did not hit it shows to be gone.
    pub fn review(&mut self, sight: &Sight) {
        if sight.rays.lowest_ray_over(sight.place) > self.top() + HEIGHT_ERROR_M {
            self.absence.missed_scans = 0;
            return;
        }
        let passed = self.layers_of_rays(sight, MIN_BEYOND_M..f32::MAX);
        self.clear_swept(passed);
        if self.solid != 0 && self.is_missed(sight, passed) {
            self.absence.missed_scans += 1;
        } else {
            self.absence.missed_scans = 0;
        }
        if self.absence.missed_scans >= MIN_MISSED_SCANS {
            self.solid = 0;
        }
    }

    /// The layers that rays aim at, of those rays that end so many metres beyond the mark.
    fn layers_of_rays(&self, sight: &Sight, beyond: Range<f32>) -> Layers {
        let (_, range) = sight.rays.locate(sight.place);
        // The rings that pass just over and under it matter too.
        let margin = HEIGHT_ERROR_M + sight.rays.sensor.ring_gap_at(range);
        let bottom = (self.z_of(self.solid.trailing_zeros()) - margin).max(self.base);
        let column = bottom..(self.top() + margin).min(self.z_of(Layers::BITS));
        let mut layers = 0;
        sight.rays.trace(sight.place, Polar::RAY_WIDTH_M, beyond, &column, |z, _| {
            layers |= self.layer_of(z);
        });
        layers
    }

    /// Clears each run of layers that rays must have hit, wherever exactly it is.
    fn clear_swept(&mut self, passed: Layers) {
        let error = self.height_error();
        // Rays cannot pass the lowest layers, which are in the ground.
        let underground = !(Layers::MAX << (2 * error));
        self.absence.swept |= passed;
        let swept = self.absence.swept;
        let gone: Layers = runs(closed(self.solid, 1))
            .filter(|&run| run & swept != 0 && is_surely_met(run, swept | underground, error))
            .sum();
        if gone != 0 {
            self.absence.swept = 0;
            self.absence.sweeps = self.absence.sweeps.saturating_add(1);
            if self.absence.sweeps >= MIN_SWEEPS {
                self.solid &= !gone;
            }
        }
    }

    /// Whether it is in plain view, and should have been hit. This also works against the sky, where
    /// a ray that passes gives no return.
    fn is_missed(&self, sight: &Sight, passed: Layers) -> bool {
        let (_, range) = sight.rays.locate(sight.place);
        let ring_gap = sight.rays.sensor.ring_gap_at(range);
        let now = [sight.place[0], sight.place[1], self.base];
        let is_same_view = (0..3).all(|axis| (now[axis] - self.seen_at[axis]).abs() < SAME_VIEW_M);
        let thickest = runs(self.solid).map(Layers::count_ones).max().unwrap_or(0);
        let is_thick = thickest as f32 * self.layer > ring_gap + HEIGHT_ERROR_M;
        let has_second_chance = sight.is_waiting && range > SECOND_CHANCE_M;
        let is_against_the_sky = passed.checked_shr(self.solid.trailing_zeros()) == Some(0);
        let should_be_hit = is_same_view || (is_against_the_sky && (is_thick || has_second_chance));
        if !should_be_hit || self.top() - self.layer > sight.highest + HEIGHT_ERROR_M {
            return false;
        }
        let stopped = self.layers_of_rays(sight, f32::MIN..MIN_BEYOND_M);
        let margin = if is_same_view { 1 } else { (ring_gap / self.layer) as u32 + 1 };
        dilated(stopped, margin.min(Layers::BITS)) & self.solid == 0
    }

    fn height_error(&self) -> u32 {
        (HEIGHT_ERROR_M / self.layer).round() as u32
    }

    fn z_of(&self, layer: u32) -> f32 {
        self.base + self.layer * layer as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::{at, polar_of};

    /// Something 5 m ahead that was hit at these heights, from `seen_from` metres farther back.
    fn mark(heights: &[f32], seen_from: f32) -> Mark {
        let mut mark = Mark::new(0, 0.0, 2.0, Duration::ZERO);
        mark.fresh = heights.iter().fold(0, |layers, &z| layers | mark.layer_of(z));
        let [x, y, _] = at(5.0, 0.0, 0);
        mark.absorb([x + seen_from, y], 0.1, Duration::ZERO);
        mark
    }

    /// Whether it outlasts ten scans whose rays pass it at these heights.
    fn stays(mut mark: Mark, passing: &[f32], highest: f32, is_waiting: bool) -> bool {
        let rays = polar_of(passing.iter().map(|z| at(10.0, 2.0 * z - 1.0, 0)));
        let [x, y, _] = at(5.0, 0.0, 0);
        for _ in 0..10 {
            if mark.solid != 0 {
                mark.review(&Sight { rays: &rays, place: [x, y], highest, is_waiting });
            }
        }
        mark.solid != 0
    }

    #[test]
    fn a_ray_through_a_tall_thing_clears_it_and_one_over_it_does_not() {
        let tall = || mark(&[0.5, 0.6, 0.7, 0.8], 1.0);
        assert!(!stays(tall(), &[0.65], 2.0, false));
        assert!(stays(tall(), &[0.95], 2.0, false));
    }

    #[test]
    fn a_chain_outlasts_a_ray_at_its_height_unless_that_very_ray_used_to_hit_it() {
        assert!(stays(mark(&[0.7], 1.0), &[0.7], 2.0, false));
        assert!(!stays(mark(&[0.7], 0.0), &[0.7], 2.0, false));
    }

    #[test]
    fn against_the_sky_a_thick_thing_is_missed_and_a_thin_one_only_by_a_robot_that_waits() {
        assert!(!stays(mark(&[1.2, 1.3, 1.4], 1.0), &[0.6], 2.0, false));
        assert!(stays(mark(&[1.3], 1.0), &[0.6], 2.0, false));
        assert!(!stays(mark(&[1.3], 1.0), &[0.6], 2.0, true));
    }

    #[test]
    fn what_is_above_the_view_stays() {
        assert!(stays(mark(&[1.5, 1.6, 1.7], 1.0), &[0.6], 1.3, true));
    }
}

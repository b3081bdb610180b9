//! A mark is the obstacle in one cell of the map. This module decides when rays have shown that the
//! obstacle has left.
//!
//! Rays pass beside, over and under thin obstacles all the time, so one ray through a cell proves
//! nothing. A miss counts only if the rays must have hit the obstacle, had it still been there.

use std::{ops::Range, time::Duration};

use super::{
    layers::{Layers, closed, dilated, is_surely_met, runs},
    occupants::Occupant,
    polar::{Polar, Xy},
    sensor::RANGE_NOISE_M,
};

/// The possible error of a remembered height after the robot has moved.
const HEIGHT_ERROR_M: f32 = 0.06;
/// A mark's layers reach this far above the robot's height. If the estimate of the ground improves
/// later, the layers still show which returns were overhead.
const HEADROOM_M: f32 = 0.4;
/// A ray has passed through a mark only if it ends at least this far beyond it. The margin covers
/// the depth of the cell and the range noise.
const MIN_BEYOND_M: f32 = 6.0 * RANGE_NOISE_M;
/// Rays must pass through a mark's layers this many times before the layers are cleared. Once is
/// not enough, because rays can pass on both sides of a thin post.
const MIN_SWEEPS: u8 = 2;
/// A mark that should have been hit is cleared after this many misses in a row. A lidar with no
/// rings can miss a thin obstacle in a few scans, but rarely in so many.
const MIN_MISSED_SCANS: u8 = 8;
/// If a mark has moved less than this in the vehicle's frame since its last hit, the viewpoint is
/// the same, and the same rays should hit it again.
const SAME_VIEW_M: f32 = 0.015;
/// A waiting robot may forget a thin obstacle that is farther away than this. If the obstacle is
/// still there, the rings will hit it again before the robot reaches it.
const MIN_FORGETTING_RANGE_M: f32 = 3.0;
/// The last few returns from a walker's hand, or from a person who falls, are too few for a cluster.
/// For this long after a track has hit a cell, returns with no track still belong to it.
const MAX_GLIMPSE_TIME: Duration = Duration::from_millis(700);

/// The obstacle in one cell, as a column of thin horizontal layers.
#[derive(Debug, Clone, Default)]
pub struct Mark {
    /// The index of the cell in the map's window.
    pub cell: usize,
    /// The position of the mark's latest return, in cells of the window.
    pub place: Xy,
    /// The z of the bottom of the lowest layer, in the vehicle's frame.
    pub base: f32,
    /// The thickness of each layer, in metres.
    pub layer: f32,
    /// The layers that are occupied. The mark is removed when none is left.
    pub solid: Layers,
    /// The layers that the current scan has hit.
    pub fresh: Layers,
    /// The number of returns that have hit the cell.
    pub returns: u8,
    /// Whether enough returns support the mark to make its cell lethal.
    pub is_confirmed: bool,
    /// The time since which the obstacle has stood still here, on the map's clock.
    pub since: Duration,
    pub last_hit: Duration,
    /// The track that the mark's latest return belongs to.
    pub occupant: Occupant,
    /// When a return of that track last hit the cell.
    pub last_tracked_hit: Duration,
    /// The lidar that hit the mark last. Another lidar's rays may never have met the obstacle.
    pub hit_by: usize,
    /// The mark's x, y and `base` in the vehicle's frame, at the time of its last hit.
    pub seen_at: [f32; 3],
    pub absence: Absence,
}

/// The evidence that an obstacle has left, collected since its mark was last hit.
#[derive(Debug, Clone, Default)]
pub struct Absence {
    /// The layers that rays have passed through since `sweeps` last went up.
    swept: Layers,
    /// How many times rays have passed through a whole run of occupied layers.
    sweeps: u8,
    /// The number of scans in a row that should have hit the mark and did not.
    missed_scans: u8,
}

/// One sweep's view of a mark.
pub struct Observation<'a> {
    /// The lidar's index in the parameter `inputs`.
    pub lidar: usize,
    pub rays: &'a Polar,
    /// The position of the mark in the vehicle's frame.
    pub place: Xy,
    /// The z of the top of the lidar's field of view at the mark.
    pub highest: f32,
    /// Whether the robot has stood still for some seconds, and so gets no new viewpoint.
    pub is_waiting: bool,
}

impl Mark {
    /// Makes an empty mark whose layers cover `bottom` to `top`, with margins. A higher return
    /// counts as a hit in the top layer.
    pub fn new(cell: usize, bottom: f32, top: f32, now: Duration) -> Self {
        let base = bottom - HEIGHT_ERROR_M;
        let layer = (top + HEADROOM_M - base) / Layers::BITS as f32;
        Self { cell, base, layer, since: now, last_hit: now, ..Self::default() }
    }

    #[inline(always)]
    pub fn layer_of(&self, z: f32) -> Layers {
        1 << (((z - self.base) / self.layer) as u32).min(Layers::BITS - 1)
    }

    /// Whether an earlier scan hit the mark at about the height of `layers`.
    pub fn is_level_with(&self, layers: Layers) -> bool {
        dilated(layers, self.height_error()) & self.solid != 0
    }

    /// The z of the top of the highest occupied layer.
    pub fn top(&self) -> f32 {
        self.z_of(Layers::BITS - self.solid.leading_zeros())
    }

    /// Clears the layers above `z`.
    pub fn cut_above(&mut self, z: f32) {
        if z < self.z_of(Layers::BITS - 1) {
            self.solid &= (self.layer_of(z) << 1) - 1;
        }
    }

    /// Adds the hits of one lidar's scan to the occupied layers.
    ///
    /// The layers between the hits of two
    /// neighbouring rings count as occupied too. `ring_gap` is the height between such rings.
    pub fn absorb(&mut self, lidar: usize, place: Xy, ring_gap: f32, now: Duration) {
        let half_gap = ((ring_gap + RANGE_NOISE_M) / self.layer / 2.0).ceil() as u32;
        self.solid |= closed(self.fresh, half_gap.min(Layers::BITS));
        self.fresh = 0;
        self.seen_at = [place[0], place[1], self.base];
        self.last_hit = now;
        self.hit_by = lidar;
    }

    /// Notes the track of a return that hits the cell.
    #[inline(always)]
    pub fn set_occupant(&mut self, occupant: &Occupant, now: Duration) {
        if occupant.serial != 0 {
            self.occupant = *occupant;
            self.last_tracked_hit = now;
        } else if now - self.last_tracked_hit > MAX_GLIMPSE_TIME {
            self.occupant = *occupant;
        }
    }

    /// Clears the layers that a frame shows to be empty. No lidar may have hit the mark in it. All
    /// lidars together count as one look at the mark.
    pub fn review<'a>(&mut self, observations: impl Iterator<Item = Observation<'a>>) {
        let mut passed_in_frame = 0;
        let mut is_missed = false;
        let mut is_in_view = false;
        for observation in observations {
            // No ray reaches the mark low enough: it is occluded, or under the lowest beam.
            if observation.rays.lowest_ray_over(observation.place) > self.top() + HEIGHT_ERROR_M {
                continue;
            }
            is_in_view = true;
            let passed = self.layers_of_rays(&observation, MIN_BEYOND_M..f32::MAX);
            passed_in_frame |= passed;
            is_missed = is_missed || self.is_missed(&observation, passed);
        }
        if is_in_view {
            self.clear_swept(passed_in_frame);
        }
        if is_missed {
            self.absence.missed_scans += 1;
        } else {
            self.absence.missed_scans = 0;
        }
        if self.absence.missed_scans >= MIN_MISSED_SCANS {
            self.solid = 0;
        }
    }

    /// The layers that rays point at. Only a ray whose distance from the mark to its end is in
    /// `beyond` counts. That distance is in metres, and is negative if the ray ends before the
    /// mark.
    fn layers_of_rays(&self, observation: &Observation, beyond: Range<f32>) -> Layers {
        let (_, range) = observation.rays.locate(observation.place);
        // The rings that pass just over and under the obstacle matter too.
        let margin = HEIGHT_ERROR_M + observation.rays.sensor.ring_gap_at(range);
        let bottom = (self.z_of(self.solid.trailing_zeros()) - margin).max(self.base);
        let column = bottom..(self.top() + margin).min(self.z_of(Layers::BITS));
        let mut layers = 0;
        observation.rays.trace(observation.place, Polar::RAY_WIDTH_M, beyond, &column, |z, _| {
            layers |= self.layer_of(z);
        });
        layers
    }

    /// Clears each run of occupied layers that the passing rays must have hit, even if its
    /// remembered height is off by `HEIGHT_ERROR_M`. Nothing is cleared until that has happened
    /// `MIN_SWEEPS` times.
    fn clear_swept(&mut self, passed: Layers) {
        let error = self.height_error();
        // The lowest layers are in the ground, where no ray can pass, so they count as swept.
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

    /// Whether the sweep should have hit the mark: it is in the field of view, it is not occluded,
    /// and it cannot have slipped between the rays.
    ///
    /// Unlike `clear_swept`, this also works with only sky behind the obstacle, where a ray that
    /// passes gives no return.
    fn is_missed(&self, observation: &Observation, passed: Layers) -> bool {
        let (_, range) = observation.rays.locate(observation.place);
        let ring_gap = observation.rays.sensor.ring_gap_at(range);
        let position = [observation.place[0], observation.place[1], self.base];
        let is_same_view = observation.lidar == self.hit_by
            && (0..3).all(|axis| (position[axis] - self.seen_at[axis]).abs() < SAME_VIEW_M);
        let thickest = runs(self.solid).map(Layers::count_ones).max().unwrap_or(0);
        let is_thick = thickest as f32 * self.layer > ring_gap + HEIGHT_ERROR_M;
        let may_forget = observation.is_waiting && range > MIN_FORGETTING_RANGE_M;
        let is_against_the_sky = passed.checked_shr(self.solid.trailing_zeros()) == Some(0);
        let should_be_hit = is_same_view || (is_against_the_sky && (is_thick || may_forget));
        if !should_be_hit || self.top() - self.layer > observation.highest + HEIGHT_ERROR_M {
            return false;
        }
        let stopped = self.layers_of_rays(observation, f32::MIN..MIN_BEYOND_M);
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

    /// An obstacle 5 m ahead that was hit at these heights, from `seen_from` metres farther back.
    fn mark(heights: &[f32], seen_from: f32) -> Mark {
        let mut mark = Mark::new(0, 0.0, 2.0, Duration::ZERO);
        mark.fresh = heights.iter().fold(0, |layers, &z| layers | mark.layer_of(z));
        let [x, y, _] = at(5.0, 0.0, 0);
        mark.absorb(0, [x + seen_from, y], 0.1, Duration::ZERO);
        mark
    }

    /// A sweep whose rays pass the mark at these heights.
    fn rays_at(heights: &[f32]) -> Polar {
        polar_of(heights.iter().map(|z| at(10.0, 2.0 * z - 1.0, 0)))
    }

    fn observation(lidar: usize, rays: &Polar) -> Observation<'_> {
        let [x, y, _] = at(5.0, 0.0, 0);
        Observation { lidar, rays, place: [x, y], highest: 2.0, is_waiting: false }
    }

    /// The number of frames after which the mark is gone, if that is ten or fewer.
    fn frames_to_clear<'a>(mut mark: Mark, frame: impl Fn() -> Vec<Observation<'a>>) -> Option<u8> {
        (1..=10).find(|_| {
            mark.review(frame().into_iter());
            mark.solid == 0
        })
    }

    /// Whether the mark is still there after ten scans whose rays pass it at these heights.
    fn stays(mark: Mark, passing: &[f32], highest: f32, is_waiting: bool) -> bool {
        let rays = rays_at(passing);
        let frame = || vec![Observation { highest, is_waiting, ..observation(0, &rays) }];
        frames_to_clear(mark, frame).is_none()
    }

    #[test]
    fn a_second_lidar_neither_hastens_nor_prevents_the_clearing() {
        let (through, occluded) = (rays_at(&[0.7]), polar_of([at(2.0, 0.9, 0)]));
        let chain = || mark(&[0.7], 0.0);
        let post = || mark(&[0.5, 0.6, 0.7, 0.8], 1.0);
        for second in [&through, &occluded] {
            let frame = || vec![observation(0, &through), observation(1, second)];
            assert_eq!(frames_to_clear(chain(), frame), Some(MIN_MISSED_SCANS));
            assert_eq!(frames_to_clear(post(), frame), Some(MIN_SWEEPS));
        }
    }

    #[test]
    fn a_lidar_that_never_hit_a_chain_does_not_clear_it() {
        let beside = rays_at(&[0.7]);
        assert_eq!(frames_to_clear(mark(&[0.7], 0.0), || vec![observation(1, &beside)]), None);
    }

    #[test]
    fn returns_with_no_track_belong_to_the_last_track_only_for_a_moment() {
        let person = Occupant { serial: 7, may_fall: true, ..Occupant::default() };
        let mut mark = mark(&[1.0], 0.0);
        mark.set_occupant(&person, Duration::from_millis(5000));
        mark.set_occupant(&Occupant::default(), Duration::from_millis(5200));
        assert_eq!(mark.occupant, person);
        mark.set_occupant(&Occupant::default(), Duration::from_millis(6000));
        assert_eq!(mark.occupant, Occupant::default());
    }

    #[test]
    fn a_ray_through_a_tall_obstacle_clears_it_and_a_ray_over_it_does_not() {
        let tall = || mark(&[0.5, 0.6, 0.7, 0.8], 1.0);
        assert!(!stays(tall(), &[0.65], 2.0, false));
        assert!(stays(tall(), &[0.95], 2.0, false));
    }

    #[test]
    fn a_ray_at_the_height_of_a_chain_clears_it_only_from_the_same_viewpoint() {
        assert!(stays(mark(&[0.7], 1.0), &[0.7], 2.0, false));
        assert!(!stays(mark(&[0.7], 0.0), &[0.7], 2.0, false));
    }

    #[test]
    fn against_the_sky_a_thick_obstacle_is_cleared_and_a_thin_one_only_if_the_robot_waits() {
        assert!(!stays(mark(&[1.2, 1.3, 1.4], 1.0), &[0.6], 2.0, false));
        assert!(stays(mark(&[1.3], 1.0), &[0.6], 2.0, false));
        assert!(!stays(mark(&[1.3], 1.0), &[0.6], 2.0, true));
    }

    #[test]
    fn a_mark_above_the_field_of_view_stays() {
        assert!(stays(mark(&[1.5, 1.6, 1.7], 1.0), &[0.6], 1.3, true));
    }
}

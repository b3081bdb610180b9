//! Tests whether an object has really moved, by comparing scans.
//!
//! The outline of a parked car changes as the robot passes it, and so does its centroid. But the
//! car never stands where rays passed earlier, and rays never pass where it stood.

use std::{collections::VecDeque, ops::Add, sync::Arc, time::Duration};

use nalgebra::{Point3, Vector2, Vector3};

use super::{
    boxes::{Span, dot},
    clusters::Pillar,
};
use crate::{
    frame::Pose,
    map::{Polar, RANGE_NOISE_M},
};

/// The shortest time between two stored sightings. A walker needs about this long to move clear of
/// their old position, so more sightings would add nothing.
const SIGHTING_PERIOD: Duration = Duration::from_millis(180);
/// Sightings are kept for this long. Even a slow walker has left their old position by then.
const MEMORY: Duration = Duration::from_secs(1);
/// A position is empty only if no ray ends this close to it. The margin covers the errors of poses
/// and outlines.
pub const CLEARANCE_M: f32 = 0.15;
/// Only a pillar that is taller than this can be shown to be absent, because rays pass over and
/// under a thinner pillar.
const MIN_PROBE_HEIGHT_M: f32 = 5.0 * RANGE_NOISE_M;
/// The most pillars that are tested in one comparison. More would not make the result more certain.
const MAX_PROBES: usize = 12;
/// Motion needs this many empty positions for each occupied position, because rays also pass
/// through leaves and windows.
const MIN_EMPTY_PER_OCCUPIED: usize = 5;

/// The rays of one frame.
#[derive(Clone)]
pub struct Snapshot {
    pub time: Duration,
    /// The vehicle's pose, as in `Motion::pose`.
    pub pose: Pose,
    /// The possible error in the bearing of a return.
    pub blur_rad: f32,
    pub sweeps: Vec<Arc<Polar>>,
}

impl Snapshot {
    /// Whether this frame's rays show that a pillar is absent, or `None` if no ray tested it. The
    /// pillar is given in the frame of a vehicle at `pose`.
    pub fn is_empty_at(&self, pillar: &Pillar, pose: &Pose, clearance: f32) -> Option<bool> {
        let foot = Point3::new(pillar.place[0], pillar.place[1], pillar.heights.low);
        let foot = (self.pose.inv_mul(pose) * foot.cast()).cast::<f32>();
        let heights = foot.z..foot.z + pillar.heights.length();
        let answer = |rays: &Arc<Polar>| rays.is_empty([foot.x, foot.y], &heights, clearance);
        self.sweeps.iter().filter_map(answer).reduce(|a, b| a && b)
    }
}

/// The result of testing the positions that an object would have entered or left, if it had moved.
/// It counts how many of them the rays of the other scan show to be empty, and how many occupied.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally {
    pub empty: usize,
    pub occupied: usize,
}

impl Tally {
    /// At least two positions must be empty, because one may be empty by chance.
    pub fn shows_motion(self) -> bool {
        self.empty > 1 && self.empty >= MIN_EMPTY_PER_OCCUPIED * self.occupied
    }

    pub fn shows_rest(self) -> bool {
        self.occupied > self.empty
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { empty: self.empty + other.empty, occupied: self.occupied + other.occupied }
    }
}

/// An object as one frame showed it.
pub struct Sighting {
    pub rays: Snapshot,
    pub pillars: Vec<Pillar>,
    /// The object's total measured displacement up to this frame, in the frame of `Snapshot::pose`.
    pub travel: Vector3<f64>,
}

impl Sighting {
    /// Tests one end of the object against the rays of `other`. It is the end that should be clear
    /// of the object's position in `other`. The rest of a long vehicle overlaps that position.
    fn test_against(&self, other: &Self) -> Tally {
        let mut tally = Tally::default();
        let shift = self.rays.pose.rotation.inverse() * (self.travel - other.travel);
        let shift = shift.xy().cast::<f32>();
        let range = self.pillars.first().map_or(0.0, |it| Vector2::from(it.place).norm());
        let clearance = CLEARANCE_M + range * self.rays.blur_rad.max(other.rays.blur_rad);
        if shift.norm() < clearance + 2.0 * RANGE_NOISE_M {
            return tally;
        }
        let advance = |pillar: &Pillar| dot(shift.normalize().into(), pillar.place);
        let front = Span::of(self.pillars.iter().map(advance)).high;
        // The shift is itself uncertain by about the clearance.
        let depth = (shift.norm() - 2.0 * clearance).max(2.0 * RANGE_NOISE_M);
        let end: Vec<_> = self.pillars.iter().filter(|it| advance(it) >= front - depth).collect();
        for pillar in end.iter().step_by(end.len() / MAX_PROBES + 1) {
            match other.rays.is_empty_at(pillar, &self.rays.pose, clearance) {
                Some(true) if pillar.heights.length() > MIN_PROBE_HEIGHT_M => tally.empty += 1,
                Some(false) => tally.occupied += 1,
                _ => {}
            }
        }
        tally
    }
}

/// An object's sightings of the last second, with the oldest first.
#[derive(Default)]
pub struct History(VecDeque<Sighting>);

impl History {
    pub fn add(&mut self, now: Sighting) {
        let is_due = |last: &Sighting| now.rays.time.abs_diff(last.rays.time) >= SIGHTING_PERIOD;
        if self.0.back().is_none_or(is_due) {
            self.0.push_back(now);
        }
    }

    pub fn forget_old(&mut self, time: Duration) {
        self.0.retain(|past| time.abs_diff(past.rays.time) <= MEMORY);
    }

    /// Returns two tallies. The first tests the object's new position against the earlier rays. The
    /// second tests its earlier positions against the new rays.
    pub fn test(&self, now: &Sighting) -> [Tally; 2] {
        let arrival = self.0.iter().map(|past| now.test_against(past));
        let departure = self.0.iter().map(|past| past.test_against(now));
        [arrival.fold(Tally::default(), Tally::add), departure.fold(Tally::default(), Tally::add)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map::testing::{fan, polar_of};

    /// A post at `y`, 5 m ahead and in front of a wall. It seems to have moved `travel` metres to
    /// the left.
    fn sighting(y: f32, travel: f64, heights: Span) -> Sighting {
        let rays = fan(-1.0..1.0, 0.5..1.5, 5.0).map(|[x, ray_y, z]| {
            let is_hit = (ray_y - y).abs() < 0.06;
            if is_hit { [x, ray_y, z] } else { [2.0 * x, 2.0 * ray_y, 2.0 * z - 1.0] }
        });
        let sweeps = vec![Arc::new(polar_of(rays))];
        Sighting {
            rays: Snapshot { time: Duration::ZERO, pose: Pose::identity(), blur_rad: 0.0, sweeps },
            pillars: vec![Pillar { place: [5.0, y], heights }],
            travel: Vector3::y() * travel,
        }
    }

    fn test(before: Sighting, now: &Sighting) -> Tally {
        let [arrival, departure] = History([before].into()).test(now);
        arrival + departure
    }

    const TALL: Span = Span { low: 0.5, high: 1.5 };

    #[test]
    fn a_post_that_has_left_its_place_moves() {
        assert!(test(sighting(0.0, 0.0, TALL), &sighting(0.5, 0.5, TALL)).shows_motion());
    }

    #[test]
    fn a_post_whose_centroid_only_seems_to_move_is_at_rest() {
        assert!(test(sighting(0.0, 0.0, TALL), &sighting(0.0, 0.5, TALL)).shows_rest());
    }

    #[test]
    fn a_shift_within_the_blur_and_a_sliver_prove_nothing() {
        let mut blurred = sighting(0.5, 0.5, TALL);
        blurred.rays.blur_rad = 0.1;
        assert_eq!(test(sighting(0.0, 0.0, TALL), &blurred), Tally::default());
        let thin = Span { low: 0.96, high: 1.04 };
        assert_eq!(test(sighting(0.0, 0.0, thin), &sighting(0.5, 0.5, thin)), Tally::default());
    }
}

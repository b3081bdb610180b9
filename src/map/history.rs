//! The rays of the last second, which show what was surely empty.

use std::{collections::VecDeque, ops::Range};

use nalgebra::Point3;

use super::{Millis, terrain::Polar};
use crate::frame::Pose;

/// A sweep is kept every so often, and for so long.
const PERIOD_MS: Millis = 180;
const LIFETIME_MS: Millis = 900;
/// Metres within which a ray passes through a place.
const RAY_WIDTH: f32 = 0.05;
/// A place is empty only if no ray ended within so many metres of it.
const CLEARANCE: f32 = 0.18;

struct Past {
    input: usize,
    time: Millis,
    /// From the map's frame to the vehicle's, as it was then.
    to_vehicle: Pose,
    polar: Polar,
}

#[derive(Default)]
pub struct History {
    sweeps: VecDeque<Past>,
}

impl History {
    /// May take `polar`, and leave a spare one in its place.
    pub fn keep(&mut self, input: usize, time: Millis, pose: &Pose, polar: &mut Polar) {
        let age = |past: &Past| time.wrapping_sub(past.time);
        if self.sweeps.iter().any(|past| past.input == input && age(past) < PERIOD_MS) {
            return;
        }
        let expired = self.sweeps.iter().take_while(|past| age(past) > LIFETIME_MS).count();
        let spare = self.sweeps.drain(..expired).next().map(|past| past.polar).unwrap_or_default();
        let polar = std::mem::replace(polar, spare);
        self.sweeps.push_back(Past { input, time, to_vehicle: pose.inverse(), polar });
    }

    pub fn clear(&mut self) {
        self.sweeps.clear();
    }

    /// For each kept sweep that is old enough for a thing to have moved, whether it showed a column
    /// to be empty. That is given in the frame of a vehicle at `pose`.
    pub fn was_empty(
        &self,
        pose: &Pose,
        place: [f32; 2],
        heights: Range<f32>,
        now: Millis,
    ) -> Option<bool> {
        let ages = PERIOD_MS..=LIFETIME_MS + PERIOD_MS;
        let verdicts =
            self.sweeps.iter().filter(|it| ages.contains(&now.wrapping_sub(it.time))).filter_map(
                |past| {
                    let [x, y, z] = (past.to_vehicle
                        * pose
                        * Point3::new(place[0], place[1], heights.start).cast())
                    .cast::<f32>()
                    .into();
                    is_empty(&past.polar, [x, y], z..z + heights.end - heights.start)
                },
            );
        verdicts.reduce(|a, b| a | b)
    }
}

/// `None` if no ray came that far at those heights.
pub fn is_empty(polar: &Polar, place: [f32; 2], heights: Range<f32>) -> Option<bool> {
    let (mut has_passed, mut has_hit) = (false, false);
    polar.trace(place, RAY_WIDTH, CLEARANCE, |z, _| has_passed |= heights.contains(&z));
    let around = heights.start - CLEARANCE..heights.end + CLEARANCE;
    polar.trace(place, CLEARANCE, -CLEARANCE, |z, beyond| {
        // The ground that a thing stands on is no sign of it.
        has_hit |= beyond < CLEARANCE && around.contains(&z) && z > heights.start - RAY_WIDTH;
    });
    (has_passed || has_hit).then_some(!has_hit)
}

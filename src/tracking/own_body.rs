//! Distinguishes a part of the robot, or its load, from an object that only keeps pace with it.

use nalgebra::Vector2;

use super::{
    boxes::Xy, detection::Detection, fragments::MAX_VEHICLE_WIDTH_M, motion_test::CLEARANCE_M,
};
use crate::map::Presence;

/// The centroid of a part of the robot moves less than this as different rays hit it.
const MAX_WANDER_M: f32 = 0.5;

/// Decides whether one track is a part of the robot, from its position in the vehicle's frame.
#[derive(Debug)]
pub struct OwnBodyTest {
    /// The position at which the track has been staying, in the vehicle's frame.
    place: Xy,
    /// Whether the track has ever moved more than `MAX_WANDER_M` in the vehicle's frame.
    has_shifted: bool,
    /// Whether the track has been seen to move by itself, so that it cannot be a part.
    is_independent: bool,
    /// Whether the track is a part of the robot.
    pub is_own: bool,
}

impl OwnBodyTest {
    pub fn new(place: Xy) -> Self {
        Self { place, has_shifted: false, is_independent: false, is_own: false }
    }

    /// A part stays at one position in the vehicle's frame while the vehicle drives. `has_moved`
    /// says whether the track has ever been confirmed to move over the ground. `is_fast` says
    /// whether its filter shows such motion at present.
    pub fn update(
        &mut self,
        seen: &Detection,
        presences: &[Presence],
        has_moved: bool,
        is_fast: bool,
    ) {
        if (Vector2::from(self.place) - Vector2::from(seen.centroid)).norm() > MAX_WANDER_M {
            let is_independent = self.is_independent || (has_moved && !self.is_own);
            *self = Self { place: seen.centroid, has_shifted: true, is_independent, is_own: false };
        }
        // A parked car also stays at the robot's side for a while as the robot passes it. But that
        // car came from elsewhere, and has no speed over the ground.
        let may_be_own = !self.is_independent && (is_fast || !self.has_shifted);
        if may_be_own && is_carried(seen, presences) {
            self.is_own = true;
        }
    }
}

/// Whether most of a detection's points move with the vehicle, and its centroid is within the width
/// of a road vehicle. A person on foot never counts.
fn is_carried(seen: &Detection, presences: &[Presence]) -> bool {
    if seen.is_on_foot || seen.centroid[1].abs() > MAX_VEHICLE_WIDTH_M / 2.0 + CLEARANCE_M {
        return false;
    }
    let rows = &seen.cluster.rows;
    let carried = rows.iter().filter(|&&row| presences[row as usize] == Presence::Carried);
    2 * carried.count() > rows.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tracking::testing::row_of_posts;

    fn is_own(first_place: Xy, seen: &Detection, has_moved: bool, is_fast: bool) -> bool {
        let mut own_body = OwnBodyTest::new(first_place);
        own_body.update(seen, &[Presence::Carried; 12], has_moved, is_fast);
        own_body.is_own
    }

    #[test]
    fn a_load_is_a_part_but_a_person_and_a_vehicle_alongside_are_not() {
        let load = row_of_posts([1.5, -0.5], [1.5, 0.5]);
        assert!(is_own([1.5, 0.0], &load, true, true));
        assert!(!is_own([1.5, 0.0], &Detection { is_on_foot: true, ..load }, true, true));
        assert!(!is_own([0.5, 2.0], &row_of_posts([-1.0, 2.0], [2.0, 2.0]), true, true));
    }

    #[test]
    fn a_vehicle_that_has_caught_up_and_a_parked_one_are_no_parts() {
        let close = row_of_posts([-2.0, -0.5], [-2.0, 0.5]);
        assert!(!is_own([-9.0, 0.0], &close, true, true));
        assert!(!is_own([9.0, 0.0], &close, false, false));
    }
}

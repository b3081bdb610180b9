//! What the map and the tracker find wrong.

use super::{outputs::Plan, results::Products};
use crate::{
    finding::{Finding, Subject},
    tracking::MAX_OBJECTS,
};

/// Metres from the origin at which single precision has steps of 3 cm.
const MAX_PRECISE_DISTANCE: f64 = 262_144.0;

pub(super) fn of_scene(products: &Products, has_jumped: bool, plan: Plan) -> Vec<Finding> {
    let distance = products.points.pose.map_or(0.0, |pose| pose.translation.vector.amax());
    let jump = has_jumped.then(|| {
        let text = "the odometry jumped; odom_frame must be continuous, as odom is and map is not";
        Finding::new(Subject::Jump, text.into())
    });
    let crowd = products.tracks.is_cut.then(|| {
        let text = format!("there are more than {MAX_OBJECTS} objects, so the smallest get no track; check groups.movable");
        Finding::new(Subject::Objects, text)
    });
    let precision = (plan.rounds && distance > MAX_PRECISE_DISTANCE).then(|| {
        let text = format!(
            "the robot is {:.0} km from the odometry's origin, too far for the f32 fields of tracks \
             and occupied; use objects and grid, which are exact, or a local odom_frame",
            distance / 1e3
        );
        Finding::new(Subject::Precision, text)
    });
    [jump, crowd, precision].into_iter().flatten().collect()
}

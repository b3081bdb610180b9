//! Warnings from the odometry, the map and the tracker.

use super::{Output, Outputs, Results, labelled::SceneInput};
use crate::{
    config::{Config, FrameChoice},
    finding::{Finding, Subject},
    frame,
    odometry::Outcome,
    preprocess::CalibratedScan,
    tracking::MAX_OBJECTS,
};

/// The distance from the origin, in metres, at which `f32` coordinates have steps of 3 cm.
const MAX_PRECISE_DISTANCE: f64 = 262_144.0;

pub(super) fn of_odometry(outcome: &Outcome, leader: &CalibratedScan) -> Vec<Finding> {
    let stamp = leader.scan.message.header.time().as_secs_f64();
    let jump = outcome.given_error.zip(leader.scan.odometry.as_ref()).map(|(error, given)| {
        let text = format!(
            "the odometry jumped, or the scans contradict it: at the scan stamped {stamp:.3} s it \
             is off by {:.2} m and {:.0} degrees; check {}, whose poses must be continuous",
            error.translation.vector.norm(),
            error.rotation.angle().to_degrees(),
            given.source
        );
        Finding::new(Subject::Jump, text)
    });
    Vec::from_iter(jump)
}

/// The warnings from the map and the tracker. `is_crowded` is true if the tracker had too many
/// objects, and left some out.
pub(super) fn of_scene(
    results: &Results,
    input: &SceneInput,
    is_crowded: bool,
    wanted: Outputs,
) -> Vec<Finding> {
    let distance = input.motion.in_odom.map_or(0.0, |pose| pose.translation.vector.amax());
    let stamp = results.header.time().as_secs_f64();
    let needs_pose =
        results.grid.is_some() || !wanted.is_disjoint(Output::Tracks | Output::Markers);
    let lost = (input.has_lost_track && needs_pose).then(|| {
        let text = format!(
            "the pose was lost at the scan stamped {stamp:.3} s, so the map holds only one \
             scan, velocities are relative to the robot, and the output \"occupied\" is paused; \
             provide the robot's own odometry if the surroundings have few features"
        );
        Finding::new(Subject::LostPose, text)
    });
    let crowd = is_crowded.then(|| {
        let text = format!(
            "there are more than {MAX_OBJECTS} objects, so the smallest are not tracked; check \
             groups.movable"
        );
        Finding::new(Subject::Objects, text)
    });
    let has_f32_positions = !wanted.is_disjoint(Output::Tracks | Output::Occupied);
    let precision = (has_f32_positions && distance > MAX_PRECISE_DISTANCE).then(|| {
        let text = format!(
            "the robot is {:.0} km from the odometry's origin, so the f32 fields of the outputs \
             \"tracks\" and \"occupied\" lose precision; use \"objects\" and \"grid\", which stay \
             exact, or set odom_frame to a frame with a nearby origin",
            distance / 1e3
        );
        Finding::new(Subject::Precision, text)
    });
    [lost, crowd, precision].into_iter().flatten().collect()
}

/// Describes the source of the poses. The text completes the sentence "poses come from ...".
pub(super) fn pose_source(given: Option<&frame::Odometry>, config: &Config) -> String {
    match given {
        _ if config.odom_frame == FrameChoice::None => "nowhere, as odom_frame is empty".into(),
        Some(given) if config.lidar_odometry => {
            format!(
                "{} in the frame {:?}; the scans refine the step from each pose to the next",
                given.source, given.frame
            )
        }
        Some(given) => format!("{} in the frame {:?}", given.source, given.frame),
        None if config.lidar_odometry => "the scans alone".into(),
        None => "nowhere, as no odometry is given and lidar_odometry is false".into(),
    }
}

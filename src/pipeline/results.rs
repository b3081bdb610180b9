//! The results for one frame.

use std::{ops::Range, time::Duration};

use rayon::prelude::*;

use super::{Error, Output, Outputs, scene::Insight};
use crate::{
    cloud::{Header, StampedCloud, UNLABELLED},
    config::Config,
    finding::Finding,
    frame::{Motion, Points, Pose, PoseStatus, Scan},
    map::{CostGrid, Occupants, Verdict},
    network::{Label, Semantics},
    odometry::{self, Estimate},
    preprocess::{CalibratedScan, Calibration},
    shares::share_of,
    timing::Timing,
    tracking::Object,
};

/// The name of the vehicle's frame (REP 105) when there are several lidars and tf has no mounts.
const VEHICLE_FRAME: &str = "base_link";

const WITH_MASKS: Outputs = enumset::enum_set!(
    Output::Obstacles | Output::Ground | Output::Grid | Output::Static | Output::Filtered
);

/// The class and probability of each point, in the order of the cloud.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Labels {
    /// Indices into the model's classes, or [`UNLABELLED`] for a missing return, a point out of
    /// range, or one below `min_probability`.
    pub classes: Vec<u8>,
    /// The probability of each point's most likely class, or 0 for a point that was not given to
    /// the network.
    pub probabilities: Vec<f32>,
}

/// Flags for each point of a cloud. A mask may be empty if no wanted output needs it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Masks {
    /// The point is a valid return, and is not on the robot's own body.
    pub returns: Vec<bool>,
    /// The point is not certainly ground, and is low enough to block the robot.
    pub obstacles: Vec<bool>,
    /// The point is certainly ground.
    pub ground: Vec<bool>,
    /// The point is a return that is not moving, not of a movable class, and not noise.
    pub r#static: Vec<bool>,
}

/// The results for one lidar's scan.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LabelledScan {
    /// The lidar's index in the parameter `inputs`, or 0 if that is empty.
    pub input: usize,
    /// The arrival time with which the scan was pushed.
    pub arrived: Duration,
    /// The cloud as it was pushed.
    pub message: StampedCloud,
    /// The class and probability of each point.
    pub labels: Labels,
    /// Which points are obstacles, ground or static.
    pub masks: Masks,
    /// Each point's [`Object::id`], or 0. Empty unless objects are wanted.
    pub object_ids: Vec<u16>,
    /// The lidar's calibration, as of this scan.
    pub calibration: Calibration,
    /// The pose of the cloud's frame in the vehicle's frame, at the stamp of the whole [`Results`].
    pub(crate) mount: Pose,
    /// The lidar's pose in the vehicle's tf frame, if tf has it.
    pub(crate) tf_mount: Option<Pose>,
}

/// The results for the scans that went through the network together.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Results {
    /// The results for each scan. There is always at least one.
    pub scans: Vec<LabelledScan>,
    /// The vehicle's pose in the given odometry's frame. If it is known, `objects` are in that
    /// frame, and otherwise they are in the vehicle's frame. Once a pose has been known, `grid`
    /// stays in the odometry's frame.
    pub pose: Option<Pose>,
    /// sparseg's own estimate of the pose of `vehicle_frame`, if it is known.
    pub odometry: Option<Estimate>,
    /// The motion of the points' frame, which is level and lies on the ground.
    pub(crate) motion: Motion,
    /// The transform from the points' frame to `vehicle_frame`.
    pub(crate) to_vehicle_frame: Pose,
    /// The track of each return, scan after scan. Empty unless the tracker ran.
    pub(crate) occupants: Occupants,
    /// The name of the vehicle's tf frame. Without one, it is the lidar's frame, or `base_link` if
    /// there are several lidars.
    pub vehicle_frame: String,
    /// The tracked objects. Empty unless the tracker ran.
    pub objects: Vec<Object>,
    /// The cost grid, if it was wanted.
    pub grid: Option<CostGrid>,
    /// The grid's header, and the transform into the header's frame.
    pub(crate) grid_frame: (Header, Pose),
    /// The header for messages about `objects`. It names a frame that tf knows.
    pub header: Header,
    /// The transform from the frame of `objects` to the frame in `header`.
    pub to_header_frame: Pose,
    /// Whether this frame uses nothing from earlier frames.
    pub is_first: bool,
    /// Whether a new drive begins with this frame, as when a bag loops.
    pub is_restart: bool,
    /// Problems with the transforms, the clocks, the odometry and the tracker.
    pub findings: Vec<Finding>,
    /// The time that each stage took.
    pub timing: Timing,
}

/// A scan that could not be labelled.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
#[non_exhaustive]
pub struct Rejection {
    /// The lidar's index in the parameter `inputs`, or 0 if that is empty.
    pub input: usize,
    /// The arrival time with which the scan was pushed.
    pub arrived: Duration,
    /// The reason for the rejection.
    pub why: Error,
}

impl Rejection {
    pub(super) fn new(scan: &Scan, why: impl Into<Error>) -> Self {
        Self { input: scan.input, arrived: scan.arrived, why: why.into() }
    }
}

/// The name of a frame that moves with the vehicle, and the transform into it from the points'
/// frame.
pub(super) fn vehicle_frame<'a>(scans: &'a [CalibratedScan], config: &Config) -> (&'a str, Pose) {
    let leader @ CalibratedScan { scan, calibration } = CalibratedScan::leader(scans);
    match &scan.mount {
        Some(mount) => (&mount.frame, mount.pose * leader.cloud_from_vehicle()),
        None if config.inputs.len() > 1 => (VEHICLE_FRAME, Pose::identity()),
        None => (&scan.message.header.frame_id, calibration.extrinsics.mount.inverse()),
    }
}

impl Results {
    /// Creates the results from the labels and the odometry. The scene adds its part later.
    pub(super) fn new(
        scans: &[CalibratedScan],
        labelled: Vec<LabelledScan>,
        odometry: &odometry::Outcome,
        odom_frame: Option<&str>,
        config: &Config,
    ) -> Self {
        let motion = odometry.motion;
        let pose = motion.known_in_odom();
        let message = &CalibratedScan::leader(scans).scan.message;
        let placed = |frame: &str, pose| (message.header.in_frame(frame), pose);
        let (vehicle_frame, to_vehicle_frame) = vehicle_frame(scans, config);
        let in_vehicle = placed(vehicle_frame, to_vehicle_frame);
        let in_world = motion.in_odom.and(odom_frame).map(|frame| placed(frame, Pose::identity()));
        let (header, to_header_frame) = pose.and(in_world.clone()).unwrap_or(in_vehicle.clone());
        Self {
            scans: labelled,
            pose,
            odometry: odometry.estimate,
            motion,
            to_vehicle_frame,
            occupants: Occupants::default(),
            is_restart: false,
            vehicle_frame: vehicle_frame.into(),
            objects: Vec::new(),
            grid: None,
            grid_frame: in_world.unwrap_or(in_vehicle),
            header,
            to_header_frame,
            is_first: motion.is_fresh_start,
            findings: Vec::new(),
            timing: Timing::default(),
        }
    }

    pub(super) fn add_grid(&mut self, grid: CostGrid) {
        let (header, to_header_frame) = self.grid_frame.clone();
        self.grid = Some(CostGrid { header, to_header_frame, ..grid });
    }

    /// Adds the objects, and also the masks and each point's object id if they are wanted.
    pub(super) fn add_insight(
        &mut self,
        insight: Insight,
        points: &Points,
        wanted: Outputs,
        config: &Config,
    ) {
        let Insight { probabilities, verdicts, tracks } = insight;
        let wants_ids = wanted.iter().any(|output| output.needs_tracks(config));
        let wants_masks = wants_ids || !wanted.is_disjoint(WITH_MASKS);
        let occupant_of = |row| tracks.as_ref().map(|tracks| tracks.occupants.of_row(row));
        for (scan, sweep) in self.scans.iter_mut().zip(&points.sweeps).filter(|_| wants_masks) {
            let blank = vec![false; scan.message.cloud.len()];
            let LabelledScan { masks, object_ids, .. } = scan;
            *object_ids = vec![0; if wants_ids { blank.len() } else { 0 }];
            *masks = Masks {
                returns: blank.clone(),
                obstacles: blank.clone(),
                ground: blank.clone(),
                r#static: blank,
            };
            for row in sweep.rows.clone() {
                let (place, verdict) = (points.rows[row].index as usize, verdicts[row]);
                masks.returns[place] = true;
                masks.obstacles[place] = verdict.is_obstacle();
                masks.ground[place] = verdict.is_ground();
                masks.r#static[place] = !probabilities[row].is_movable()
                    && !probabilities[row].is_noise()
                    && !occupant_of(row).is_some_and(|it| it.is_moving)
                    && verdict != Verdict::Noise;
                if wants_ids {
                    object_ids[place] = occupant_of(row).map_or(0, |it| it.id);
                }
            }
        }
        if let Some(tracks) = tracks {
            self.objects = tracks.objects;
            self.occupants = tracks.occupants;
        }
    }

    /// sparseg's own estimate of the pose of the points' frame.
    pub(crate) fn own_pose(&self) -> Option<Pose> {
        self.motion.is_known().then_some(self.motion.pose)
    }

    /// Whether sparseg's own trajectory restarts at this frame. It does not at a skipped frame,
    /// whose pose is carried forward from the earlier frames.
    pub(crate) fn breaks_own_path(&self) -> bool {
        self.is_first && self.motion.status != PoseStatus::Skipped
    }

    /// The findings about the lidars, followed by [`findings`](Self::findings).
    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.scans.iter().flat_map(|scan| &scan.calibration.findings).chain(&self.findings)
    }

    /// The class of every point, scan after scan.
    pub fn all_classes(&self) -> Vec<u8> {
        self.scans.iter().flat_map(|scan| scan.labels.classes.iter().copied()).collect()
    }
}

/// Copies the label of each row to its point's index in the original cloud.
pub(super) fn label_scans(
    scans: &[CalibratedScan],
    points: &Points,
    semantics: &Semantics,
    wanted: Outputs,
    config: &Config,
) -> Vec<LabelledScan> {
    let labelled = scans.iter().zip(&points.sweeps).map(|(each, sweep)| {
        let Scan { input, arrived, message, mount, .. } = each.scan.clone();
        let (rows, length) = (sweep.rows.clone(), message.cloud.len());
        let mut masks = Masks::default();
        if wanted.contains(Output::Filtered) {
            masks.returns = vec![false; length];
            for point in &points.rows[rows.clone()] {
                masks.returns[point.index as usize] = true;
            }
        }
        let labels = labels(points, semantics, rows, length, config.min_probability as f32);
        let (object_ids, calibration) = (Vec::new(), each.calibration.clone());
        let (mount, tf_mount) = (sweep.mount, mount.map(|mount| mount.pose));
        LabelledScan {
            input,
            arrived,
            message,
            labels,
            masks,
            object_ids,
            calibration,
            mount,
            tf_mount,
        }
    });
    labelled.collect()
}

/// The labels for a cloud of `length` points. `rows` must be sorted by their index in the cloud.
fn labels(
    points: &Points,
    semantics: &Semantics,
    rows: Range<usize>,
    length: usize,
    min_probability: f32,
) -> Labels {
    let (mut classes, mut probabilities) = (vec![UNLABELLED; length], vec![0.0; length]);
    let (points, share) = (&points.rows[rows.clone()], share_of(length));
    let shares = classes.par_chunks_mut(share).zip(probabilities.par_chunks_mut(share));
    shares.enumerate().for_each(|(index, (classes, probabilities))| {
        let [first, end] = [index, index + 1]
            .map(|at| points.partition_point(|point| (point.index as usize) < at * share));
        for (row, point) in (rows.start + first..).zip(&points[first..end]) {
            let Label { class, probability } = semantics.label_of(row);
            let place = point.index as usize - index * share;
            classes[place] = if probability >= min_probability { class } else { UNLABELLED };
            probabilities[place] = probability;
        }
    });
    Labels { classes, probabilities }
}

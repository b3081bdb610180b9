//! One frame as a 3D viewer needs it: plain arrays, all in the vehicle's frame.

use nalgebra::Translation3;

use crate::{
    cloud::UNLABELLED,
    frame::Pose,
    pipeline::{CostGrid, Object, Results},
    timing::milliseconds,
};

/// The result of comparing a point's class with a reference: the ground truth or another run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    NoReference,
    Same,
    Different,
}

impl Comparison {
    pub fn of(reference: u8, class: u8) -> Self {
        if reference == UNLABELLED {
            Self::NoReference
        } else if reference == class {
            Self::Same
        } else {
            Self::Different
        }
    }

    pub fn color(self) -> Option<[u8; 3]> {
        match self {
            Self::NoReference => None,
            Self::Same => Some([200; 3]),
            Self::Different => Some([225, 20, 20]),
        }
    }
}

#[cfg_attr(not(feature = "python"), expect(dead_code, reason = "only the Python module draws it"))]
pub struct Shot {
    /// The scan's number.
    pub index: usize,
    /// The time since the first scan.
    pub seconds: f64,
    /// The vehicle's pose, from the given odometry or else from the built-in lidar odometry.
    pub pose: Pose,
    /// Whether `pose` starts a new path instead of continuing from the previous frame's pose.
    pub is_new_path: bool,
    /// This field and the next four have one value for each point that the network saw.
    pub positions: Vec<[f32; 3]>,
    pub classes: Vec<u8>,
    pub probabilities: Vec<f32>,
    pub errors: Option<Vec<Comparison>>,
    pub disagreements: Option<Vec<Comparison>>,
    pub objects: Vec<Object>,
    /// The cost grid, and the pose of its corner.
    pub grid: Option<(CostGrid, Pose)>,
    /// Each stage's name and time in milliseconds.
    pub stages: Vec<(&'static str, f64)>,
    pub warnings: Vec<String>,
}

impl Shot {
    /// `errors` and `disagreements` have one value for each point of each scan in `results`.
    pub fn of(
        index: usize,
        seconds: f64,
        results: &Results,
        errors: Option<Vec<Comparison>>,
        disagreements: Option<Vec<Comparison>>,
    ) -> Self {
        let (scans, motion) = (&results.scans, &results.motion);
        let probabilities = || scans.iter().flat_map(|scan| &scan.labels.probabilities).copied();
        let is_seen = Vec::from_iter(probabilities().map(|probability| probability > 0.0));
        let objects_to_vehicle = results.pose.unwrap_or_default().inverse();
        let grid = results.grid.clone().map(|grid| {
            let to_vehicle = motion.in_odom.unwrap_or_default().inverse();
            let corner = to_vehicle * Translation3::from(grid.origin);
            (grid, corner)
        });
        Self {
            index,
            seconds,
            pose: motion.in_odom.unwrap_or(motion.pose),
            is_new_path: results.is_restart
                || (results.breaks_own_path() && motion.in_odom.is_none()),
            positions: seen(scans.iter().flat_map(|scan| scan.positions()), &is_seen),
            classes: seen(results.all_classes(), &is_seen),
            probabilities: seen(probabilities(), &is_seen),
            errors: errors.map(|all| seen(all, &is_seen)),
            disagreements: disagreements.map(|all| seen(all, &is_seen)),
            objects: results.objects.iter().map(|it| it.moved(&objects_to_vehicle)).collect(),
            grid,
            stages: results
                .timing
                .with_total()
                .map(|(name, it)| (name, milliseconds(it)))
                .collect(),
            warnings: results.all_findings().map(|finding| finding.text.clone()).collect(),
        }
    }
}

fn seen<T>(values: impl IntoIterator<Item = T>, is_seen: &[bool]) -> Vec<T> {
    values.into_iter().zip(is_seen).filter(|(_, is_seen)| **is_seen).map(|(it, _)| it).collect()
}

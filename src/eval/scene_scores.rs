//! The scores of the stages after labelling: ground, obstacles, objects and tracks.

use serde::{Deserialize, Serialize};

use super::scores::ratio;

/// The numerator and the denominator of a ratio.
pub type Share = [u64; 2];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SceneCounts {
    /// The points that are both true and predicted ground, out of those that are either.
    pub ground: Share,
    /// The number of true road cells that hold an obstacle, and of scans that have true road.
    pub false_cells: Share,
    /// The true obstacle points that were not reported as obstacles, out of all of them.
    pub lost_points: Share,
    /// The true vehicles that were detected as one object, out of all that are scored.
    pub whole_vehicles: Share,
    /// The true pedestrians that were detected as one object, out of all that are scored.
    pub whole_people: Share,
    /// The true objects whose track id changed, out of those that were matched at least twice.
    pub changed_ids: Share,
    /// The points whose label changed, out of those at a place that the previous frame also hit.
    pub changed_labels: Share,
}

pub struct Score {
    pub key: &'static str,
    /// The row's name in a table. If it ends in `%`, the table shows the value as a percentage.
    pub name: &'static str,
    pub value: Option<f64>,
}

impl SceneCounts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, other: &Self) {
        let sum =
            |of: fn(&Self) -> Share| [0, 1].map(|at| of(self)[at].saturating_add(of(other)[at]));
        *self = Self {
            ground: sum(|counts| counts.ground),
            false_cells: sum(|counts| counts.false_cells),
            lost_points: sum(|counts| counts.lost_points),
            whole_vehicles: sum(|counts| counts.whole_vehicles),
            whole_people: sum(|counts| counts.whole_people),
            changed_ids: sum(|counts| counts.changed_ids),
            changed_labels: sum(|counts| counts.changed_labels),
        };
    }

    pub fn scores(&self) -> Vec<Score> {
        let score =
            |key, name, [part, whole]: Share| Score { key, name, value: ratio(part, whole) };
        vec![
            score("ground_iou", "ground IoU %", self.ground),
            score(
                "false_obstacle_cells",
                "false obstacle cells on road, per scan",
                self.false_cells,
            ),
            score("lost_obstacle_points", "obstacle points lost %", self.lost_points),
            score("whole_vehicles", "vehicles detected as one object %", self.whole_vehicles),
            score("whole_people", "people detected as one object %", self.whole_people),
            score("changed_ids", "tracks that change their id %", self.changed_ids),
            score("changed_labels", "labels that change between scans %", self.changed_labels),
        ]
    }
}

//! The scores of what follows from labels.

use serde::{Deserialize, Serialize};

use super::scores::ratio;

/// A part and its whole.
pub type Share = [u64; 2];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SceneCounts {
    /// Points that are ground both truly and by our verdict, of those that are either.
    pub ground: Share,
    /// Cells of true road that hold an obstacle, and the scans that have any true road.
    pub false_cells: Share,
    pub lost_points: Share,
    pub whole_vehicles: Share,
    pub whole_people: Share,
    pub changed_ids: Share,
    pub changed_labels: Share,
}

pub struct Score {
    pub key: &'static str,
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
            score("false_obstacle_cells", "cells of road marked, in a mean scan", self.false_cells),
            score("lost_obstacle_points", "obstacle points lost %", self.lost_points),
            score("whole_vehicles", "vehicles that are one object %", self.whole_vehicles),
            score("whole_people", "people who are one object %", self.whole_people),
            score("changed_ids", "tracks that change their id %", self.changed_ids),
            score("changed_labels", "labels that change between scans %", self.changed_labels),
        ]
    }
}

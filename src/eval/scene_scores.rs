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
    fn shares(&mut self) -> [&mut Share; 7] {
        let Self {
            ground,
            false_cells,
            lost_points,
            whole_vehicles,
            whole_people,
            changed_ids,
            changed_labels,
        } = self;
        [
            ground,
            false_cells,
            lost_points,
            whole_vehicles,
            whole_people,
            changed_ids,
            changed_labels,
        ]
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, other: &Self) {
        for (sums, more) in self.shares().into_iter().zip(other.clone().shares()) {
            *sums = [0, 1].map(|index| sums[index].saturating_add(more[index]));
        }
    }

    pub fn scores(&self) -> Vec<Score> {
        let names = [
            ("ground_iou", "ground IoU %"),
            ("false_obstacle_cells", "cells of road marked, in a mean scan"),
            ("lost_obstacle_points", "obstacle points lost %"),
            ("whole_vehicles", "vehicles that are one object %"),
            ("whole_people", "people who are one object %"),
            ("changed_ids", "tracks that change their id %"),
            ("changed_labels", "labels that change between scans %"),
        ];
        let mut counts = self.clone();
        let score = |((key, name), &mut [part, whole]): (_, &mut Share)| Score {
            key,
            name,
            value: ratio(part, whole),
        };
        names.into_iter().zip(counts.shares()).map(score).collect()
    }
}

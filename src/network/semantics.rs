//! The network's result for one frame. It is stored for each voxel, and each point has the index of
//! its voxel.

use crate::{cloud::UNLABELLED, frame::Points, sparse::scan::Outcome};

const NO_VOXEL: u32 = u32::MAX;

/// The most likely class, and its probability.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Label {
    pub class: u8,
    pub probability: f32,
}

impl Label {
    pub const NONE: Self = Self { class: UNLABELLED, probability: 0.0 };
}

#[derive(Debug, Default)]
pub struct Semantics {
    /// Each point's voxel index. For a point that is out of range, the index is past the last
    /// voxel.
    pub voxel_of_point: Vec<u32>,
    /// Each voxel's label.
    pub labels: Vec<Label>,
    /// Each voxel's class probabilities in 255ths, if they were asked for.
    pub distributions: Vec<u8>,
}

impl Semantics {
    #[inline(always)]
    pub fn label_of(&self, row: usize) -> Label {
        self.labels.get(self.voxel_of_point[row] as usize).copied().unwrap_or(Label::NONE)
    }

    pub(super) fn fill(&mut self, points: &Points, outcome: &Outcome) {
        let label_voxels = || {
            self.labels.resize(outcome.voxels_per_level[0], Label::NONE);
            for it in &outcome.predictions {
                self.labels[it.voxel()] = Label { class: it.class(), probability: it.probability };
            }
        };
        let find_voxels = || {
            let mut predictions = outcome.predictions.iter();
            self.voxel_of_point.clear();
            self.voxel_of_point.extend(points.rows.iter().map(|point| {
                let prediction = if point.is_in_range { predictions.next() } else { None };
                prediction.map_or(NO_VOXEL, |it| it.voxel() as u32)
            }));
        };
        rayon::join(find_voxels, label_voxels);
    }
}

//! What comes of a scan.

use std::time::{Duration, Instant};

use crate::model::Class;
#[cfg(doc)]
use crate::{Segmenter, cloud::UNLABELLED};

const UNLABELLED_COLOR: [u8; 3] = [128; 3];

/// One class and probability for each point of a cloud, in its order.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Labels {
    /// Indices into [`Segmenter::classes`], or [`UNLABELLED`] for a missing return, a point out of
    /// range, or one below `min_probability`.
    pub classes: Vec<u8>,
    /// The softmax of each point's likeliest class, or 0 where the network did not see it.
    pub probabilities: Vec<f32>,
    /// Where the time went.
    pub timing: Timing,
}

impl Labels {
    /// Each point's colour; grey where it has no class.
    pub fn colors(&self, classes: &[Class]) -> impl ExactSizeIterator<Item = [u8; 3]> {
        self.classes.iter().map(|&class| {
            classes.get(usize::from(class)).map_or(UNLABELLED_COLOR, |class| class.color)
        })
    }
}

/// What one scan cost.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Timing {
    /// From the cloud in memory to its labels in memory.
    pub total: Duration,
    /// `prepare`, `quantize`, `maps`, `network` and `classify`, and then whatever else was done.
    /// On a GPU, copies are only in the total.
    pub stages: Vec<(&'static str, Duration)>,
    /// The number of voxels at stride 1, 2, 4 and so on.
    pub voxels: Vec<usize>,
}

impl Timing {
    /// Does `work` as a stage.
    pub(crate) fn stage<T>(&mut self, name: &'static str, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        self.stages.push((name, began.elapsed()));
        result
    }

    /// A stage's, or the total, by its name.
    #[doc(hidden)]
    pub fn of(&self, name: &str) -> Option<Duration> {
        self.with_total().find(|(stage, _)| *stage == name).map(|(_, time)| time)
    }

    /// The stages, and then `total`.
    pub fn with_total(&self) -> impl Iterator<Item = (&'static str, Duration)> {
        self.stages.iter().copied().chain([("total", self.total)])
    }
}

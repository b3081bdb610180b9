//! Measures how long each stage of the pipeline takes.

use std::time::{Duration, Instant};

/// The processing times and voxel counts of one frame.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Timing {
    /// The time from having the clouds in memory to having their results in memory.
    pub total: Duration,
    /// The time of each stage: `prepare`, `quantize`, `maps`, `network` and `classify`, followed by
    /// any later stage that ran. On a GPU, `maps` and `network` overlap, and the time for copies is
    /// counted only in the total.
    pub stages: Vec<(&'static str, Duration)>,
    /// The number of voxels at stride 1, 2, 4 and so on.
    pub voxels: Vec<usize>,
}

impl Timing {
    /// Records a stage that ran from `began` until now, and sets `began` to now for the next stage.
    pub(crate) fn lap(&mut self, name: &'static str, began: &mut Instant) {
        let now = Instant::now();
        self.stages.push((name, now - std::mem::replace(began, now)));
    }

    /// The time of each stage, followed by `total`.
    pub fn with_total(&self) -> impl Iterator<Item = (&'static str, Duration)> {
        self.stages.iter().copied().chain([("total", self.total)])
    }
}

/// Converts to milliseconds, rounded down to a whole microsecond.
pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

/// Percentiles of a set of durations, in milliseconds, by the nearest-rank method.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub struct Percentiles {
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The longest duration.
    pub max: f64,
}

impl Percentiles {
    /// Returns `None` if there are no samples.
    pub fn of(samples: impl IntoIterator<Item = Duration>) -> Option<Self> {
        let mut sorted: Vec<_> = samples.into_iter().collect();
        sorted.sort_unstable();
        let rank =
            |percent: usize| milliseconds(sorted[(sorted.len() * percent).div_ceil(100) - 1]);
        (!sorted.is_empty()).then(|| Self { p50: rank(50), p99: rank(99), max: rank(100) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let percentiles = Percentiles::of((1..=200).rev().map(Duration::from_millis));
        assert_eq!(percentiles, Some(Percentiles { p50: 100.0, p99: 198.0, max: 200.0 }));
        assert_eq!(Percentiles::of([]), None);
    }
}

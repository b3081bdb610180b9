//! Where the time goes.

use std::time::{Duration, Instant};

/// What one frame cost.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Timing {
    /// From the clouds in memory to their results in memory.
    pub total: Duration,
    /// `prepare`, `quantize`, `maps`, `network` and `classify`, and then any later stage that ran.
    /// On a GPU, `maps` and `network` overlap, and copies are only in the total.
    pub stages: Vec<(&'static str, Duration)>,
    /// The number of voxels at stride 1, 2, 4 and so on.
    pub voxels: Vec<usize>,
}

impl Timing {
    /// Ends a stage that `began` then. The next one begins now.
    pub(crate) fn lap(&mut self, name: &'static str, began: &mut Instant) {
        let now = Instant::now();
        self.stages.push((name, now - std::mem::replace(began, now)));
    }

    /// The stages, and then `total`.
    pub fn with_total(&self) -> impl Iterator<Item = (&'static str, Duration)> {
        self.stages.iter().copied().chain([("total", self.total)])
    }
}

/// To the microsecond.
pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

/// A summary of some durations, in milliseconds, by the nearest-rank method.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub struct Percentiles {
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The longest.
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

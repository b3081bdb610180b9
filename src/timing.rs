//! Durations as figures.

use std::time::Duration;

/// To the microsecond.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

/// In milliseconds, by nearest rank.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Percentiles {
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

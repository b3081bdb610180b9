//! Counts events, both in total and over the last few seconds.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// The time window for rates and warnings.
pub const RECENT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Counter {
    pub total: u64,
    /// The times of the recent events. The last event is kept however old it is.
    recent: VecDeque<Instant>,
}

impl Counter {
    pub fn add(&mut self, count: usize) {
        let now = Instant::now();
        self.total += count as u64;
        self.recent.extend(std::iter::repeat_n(now, count));
        let old = self.recent.partition_point(|&time| now - time > RECENT);
        self.recent.drain(..old.min(self.recent.len().saturating_sub(1)));
    }

    pub fn within(&self, span: Duration) -> bool {
        self.recent.back().is_some_and(|last| last.elapsed() <= span)
    }

    pub fn lately(&self) -> usize {
        self.recent.iter().filter(|time| time.elapsed() <= RECENT).count()
    }

    /// The recent rate of events, or 0 if there has been none for the time `silence`.
    pub fn hertz(&self, silence: Duration) -> f64 {
        match (self.recent.front(), self.recent.back()) {
            (Some(&first), Some(&last)) if last > first && self.within(silence) => {
                (self.recent.len() - 1) as f64 / (last - first).as_secs_f64()
            }
            _ => 0.0,
        }
    }
}

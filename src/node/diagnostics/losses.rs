//! Estimates how many scans never arrived, from gaps between the stamps of those that did.

use std::{collections::VecDeque, time::Duration};

const STEPS_KEPT: usize = 100;
const MIN_STEPS: usize = 4;
/// The largest jitter of the stamps, in scan periods. A source with more jitter is not a real
/// lidar, and its losses cannot be estimated.
const MAX_JITTER: f64 = 0.1;
/// The relative error of the estimated period. It adds up over a long gap.
const PERIOD_ERROR: f64 = 0.025;
/// The longest gap that counts as lost scans, in periods. A longer gap means that the driver
/// paused.
const LONGEST_GAP: f64 = 50.0;
/// Losses are irregular, so this many equal steps in a row mean that the driver has a new rate.
const STEPS_OF_A_NEW_RATE: usize = 5;

#[derive(Default)]
pub struct Losses {
    last: Option<Duration>,
    /// The recent intervals between stamps, in seconds.
    steps: VecDeque<f64>,
    /// Missing scans that are not counted yet, because they may be due to a new rate.
    undecided: usize,
}

impl Losses {
    /// Takes the stamp of a new scan, and returns how many more scans are now known to be lost.
    pub fn before(&mut self, stamp: Duration) -> usize {
        // Time jumps back when a bag loops.
        let step = self.last.replace(stamp).and_then(|last| stamp.checked_sub(last));
        let Some(step) = step.filter(|step| !step.is_zero()) else { return 0 };
        if self.steps.len() == STEPS_KEPT {
            self.steps.pop_front();
        }
        self.steps.push_back(step.as_secs_f64());
        let periods = self.period().map_or(1.0, |period| (step.as_secs_f64() / period).round());
        let is_alike = |other: &&f64| (*other / step.as_secs_f64() - 1.0).abs() < MAX_JITTER;
        let run = self.steps.iter().rev().take_while(is_alike).count();
        let missing = if periods > LONGEST_GAP { 0 } else { (periods as usize).saturating_sub(1) };
        // Repeated equal gaps count as losses only if they stop too soon to be a new rate.
        if run >= STEPS_OF_A_NEW_RATE && missing > 0 {
            self.steps.drain(..self.steps.len() - run);
            self.undecided = 0;
            0
        } else if run > 1 && missing > 0 {
            self.undecided += missing;
            0
        } else {
            missing + std::mem::take(&mut self.undecided)
        }
    }

    /// The scan period: the median of the shortest steps, if most steps are whole multiples of it.
    /// This works even when most scans are lost.
    fn period(&self) -> Option<f64> {
        let mut steps = Vec::from(self.steps.clone());
        steps.sort_unstable_by(f64::total_cmp);
        let short = *steps.get(steps.len() / 20).filter(|_| steps.len() >= MIN_STEPS)?;
        let period = steps[steps.partition_point(|&step| step < 1.5 * short) / 2];
        let is_whole = |step: &&f64| {
            let periods = *step / period;
            (periods - periods.round()).abs() < MAX_JITTER + PERIOD_ERROR * periods
        };
        (4 * steps.iter().filter(is_whole).count() >= 3 * steps.len()).then_some(period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(milliseconds: impl IntoIterator<Item = u64>) -> usize {
        let mut losses = Losses::default();
        milliseconds.into_iter().map(|stamp| losses.before(Duration::from_millis(stamp))).sum()
    }

    #[test]
    fn gaps_in_a_steady_stream_are_lost_scans() {
        let stamp = |scan: u64| scan * 100 + scan * 7 % 5;
        assert_eq!(lost((0..100).map(stamp)), 0);
        assert_eq!(lost((0..100).filter(|scan| ![20, 50, 51].contains(scan)).map(stamp)), 3);
        let few = (0..=200).filter(|scan| *scan < 5 || [0, 1, 7].contains(&(scan % 20)));
        assert_eq!(lost(few.clone().map(stamp)), 201 - few.count());
    }

    #[test]
    fn a_driver_that_restarts_at_a_lower_rate_loses_only_the_gap() {
        assert_eq!(
            lost((0..=100).map(|scan| scan * 50).chain((51..150).map(|scan| scan * 100))),
            1
        );
    }

    #[test]
    fn a_loop_a_pause_and_an_unsteady_source_are_not() {
        assert_eq!(lost((0..60).map(|scan| scan % 20 * 100)), 0);
        assert_eq!(lost((0..20).chain(500..520).map(|scan| scan * 100)), 0);
        assert_eq!(lost([0, 100, 340, 490, 660, 1000, 1130, 1400, 1560]), 0);
    }
}

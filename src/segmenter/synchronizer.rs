//! Gathers the scans that several lidars took at one moment, alike live and offline.
#![allow(missing_docs)] // Public only for the two programs.

use std::{mem, time::Duration};

/// A sensor that was not heard while this many groups formed is no longer waited for.
const MISSES_OF_THE_DEAD: u32 = 3;
/// In windows. Two scans whose stamps are one window apart arrive that far apart, plus jitter.
const LONGEST_WAIT: u32 = 2;

/// At most one scan of each input, in the inputs' order.
pub type Group<T> = Vec<(usize, T)>;

/// `now` may be on any clock: the wall's, or a bag's.
pub struct Synchronizer<T> {
    window: Duration,
    open: Group<T>,
    /// The lowest and highest stamp in the open group.
    stamps: [Duration; 2],
    opened: Duration,
    misses: Vec<u32>,
}

impl<T> Synchronizer<T> {
    pub fn new(inputs: usize, window_ms: f64) -> Self {
        let (open, stamps, opened) = Default::default();
        let mut own =
            Self { window: Duration::ZERO, open, stamps, opened, misses: vec![0; inputs] };
        own.set_window(window_ms);
        own
    }

    pub fn set_window(&mut self, window_ms: f64) {
        self.window = Duration::from_secs_f64(window_ms / 1e3);
    }

    /// Returns the groups that are complete, or that nothing more can join.
    pub fn push(&mut self, input: usize, stamp: Duration, now: Duration, scan: T) -> Vec<Group<T>> {
        let mut ready = Vec::from_iter(self.expire(now));
        if self.holds(input) || self.stamps.iter().any(|own| own.abs_diff(stamp) > self.window) {
            ready.extend(self.close());
        }
        if self.open.is_empty() {
            (self.stamps, self.opened) = ([stamp; 2], now);
        }
        self.stamps = [self.stamps[0].min(stamp), self.stamps[1].max(stamp)];
        self.open.push((input, scan));
        self.misses[input] = 0;
        let is_awaited =
            |input: usize| !self.holds(input) && self.misses[input] < MISSES_OF_THE_DEAD;
        if !(0..self.misses.len()).any(is_awaited) {
            ready.extend(self.close());
        }
        ready
    }

    /// When the open group will have waited long enough.
    pub fn deadline(&self) -> Option<Duration> {
        (!self.open.is_empty()).then(|| self.opened + LONGEST_WAIT * self.window)
    }

    pub fn expire(&mut self, now: Duration) -> Option<Group<T>> {
        if now > self.deadline()? { self.close() } else { None }
    }

    /// Ends the open group, if there is one.
    pub fn close(&mut self) -> Option<Group<T>> {
        self.deadline()?;
        for input in 0..self.misses.len() {
            self.misses[input] = self.misses[input].saturating_add((!self.holds(input)).into());
        }
        // The order of arrival must not reach the labels.
        self.open.sort_by_key(|(input, _)| *input);
        Some(mem::take(&mut self.open))
    }

    fn holds(&self, input: usize) -> bool {
        self.open.iter().any(|(own, _)| *own == input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Scans are an input, a stamp and a time of arrival, in ms. Groups are the time at which each
    /// was ready, and its stamps.
    fn groups(inputs: usize, scans: &[(usize, u64, u64)]) -> Vec<(u64, Vec<u64>)> {
        let (mut synchronizer, mut groups) = (Synchronizer::new(inputs, 50.0), Vec::new());
        for now in 0..2000 {
            let time = Duration::from_millis;
            let mut ready = Vec::from_iter(synchronizer.expire(time(now)));
            for &(input, stamp, _) in scans.iter().filter(|scan| scan.2 == now) {
                ready.extend(synchronizer.push(input, time(stamp), time(now), stamp));
            }
            groups
                .extend(ready.iter().map(|group| (now, group.iter().map(|scan| scan.1).collect())));
        }
        groups
    }

    #[test]
    fn one_sensor_never_waits() {
        assert_eq!(groups(1, &[(0, 7, 10), (0, 7, 11)]), [(10, vec![7]), (11, vec![7])]);
    }

    #[test]
    fn sensors_out_of_phase_find_their_nearest_scans() {
        let scans = [(0, 0, 0), (1, 70, 70), (0, 100, 100), (1, 170, 170), (0, 200, 200)];
        assert_eq!(groups(2, &scans), [(70, vec![0]), (100, vec![100, 70]), (200, vec![200, 170])]);
    }

    #[test]
    fn a_dead_sensor_is_given_up_and_taken_back() {
        let mut scans: Vec<_> = (0..7).map(|scan| (0, scan * 200, scan * 200)).collect();
        scans.extend([(1, 1000, 1005), (1, 1200, 1205)]);
        let ready: Vec<_> =
            groups(2, &scans).iter().map(|(now, stamps)| (*now, stamps.len())).collect();
        assert_eq!(
            ready,
            [(101, 1), (301, 1), (501, 1), (600, 1), (800, 1), (1000, 1), (1106, 1), (1205, 2)]
        );
    }

    #[test]
    fn no_two_stamps_of_a_group_are_farther_apart_than_the_window() {
        let scans = [(0, 40, 0), (1, 0, 1), (2, 80, 2)];
        assert_eq!(groups(3, &scans), [(2, vec![40, 0]), (103, vec![80])]);
    }
}

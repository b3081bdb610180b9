//! Groups the scans that several lidars took at about the same time.

use std::{collections::VecDeque, mem, time::Duration};

/// A lidar that has missed this many scans in a row is not waited for.
const MAX_MISSES: u32 = 3;
/// The limit for a lidar that has sent only one scan, whose rate is not known yet.
const MAX_MISSES_AT_START: u32 = 10;
/// A group waits for this many windows. One window is too short, because scans that are stamped a
/// window apart arrive a window apart plus jitter.
const MAX_WAIT_WINDOWS: u32 = 2;
/// A lidar counts as alive if it has sent a scan within this time.
const MAX_SILENCE: Duration = Duration::from_secs(2);
const PERIODS_KEPT: usize = 4;

/// At most one scan of each input, in the inputs' order.
pub type Group<T> = Vec<(usize, T)>;

#[derive(Default, Clone)]
struct Lidar {
    /// The lidar's last stamp, and the time at which that scan arrived.
    last: Option<(Duration, Duration)>,
    /// The most recent intervals between the lidar's stamps.
    steps: VecDeque<Duration>,
    /// The number of consecutive groups that had no scan of this lidar.
    misses: u32,
    /// The number of this lidar's consecutive scans whose group lacked another lidar that is alive.
    incomplete: u32,
}

impl Lidar {
    /// The lidar's period: its shortest recent gap between stamps, since some scans get lost.
    fn period(&self) -> Option<Duration> {
        self.steps.iter().copied().min()
    }

    fn is_alive(&self, now: Duration) -> bool {
        self.last.is_some_and(|(_, arrived)| now.saturating_sub(arrived) <= MAX_SILENCE)
    }

    fn receive(&mut self, stamp: Duration, now: Duration) {
        let step = self.last.replace((stamp, now)).and_then(|(last, _)| stamp.checked_sub(last));
        self.steps.extend(step.filter(|step| !step.is_zero()));
        self.steps.drain(..self.steps.len().saturating_sub(PERIODS_KEPT));
        self.misses = 0;
    }

    /// Whether one of the lidar's next scans is expected within `reach` of `stamp`.
    fn is_due(&self, stamp: Duration, reach: Duration) -> bool {
        match (self.last, self.period()) {
            (None, _) => self.misses < MAX_MISSES,
            (Some(_), None) => self.misses < MAX_MISSES_AT_START,
            (Some((last, _)), Some(period)) => {
                (1..=MAX_MISSES).any(|scans| (last + period * scans).abs_diff(stamp) <= reach)
            }
        }
    }
}

/// Collects scans into groups. The arguments called `now` may be on any clock, such as the wall
/// clock or a bag's time.
pub struct Synchronizer<T> {
    pub window: Duration,
    open: Group<T>,
    /// The lowest and highest stamp in the open group.
    stamps: [Duration; 2],
    opened: Duration,
    now: Duration,
    lidars: Vec<Lidar>,
}

impl<T> Synchronizer<T> {
    pub fn new(inputs: usize, window: Duration) -> Self {
        let (open, stamps, opened, now) = Default::default();
        Self { window, open, stamps, opened, now, lidars: vec![Lidar::default(); inputs] }
    }

    /// Adds a scan. Returns the groups that are complete, or that no further scan can join.
    pub fn push(&mut self, input: usize, stamp: Duration, now: Duration, scan: T) -> Vec<Group<T>> {
        let mut ready = Vec::from_iter(self.expire(now));
        if self.holds(input) || self.stamps.iter().any(|end| end.abs_diff(stamp) > self.window) {
            ready.extend(self.close());
        }
        self.lidars[input].receive(stamp, now);
        if self.open.is_empty() {
            self.stamps = [stamp; 2];
            self.opened = now;
        }
        self.stamps = [self.stamps[0].min(stamp), self.stamps[1].max(stamp)];
        self.open.push((input, scan));
        // A slow lidar's scan is grouped with the fast lidar's scan that is nearest to it in time.
        let periods = self.open.iter().filter_map(|(input, _)| self.lidars[*input].period());
        let reach = periods.map(|period| period.mul_f32(0.6)).fold(self.window, Duration::min);
        let is_awaited =
            |input: usize| !self.holds(input) && self.lidars[input].is_due(self.stamps[0], reach);
        if !(0..self.lidars.len()).any(is_awaited) {
            ready.extend(self.close());
        }
        ready
    }

    /// The time at which the open group stops waiting, or `None` if no group is open.
    pub fn deadline(&self) -> Option<Duration> {
        (!self.open.is_empty()).then(|| self.opened + MAX_WAIT_WINDOWS * self.window)
    }

    pub fn expire(&mut self, now: Duration) -> Option<Group<T>> {
        self.now = now;
        if now > self.deadline()? { self.close() } else { None }
    }

    /// Ends the open group, if there is one.
    pub fn close(&mut self) -> Option<Group<T>> {
        self.deadline()?;
        let is_held: Vec<_> = (0..self.lidars.len()).map(|input| self.holds(input)).collect();
        let lacks_one = self
            .lidars
            .iter()
            .zip(&is_held)
            .any(|(lidar, is_held)| !is_held && lidar.is_alive(self.now));
        for (lidar, is_held) in self.lidars.iter_mut().zip(is_held) {
            match (is_held, lacks_one) {
                (false, _) => lidar.misses = lidar.misses.saturating_add(1),
                (true, true) => lidar.incomplete = lidar.incomplete.saturating_add(1),
                (true, false) => lidar.incomplete = 0,
            }
        }
        // The labels must not depend on the order of arrival.
        self.open.sort_by_key(|(input, _)| *input);
        Some(mem::take(&mut self.open))
    }

    /// If the groups keep being incomplete, this returns the two inputs whose stamps are farthest
    /// apart, and that difference. A fast lidar's groups often lack a slower lidar, so the groups
    /// of every lidar must be incomplete.
    pub fn disagreement(&self) -> Option<([usize; 2], Duration)> {
        let alive = || self.lidars.iter().enumerate().filter(|(_, lidar)| lidar.is_alive(self.now));
        let stamps = || alive().filter_map(|(input, lidar)| Some((lidar.last?.0, input)));
        let (earliest, latest) = stamps().min().zip(stamps().max())?;
        if earliest != latest && alive().all(|(_, lidar)| lidar.incomplete >= 2) {
            Some(([earliest.1, latest.1], latest.0 - earliest.0))
        } else {
            None
        }
    }

    fn holds(&self, input: usize) -> bool {
        self.open.iter().any(|(held, _)| *held == input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each scan is an input, a stamp and a time of arrival, in ms. Returns each group as the time
    /// at which it was ready, and its stamps.
    fn groups(inputs: usize, scans: &[(usize, u64, u64)]) -> Vec<(u64, Vec<u64>)> {
        let mut synchronizer = Synchronizer::new(inputs, Duration::from_millis(50));
        let mut groups = Vec::new();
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
            [(101, 1), (301, 1), (501, 1), (600, 1), (800, 1), (1000, 1), (1005, 1), (1205, 2)]
        );
    }

    /// The scans of two lidars. Lidar 0 has a period of `fast` ms. Lidar 1 has a period of `slow`
    /// ms, and starts `lag` ms later.
    fn two_rates(fast: u64, slow: u64, lag: u64) -> Vec<(usize, u64, u64)> {
        let scans = |input, period, lag| {
            (lag..1800).step_by(period as usize).map(move |at| (input, at, at))
        };
        scans(0, fast, 0).chain(scans(1, slow, lag)).collect()
    }

    #[test]
    fn each_scan_of_a_slower_lidar_is_fused_and_the_faster_one_is_not_held_up() {
        for (fast, slow, lag) in [(100, 400, 4), (50, 100, 4), (50, 100, 46), (100, 200, 0)] {
            let groups = groups(2, &two_rates(fast, slow, lag));
            assert_eq!(
                groups.iter().filter(|(_, stamps)| stamps.len() == 2).count() as u64,
                (1800 - lag).div_ceil(slow)
            );
            let settled = groups.iter().filter(|(_, stamps)| stamps[0] > 2 * slow);
            assert!(
                settled.into_iter().all(|(now, stamps)| now - stamps[0] <= 4),
                "{fast} and {slow}"
            );
        }
    }

    #[test]
    fn no_two_stamps_of_a_group_are_farther_apart_than_the_window() {
        let scans = [(0, 40, 0), (1, 0, 1), (2, 80, 2)];
        assert_eq!(groups(3, &scans), [(2, vec![40, 0]), (103, vec![80])]);
    }
}

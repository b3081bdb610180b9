//! Some drivers publish a sweep as several wedges. This module joins the wedges into one cloud.

use std::time::Duration;

use crate::{
    cloud::{Cloud, PointTimes, StampedCloud, is_return},
    frame::azimuth_sector,
};

/// One bit for each of 64 azimuth sectors, which is set if the sector has returns.
type Coverage = u64;

/// A cloud that covers more sectors than this is a whole sweep.
const MAX_WEDGE_DIRECTIONS: u32 = 40;
/// The halves of a sweep at 5 Hz are this far apart, with some jitter.
const MAX_WEDGE_PERIOD: Duration = Duration::from_millis(110);
const MAX_SWEEP_PERIOD: Duration = Duration::from_millis(220);
const MAX_WEDGES: usize = 128;
const SAMPLES: usize = 500;

/// Assembles the clouds of one lidar. Whole sweeps pass through at once, unchanged.
#[derive(Default)]
pub(super) struct WedgeAssembler {
    previous: Option<(Duration, Coverage)>,
    wedges: Vec<StampedCloud>,
    covered: Coverage,
}

impl WedgeAssembler {
    /// Returns the sweeps that are now complete.
    pub fn push(&mut self, message: StampedCloud) -> Vec<StampedCloud> {
        let (stamp, coverage) = (message.header.time(), coverage_of(&message.cloud));
        let is_wedge = self.previous.replace((stamp, coverage)).is_some_and(|(before, covered)| {
            let has_moved_on = match coverage.min(covered) {
                0 => !self.wedges.is_empty(),
                _ => !overlaps(coverage, covered),
            };
            has_moved_on
                && coverage.count_ones().max(covered.count_ones()) <= MAX_WEDGE_DIRECTIONS
                && before < stamp
                && stamp - before <= MAX_WEDGE_PERIOD
        });
        let continues = self.wedges.first().is_some_and(|first| {
            is_wedge
                && !overlaps(coverage, self.covered)
                && stamp.abs_diff(first.header.time()) < MAX_SWEEP_PERIOD
                && first.can_be_joined_with(&message)
        });
        let mut sweeps = if continues { Vec::new() } else { self.flush() };
        self.wedges.push(message);
        self.covered |= coverage;
        if !is_wedge || self.covered == Coverage::MAX || self.wedges.len() == MAX_WEDGES {
            sweeps.extend(self.flush());
        }
        sweeps
    }

    /// Returns the wedges that are held, joined into one cloud. If that cloud would be too large,
    /// they are returned separately.
    pub fn flush(&mut self) -> Vec<StampedCloud> {
        self.covered = 0;
        let wedges = std::mem::take(&mut self.wedges);
        join(&wedges).map_or(wedges, |sweep| vec![sweep])
    }
}

fn overlaps(a: Coverage, b: Coverage) -> bool {
    2 * (a & b).count_ones() > a.count_ones().min(b.count_ones())
}

fn coverage_of(cloud: &Cloud) -> Coverage {
    let reader = cloud.layout().position_reader();
    let records = cloud.records().step_by((cloud.len() / SAMPLES) | 1);
    let returns = records.map(|record| reader.position(record)).filter(|&at| is_return(at));
    returns.fold(0, |bits, [x, y, _]| bits | 1 << azimuth_sector(x, y, Coverage::BITS as usize))
}

/// Joins two or more clouds. The result has the first cloud's stamp, and its field `time` holds
/// each point's seconds since that stamp.
pub(super) fn join(wedges: &[StampedCloud]) -> Option<StampedCloud> {
    let [first, .., last] = wedges else { return None };
    let since_first =
        |wedge: &StampedCloud| (wedge.header.time() - first.header.time()).as_secs_f32();
    let period = since_first(last) / (wedges.len() - 1) as f32;
    let mut seconds = Vec::new();
    for wedge in wedges {
        let times = PointTimes::of(wedge);
        let within = |record| {
            times.map_or(period / 2.0, |it| it.start as f32 + it.span as f32 * it.share(record))
        };
        seconds.extend(wedge.cloud.records().map(|record| since_first(wedge) + within(record)));
    }
    let cloud = Cloud::joined(wedges.iter().map(|wedge| &wedge.cloud), &seconds).ok()?;
    Some(StampedCloud { header: first.header.clone(), is_dense: false, cloud })
}

//! Joins *twins*: clouds that several lidars take at the same time, and that one driver sends on
//! one topic.

use std::{mem, time::Duration};

use super::wedges::join;
use crate::cloud::{PointTimes, StampedCloud};

/// The stamps of twins are at most this far apart, and at most half a sweep apart.
const MAX_STAMP_GAP_S: f64 = 0.01;
/// The limit on the gap for clouds whose points have no times.
const UNTIMED_STAMP_GAP_S: f64 = 0.0005;
const MAX_TWINS: usize = 8;

/// Collects twins into sets. A cloud waits for twins only if both of the last two sets had more
/// clouds than the current set has so far.
#[derive(Default)]
pub struct TwinJoiner {
    /// The first cloud of the current set.
    first: Option<StampedCloud>,
    held: Vec<StampedCloud>,
    /// The number of clouds in the current set.
    count: usize,
    /// The numbers of clouds in the two sets before the current set, the later set first.
    earlier_counts: [usize; 2],
}

impl TwinJoiner {
    /// Adds a cloud, and returns the clouds that are complete.
    pub fn push(&mut self, message: StampedCloud) -> Vec<StampedCloud> {
        let mut whole = Vec::new();
        if self.first.as_ref().is_some_and(|first| are_twins(first, &message)) {
            self.count = self.count.saturating_add(1);
        } else {
            whole = self.flush();
            self.first = Some(message.clone());
            self.earlier_counts = [self.count, self.earlier_counts[0]];
            self.count = 1;
        }
        self.held.push(message);
        let expected = self.earlier_counts[0].min(self.earlier_counts[1]);
        if self.count >= expected || expected > MAX_TWINS {
            whole.extend(self.flush());
        }
        whole
    }

    pub fn flush(&mut self) -> Vec<StampedCloud> {
        let mut held = mem::take(&mut self.held);
        held.sort_by_key(|message| message.header.time());
        join(&held).map_or(held, |joined| vec![joined])
    }
}

/// Two clouds that overlap in time must be from different lidars, because one lidar cannot take two
/// sweeps at once. A repeated copy of the same cloud is not a twin.
fn are_twins(first: &StampedCloud, other: &StampedCloud) -> bool {
    let gap = first.header.time().abs_diff(other.header.time()).as_secs_f64();
    if gap > MAX_STAMP_GAP_S || first.header.time() == Duration::ZERO {
        return false;
    }
    let overlap = PointTimes::of(first).map(|times| times.span / 2.0);
    let is_at_once = match overlap {
        Some(overlap) => gap <= overlap,
        // The wedges of one sweep also have close stamps, but their stamps always increase.
        None => gap <= UNTIMED_STAMP_GAP_S && other.header.time() <= first.header.time(),
    };
    is_at_once && first.can_be_joined_with(other) && first.cloud.data() != other.cloud.data()
}

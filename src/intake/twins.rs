//! Joins the clouds that several lidars take at once, and that one driver sends on one topic.

use std::{mem, time::Duration};

use super::wedges::join;
use crate::cloud::{PointTimes, StampedCloud};

/// The stamps of twins are at most this far apart, and at most half of a sweep.
const MAX_STAMP_GAP_S: f64 = 0.01;
/// For clouds that have no time for each point.
const UNTIMED_STAMP_GAP_S: f64 = 0.0005;
const MAX_TWINS: usize = 8;

/// A cloud waits for its twins only if the last two sets both had as many.
#[derive(Default)]
pub struct TwinJoiner {
    /// The first of the current set.
    first: Option<StampedCloud>,
    held: Vec<StampedCloud>,
    /// Of the current set, and of the two before it.
    counts: [usize; 3],
}

impl TwinJoiner {
    /// Returns the clouds that are now whole.
    pub fn push(&mut self, message: StampedCloud) -> Vec<StampedCloud> {
        let mut whole = Vec::new();
        if self.first.as_ref().is_some_and(|first| are_twins(first, &message)) {
            self.counts[0] = self.counts[0].saturating_add(1);
        } else {
            whole = self.flush();
            self.first = Some(message.clone());
            self.counts = [1, self.counts[0], self.counts[1]];
        }
        self.held.push(message);
        let expected = self.counts[1].min(self.counts[2]);
        if self.counts[0] >= expected || expected > MAX_TWINS {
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

/// One lidar cannot take two sweeps at once. A cloud that is merely sent again is no twin.
fn are_twins(first: &StampedCloud, other: &StampedCloud) -> bool {
    let gap = first.header.time().abs_diff(other.header.time()).as_secs_f64();
    if gap > MAX_STAMP_GAP_S || first.header.time() == Duration::ZERO {
        return false;
    }
    let [ours, theirs] = [first, other].map(|it| it.cloud.layout());
    let overlap = PointTimes::of(first).map(|times| times.span / 2.0);
    let is_at_once = match overlap {
        Some(overlap) => gap <= overlap,
        // Wedges follow each other closely too, but never step back.
        None => gap <= UNTIMED_STAMP_GAP_S && other.header.time() <= first.header.time(),
    };
    is_at_once
        && first.header.frame_id == other.header.frame_id
        && (&ours.fields, ours.point_step) == (&theirs.fields, theirs.point_step)
        && first.cloud.data() != other.cloud.data()
}

//! The frames just before a selected one. They are run too, so that it gets the map, the tracks and
//! the steady labels that the robot would have had.

use std::{collections::VecDeque, time::Duration};

use crate::frame::Frame;

/// Ground that has not been seen for this long is unknown, so little that is older counts.
const LENGTH: Duration = Duration::from_secs(4);
/// Sparse returns are judged by so many scans, however slow the lidar is.
const MIN_FRAMES: usize = 10;

#[derive(Default)]
pub struct RunUp(VecDeque<Frame>);

impl RunUp {
    /// Removes and returns the frames that are of no use to `next`, or to any after it.
    pub fn outdated_by(&mut self, next: &Frame) -> Vec<Frame> {
        let is_old = |frame: &&Frame| frame.arrived() + LENGTH < next.arrived();
        let old = self.0.iter().take_while(is_old).count();
        let count = if next.is_restart {
            self.0.len()
        } else {
            old.min(self.0.len().saturating_sub(MIN_FRAMES))
        };
        self.0.drain(..count).collect()
    }

    pub fn push(&mut self, frame: Frame) {
        self.0.push_back(frame);
    }

    pub fn take(&mut self) -> VecDeque<Frame> {
        std::mem::take(&mut self.0)
    }
}

//! The run-up: the frames just before a selected frame. They are processed too, so that the
//! selected frame gets the same map, tracks and smoothed labels as on the robot.

use std::{collections::VecDeque, time::Duration};

use crate::frame::Frame;

/// The length of the run-up. Ground that has not been seen for this long becomes unknown, so older
/// frames have little effect.
const LENGTH: Duration = Duration::from_secs(4);
/// The map judges sparse returns over this many scans, so a slow lidar needs at least this many
/// too.
const MIN_FRAMES: usize = 10;

#[derive(Default)]
pub struct RunUp(VecDeque<Frame>);

impl RunUp {
    /// Removes and returns the frames that are too old to affect `next` or any later frame.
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

//! Diagnostic messages.

use anyhow::Result;
use serde::Serialize;

use super::{encode::cdr, messages::StampedArray};
use crate::{
    cloud::Header,
    timing::{Timing, milliseconds},
};

/// A `DiagnosticStatus`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Status {
    /// How serious the status is.
    pub level: Level,
    /// The node's name, and the part of the node that this status is about.
    pub name: String,
    /// The status in words.
    pub message: String,
    /// The processor that runs the network.
    pub hardware_id: String,
    /// Keys and their values.
    pub values: Vec<(String, String)>,
}

/// The level of a [`Status`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "u8")]
pub enum Level {
    /// All is well.
    Ok,
    /// The outputs may be worse than usual.
    Warn,
    /// There are no valid outputs.
    Error,
}

impl From<Level> for u8 {
    fn from(level: Level) -> Self {
        level as u8
    }
}

impl Status {
    /// An OK status with no values. `node` is the node's full name, which tells robots apart.
    pub fn new(node: &str, task: &str, device: &str, message: String) -> Self {
        let (name, hardware_id) = match node.rsplit_once('/') {
            Some(("", name)) => (name, device.into()),
            _ => (node, format!("{device} ({node})")),
        };
        Self {
            level: Level::Ok,
            name: format!("{name}: {task}"),
            message,
            hardware_id,
            values: Vec::new(),
        }
    }

    /// The status that `~/debug/timing` publishes for one scan.
    pub fn of_timing(node: &str, device: &str, timing: &Timing) -> Self {
        let times = timing
            .with_total()
            .map(|(stage, time)| (format!("{stage}_ms"), milliseconds(time).to_string()));
        let voxels = timing.voxels.iter().zip(0..);
        let voxels = voxels
            .map(|(count, level)| (format!("voxels_stride_{}", 1 << level), count.to_string()));
        let message = format!("{:.1} ms", milliseconds(timing.total));
        Self { values: times.chain(voxels).collect(), ..Self::new(node, "timing", device, message) }
    }
}

/// Encodes a `DiagnosticArray`.
pub fn encode_statuses(header: &Header, statuses: &[Status]) -> Result<Vec<u8>> {
    cdr(&StampedArray { header, items: statuses }, 0)
}

//! A labelled frame, as it is passed to the map and the tracker.

use std::{sync::Arc, time::Duration};

use super::{Outputs, Results, Settings};
use crate::{
    frame::{Motion, Points},
    network::Semantics,
    sparse::Cpu,
};

/// The output of [`Pipeline::label`](super::Pipeline::label), and the input of
/// [`Scene::complete`](super::Scene::complete).
pub struct Labelled {
    pub(super) results: Results,
    pub(super) wanted: Outputs,
    pub(super) settings: Arc<Settings>,
    /// The time at which the frame arrived.
    pub(super) arrived: Duration,
    /// `None` if the scene does not run for this frame.
    pub(super) for_scene: Option<SceneInput>,
}

impl Labelled {
    /// The results so far: the labels and the odometry, but nothing from the map or the tracker.
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// The settings with which the frame was labelled.
    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }
}

pub(super) struct SceneInput {
    pub rows: Arc<Rows>,
    pub motion: Motion,
    pub has_lost_track: bool,
    pub outdated: Outdated,
    pub threads: Cpu,
}

/// The state that the scene must discard before it processes a frame.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outdated {
    #[default]
    Nothing,
    /// The model or the groups of its classes have changed.
    Classes,
    /// The frame does not continue from the earlier ones.
    Everything,
}

/// The large arrays of one frame.
#[derive(Default)]
pub(super) struct Rows {
    pub points: Points,
    pub semantics: Semantics,
}

/// A pool of the arrays of earlier frames, so that later frames need not allocate them.
#[derive(Default)]
pub(super) struct SpareRows(Vec<Arc<Rows>>);

impl SpareRows {
    /// Takes arrays that the scene no longer reads out of the pool, or makes new ones.
    pub fn take(&mut self) -> Rows {
        let free = self.0.iter().position(|rows| Arc::strong_count(rows) == 1);
        free.and_then(|index| Arc::into_inner(self.0.remove(index))).unwrap_or_default()
    }

    /// Puts the arrays back into the pool, and returns a handle for the scene to read.
    pub fn share(&mut self, rows: Rows) -> Arc<Rows> {
        let shared = Arc::new(rows);
        self.0.push(shared.clone());
        shared
    }
}

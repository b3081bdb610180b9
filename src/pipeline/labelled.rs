//! A frame that has its labels, on its way to the scene.

use std::{sync::Arc, time::Duration};

use super::{Outputs, Results, Settings};
use crate::{
    frame::{Motion, Points},
    network::Semantics,
    sparse::Cpu,
};

/// What [`Pipeline::label`](super::Pipeline::label) gives, and
/// [`Scene::complete`](super::Scene::complete) takes.
pub struct Labelled {
    pub(super) results: Results,
    pub(super) wanted: Outputs,
    pub(super) settings: Arc<Settings>,
    /// When its frame arrived.
    pub(super) arrived: Duration,
    /// `None` if the scene is not wanted.
    pub(super) for_scene: Option<SceneInput>,
}

impl Labelled {
    /// With the labels and the odometry, and with nothing of the map or the tracker yet.
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// Those that it was labelled with.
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

/// What the scene must forget before it takes a frame.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outdated {
    #[default]
    Nothing,
    /// There is another model.
    Classes,
    /// The frame has nothing to do with the earlier ones.
    Everything,
}

/// The large arrays of one frame.
#[derive(Default)]
pub(super) struct Rows {
    pub points: Points,
    pub semantics: Semantics,
}

/// Keeps the arrays of earlier frames, so that a warm frame allocates none.
#[derive(Default)]
pub(super) struct SpareRows(Vec<Arc<Rows>>);

impl SpareRows {
    /// Arrays that no scene reads any more. They are the caller's alone until it shares them.
    pub fn take(&mut self) -> Rows {
        let free = self.0.iter().position(|rows| Arc::strong_count(rows) == 1);
        free.and_then(|index| Arc::into_inner(self.0.remove(index))).unwrap_or_default()
    }

    pub fn share(&mut self, rows: Rows) -> Arc<Rows> {
        let shared = Arc::new(rows);
        self.0.push(shared.clone());
        shared
    }
}

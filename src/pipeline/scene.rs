//! The second half of a scan's way: the map and the tracker.

#[cfg(test)]
mod tests;

use std::time::Instant;

use crate::{
    config::Config,
    frame::{Motion, Points},
    map::{CostGrid, Map, Occupants, Verdict},
    model::Class,
    network::Probabilities,
    timing::Timing,
    tracking::{Tracker, Tracks},
};

#[derive(Default)]
pub(super) struct Scene {
    map: Map,
    tracker: Tracker,
}

/// What the scene makes of one frame.
pub(super) struct Insight<'a> {
    /// For each point.
    pub probabilities: &'a [Probabilities],
    pub verdicts: Vec<Verdict>,
    /// `None` if the tracker did not run.
    pub tracks: Option<Tracks>,
}

impl Scene {
    /// The tracker runs only if it is given the model's `classes`.
    pub fn update<'a>(
        &mut self,
        points: &Points,
        probabilities: &'a [Probabilities],
        motion: &Motion,
        classes: Option<&[Class]>,
        config: &Config,
        timing: &mut Timing,
    ) -> Insight<'a> {
        let mut began = Instant::now();
        self.map.advance(points.time, motion, config);
        let terrain = self.map.segment(points, probabilities);
        timing.lap("obstacles", &mut began);
        let mut tracks = None;
        if let Some(classes) = classes {
            tracks = Some(self.tracker.update(points, probabilities, &terrain, motion, classes));
            timing.lap("objects", &mut began);
        }
        match &tracks {
            Some(tracks) => self.map.integrate(points, probabilities, &terrain, &tracks.occupants),
            None => self.map.integrate(points, probabilities, &terrain, &Occupants::new(points)),
        }
        timing.lap("occupancy", &mut began);
        Insight { probabilities, verdicts: terrain.verdicts, tracks }
    }

    /// As of the last update. `costs` is by class.
    pub fn grid(&self, costs: &[i8; 256], config: &Config, timing: &mut Timing) -> CostGrid {
        let mut began = Instant::now();
        let grid = self.map.grid(costs, &config.grid);
        timing.lap("grid", &mut began);
        grid
    }

    /// For frames that have nothing to do with the earlier ones.
    pub fn restart(&mut self) {
        self.tracker.clear();
        self.map.restart();
    }

    /// For another model.
    pub fn forget_classes(&mut self) {
        self.tracker.clear();
        self.map.forget_classes();
    }
}

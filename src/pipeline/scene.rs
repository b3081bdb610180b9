//! The second half of a scan's way: the map and the tracker.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use super::{
    Labelled, Output, Outputs, Results, Settings, findings,
    labelled::{Outdated, Rows, SceneInput},
};
use crate::{
    config::{Config, FrameChoice},
    finding::Finding,
    frame::{Motion, Points},
    map::{CostGrid, MAX_GRID_AGE, Map, Occupants, Verdict},
    model::Class,
    network::Probabilities,
    timing::Timing,
    tracking::{Tracker, Tracks},
};

/// The map and the tracker of one [`Pipeline`](super::Pipeline).
#[derive(Default)]
pub struct Scene {
    map: Map,
    tracker: Tracker,
    findings: Vec<Finding>,
    /// The last grid that was given out, and when its frame arrived.
    last_grid: Option<(Duration, CostGrid)>,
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
    /// Adds the obstacles, the objects and the grid to a frame's results, as far as they are wanted.
    pub fn complete(&mut self, labelled: Labelled) -> Results {
        let Labelled { mut results, wanted, settings, arrived, for_scene } = labelled;
        let Some(input) = for_scene else { return results };
        let began = Instant::now();
        input.threads.on_threads(|| self.add_to(&mut results, &input, wanted, &settings));
        if let Some(grid) = &results.grid {
            self.last_grid = Some((arrived, grid.clone()));
        }
        results.timing.total += began.elapsed();
        results
    }

    /// When the last grid expires, on the clock of the arrivals.
    pub fn deadline(&self) -> Option<Duration> {
        self.last_grid.as_ref().map(|(arrived, _)| *arrived + MAX_GRID_AGE)
    }

    /// The last grid with nothing free in it, once no new one has been made for some seconds. A
    /// grid never times out by itself, so this must take its place.
    pub fn expired_grid(&mut self, now: Duration) -> Option<CostGrid> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        self.last_grid.take().map(|(_, grid)| grid.expired())
    }

    fn add_to(
        &mut self,
        results: &mut Results,
        input: &SceneInput,
        wanted: Outputs,
        Settings { config, table, .. }: &Settings,
    ) {
        let (Rows { points, semantics }, timing) = (&*input.rows, &mut results.timing);
        // A map that remembers needs to know what moves.
        let needs_tracks = config.odom_frame != FrameChoice::None
            || wanted.iter().any(|output| output.needs_tracks(config));
        let classes = needs_tracks.then_some(&table.classes[..]);

        let mut began = Instant::now();
        self.forget(input.outdated);
        let probabilities = table.categories.of_points(semantics);
        timing.lap("groups", &mut began);
        let insight = self.update(points, &probabilities, &input.motion, classes, config, timing);
        if !wanted.is_disjoint(Output::Grid | Output::Occupied) {
            let grid = self.grid(&table.costs, config, timing);
            results.add_grid(grid);
        }

        let is_crowded = insight.tracks.as_ref().is_some_and(|tracks| tracks.is_cut);
        Finding::update(&mut self.findings, findings::of_scene(results, input, is_crowded, wanted));
        results.findings.extend_from_slice(&self.findings);
        results.add_insight(insight, points, wanted, config);
    }

    /// The tracker runs only if it is given the model's `classes`.
    fn update<'a>(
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
    fn grid(&self, costs: &[i8; 256], config: &Config, timing: &mut Timing) -> CostGrid {
        let mut began = Instant::now();
        let grid = self.map.grid(costs, &config.grid);
        timing.lap("grid", &mut began);
        grid
    }

    fn forget(&mut self, outdated: Outdated) {
        match outdated {
            Outdated::Nothing => return,
            Outdated::Classes => self.map.forget_classes(),
            Outdated::Everything => self.map.restart(),
        }
        self.tracker.clear();
    }
}

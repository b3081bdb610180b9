//! The second half of the pipeline: the map and the tracker.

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
    /// The arrival time of the last frame that gave a grid, and that grid.
    last_grid: Option<(Duration, CostGrid)>,
}

/// The results of the map and the tracker for one frame.
pub(super) struct Insight<'a> {
    /// The group probabilities of each point.
    pub probabilities: &'a [Probabilities],
    pub verdicts: Vec<Verdict>,
    /// `None` if the tracker did not run.
    pub tracks: Option<Tracks>,
}

impl Scene {
    /// Adds the wanted obstacles, objects and grid to the results of a frame.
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

    /// The time at which the last grid expires, on the same clock as the arrival times.
    pub fn deadline(&self) -> Option<Duration> {
        self.last_grid.as_ref().map(|(arrived, _)| *arrived + MAX_GRID_AGE)
    }

    /// Returns a copy of the last grid without free cells, once, when the
    /// [deadline](Self::deadline) has passed. Publish it to replace the last grid, because
    /// subscribers keep using a grid however old it is.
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
        // A map that accumulates scans needs the tracker, to know which points move.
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

    /// Updates the map with one frame. The tracker runs only if `classes` is given.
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

    /// The cost grid as of the last update. `costs` is indexed by class.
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

//! Gives each point of a frame a verdict. This reads the map, and does not change it.

use std::sync::Arc;

use nalgebra::{Point2, Point3};
use rayon::prelude::*;

use super::{
    Map, noise,
    polar::{Polar, Return},
    terrain::{FLUSH_M, LYING_HEIGHT_M, Presence, Relief, Terrain, Verdict, View},
};
use crate::{
    frame::{Floor, Point, Points, Sweep},
    network::Probabilities,
};

/// Within this range, an isolated obstacle return is not dismissed as rain. There is no time to
/// wait for a second scan.
const LENS_REACH_M: f32 = 0.5;

impl Map {
    /// Finds the ground, and gives each point its verdict.
    pub fn segment(&self, points: &Points, probabilities: &[Probabilities]) -> Terrain {
        let mut verdicts = vec![Verdict::Noise; points.rows.len()];
        let mut views = Vec::new();
        for sweep in &points.sweeps {
            let rows = sweep.rows.clone();
            let view = self.view_of(sweep, &points.rows[rows.clone()], &probabilities[rows]);
            for point in &view.polar.returns {
                verdicts[sweep.rows.start + point.index as usize] = point.verdict;
            }
            views.push(view);
        }
        let pairs = points.rows.par_iter().zip(&verdicts);
        let presences = pairs.map(|(point, &verdict)| self.presence_of(point, verdict)).collect();
        Terrain { verdicts, presences, views }
    }

    /// Segments one sweep. A return that is labelled as noise is left out of the view, unless it
    /// looks solid or earlier scans hit the same place.
    fn view_of(&self, sweep: &Sweep, points: &[Point], probabilities: &[Probabilities]) -> View {
        let mut polar = Polar::new(&sweep.origins, points, probabilities);
        let mut sparse_places = Vec::new();
        // Records the positions of these sparse returns for later scans. Gives back only the
        // returns that do not recur from earlier scans.
        let mut keep_new = |polar: &Polar, sparse: Vec<usize>| -> Vec<usize> {
            let in_map = |&at: &usize| self.in_map(&points[polar.returns[at].index as usize]);
            let first = sparse_places.len();
            sparse_places.extend(sparse.iter().map(in_map));
            let recurs = self.lidars[sweep.input].recurrence.test(&sparse_places[first..]);
            sparse
                .into_iter()
                .zip(recurs)
                .filter(|(_, is_recurring)| !is_recurring)
                .map(|(at, _)| at)
                .collect()
        };

        let lowest = if sweep.floor == Floor::Known { FLUSH_M } else { f32::MIN };
        let flakes = keep_new(&polar, noise::called_noise(&polar, lowest));
        polar.remove(&flakes);

        let remembers = self.motion.is_known() && !sweep.is_stale;
        let relief = Relief::estimate(&polar, sweep.floor, self.limits, |place| {
            if remembers { self.ground.height_at(&self.placement, place) } else { f32::NAN }
        });
        polar.set_verdicts(&relief.judge(&polar));

        let sparse = keep_new(&polar, noise::sparse_obstacles(&polar));
        let verdicts =
            sparse.iter().map(|&at| verdict_of_sparse(&polar.returns[at], &polar, &relief));
        for (verdict, at) in Vec::from_iter(verdicts).into_iter().zip(sparse) {
            polar.returns[at].verdict = verdict;
        }
        let is_live = self.is_live() && !sweep.is_stale;
        View { polar: Arc::new(polar), relief, body: sweep.body, is_live, sparse_places }
    }

    fn presence_of(&self, point: &Point, verdict: Verdict) -> Presence {
        if !matches!(verdict, Verdict::Obstacle | Verdict::Sparse) {
            return Presence::New;
        }
        let cell = self.placement.index([point.x, point.y]);
        if self.own_parts.holds(point) {
            Presence::Carried
        } else if cell.is_some_and(|cell| self.occupancy.is_settled[cell]) {
            Presence::Settled
        } else {
            Presence::New
        }
    }

    /// The position of a point in the map's frame. Its z stays that of the vehicle's frame.
    fn in_map(&self, point: &Point) -> Point3<f64> {
        let place = self.place * Point2::new(point.x, point.y).cast::<f64>();
        Point3::new(place.x, place.y, point.z)
    }
}

/// The verdict of a sparse obstacle return that does not recur. An isolated return in the air is
/// rain. A return near the ground is kept, because it may be the only hit on a low obstacle.
fn verdict_of_sparse(point: &Return, polar: &Polar, relief: &Relief) -> Verdict {
    let height = point.z - relief.levels(point.column(), point.range).ground;
    if height > LYING_HEIGHT_M && point.range > LENS_REACH_M && noise::is_isolated(polar, point) {
        Verdict::Noise
    } else {
        Verdict::Sparse
    }
}

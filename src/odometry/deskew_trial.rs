//! Finds out whether clouds arrive deskewed. For a while it registers both versions of each scan,
//! each against a map of its own kind, and the version that fits better is the straight one.

use nalgebra::Vector3;
use rustc_hash::FxHashSet;

use super::{
    local_map::LocalMap,
    registration::{FINAL_SCALE_M, register},
    sampling::{View, spread_rows},
};
use crate::frame::Pose;

/// With less skew the two versions are too alike to tell apart, and either will do.
const MIN_SKEW_M: f64 = 0.05;
/// A trial that has shown nothing after so many frames ends.
const MAX_FRAMES: u32 = 45;
/// Clouds that still count as raw are tried again once they have this many times as much skew.
const RETRY_SKEW_FACTOR: f64 = 1.5;
/// Two scans in a row are bent alike, and fit each other either way. So the maps get only the first
/// frames of each round, and the later ones are registered from ever farther away.
const MAPPED_FRAMES: u32 = 2;
const ROUND_FRAMES: u32 = 15;
/// The two versions fall into other cells, and that alone makes their measures differ by this factor.
const CHANCE_RATIO: f64 = 1.1;
/// The lead that decides: the sum over the frames of the logarithm of the ratio beyond that.
const DECISIVE_LEAD: f64 = 1.5;
/// Seen from above, a wrong version smears thin things over more cells of this size.
const FOOTPRINT_CELL_M: f32 = 0.1;
const MIN_FOOTPRINT_CELLS: usize = 20;
/// The step between two frames is known to about this.
const STEP_ERROR_M: f32 = 3.0 * FINAL_SCALE_M;

#[derive(Default)]
pub struct DeskewTrial {
    are_clouds_deskewed: bool,
    running: Option<Box<Trial>>,
    /// The most skew in the last trial.
    tried_skew: f64,
}

#[derive(Default)]
struct Trial {
    corrected: Version,
    as_arrived: Version,
    last_pose: Option<Pose>,
    /// Of the version as it arrived.
    lead: f64,
    frames: u32,
    most_skew: f64,
}

#[derive(Default)]
struct Version {
    map: LocalMap,
    pose: Pose,
}

impl DeskewTrial {
    pub fn are_clouds_deskewed(&self) -> bool {
        self.are_clouds_deskewed
    }

    /// Takes a frame at its pose. Returns whether it has just shown that the clouds arrive deskewed.
    pub fn update(&mut self, view: &View, pose: &Pose) -> bool {
        if self.are_clouds_deskewed || view.doubted.is_empty() {
            return false;
        }
        let skew = view.skew();
        if self.running.is_none() && skew < MIN_SKEW_M.max(RETRY_SKEW_FACTOR * self.tried_skew) {
            return false;
        }
        let trial = self.running.get_or_insert_default();
        trial.take(view, pose);
        trial.most_skew = trial.most_skew.max(skew);
        self.are_clouds_deskewed = trial.lead > DECISIVE_LEAD;
        if trial.lead.abs() > DECISIVE_LEAD || trial.frames == MAX_FRAMES {
            self.tried_skew = trial.most_skew;
            self.running = None;
        }
        self.are_clouds_deskewed
    }
}

impl Trial {
    fn take(&mut self, view: &View, pose: &Pose) {
        if self.frames.is_multiple_of(ROUND_FRAMES) {
            self.corrected = Version::default();
            self.as_arrived = Version::default();
        }
        let step = self.last_pose.replace(*pose).map(|last| last.inv_mul(pose));
        let rows = spread_rows(&view.points);
        let footprints = [0, 1].map(|version| footprint(view.doubted.iter().map(|it| it[version])));
        self.lead += lead_of(footprints[0], footprints[1]);
        let (corrected, as_arrived) = rayon::join(
            || self.corrected.take(&view.points, &rows, step),
            || self.as_arrived.take(&view.as_arrived(), &rows, step),
        );
        if let Some((corrected, as_arrived)) = corrected.zip(as_arrived) {
            self.lead += lead_of(corrected, as_arrived);
        }
        self.frames += 1;
    }
}

/// Of two measures, of which the smaller is the better.
fn lead_of(corrected: f64, as_arrived: f64) -> f64 {
    let lead = (corrected / as_arrived).ln();
    lead - lead.clamp(-CHANCE_RATIO.ln(), CHANCE_RATIO.ln())
}

/// Thin things have no planes, but the right version of a scan puts them in fewer cells.
fn footprint(points: impl Iterator<Item = Vector3<f32>>) -> f64 {
    let cell_of = |point: Vector3<f32>| point.xy().map(|it| (it / FOOTPRINT_CELL_M).floor() as i32);
    let cells: FxHashSet<_> = points.map(cell_of).collect();
    cells.len().max(MIN_FOOTPRINT_CELLS) as f64
}

impl Version {
    /// Registers the `rows` of `points`, and returns their misfit. A first frame has no `step`.
    fn take(&mut self, points: &[Vector3<f32>], rows: &[usize], step: Option<Pose>) -> Option<f64> {
        let mut misfit = None;
        if let Some(step) = step.filter(|_| self.map.scans() > 0) {
            let (samples, guess) =
                (Vec::from_iter(rows.iter().map(|&row| points[row])), self.pose * step);
            let found = register(&self.map, &samples, guess, STEP_ERROR_M);
            misfit = found.misfit();
            self.pose = found.cautious_pose(&guess);
        }
        if self.map.scans() < MAPPED_FRAMES {
            self.map.add(points, &self.pose);
        }
        misfit
    }
}

//! Finds out whether the driver has deskewed the clouds already.
//!
//! A trial registers two versions of each scan, one with our deskewing and one as it arrived. Each
//! version has its own map. The version that fits its map better is the undistorted one.

use nalgebra::Vector3;
use rustc_hash::FxHashSet;

use super::{
    local_map::LocalMap,
    registration::{FINAL_SCALE_M, register},
    sampling::{View, spread_rows},
};
use crate::frame::Pose;

/// With less skew than this, the two versions are too similar to tell apart, and either is good
/// enough.
const MIN_SKEW_M: f64 = 0.05;
/// A trial that has no result after this many frames ends.
const MAX_FRAMES: u32 = 45;
/// While the clouds count as raw, a new trial starts when the skew is this many times that of the
/// last trial.
const RETRY_SKEW_FACTOR: f64 = 1.5;
/// Two consecutive scans are distorted in the same way, so they fit each other in both versions.
/// Therefore only this many frames at the start of a round go into the maps. The later frames of
/// the round are taken farther and farther away from them.
const MAPPED_FRAMES: u32 = 2;
/// After this many frames, both maps are cleared and a new round begins.
const ROUND_FRAMES: u32 = 15;
/// The points of the two versions fall into different cells. That alone can make their costs differ
/// by this factor.
const CHANCE_RATIO: f64 = 1.1;
/// The trial ends when the magnitude of `Trial::lead` exceeds this threshold.
const DECISIVE_LEAD: f64 = 1.5;
/// The cell size for `footprint`. Seen from above, the distorted version smears thin objects over
/// more cells.
const FOOTPRINT_CELL_M: f32 = 0.1;
/// Smaller footprints are raised to this size, because their ratio would be mostly noise.
const MIN_FOOTPRINT_CELLS: usize = 20;
/// The expected error of the estimated motion between two frames.
const STEP_ERROR_M: f32 = 3.0 * FINAL_SCALE_M;

#[derive(Default)]
pub struct DeskewTrial {
    are_clouds_deskewed: bool,
    running: Option<Box<Trial>>,
    /// The largest skew during the last trial, in metres.
    tried_skew: f64,
}

#[derive(Default)]
struct Trial {
    corrected: Version,
    as_arrived: Version,
    last_pose: Option<Pose>,
    /// The evidence that the clouds arrive deskewed: the sum of `lead_of` over all frames.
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

    /// Adds a frame and its pose to the trial. Returns true if this frame has just shown that the
    /// clouds arrive deskewed.
    pub fn update(&mut self, view: &View, pose: &Pose) -> bool {
        if self.are_clouds_deskewed || view.trial_points.is_empty() {
            return false;
        }
        let skew = view.skew();
        if self.running.is_none() && skew < MIN_SKEW_M.max(RETRY_SKEW_FACTOR * self.tried_skew) {
            return false;
        }
        let trial = self.running.get_or_insert_default();
        trial.add_frame(view, pose);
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
    fn add_frame(&mut self, view: &View, pose: &Pose) {
        if self.frames.is_multiple_of(ROUND_FRAMES) {
            self.corrected = Version::default();
            self.as_arrived = Version::default();
        }
        let step = self.last_pose.replace(*pose).map(|last| last.inv_mul(pose));
        let rows = spread_rows(&view.points);
        let footprints =
            [0, 1].map(|version| footprint(view.trial_points.iter().map(|it| it[version])));
        self.lead += lead_of(footprints[0], footprints[1]);
        let (corrected, as_arrived) = rayon::join(
            || self.corrected.add_frame(&view.points, &rows, step),
            || self.as_arrived.add_frame(&view.as_arrived(), &rows, step),
        );
        if let Some((corrected, as_arrived)) = corrected.zip(as_arrived) {
            self.lead += lead_of(corrected, as_arrived);
        }
        self.frames += 1;
    }
}

/// Compares two costs. Returns the logarithm of their ratio, less what chance can explain. The
/// result is positive if the cloud is better as it arrived.
fn lead_of(corrected: f64, as_arrived: f64) -> f64 {
    let lead = (corrected / as_arrived).ln();
    lead - lead.clamp(-CHANCE_RATIO.ln(), CHANCE_RATIO.ln())
}

/// Counts the cells that the points cover, seen from above. This measure also works for thin
/// objects such as poles, which have no planes to register against.
fn footprint(points: impl Iterator<Item = Vector3<f32>>) -> f64 {
    let cell_of = |point: Vector3<f32>| point.xy().map(|it| (it / FOOTPRINT_CELL_M).floor() as i32);
    let cells: FxHashSet<_> = points.map(cell_of).collect();
    cells.len().max(MIN_FOOTPRINT_CELLS) as f64
}

impl Version {
    /// Registers the `rows` of `points`, and returns their `Registration::misfit`. `step` is the
    /// motion since the last frame, and is `None` for the first frame.
    fn add_frame(
        &mut self,
        points: &[Vector3<f32>],
        rows: &[usize],
        step: Option<Pose>,
    ) -> Option<f64> {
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

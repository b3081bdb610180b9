//! An object's velocity from its recent observations.

use std::time::Duration;

use nalgebra::{Isometry2, Point2, Vector2};

use super::boxes::{Xy, axes, dot, ends_along};

/// An outline's ends wander this far with no motion at all.
const OUTLINE_NOISE: f32 = 0.2;
const HISTORY: Duration = Duration::from_millis(850);
const MAX_OBSERVATIONS: usize = 20;

/// In the frame of the tracks.
pub struct Observation {
    pub time: Duration,
    pub centroid: Vector2<f64>,
    /// From the centroid.
    outline: Vec<Xy>,
}

impl Observation {
    /// From the frame of a vehicle at `pose`.
    pub fn new(time: Duration, pose: &Isometry2<f64>, centroid: Xy, outline: &[Xy]) -> Self {
        let turn = pose.rotation.cast::<f32>();
        let from_centroid =
            |&at: &Xy| (turn * (Vector2::from(at) - Vector2::from(centroid))).into();
        let centroid = (pose * Point2::from(centroid).cast()).coords;
        Self { time, centroid, outline: outline.iter().map(from_centroid).collect() }
    }
}

/// The observations of the last second, the latest last.
#[derive(Default)]
pub struct Trail(Vec<Observation>);

impl Trail {
    pub fn last(&self) -> Option<&Observation> {
        self.0.last()
    }

    pub fn keep_only_last(&mut self) {
        self.0.drain(..self.0.len().saturating_sub(1));
    }

    pub fn unseen_for(&self, time: Duration) -> Duration {
        self.last().map_or(Duration::ZERO, |last| time.abs_diff(last.time))
    }

    /// Returns the median of the velocities that lead from each earlier observation to `latest`, once
    /// there are two. A vehicle has a `yaw`, and moves only if both of its ends do.
    pub fn update(&mut self, latest: Observation, yaw: Option<f32>) -> Option<Xy> {
        let old = self.0.partition_point(|observation| observation.time + HISTORY < latest.time);
        let excess = self.0.len().saturating_sub(MAX_OBSERVATIONS);
        self.0.drain(..old.max(excess).min(self.0.len().saturating_sub(2)));
        let earlier = || self.0.iter().filter(|observation| observation.time < latest.time);
        let velocity_along = |axis: Xy| {
            let speed = |observation: &Observation| {
                let shift =
                    dot((latest.centroid - observation.centroid).cast::<f32>().into(), axis);
                let moved =
                    yaw.map_or(shift, |_| moved_as_a_whole(observation, &latest, axis, shift));
                moved / (latest.time - observation.time).as_secs_f32()
            };
            let mut speeds: Vec<_> = earlier().map(speed).collect();
            speeds.sort_unstable_by(f32::total_cmp);
            Vector2::from(axis) * lesser(speeds[(speeds.len() - 1) / 2], speeds[speeds.len() / 2])
        };
        let sum = || axes(yaw.unwrap_or(0.0)).into_iter().map(velocity_along).sum::<Vector2<f32>>();
        let velocity = (earlier().count() >= 2).then(sum);
        self.0.push(latest);
        velocity.map(Into::into)
    }
}

/// When more of a parked car comes into view, its centroid and one end move, but not both ends.
fn moved_as_a_whole(from: &Observation, to: &Observation, axis: Xy, centroid_shift: f32) -> f32 {
    let [before, after] = [from, to].map(|observation| ends_along(&observation.outline, axis));
    let [low, high] = [0, 1].map(|end| centroid_shift + after[end] - before[end]);
    let least = lesser(low, high);
    let most = low + high - least;
    match least.abs() {
        ..=OUTLINE_NOISE => 0.0,
        // A moving car's far end lags, as more of it comes into view or less.
        metres if 2.0 * metres > most.abs() => most,
        _ => least,
    }
}

/// The one that is nearer to 0, or 0 if their signs differ.
fn lesser(a: f32, b: f32) -> f32 {
    if a * b <= 0.0 { 0.0 } else { a.abs().min(b.abs()).copysign(a) }
}

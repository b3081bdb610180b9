//! Finds what moves by geometry alone, whatever its class.
//!
//! A cluster moves if its place changes, and it also stands where earlier rays passed, or rays now
//! pass where it stood. Either alone is not enough: outlines change, and thin things seem new.

use std::time::Duration;

use nalgebra::{Isometry2, Point2, Vector2};
use rayon::prelude::*;

use super::{
    association::associate,
    boxes::{Xy, axes, dot, ends, ends_along, heading},
    clusters::{Cluster, Rules, connect},
    velocity::{Observation, Trail},
};
use crate::{
    frame::{Motion, Points},
    map::{Map, Verdict},
};

const RULES: Rules = Rules { cell: 0.2, gap: 0.42, radial_gap: 0.08 };
/// Metres. Farther out, rays are too sparse to show that a place was empty.
const REACH: f32 = 25.0;
const MIN_POINTS: usize = 5;
const MAX_CLUSTERS: usize = 1024;
/// Metres a second at which a cluster begins to move, and at which it stops.
const MOVING_SPEEDS: [f32; 2] = [0.35, 0.2];
/// Metres a second, for a cluster whose speed is not known yet.
const MAX_SPEED: f32 = 15.0;
const MAX_OCCLUSION: Duration = Duration::from_millis(450);
/// A longer cluster is a vehicle, whose side shows no motion. Only its ends do.
const MIN_VEHICLE_LENGTH: f32 = 2.2;
const MAX_VEHICLE_WIDTH: f32 = 2.7;
/// Rays pass a thin thing on either side, so only a column this tall can show that it is new.
const MIN_PROBE_HEIGHT: f32 = 0.1;
const MAX_PROBES: usize = 12;

pub struct Mover {
    pub cluster: Cluster,
    /// In the map's frame.
    pub velocity: Xy,
    /// Of a vehicle.
    pub footprint: Option<Footprint>,
}

/// The ground that a vehicle may cover, given the side of it that is seen.
#[derive(Clone, Copy)]
pub struct Footprint([(Xy, [f32; 2]); 2]);

impl Footprint {
    fn of(outline: &[Xy], yaw: f32) -> Self {
        const MARGIN: f32 = 0.4;
        let [along, across] = axes(yaw);
        let ([back, front], [right, left]) =
            (ends_along(outline, along), ends_along(outline, across));
        let width = match right + left > 0.0 {
            true => [right - MARGIN, left.max(right + MAX_VEHICLE_WIDTH)],
            false => [right.min(left - MAX_VEHICLE_WIDTH), left + MARGIN],
        };
        Self([(along, [back - MARGIN, front + MARGIN]), (across, width)])
    }

    pub fn holds(&self, place: Xy) -> bool {
        self.0.iter().all(|&(axis, [low, high])| (low..=high).contains(&dot(place, axis)))
    }
}

#[derive(Default)]
pub struct Movers {
    pub movers: Vec<Mover>,
    /// Each point's cluster, or 0.
    pub owners: Vec<u32>,
    /// The clusters that move.
    pub moving: Vec<u32>,
}

/// A place in the map's frame, with the lowest and the highest z there.
type Column = (Point2<f64>, [f32; 2]);

/// A cluster in the map's frame.
struct Blob {
    id: u32,
    trail: Trail,
    length: f32,
    velocity: Option<Xy>,
    is_moving: bool,
    /// Its tall columns at an earlier time, and at a later one that will take their place.
    columns: [(Duration, Vec<Column>); 2],
}

#[derive(Default)]
pub struct MotionDetector {
    blobs: Vec<Blob>,
    last_id: u32,
}

impl MotionDetector {
    pub fn clear(&mut self) {
        self.blobs.clear();
    }

    /// It finds nothing unless the vehicle's `own_motion` is known.
    pub fn update(
        &mut self,
        points: &Points,
        verdicts: &[Verdict],
        map: &Map,
        own_motion: &Motion,
    ) -> Movers {
        if own_motion.is_fresh_start {
            self.clear();
        }
        if !own_motion.is_known() {
            return Movers::default();
        }
        let pose = map.place();
        let live = points
            .sweeps
            .iter()
            .filter(|sweep| !sweep.is_stale)
            .flat_map(|sweep| sweep.rows.clone());
        let is_new = |&row: &usize| {
            let (x, y) = (points.rows[row].x, points.rows[row].y);
            verdicts[row] == Verdict::Obstacle
                && x * x + y * y < REACH * REACH
                && !map.is_settled([x, y])
        };
        let mut clusters = connect(points, live.filter(is_new), &RULES);
        clusters
            .truncate(clusters.partition_point(|it| it.rows.len() >= MIN_POINTS).min(MAX_CLUSTERS));

        self.blobs.retain(|blob| blob.trail.unseen_for(points.time) <= MAX_OCCLUSION);
        let seen: Vec<_> =
            clusters.iter().map(|cluster| observe(cluster, &pose, points.time)).collect();
        let matches =
            associate(self.blobs.len(), seen.len(), |old, new| self.blobs[old].cost_of(&seen[new]));
        let mut motion = Movers { owners: vec![0; points.rows.len()], ..Movers::default() };
        for ((cluster, (observation, length)), matched) in
            clusters.into_iter().zip(seen).zip(matches)
        {
            let yaw = (length > MIN_VEHICLE_LENGTH).then(|| heading(&cluster.outline));
            let index = matched.unwrap_or_else(|| self.add_blob());
            let blob = &mut self.blobs[index];
            let yaw_in_map = yaw.map(|yaw| yaw + pose.rotation.angle() as f32);
            blob.velocity = blob.trail.update(observation, yaw_in_map).or(blob.velocity);
            blob.length = length;
            blob.judge(&cluster, &pose, points.time, map);
            // Clusters come largest first, so a vehicle comes before the parts that are seen under it.
            let holds_it =
                |mover: &Mover| mover.footprint.is_some_and(|it| it.holds(cluster.middle()));
            let holder = motion.movers.iter().position(holds_it);
            let owner = holder.map_or(blob.id, |index| motion.moving[index]);
            cluster.rows.iter().for_each(|&row| motion.owners[row as usize] = owner);
            if let Some(index) = holder {
                motion.movers[index].cluster.append(cluster);
            } else if let Some(velocity) = blob.velocity.filter(|_| blob.is_moving) {
                let footprint = yaw.map(|yaw| Footprint::of(&cluster.outline, yaw));
                motion.movers.push(Mover { cluster, velocity, footprint });
                motion.moving.push(blob.id);
            }
        }
        if motion.movers.iter().any(|mover| mover.footprint.is_some()) {
            let is_overhead = |&row: &usize| verdicts[row] == Verdict::Overhead;
            let overhead = Vec::from_iter((0..verdicts.len()).filter(is_overhead));
            motion.movers.par_iter_mut().for_each(|mover| add_upper_part(mover, points, &overhead));
        }
        motion
    }

    fn add_blob(&mut self) -> usize {
        self.last_id = self.last_id.wrapping_add(1).max(1);
        let (trail, columns) = Default::default();
        self.blobs.push(Blob {
            id: self.last_id,
            trail,
            length: 0.0,
            velocity: None,
            is_moving: false,
            columns,
        });
        self.blobs.len() - 1
    }
}

/// With its diagonal.
fn observe(cluster: &Cluster, pose: &Isometry2<f64>, time: Duration) -> (Observation, f32) {
    let [xs, ys] = axes(0.0).map(|axis| ends_along(&cluster.outline, axis));
    let observation = Observation::new(time, pose, cluster.middle(), &cluster.outline);
    (observation, (xs[1] - xs[0]).hypot(ys[1] - ys[0]))
}

impl Blob {
    fn cost_of(&self, (seen, length): &(Observation, f32)) -> Option<f32> {
        let (last, seconds) = (self.trail.last()?, self.trail.unseen_for(seen.time).as_secs_f32());
        let shift = (seen.centroid - last.centroid).cast::<f32>();
        let distance = (shift - Vector2::from(self.velocity.unwrap_or_default()) * seconds).norm();
        // A centroid moves by half of what comes into view. Only what is large is also fast.
        let growth = (length - self.length).abs();
        // A thing that is many times as long is another one, which has come in front of it.
        let shift_by_growth = (growth / 2.0).min(self.length + MAX_SPEED * seconds.min(0.1));
        let top_speed =
            if self.velocity.is_some() { 2.0 } else { MAX_SPEED.min(3.0 + 3.0 * self.length) };
        (distance < 0.4 + top_speed * seconds.min(0.2) + shift_by_growth)
            .then_some(distance + 0.3 * growth + seconds)
    }

    fn judge(&mut self, cluster: &Cluster, pose: &Isometry2<f64>, time: Duration, map: &Map) {
        const COLUMN_AGE: Duration = Duration::from_millis(250);
        let velocity = Vector2::from(self.velocity.unwrap_or_default());
        let tall = cluster
            .outline
            .iter()
            .zip(&cluster.spans)
            .filter(|(_, [low, high])| high - low > MIN_PROBE_HEIGHT);
        let columns: Vec<_> =
            tall.map(|(&place, &span)| (pose * Point2::from(place).cast(), span)).collect();
        self.is_moving = match self.is_moving {
            true => velocity.norm() > MOVING_SPEEDS[1],
            false if velocity.norm() < MOVING_SPEEDS[0] => false,
            false => {
                let ahead = velocity.cast::<f64>();
                are_mostly_empty(&columns, ahead, pose, |place, heights| {
                    map.was_empty(place, heights)
                }) || are_mostly_empty(&self.columns[0].1, -ahead, pose, |place, heights| {
                    map.is_empty(place, heights)
                })
            }
        };
        if time.abs_diff(self.columns[1].0) >= COLUMN_AGE {
            self.columns = [std::mem::take(&mut self.columns[1]), (time, columns)];
        }
    }
}

/// Of the columns at the end that `velocity` points to, which is all that a move uncovers or fills.
fn are_mostly_empty(
    columns: &[Column],
    velocity: Vector2<f64>,
    pose: &Isometry2<f64>,
    is_empty: impl Fn(Xy, std::ops::Range<f32>) -> Option<bool>,
) -> bool {
    const SECONDS: f64 = 0.3;
    let advance = |place: &Point2<f64>| place.coords.dot(&velocity.normalize());
    let front = columns.iter().map(|(place, _)| advance(place)).fold(f64::MIN, f64::max);
    let depth = (velocity.norm() * SECONDS).max(RULES.cell.into());
    let leading: Vec<_> =
        columns.iter().filter(|(place, _)| advance(place) > front - depth).collect();
    let probes = leading.iter().step_by(leading.len() / MAX_PROBES + 1);
    let verdicts = probes.filter_map(|(place, [low, high])| {
        is_empty(pose.inverse_transform_point(place).cast::<f32>().into(), low - 0.01..high - 0.01)
    });
    let (tested, empty) =
        verdicts.fold((0, 0), |(tested, empty), is_so| (tested + 1, empty + usize::from(is_so)));
    empty >= 2.min(leading.len()).max(1) && 3 * empty >= 2 * tested
}

/// What is over the robot's height belongs to a vehicle too, as far as it goes on without a gap.
fn add_upper_part(mover: &mut Mover, points: &Points, overhead: &[usize]) {
    const MAX_GAP: f32 = 0.5;
    let Some(footprint) = mover.footprint else { return };
    let mut over: Vec<_> = overhead
        .iter()
        .map(|&row| (points.rows[row].position(), row as u32))
        .filter_map(|([x, y, z], row)| footprint.holds([x, y]).then_some((z, row)))
        .collect();
    over.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [_, mut top] = ends(mover.cluster.spans.iter().map(|span| span[1]));
    let joined =
        over.into_iter().take_while(|&(z, _)| z - std::mem::replace(&mut top, z) < MAX_GAP);
    mover.cluster.rows.extend(joined.map(|(_, row)| row));
}

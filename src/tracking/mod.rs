//! Tracks objects from frame to frame, and gives each an id that lasts.

mod boxes;
mod clusters;
mod velocity;

use std::time::Duration;

use nalgebra::{Point3, Vector2, Vector3};

use self::{
    boxes::Xy,
    clusters::{Detection, detect},
    velocity::{Observation, estimate},
};
use crate::{
    frame::{Points, Sweep},
    model::Class,
    network::{Category, Probabilities},
};

/// A track that is unseen for longer ends.
const MAX_OCCLUSION: Duration = Duration::from_millis(1500);
/// An object stays in the output this long while the lidars that saw it have no new scan.
const MAX_SCAN_PERIOD: Duration = Duration::from_millis(500);
const HISTORY: Duration = Duration::from_millis(850);
const MAX_OBSERVATIONS: usize = 20;
/// Of a track's votes for its class, what is left after each observation.
const VOTE_DECAY: f32 = 0.95;

/// A tracked, upright box.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Object {
    /// From 1.
    pub id: u16,
    /// An index into the model's classes.
    pub class: u8,
    /// The probability that it is a movable thing.
    pub score: f32,
    /// In metres.
    pub centre: [f64; 3],
    /// Length, width and height.
    pub size: [f32; 3],
    /// Of its length, in radians about z.
    pub yaw: f32,
    /// Metres a second, along x and y.
    pub velocity: [f32; 2],
}

#[derive(Debug, Default)]
pub struct Tracks {
    /// Those in this frame, and then those that only lidars with no scan in it see.
    pub objects: Vec<Object>,
    /// 0 for a point of no object.
    pub id_of_point: Vec<u16>,
}

struct Track {
    object: Object,
    category: Category,
    is_in_world: bool,
    /// The latest last, and never empty.
    observations: Vec<Observation>,
    has_velocity: bool,
    votes: Vec<(u8, f32)>,
    /// A bit for each input that saw it last.
    lidars: u32,
}

#[derive(Default)]
pub struct Tracker {
    tracks: Vec<Track>,
    last_id: u16,
}

impl Tracker {
    /// Ids go on counting, so that no new object takes an old one's.
    pub fn clear(&mut self) {
        self.tracks.clear();
    }

    /// Objects are in the world's frame if the points have a pose, and else in the vehicle's.
    pub fn update(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        classes: &[Class],
    ) -> Tracks {
        let Points { sweeps, time, pose, .. } = points;
        let (time, detections) = (*time, detect(points, probabilities, classes));
        self.tracks.retain(|track| track.unseen_for(time) <= MAX_OCCLUSION);
        let seen: Vec<_> = detections.iter().map(|found| Track::of(found, points)).collect();
        let matches = self.associate(&seen, time);
        let present = sweeps.iter().fold(0, |bits, sweep| bits | 1 << sweep.input);
        let is_awaited = |&(index, track): &(usize, &Track)| {
            track.lidars & present == 0
                && track.is_in_world == pose.is_some()
                && track.unseen_for(time) <= MAX_SCAN_PERIOD
                && !matches.contains(&Some(index))
        };
        let awaited = self.tracks.iter().enumerate().filter(is_awaited);
        let awaited: Vec<_> = awaited.map(|(_, track)| track.predicted(time)).collect();

        let mut objects = Vec::new();
        for (mut track, matched) in seen.into_iter().zip(matches) {
            objects.push(match matched {
                Some(index) => self.tracks[index].update(track),
                None => {
                    track.object.id = self.next_id();
                    let object = track.object;
                    self.tracks.push(track);
                    object
                }
            });
        }
        let mut id_of_point = vec![0; points.rows.len()];
        for (detection, object) in detections.iter().zip(&objects) {
            detection.rows.iter().for_each(|&row| id_of_point[row as usize] = object.id);
        }
        objects.extend(awaited);
        Tracks { objects, id_of_point }
    }

    /// Greedy nearest-neighbour association: for each of `seen`, the track that it continues.
    fn associate(&self, seen: &[Track], time: Duration) -> Vec<Option<usize>> {
        let mut pairs = Vec::new();
        for (old, track) in self.tracks.iter().enumerate() {
            let costs =
                seen.iter().enumerate().map(|(new, seen)| (track.cost_of(seen, time), old, new));
            pairs.extend(costs.filter_map(|(cost, old, new)| Some((cost?, old, new))));
        }
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut matches = vec![None; seen.len()];
        let mut is_taken = vec![false; self.tracks.len()];
        for (_, old, new) in pairs {
            if matches[new].is_none() && !is_taken[old] {
                matches[new] = Some(old);
                is_taken[old] = true;
            }
        }
        matches
    }

    fn next_id(&mut self) -> u16 {
        let mut ids = (1..=u16::MAX).map(|step| self.last_id.wrapping_add(step));
        let is_free = |&id: &u16| id != 0 && self.tracks.iter().all(|track| track.object.id != id);
        self.last_id = ids.find(is_free).unwrap_or(1);
        self.last_id
    }
}

impl Track {
    fn of(detection: &Detection, points: &Points) -> Self {
        let (time, is_in_world, pose) =
            (points.time, points.pose.is_some(), &points.pose.unwrap_or_default());
        let &Detection { category, class, score, centre, size, yaw, centroid, .. } = detection;
        let turn = |[x, y]: Xy| -> Xy {
            (pose * Vector3::new(x, y, 0.0).cast::<f64>()).xy().cast::<f32>().into()
        };
        let [ahead_x, ahead_y] = turn([yaw.cos(), yaw.sin()]);
        let from_centroid = |at: &Xy| turn([at[0] - centroid[0], at[1] - centroid[1]]);
        let observation = Observation {
            time,
            centroid: (pose * Point3::new(centroid[0], centroid[1], centre[2]).cast::<f64>())
                .coords
                .xy(),
            outline: detection.outline.iter().map(from_centroid).collect(),
        };
        let centre = (pose * Point3::from(centre).cast::<f64>()).into();
        let sees_it =
            |sweep: &&Sweep| detection.rows.iter().any(|&row| sweep.rows.contains(&(row as usize)));
        let inputs = points.sweeps.iter().filter(sees_it).map(|sweep| sweep.input);
        Self {
            object: Object {
                id: 0,
                class,
                score,
                centre,
                size,
                yaw: ahead_y.atan2(ahead_x),
                velocity: [0.0; 2],
            },
            category,
            is_in_world,
            observations: vec![observation],
            has_velocity: false,
            votes: vec![(class, score * (detection.rows.len() as f32).sqrt())],
            lidars: inputs.fold(0, |bits, input| bits | 1 << input),
        }
    }

    fn unseen_for(&self, time: Duration) -> Duration {
        time.saturating_sub(self.observations[self.observations.len() - 1].time)
    }

    fn predicted(&self, time: Duration) -> Object {
        let [x, y, z] = self.object.centre;
        let [dx, dy] = self
            .object
            .velocity
            .map(|speed| f64::from(speed) * self.unseen_for(time).as_secs_f64());
        Object { centre: [x + dx, y + dy, z], ..self.object }
    }

    /// `None` if `seen` cannot be this object.
    fn cost_of(&self, seen: &Self, time: Duration) -> Option<f32> {
        let expected = self.predicted(time);
        let [x, y] = [0, 1].map(|axis| (seen.object.centre[axis] - expected.centre[axis]) as f32);
        let distance = (x * x + y * y).sqrt();
        // Metres, and metres a second.
        let (slack, top_speed) =
            if self.category == Category::Vehicle { (1.5, 30.0) } else { (0.7, 10.0) };
        let unseen = self.unseen_for(time).as_secs_f32();
        let drift = if self.has_velocity { 1.5 * unseen } else { top_speed * unseen.min(0.2) };
        // A box's centre moves by half of what comes into view.
        let growth = (seen.object.size[0] - expected.size[0]).abs();
        let category_penalty = if seen.category == self.category { 0.0 } else { 0.5 };
        let new_track_penalty = if self.has_velocity { 0.0 } else { 0.2 };
        (seen.is_in_world == self.is_in_world
            && distance + category_penalty < slack + drift + growth / 2.0)
            .then_some(
                distance + category_penalty + new_track_penalty + 0.2 * growth + 0.5 * unseen,
            )
    }

    fn update(&mut self, mut seen: Self) -> Object {
        let (class, vote) = seen.votes[0];
        self.votes.iter_mut().for_each(|(_, votes)| *votes *= VOTE_DECAY);
        match self.votes.iter_mut().find(|(known, _)| *known == class) {
            Some((_, votes)) => *votes += vote,
            None => self.votes.push((class, vote)),
        }
        // Another class must clearly lead before it takes over.
        let standing = |&(class, votes): &(u8, f32)| {
            if class == self.object.class { 1.5 * votes } else { votes }
        };
        let class = self
            .votes
            .iter()
            .max_by(|a, b| standing(a).total_cmp(&standing(b)))
            .map_or(class, |vote| vote.0);
        if class == seen.object.class {
            self.category = seen.category;
        }

        let latest = seen.observations.swap_remove(0);
        let old = self
            .observations
            .partition_point(|observation| observation.time + HISTORY < latest.time);
        let excess = self.observations.len().saturating_sub(MAX_OBSERVATIONS);
        self.observations.drain(..old.max(excess).min(self.observations.len().saturating_sub(2)));
        let velocity = estimate(&self.observations, &latest, self.category, seen.object.yaw);
        self.observations.push(latest);
        self.has_velocity |= velocity.is_some();
        self.lidars = seen.lidars;
        let velocity = velocity
            .map_or(self.object.velocity, |velocity: Vector2<f64>| velocity.cast::<f32>().into());
        self.object = Object { id: self.object.id, class, velocity, ..seen.object };
        self.object
    }
}

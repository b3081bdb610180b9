//! Follows objects from moment to moment, and gives each an id that lasts.

use std::time::Duration;

use nalgebra::{Point3, Vector2, Vector3};

use super::{
    beliefs::{Kind, Sweep},
    boxes::Xy,
    clusters::Detection,
    velocity::{Sighting, estimate},
};
use crate::sensor::Pose;

/// A track that is unseen for longer ends.
const LONGEST_OCCLUSION: Duration = Duration::from_millis(1500);
/// An object stays in the output this long while the lidars that saw it have no new scan.
const LONGEST_SCAN_PERIOD: Duration = Duration::from_millis(500);
const HISTORY: Duration = Duration::from_millis(850);
const MAX_SIGHTINGS: usize = 20;
/// Of a track's votes for its class, what is left after each sighting.
const VOTE_DECAY: f32 = 0.95;

/// A tracked, upright box.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Object {
    /// From 1.
    pub id: u16,
    pub class: u8,
    /// The probability that it is a movable thing.
    pub score: f32,
    pub centre: [f64; 3],
    /// Length, width and height.
    pub size: [f32; 3],
    pub yaw: f32,
    /// Metres a second, along x and y.
    pub velocity: [f32; 2],
}

struct Track {
    object: Object,
    kind: Kind,
    is_in_world: bool,
    /// The latest last, and never empty.
    sightings: Vec<Sighting>,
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

    /// Objects are in the world's frame if there is a `pose`, and else in the vehicle's. Returns each detection's object, and
    /// then those that only other lidars see.
    pub fn update(
        &mut self,
        time: Duration,
        pose: Option<&Pose>,
        sweeps: &[Sweep],
        detections: &[Detection],
    ) -> Vec<Object> {
        self.tracks.retain(|track| track.unseen_for(time) <= LONGEST_OCCLUSION);
        let seen: Vec<_> =
            detections.iter().map(|found| Track::of(found, time, pose, sweeps)).collect();
        let matches = self.associate(&seen, time);
        let present = sweeps.iter().fold(0, |bits, sweep| bits | 1 << sweep.input);
        let is_awaited = |&(index, track): &(usize, &Track)| {
            track.lidars & present == 0
                && track.is_in_world == pose.is_some()
                && track.unseen_for(time) <= LONGEST_SCAN_PERIOD
                && !matches.contains(&Some(index))
        };
        let awaited = self.tracks.iter().enumerate().filter(is_awaited);
        let awaited: Vec<_> = awaited.map(|(_, track)| track.predicted(time)).collect();

        let mut objects = Vec::new();
        for (mut track, matched) in seen.into_iter().zip(matches) {
            objects.push(match matched {
                Some(index) => self.tracks[index].take_in(track),
                None => {
                    track.object.id = self.next_id();
                    let object = track.object;
                    self.tracks.push(track);
                    object
                }
            });
        }
        objects.extend(awaited);
        objects
    }

    /// For each of `seen`, the track that it continues. The closest pairs go first.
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
    fn of(detection: &Detection, time: Duration, pose: Option<&Pose>, sweeps: &[Sweep]) -> Self {
        let is_in_world = pose.is_some();
        let pose = &pose.copied().unwrap_or_default();
        let &Detection { kind, class, score, centre, size, yaw, centroid, .. } = detection;
        let turn = |[x, y]: Xy| -> Xy {
            (pose * Vector3::new(x, y, 0.0).cast::<f64>()).xy().cast::<f32>().into()
        };
        let [ahead_x, ahead_y] = turn([yaw.cos(), yaw.sin()]);
        let from_centroid = |at: &Xy| turn([at[0] - centroid[0], at[1] - centroid[1]]);
        let sighting = Sighting {
            time,
            centroid: (pose * Point3::new(centroid[0], centroid[1], centre[2]).cast::<f64>())
                .coords
                .xy(),
            outline: detection.outline.iter().map(from_centroid).collect(),
        };
        let centre = (pose * Point3::from(centre).cast::<f64>()).into();
        let inputs = detection.members.iter().map(|&[sweep, _]| sweeps[sweep as usize].input);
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
            kind,
            is_in_world,
            sightings: vec![sighting],
            has_velocity: false,
            votes: vec![(class, score * (detection.members.len() as f32).sqrt())],
            lidars: inputs.fold(0, |bits, input| bits | 1 << input),
        }
    }

    fn unseen_for(&self, time: Duration) -> Duration {
        time.saturating_sub(self.sightings[self.sightings.len() - 1].time)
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
        let (slack, top_speed) = if self.kind == Kind::Vehicle { (1.5, 30.0) } else { (0.7, 10.0) };
        let unseen = self.unseen_for(time).as_secs_f32();
        let drift = if self.has_velocity { 1.5 * unseen } else { top_speed * unseen.min(0.2) };
        // A box's centre moves by half of what comes into view.
        let growth = (seen.object.size[0] - expected.size[0]).abs();
        let strangeness = if seen.kind == self.kind { 0.0 } else { 0.5 };
        let youth = if self.has_velocity { 0.0 } else { 0.2 };
        (seen.is_in_world == self.is_in_world
            && distance + strangeness < slack + drift + growth / 2.0)
            .then_some(distance + strangeness + youth + 0.2 * growth + 0.5 * unseen)
    }

    fn take_in(&mut self, mut seen: Self) -> Object {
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
            self.kind = seen.kind;
        }

        let latest = seen.sightings.swap_remove(0);
        let old = self.sightings.partition_point(|sighting| sighting.time + HISTORY < latest.time);
        let excess = self.sightings.len().saturating_sub(MAX_SIGHTINGS);
        self.sightings.drain(..old.max(excess).min(self.sightings.len().saturating_sub(2)));
        let velocity = estimate(&self.sightings, &latest, self.kind, seen.object.yaw);
        self.sightings.push(latest);
        self.has_velocity |= velocity.is_some();
        self.lidars = seen.lidars;
        let velocity = velocity
            .map_or(self.object.velocity, |velocity: Vector2<f64>| velocity.cast::<f32>().into());
        self.object = Object { id: self.object.id, class, velocity, ..seen.object };
        self.object
    }
}

//! Tracks objects from frame to frame, and gives each an id that lasts.

mod association;
mod boxes;
mod clusters;
mod detection;
mod movers;
mod velocity;

use std::time::Duration;

use nalgebra::{Isometry2, Point3, Vector3};

pub use self::detection::MAX_OBJECTS;
use self::{
    association::associate,
    detection::{Detection, Detector},
    movers::{MotionDetector, Movers},
    velocity::{Observation, Trail},
};
use crate::{
    frame::{Motion, Points, Pose, PoseStatus, Sweep},
    map::{Map, Verdict, upright},
    model::Class,
    network::{Category, Probabilities},
};

/// A track that is unseen for longer ends.
const MAX_OCCLUSION: Duration = Duration::from_millis(1500);
/// An object stays in the output this long while the lidars that saw it have no new scan.
const MAX_SCAN_PERIOD: Duration = Duration::from_millis(500);
/// Metres a second. A slower object that mostly stands where it has long stood only seems to move.
const MAX_APPARENT_SPEED: f32 = 1.0;
/// Of a track's votes for its class, what is left after each observation.
const VOTE_DECAY: f32 = 0.95;

/// A tracked, upright box.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Object {
    /// From 1.
    pub id: u16,
    /// An index into the model's classes, or 255 for what moves and is of no movable class.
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
    /// Whether each point is of something that is seen to move. Empty if nothing does.
    pub is_moving: Vec<bool>,
    /// For the map: each point's cluster, and the clusters that move.
    pub owners: Vec<u32>,
    pub movers: Vec<u32>,
    /// Whether there were more than [`MAX_OBJECTS`].
    pub is_cut: bool,
}

/// In the map's frame.
struct Track {
    object: Object,
    category: Category,
    trail: Trail,
    has_velocity: bool,
    votes: Vec<(u8, f32)>,
    /// A bit for each input that saw it last.
    lidars: u32,
}

/// A detection, in the frame of the tracks.
struct Sighting {
    object: Object,
    category: Category,
    observation: Observation,
    /// Where geometry gives it.
    velocity: Option<[f32; 2]>,
    is_settled: bool,
    vote: f32,
    lidars: u32,
}

#[derive(Default)]
pub struct Tracker {
    motion: MotionDetector,
    tracks: Vec<Track>,
    last_id: u16,
    /// Whether the pose is unknown, so that speeds are relative to the robot.
    is_relative: bool,
}

impl Tracker {
    /// Ids go on counting, so that no new object takes an old one's.
    pub fn clear(&mut self) {
        self.motion.clear();
        self.tracks.clear();
    }

    /// Objects are in the given odometry's frame if `motion` places the vehicle there, and else in
    /// the vehicle's.
    pub fn update(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        verdicts: &[Verdict],
        (map, motion): (&Map, &Motion),
        classes: &[Class],
    ) -> Tracks {
        self.forget_speeds_of_another_kind(motion);
        let (time, pose) = (points.time, map.place());
        let detector = Detector { points, probabilities, classes };
        let (Movers { movers, owners, moving }, (mut detections, is_cut)) =
            rayon::join(|| self.motion.update(points, verdicts, map, motion), || detector.detect());
        let mut is_moving = vec![false; if movers.is_empty() { 0 } else { points.rows.len() }];
        movers
            .iter()
            .flat_map(|mover| &mover.cluster.rows)
            .for_each(|&row| is_moving[row as usize] = true);
        detector.add_movers(movers, &mut detections);

        self.tracks.retain(|track| track.trail.unseen_for(time) <= MAX_OCCLUSION);
        let seen: Vec<_> =
            detections.iter().map(|it| Sighting::of(it, points, &pose, map)).collect();
        let expected: Vec<_> = self.tracks.iter().map(|track| track.predicted(time)).collect();
        let matches = associate(self.tracks.len(), seen.len(), |old, new| {
            self.tracks[old].cost_of(&expected[old], &seen[new])
        });
        let present = points.sweeps.iter().fold(0, |bits, sweep| bits | 1 << sweep.input);
        let is_awaited = |&(index, track): &(usize, &Track)| {
            track.lidars & present == 0
                && track.trail.unseen_for(time) <= MAX_SCAN_PERIOD
                && !matches.contains(&Some(index))
        };
        let awaited: Vec<_> =
            self.tracks.iter().enumerate().filter(is_awaited).map(|(at, _)| expected[at]).collect();

        let (mut objects, mut id_of_point) = (Vec::new(), vec![0; points.rows.len()]);
        for ((sighting, matched), detection) in seen.into_iter().zip(matches).zip(&detections) {
            let index = matched.unwrap_or_else(|| self.add_track(&sighting));
            let object = self.tracks[index].update(sighting);
            detection.rows.iter().for_each(|&row| id_of_point[row as usize] = object.id);
            objects.push(object);
        }
        objects.extend(awaited);
        let output_from_map = motion.known_in_odom().unwrap_or_default() * upright(&pose).inverse();
        objects.iter_mut().for_each(|object| *object = object.moved(&output_from_map));
        Tracks { objects, id_of_point, is_moving, owners, movers: moving, is_cut }
    }

    /// A speed over the ground and one relative to the robot must not be mixed.
    fn forget_speeds_of_another_kind(&mut self, motion: &Motion) {
        let is_relative = motion.status == PoseStatus::Unknown;
        if is_relative != self.is_relative {
            for track in &mut self.tracks {
                track.trail.keep_only_last();
                track.has_velocity = false;
                track.object.velocity = [0.0; 2];
            }
        }
        self.is_relative = is_relative;
    }

    fn add_track(&mut self, seen: &Sighting) -> usize {
        let object = Object { id: self.next_id(), ..seen.object };
        let (trail, has_velocity, votes, lidars) = Default::default();
        self.tracks.push(Track {
            object,
            category: seen.category,
            trail,
            has_velocity,
            votes,
            lidars,
        });
        self.tracks.len() - 1
    }

    fn next_id(&mut self) -> u16 {
        let mut ids = (1..=u16::MAX).map(|step| self.last_id.wrapping_add(step));
        let is_free = |&id: &u16| id != 0 && self.tracks.iter().all(|track| track.object.id != id);
        self.last_id = ids.find(is_free).unwrap_or(1);
        self.last_id
    }
}

impl Object {
    fn moved(&self, pose: &Pose) -> Self {
        let turn = |[x, y]: [f32; 2]| -> [f32; 2] {
            (pose * Vector3::new(x, y, 0.0).cast::<f64>()).xy().cast().into()
        };
        let [x, y] = turn([self.yaw.cos(), self.yaw.sin()]);
        let centre = (pose * Point3::from(self.centre)).into();
        Self { centre, yaw: y.atan2(x), velocity: turn(self.velocity), ..*self }
    }
}

impl Sighting {
    fn of(detection: &Detection, points: &Points, pose: &Isometry2<f64>, map: &Map) -> Self {
        let &Detection { category, class, score, centre, size, yaw, centroid, velocity, .. } =
            detection;
        let Detection { rows, outline, .. } = detection;
        let object = Object {
            id: 0,
            class,
            score,
            centre: centre.map(f64::from),
            size,
            yaw,
            velocity: [0.0; 2],
        };
        let sees_it = |sweep: &&Sweep| rows.iter().any(|&row| sweep.rows.contains(&(row as usize)));
        let settled = outline.iter().filter(|&&place| map.is_settled(place)).count();
        Self {
            object: object.moved(&upright(pose)),
            category,
            observation: Observation::new(points.time, pose, centroid, outline),
            velocity,
            is_settled: 4 * settled >= 3 * outline.len(),
            vote: score * (rows.len() as f32).sqrt(),
            lidars: points
                .sweeps
                .iter()
                .filter(sees_it)
                .fold(0, |bits, sweep| bits | 1 << sweep.input),
        }
    }
}

impl Track {
    fn predicted(&self, time: Duration) -> Object {
        let [x, y, z] = self.object.centre;
        let [dx, dy] = self
            .object
            .velocity
            .map(|speed| f64::from(speed) * self.trail.unseen_for(time).as_secs_f64());
        Object { centre: [x + dx, y + dy, z], ..self.object }
    }

    /// `None` if `seen` cannot be this object.
    fn cost_of(&self, expected: &Object, seen: &Sighting) -> Option<f32> {
        let [x, y] = [0, 1].map(|axis| (seen.object.centre[axis] - expected.centre[axis]) as f32);
        let distance = (x * x + y * y).sqrt();
        // Metres, and metres a second.
        let (slack, top_speed) =
            if self.category == Category::Vehicle { (1.5, 30.0) } else { (0.7, 10.0) };
        let unseen = self.trail.unseen_for(seen.observation.time).as_secs_f32();
        let drift = if self.has_velocity { 1.5 * unseen } else { top_speed * unseen.min(0.2) };
        // A box's centre moves by half of what comes into view.
        let growth = (seen.object.size[0] - expected.size[0]).abs();
        let category_penalty = if seen.category == self.category { 0.0 } else { 0.5 };
        let new_track_penalty = if self.has_velocity { 0.0 } else { 0.2 };
        (distance + category_penalty < slack + drift + growth / 2.0).then_some(
            distance + category_penalty + new_track_penalty + 0.2 * growth + 0.5 * unseen,
        )
    }

    fn update(&mut self, seen: Sighting) -> Object {
        let (class, vote) = (seen.object.class, seen.vote);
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

        let yaw = (self.category == Category::Vehicle).then_some(seen.object.yaw);
        let by_trail = self.trail.update(seen.observation, yaw);
        let is_apparent = |[x, y]: [f32; 2]| seen.is_settled && x.hypot(y) < MAX_APPARENT_SPEED;
        let velocity =
            seen.velocity.or(by_trail.map(|it| if is_apparent(it) { [0.0; 2] } else { it }));
        self.has_velocity |= velocity.is_some();
        self.lidars = seen.lidars;
        let velocity = velocity.unwrap_or(self.object.velocity);
        self.object = Object { id: self.object.id, class, velocity, ..seen.object };
        self.object
    }
}

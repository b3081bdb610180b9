//! One object over time: its position, its class, and whether it moves.

use std::time::Duration;

use nalgebra::{Isometry2, Matrix2, Point2, Vector2, Vector3};

use super::{
    boxes::Xy,
    detection::{Detection, MAX_CAR_LENGTH_M},
    kalman::Kalman,
    measurement::{Expectation, MAX_COMPACT_LENGTH_M, Measurement, PLACE_SIGMA_M},
    motion_test::{CLEARANCE_M, History, Sighting, Snapshot, Tally},
    own_body::OwnBodyTest,
};
use crate::{cloud::UNLABELLED, frame::PoseStatus, map::MAX_SCAN_PERIOD, network::Category};

/// A track is tentative until this many scans have shown it. Then it is confirmed.
const CONFIRMING_SCANS: u32 = 3;
/// After this many scans a track is established: it counts as a separate object, and not as a
/// fragment of another object.
const ESTABLISHING_SCANS: u32 = 10;
/// A confirmed and published track ends when it has not been seen for this long.
const MAX_OCCLUSION: Duration = Duration::from_millis(1500);
/// The standard deviation of a new track's speed. A vehicle or another long object may be much
/// faster than a compact object.
const COMPACT_SPEED_SIGMA_M_S: f64 = 3.0;
const LONG_SPEED_SIGMA_M_S: f64 = 12.0;
/// A detection that is more than this many standard deviations from a track is another object.
const GATE_SIGMAS: f64 = 3.5;
/// A centroid moves by this share of an object's length as other parts of the object come into
/// view.
const WANDER_PER_LENGTH: f32 = 0.125;
/// An object that is slower than this counts as standing still.
const MIN_SPEED_M_S: f64 = 0.3;
/// A track counts as moving once its `evidence` has reached this many scans.
const MIN_EVIDENCE_SCANS: u32 = 2;
/// The limit of a track's `evidence`, so that a few scans at rest can undo it.
const MAX_EVIDENCE_SCANS: u32 = 5;
/// The share of a track's class votes that is kept at each new detection.
const VOTE_DECAY: f32 = 0.95;

/// The current frame, as the tracks need it.
pub struct Viewpoint<'a> {
    /// The vehicle's pose in the tracking frame.
    pub place: Isometry2<f64>,
    pub status: PoseStatus,
    pub rays: &'a Snapshot,
}

pub struct Track {
    /// A number that is unique to this track.
    pub serial: u64,
    /// The published id, or 0 until the track is first published.
    pub id: u16,
    /// Follows the object's centroid, in the tracking frame.
    pub filter: Kalman,
    pub born: Duration,
    pub last_seen: Duration,
    pub last_moved: Option<Duration>,
    pub is_moving: bool,
    /// The lidars that saw the object last, as one bit for each input.
    pub lidars: u32,
    pub own_body: OwnBodyTest,
    /// The latest detection of the object.
    pub last: Detection,
    pub history: History,
    /// The vehicle's pose in the tracking frame at the time of `last`.
    last_place: Isometry2<f64>,
    /// The number of scans that have shown the object.
    scans: u32,
    /// The sum of the object's measured steps, in the frame of `Snapshot::pose`.
    travel: Vector3<f64>,
    /// The evidence of motion. It rises by 1 with each scan that shows the object to move, and
    /// falls by 1 with each scan that shows it at rest.
    evidence: u32,
    /// Each class with its votes, sorted so that the class with the most votes is first.
    votes: Vec<(u8, f32)>,
}

impl Track {
    pub fn new(serial: u64, seen: &Detection, view: &Viewpoint) -> Self {
        let mut track = Self {
            serial,
            id: 0,
            filter: new_filter(seen, view.place * Point2::from(seen.centroid).cast()),
            born: view.rays.time,
            last_seen: view.rays.time,
            last_moved: None,
            is_moving: false,
            lidars: 0,
            own_body: OwnBodyTest::new(seen.centroid),
            last: seen.clone(),
            history: History::default(),
            last_place: view.place,
            scans: 1,
            travel: Vector3::zeros(),
            evidence: 0,
            votes: Vec::new(),
        };
        track.vote();
        track.judge_motion(view);
        track
    }

    pub fn is_confirmed(&self) -> bool {
        self.scans >= CONFIRMING_SCANS
    }

    pub fn is_established(&self) -> bool {
        self.scans >= ESTABLISHING_SCANS
    }

    /// Whether the filter's speed is above the threshold. That does not prove motion, because the
    /// filter also follows an outline that only changes shape.
    pub fn is_fast(&self) -> bool {
        self.filter.velocity().norm() > MIN_SPEED_M_S
    }

    pub fn has_ended(&self, time: Duration) -> bool {
        let limit =
            if self.is_confirmed() && self.id != 0 { MAX_OCCLUSION } else { MAX_SCAN_PERIOD };
        time.abs_diff(self.last_seen) > limit
    }

    /// The class with the most votes.
    pub fn class(&self) -> u8 {
        self.votes.first().map_or(UNLABELLED, |&(class, _)| class)
    }

    /// Resets the velocity. This is needed when speeds change from being over the ground to being
    /// relative to the robot, or back.
    pub fn forget_motion(&mut self) {
        self.filter = new_filter(&self.last, self.filter.place().into());
        self.history = History::default();
        self.is_moving = false;
        self.evidence = 0;
    }

    /// The transform from a position in `last` to its predicted position in the vehicle's current
    /// frame. `place` is the vehicle's pose in the tracking frame.
    pub fn to_expected(&self, place: &Isometry2<f64>) -> Isometry2<f32> {
        let mut moved = self.last_place;
        moved.translation.vector += self.expected_step();
        place.inv_mul(&moved).cast()
    }

    pub fn expectation(&self, place: &Isometry2<f64>) -> Expectation {
        let motion = self.to_expected(place);
        let moved = |place: Xy| Xy::from(motion * Point2::from(place));
        Expectation {
            outline: self.last.cluster.outline().map(moved).collect(),
            centroid: moved(self.last.centroid),
            velocity: (place.rotation.inverse() * self.filter.velocity()).cast::<f32>().into(),
        }
    }

    /// The negative log-likelihood that `seen` is this object, or `None` if it is outside the gate.
    pub fn cost_of(&self, seen: &Detection, expected: &Expectation) -> Option<f64> {
        let offset = Vector2::from(seen.centroid) - Vector2::from(expected.centroid);
        let lengths = [seen.footprint.length(), self.last.footprint.length()];
        // The longer of the two sets the gate, but only up to a limit. A detection that is many
        // times longer than the track is another object.
        let length = lengths[0].max(lengths[1]).min(MAX_CAR_LENGTH_M + lengths[0].min(lengths[1]));
        let wander = f64::from(CLEARANCE_M + WANDER_PER_LENGTH * length);
        let variance = self.filter.place_variance() + wander * wander;
        let squared_sigmas = f64::from(offset.norm_squared()) / variance;
        (squared_sigmas < GATE_SIGMAS * GATE_SIGMAS).then(|| {
            // A track that has often been seen is more likely to be real.
            squared_sigmas / 2.0 + (variance / f64::from(self.scans.min(ESTABLISHING_SCANS))).ln()
        })
    }

    pub fn update(&mut self, seen: &Detection, expected: &Expectation, view: &Viewpoint) {
        let Measurement { innovation, covariance } = Measurement::of(seen, expected, view.rays);
        let turn: Matrix2<f64> = view.place.rotation.to_rotation_matrix().into();
        let innovation = turn * innovation.cast::<f64>();
        let step = turn.transpose() * (self.expected_step() + innovation);
        self.travel += view.rays.pose.rotation * step.push(0.0);

        let measured = self.filter.place() + innovation;
        self.filter.correct(innovation, turn * covariance.cast::<f64>() * turn.transpose());
        // The measurement may have followed an end of the object. Move the filter back to the
        // centroid.
        let centroid = view.place * Point2::from(seen.centroid).cast();
        self.filter.shift(centroid.coords - measured);

        self.last.clone_from(seen);
        self.last_place = view.place;
        self.last_seen = view.rays.time;
        self.scans = self.scans.saturating_add(1);
        self.vote();
        self.judge_motion(view);
    }

    /// Call this for a frame that does not show the object. It stops an established track that is
    /// not moving, so that a false velocity cannot carry it away while it is unseen.
    pub fn miss(&mut self) {
        if self.is_established() && !self.is_moving {
            self.filter.stop();
        }
    }

    /// The predicted displacement since `last`, in the tracking frame.
    fn expected_step(&self) -> Vector2<f64> {
        self.filter.place() - (self.last_place * Point2::from(self.last.centroid).cast()).coords
    }

    fn vote(&mut self) {
        for (_, votes) in &mut self.votes {
            *votes *= VOTE_DECAY;
        }
        let seen = &self.last;
        if seen.class == UNLABELLED {
            return;
        }
        let vote = seen.score * (seen.cluster.rows.len() as f32).sqrt();
        match self.votes.iter_mut().find(|(class, _)| *class == seen.class) {
            Some((_, votes)) => *votes += vote,
            None => self.votes.push((seen.class, vote)),
        }
        self.votes.sort_by(|a, b| b.1.total_cmp(&a.1));
    }

    fn judge_motion(&mut self, view: &Viewpoint) {
        let is_fast = self.is_fast();
        // Without a pose, the rays of two scans cannot be compared, so the filter alone decides.
        let mut shows_motion = view.status == PoseStatus::Unknown;
        let mut shows_rest = !is_fast;
        if view.status == PoseStatus::Known {
            let pillars = self.last.cluster.pillars.clone();
            let now = Sighting { rays: view.rays.clone(), pillars, travel: self.travel };
            let [arrival, departure] =
                if is_fast { self.history.test(&now) } else { [Tally::default(); 2] };
            // One end of a lorry or a tram is often hidden, or is a separate cluster. So for a long
            // object, evidence from either end is enough.
            let is_long = self.last.footprint.length() > MAX_CAR_LENGTH_M;
            let both = arrival + departure;
            shows_motion = both.shows_motion()
                || (is_long && (arrival.shows_motion() || departure.shows_motion()));
            shows_rest |= !shows_motion && both.shows_rest();
            self.history.add(now);
        }
        if shows_rest {
            self.evidence = self.evidence.saturating_sub(1);
        } else if shows_motion {
            self.evidence = (self.evidence + 1).min(MAX_EVIDENCE_SCANS);
        }
        let needed = if self.is_moving { 1 } else { MIN_EVIDENCE_SCANS };
        self.is_moving = is_fast && self.is_confirmed() && self.evidence >= needed;
        if self.is_moving {
            self.last_moved = Some(view.rays.time);
        }
    }
}

fn new_filter(seen: &Detection, place: Point2<f64>) -> Kalman {
    let is_long =
        seen.category == Category::Vehicle || seen.footprint.length() > MAX_COMPACT_LENGTH_M;
    let speed_sigma = if is_long { LONG_SPEED_SIGMA_M_S } else { COMPACT_SPEED_SIGMA_M_S };
    Kalman::new(place.coords, PLACE_SIGMA_M.into(), speed_sigma)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tracking::testing::{no_rays, row_of_posts};

    fn walker(y: f32) -> Detection {
        row_of_posts([5.0, y], [5.0, y + 0.4])
    }

    /// Tracks one detection in each scan. Also returns `is_moving` after each scan but the first.
    fn follow(status: PoseStatus, all: &[Detection]) -> (Track, Vec<bool>) {
        let place = Isometry2::identity();
        let mut track = Track::new(1, &all[0], &Viewpoint { place, status, rays: &no_rays(0) });
        let mut moved = Vec::new();
        for (seen, scan) in all[1..].iter().zip(1..) {
            track.filter.predict(0.1);
            let view = Viewpoint { place, status, rays: &no_rays(scan) };
            track.update(seen, &track.expectation(&place), &view);
            moved.push(track.is_moving);
        }
        (track, moved)
    }

    #[test]
    fn motion_needs_several_scans_and_also_rays_if_the_pose_is_known() {
        let walk = [0.0, 0.12, 0.24, 0.36].map(walker);
        assert_eq!(follow(PoseStatus::Unknown, &walk).1, [false, true, true]);
        assert_eq!(follow(PoseStatus::Known, &walk).1, [false; 3]);
    }

    #[test]
    fn the_gate_is_wide_for_a_new_track_and_narrow_for_a_known_one() {
        let is_in_gate = |scans: usize| {
            let (mut track, _) = follow(PoseStatus::Known, &vec![walker(0.0); scans]);
            track.filter.predict(0.1);
            track.cost_of(&walker(1.1), &track.expectation(&Isometry2::identity())).is_some()
        };
        assert_eq!([1, 8].map(is_in_gate), [true, false]);
    }

    #[test]
    fn one_odd_scan_does_not_change_the_class() {
        let all = [3, 3, 3, 7, UNLABELLED].map(|class| Detection { class, ..walker(0.0) });
        assert_eq!(follow(PoseStatus::Known, &all).0.class(), 3);
    }
}

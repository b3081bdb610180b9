//! Tracks objects from frame to frame, and gives each object a lasting id.
//!
//! Every cluster of a movable class has a track, and so does every obstacle that is new to the map.
//! A track with no class is published only after it has been seen to move.
//!
//! The filters work in the *tracking frame*, a plane that is fixed to the ground. The vehicle's
//! pose in it is the sum of the vehicle's steps.

mod association;
mod boxes;
mod clusters;
mod detection;
mod fragments;
mod kalman;
mod measurement;
mod motion_test;
mod object;
mod own_body;
mod people;
#[cfg(test)]
mod testing;
mod track;

use std::time::Duration;

use nalgebra::Isometry2;

use self::{
    association::associate,
    detection::{Detection, Detector},
    motion_test::{History, Snapshot},
    track::{Track, Viewpoint},
};
pub use self::{detection::MAX_OBJECTS, object::Object};
use crate::{
    cloud::UNLABELLED,
    frame::{Motion, Points, PoseStatus, planar},
    map::{Lost, MAX_SCAN_PERIOD, Occupant, Occupants, Terrain},
    model::Class,
    network::Probabilities,
};

/// An object with no class is still published for this long after it has stopped moving.
const MAX_PAUSE: Duration = Duration::from_secs(3);

/// The tracker's result for one frame.
#[derive(Debug)]
pub struct Tracks {
    /// The objects that this frame shows. They are followed by the objects that were last seen by
    /// lidars that have no scan in this frame.
    pub objects: Vec<Object>,
    /// Which track each point belongs to.
    pub occupants: Occupants,
    /// Whether clusters were left out, because there were more than [`MAX_OBJECTS`] of one kind.
    pub is_cut: bool,
}

#[derive(Default)]
pub struct Tracker {
    tracks: Vec<Track>,
    /// The vehicle's pose in the tracking frame.
    place: Isometry2<f64>,
    time: Duration,
    last_serial: u64,
    last_id: u16,
    /// Whether the pose is unknown, so that speeds are relative to the robot.
    is_relative: bool,
}

impl Tracker {
    /// Forgets all tracks. The ids keep counting up, so that a new object does not get an old id.
    pub fn clear(&mut self) {
        self.tracks.clear();
    }

    /// Updates the tracks with one frame. The objects are in the given odometry's frame if the
    /// vehicle's pose in it is known. Otherwise they are in the vehicle's frame.
    pub fn update(
        &mut self,
        points: &Points,
        probabilities: &[Probabilities],
        terrain: &Terrain,
        motion: &Motion,
        classes: &[Class],
    ) -> Tracks {
        self.predict(points.time, motion);
        let (detections, is_cut) =
            self.detect(&Detector { points, probabilities, terrain, classes });
        let seen = self.correct(&detections, terrain, motion);

        let mut tracks = Tracks { objects: Vec::new(), occupants: Occupants::new(points), is_cut };
        let mut is_seen = vec![false; self.tracks.len()];
        for index in seen {
            is_seen[index] = true;
            self.report_seen(index, points, terrain, &mut tracks);
        }
        for index in (0..is_seen.len()).filter(|&index| !is_seen[index]) {
            self.report_unseen(index, points, &mut tracks);
        }
        let to_output = motion.known_in_odom().unwrap_or_default();
        for object in &mut tracks.objects {
            *object = object.moved(&to_output);
        }
        tracks
    }

    /// Moves the vehicle and every track to the time of a new frame, and drops the tracks that have
    /// ended.
    fn predict(&mut self, time: Duration, motion: &Motion) {
        let seconds = time.saturating_sub(self.time).as_secs_f64();
        self.time = time;
        self.place *= planar(&motion.step);
        // A speed over the ground and one relative to the robot must not be mixed.
        let is_relative = motion.status == PoseStatus::Unknown;
        if is_relative != self.is_relative {
            self.tracks.iter_mut().for_each(Track::forget_motion);
        }
        self.is_relative = is_relative;
        self.tracks.retain(|track| !track.has_ended(time));
        for track in &mut self.tracks {
            track.filter.predict(seconds);
            track.history.forget_old(time);
            if motion.is_fresh_start {
                track.history = History::default();
            }
        }
    }

    /// Finds the objects in a frame. Also returns whether there were too many to keep.
    fn detect(&self, detector: &Detector) -> (Vec<Detection>, bool) {
        let (mut detections, is_cut) = detector.classed();
        // Objects with no class are found by their motion. That needs a pose, because all of the
        // scenery moves relative to the robot.
        if self.is_relative {
            return (detections, is_cut);
        }
        let mut rest = detector.new_obstacles(&detections);
        fragments::complete(&mut detections, &mut rest, detector);
        let (unclassed, are_unclassed_cut) = detector.unclassed(rest);
        detections.extend(unclassed);

        let established = self.tracks.iter().filter(|it| it.is_established() && it.id != 0);
        let others: Vec<_> = established.map(|it| it.expectation(&self.place).centroid).collect();
        for track in &self.tracks {
            let is_standing_person = track.last.is_on_foot && track.is_confirmed();
            if (track.is_moving || is_standing_person) && !track.own_body.is_own {
                let expected = track.expectation(&self.place);
                fragments::gather(&track.last, &expected, &others, &mut detections, detector);
            }
        }
        (detections, is_cut || are_unclassed_cut)
    }

    /// Gives each detection to the track that it continues, or to a new track. Returns the index of
    /// each detection's track.
    fn correct(
        &mut self,
        detections: &[Detection],
        terrain: &Terrain,
        motion: &Motion,
    ) -> Vec<usize> {
        // A sweep whose points have no times cannot be deskewed. Its bearings are then off by up to
        // half of the vehicle's turn, in either direction.
        let skew_rad = motion.step.rotation.angle() as f32 / 2.0;
        let rays = Snapshot {
            time: self.time,
            pose: motion.pose,
            blur_rad: crate::map::SAME_RING_RAD + skew_rad,
            sweeps: terrain.live_rays().cloned().collect(),
        };
        let view = Viewpoint { place: self.place, status: motion.status, rays: &rays };
        let expected: Vec<_> = self.tracks.iter().map(|it| it.expectation(&self.place)).collect();
        let matches = associate(self.tracks.len(), detections.len(), |old, new| {
            self.tracks[old].cost_of(&detections[new], &expected[old])
        });
        let mut indices = Vec::new();
        for (seen, matched) in detections.iter().zip(matches) {
            indices.push(matched.unwrap_or(self.tracks.len()));
            if let Some(index) = matched {
                self.tracks[index].update(seen, &expected[index], &view);
            } else {
                self.last_serial += 1;
                self.tracks.push(Track::new(self.last_serial, seen, &view));
            }
        }
        indices
    }

    /// Adds a track that this frame shows to the output.
    fn report_seen(
        &mut self,
        index: usize,
        points: &Points,
        terrain: &Terrain,
        tracks: &mut Tracks,
    ) {
        let track = &mut self.tracks[index];
        track.lidars = lidars_that_see(&track.last, points);
        let is_fast = track.is_fast();
        track.own_body.update(&track.last, &terrain.presences, track.last_moved.is_some(), is_fast);
        let has_just_moved =
            track.last_moved.is_some_and(|then| self.time.abs_diff(then) <= MAX_PAUSE);
        let is_published =
            !track.own_body.is_own && (track.last.class != UNLABELLED || has_just_moved);
        if is_published && track.id == 0 {
            self.tracks[index].id = self.next_id();
        }

        let track = &self.tracks[index];
        if is_published {
            tracks.objects.push(Object::of(track, &self.place, self.time, self.is_relative));
        }
        let may_fall = track.last.is_on_foot || track.last_moved.is_some();
        let occupant = Occupant {
            serial: track.serial,
            id: if is_published { track.id } else { 0 },
            is_moving: track.is_moving,
            may_fall: may_fall && track.is_established() && !track.own_body.is_own,
            is_own: track.own_body.is_own,
        };
        tracks.occupants.add(occupant, &track.last.cluster.rows);
    }

    /// Handles a track that this frame does not show. If its lidars have no scan in this frame, it
    /// is published at its predicted position. Otherwise it counts as missed.
    fn report_unseen(&mut self, index: usize, points: &Points, tracks: &mut Tracks) {
        let track = &mut self.tracks[index];
        let is_looked_for = points.sweeps.iter().any(|sweep| track.lidars & 1 << sweep.input != 0);
        if !is_looked_for && self.time.abs_diff(track.last_seen) <= MAX_SCAN_PERIOD {
            if track.id != 0 {
                tracks.objects.push(Object::of(track, &self.place, self.time, self.is_relative));
            }
            return;
        }
        track.miss();
        if track.is_moving && track.id != 0 {
            let centre = self.place.inverse_transform_point(&track.filter.place().into());
            let sigma = track.filter.place_variance().sqrt() as f32;
            tracks.occupants.lost.push(Lost {
                place: centre.cast::<f32>().into(),
                radius: track.last.footprint.width() / 2.0 + sigma,
                top: track.last.heights.high,
            });
        }
    }

    fn next_id(&mut self) -> u16 {
        let mut ids = (1..=u16::MAX).map(|step| self.last_id.wrapping_add(step));
        let is_free = |&id: &u16| id != 0 && self.tracks.iter().all(|track| track.id != id);
        self.last_id = ids.find(is_free).unwrap_or(1);
        self.last_id
    }
}

/// The lidars that have points in a detection, as one bit for each input.
fn lidars_that_see(seen: &Detection, points: &Points) -> u32 {
    let mut lidars = 0;
    for sweep in &points.sweeps {
        if seen.cluster.rows.iter().any(|&row| sweep.rows.contains(&(row as usize))) {
            lidars |= 1 << sweep.input;
        }
    }
    lidars
}

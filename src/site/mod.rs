//! One labelled cloud of a whole drive, without what moved.
//!
//! A scan alone cannot tell whether a thing will move. So the points of each track wait until that
//! track ends, and go into the map only if it never moved.

mod files;
mod trajectory;
mod voxels;

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail};
use nalgebra::{Point3, Vector3};
use rustc_hash::FxHashSet;

use self::voxels::{Key, Sighting, Voxel, Voxels};
pub use self::{files::SiteFormat, trajectory::trajectory_file};
use crate::{
    frame::{Pose, PoseStatus},
    map::Occupant,
    network::{Categories, Category},
    pipeline::{LabelledScan, Output, Outputs, Results},
};

/// The outputs that a site is made from.
pub const WANTED: Outputs = enumset::enum_set!(Output::Static | Output::Tracks);
/// They take up to 6 GB.
const MAX_VOXELS: usize = 58_000_000;
/// The tracker has ended a track that has been unseen for this long.
const TRACK_END: Duration = Duration::from_secs(2);
/// A walker stays in one voxel for less than this.
const MIN_STAY_S: f32 = 0.8;
/// The trail of what moved is kept in cells of this size, which also take in its feet and hands.
const TRAIL_CELL_M: f64 = 0.3;

/// A stretch of a drive whose scans are all placed in one frame.
pub struct Site {
    voxel_m: f64,
    /// Whether its poses are given. If not, its frame is the first scan's.
    is_given: bool,
    /// From the frame of the poses to the site's.
    from_poses: Pose,
    /// Voxels count from here, so that single precision is enough far from the frame's origin.
    origin: Vector3<f64>,
    start: Duration,
    voxels: Voxels,
    tracks: BTreeMap<u64, Track>,
    /// The cells in which something has moved.
    trail: FxHashSet<Key>,
    /// The first lidar's stamps and poses.
    pub trajectory: Vec<(Duration, Pose)>,
}

#[derive(Default)]
struct Track {
    last_seen: Duration,
    has_moved: bool,
    voxels: Voxels,
}

/// One voxel, as it is written.
pub struct SitePoint {
    pub position: Point3<f64>,
    /// On the lidar's own scale, or 0.
    pub intensity: f32,
    pub class: u8,
}

impl Site {
    /// It begins at `first`, which is still to be added.
    pub fn new(first: &Results, voxel_m: f64) -> Self {
        let is_given = first.pose.is_some();
        let lidar = first.pose.unwrap_or(first.motion.pose) * first.scans[0].mount;
        let from_poses = if is_given { Pose::identity() } else { lidar.inverse() };
        let place = (from_poses * lidar).translation.vector;
        Self {
            voxel_m,
            is_given,
            from_poses,
            origin: place.map(|metres| (metres / voxel_m).round() * voxel_m),
            start: first.header.time(),
            voxels: Voxels::default(),
            tracks: BTreeMap::new(),
            trail: FxHashSet::default(),
            trajectory: Vec::new(),
        }
    }

    /// Whether the pose of a later frame is known in this site's frame.
    pub fn goes_on_with(&self, results: &Results) -> bool {
        if results.is_restart {
            return false;
        }
        self.is_given || (results.pose.is_none() && !results.breaks_own_path())
    }

    /// Notes what moves in a frame, and takes none of its points.
    pub fn watch(&mut self, results: &Results) {
        let now = results.header.time();
        for occupant in results.occupants.seen.iter().filter(|it| it.serial != 0) {
            let track = self.tracks.entry(occupant.serial).or_default();
            track.last_seen = now;
            track.has_moved |= occupant.is_own || (occupant.is_moving && results.motion.is_known());
        }
        self.settle_tracks(|track| now.abs_diff(track.last_seen) > TRACK_END);
    }

    pub fn add(&mut self, results: &Results) -> Result<()> {
        self.watch(results);
        let pose = if self.is_given { results.motion.in_odom } else { Some(results.motion.pose) };
        let Some(pose) = pose.map(|pose| self.from_poses * pose) else { return Ok(()) };
        if let Some(scan) = results.scans.iter().find(|scan| scan.input == 0) {
            self.trajectory.push((scan.message.header.time(), pose * scan.mount));
        }
        if results.motion.status == PoseStatus::Skipped {
            return Ok(());
        }
        let seconds = results.header.time().saturating_sub(self.start).as_secs_f32();
        let mut occupants = (0..).map(|row| results.occupants.of_row(row));
        for scan in &results.scans {
            self.add_scan(scan, &pose, seconds, &mut occupants);
        }
        let waiting: usize = self.tracks.values().map(|track| track.voxels.len()).sum();
        if self.voxels.len() + waiting > MAX_VOXELS {
            bail!(
                "the map is past the limit of {MAX_VOXELS} voxels; give a larger --voxel, or map \
                 a part of the drive with --start and --end"
            );
        }
        Ok(())
    }

    /// `occupants` has one for each of the scan's returns.
    fn add_scan<'a>(
        &mut self,
        scan: &LabelledScan,
        pose: &Pose,
        seconds: f32,
        occupants: &mut impl Iterator<Item = &'a Occupant>,
    ) {
        let (masks, labels) = (&scan.masks, &scan.labels);
        let turn = pose.rotation.to_rotation_matrix();
        let shift = pose.translation.vector - self.origin;
        let intensities = scan.calibration.recorded_intensities(&scan.message.cloud);
        let points = scan.positions().zip(intensities).enumerate();
        let returns = points.filter(|&(index, _)| masks.returns[index]);
        for ((index, (position, intensity)), occupant) in returns.zip(occupants) {
            let is_solid = masks.r#static[index] || masks.obstacles[index] || occupant.serial != 0;
            if !is_solid || labels.probabilities[index] == 0.0 {
                continue;
            }
            let place = turn * Vector3::from(position).cast() + shift;
            let sighting = Sighting { intensity, class: labels.classes[index], seconds };
            let voxels = match self.tracks.get_mut(&occupant.serial) {
                Some(track) if track.has_moved => {
                    self.trail.insert(Key::of(&place, TRAIL_CELL_M));
                    continue;
                }
                Some(track) => &mut track.voxels,
                None => &mut self.voxels,
            };
            voxels.add(&place, self.voxel_m, sighting);
        }
    }

    /// Gives the waiting points of the tracks that have moved, or have ended, their place.
    fn settle_tracks(&mut self, has_ended: impl Fn(&Track) -> bool) {
        self.tracks.retain(|_, track| {
            if track.has_moved {
                let left = std::mem::take(&mut track.voxels);
                let places = left.iter().map(|(key, voxel)| voxel.place(key, self.voxel_m));
                self.trail.extend(places.map(|place| Key::of(&place, TRAIL_CELL_M)));
            } else if has_ended(track) {
                self.voxels.merge(std::mem::take(&mut track.voxels));
            }
            !has_ended(track)
        });
    }

    /// To be called after the last frame.
    pub fn finish(&mut self) {
        self.settle_tracks(|_| true);
        // A mover that is first seen from afar may be tracked only a few scans later.
        self.trail = self.trail.iter().flat_map(|cell| cell.with_neighbours()).collect();
    }

    /// One for each voxel that holds something that stood still.
    pub fn points(&self, categories: &Categories) -> impl Iterator<Item = SitePoint> + Clone {
        self.voxels.iter().filter_map(|(key, voxel)| {
            let (place, class) = (voxel.place(key, self.voxel_m), voxel.class());
            self.stood_still(voxel, &place, categories.of(class)).then(|| SitePoint {
                position: (self.origin + place).into(),
                intensity: voxel.intensity(),
                class,
            })
        })
    }

    /// The tracker misses a part of each mover: its edges, and the scans in which it is far or hidden.
    fn stood_still(&self, voxel: &Voxel, place: &Vector3<f64>, category: Category) -> bool {
        match category {
            Category::Ground => true,
            _ if voxel.stay_seconds() >= MIN_STAY_S => true,
            Category::Human | Category::Noise => false,
            Category::Static | Category::Vehicle => {
                !self.trail.contains(&Key::of(place, TRAIL_CELL_M))
            }
        }
    }
}

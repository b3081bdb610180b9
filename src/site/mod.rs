//! Builds a site: one labelled cloud of a whole drive, with the moving objects removed.
//!
//! One scan cannot show whether an object will move later. So each track's points are held back
//! until the track ends, and are added to the map only if it never moved.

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

/// The pipeline outputs that are needed to build a site.
pub const WANTED: Outputs = enumset::enum_set!(Output::Static | Output::Tracks);
/// This many voxels take up to 6 GB of memory.
const MAX_VOXELS: usize = 58_000_000;
/// A track that has not been seen for this long has been dropped by the tracker.
const TRACK_END: Duration = Duration::from_secs(2);
/// A voxel that is occupied for this long counts as static. A walking person leaves it sooner.
const MIN_STAY_S: f32 = 0.8;
/// The cell size of the trail that moving objects leave. It is large enough to cover a person's
/// feet and hands too.
const TRAIL_CELL_M: f64 = 0.3;

/// The map of a part of a drive whose scans can all be placed in one coordinate frame.
pub struct Site {
    voxel_m: f64,
    /// Whether the poses come with the recording. If not, they come from the built-in odometry, and
    /// the site's frame is that of the first scan.
    has_given_poses: bool,
    /// The transform from the frame of the poses to the site's frame.
    from_poses: Pose,
    /// Voxel positions are relative to this point, so that they stay precise in a site that is far
    /// from its frame's origin.
    origin: Vector3<f64>,
    start: Duration,
    voxels: Voxels,
    /// The current tracks, by serial number, with the points that are held back.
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

/// One voxel, as it is written to the file.
pub struct SitePoint {
    pub position: Point3<f64>,
    /// The mean intensity on the lidar's own scale, or 0 if the lidar gives none.
    pub intensity: f32,
    pub class: u8,
}

impl Site {
    /// Starts an empty site at the frame `first`. The caller must still add that frame.
    pub fn new(first: &Results, voxel_m: f64) -> Self {
        let has_given_poses = first.pose.is_some();
        let lidar = first.pose.unwrap_or(first.motion.pose) * first.scans[0].mount;
        let from_poses = if has_given_poses { Pose::identity() } else { lidar.inverse() };
        let place = (from_poses * lidar).translation.vector;
        Self {
            voxel_m,
            has_given_poses,
            from_poses,
            origin: place.map(|metres| (metres / voxel_m).round() * voxel_m),
            start: first.header.time(),
            voxels: Voxels::default(),
            tracks: BTreeMap::new(),
            trail: FxHashSet::default(),
            trajectory: Vec::new(),
        }
    }

    /// Whether a later frame can be added, because its pose is in the same coordinate frame.
    pub fn goes_on_with(&self, results: &Results) -> bool {
        if results.is_restart {
            return false;
        }
        self.has_given_poses || (results.pose.is_none() && !results.breaks_own_path())
    }

    /// Records which tracks move in a frame, without adding its points.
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
        let pose =
            if self.has_given_poses { results.motion.in_odom } else { Some(results.motion.pose) };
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

    /// `occupants` yields one item for each of the scan's returns.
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

    /// Releases the points that were held back. Those of a track that has moved go into the trail.
    /// Those of a track that ended without moving go into the map.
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

    /// Ends all tracks. Call this after the last frame.
    pub fn finish(&mut self) {
        self.settle_tracks(|_| true);
        // Widen the trail, because a distant moving object may get its track only a few scans after
        // it is first seen.
        self.trail = self.trail.iter().flat_map(|cell| cell.with_neighbours()).collect();
    }

    /// Returns one point for each voxel that holds something static.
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

    /// Whether a voxel holds something static. Tracks alone are not enough, because the tracker
    /// misses the edges of a moving object, and the scans in which it is distant or hidden.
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

//! Scores the ground, obstacles, objects and tracks against the ground truth, frame by frame.

use std::collections::BTreeMap;

use nalgebra::Point3;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    scene_scores::{SceneCounts, Share},
    truth::{Detail, Truth},
};
use crate::{
    cloud::UNLABELLED,
    frame::Pose,
    network::{Categories, Category},
    pipeline::{Results, Settings},
};

/// False obstacles on the road are counted in cells of this size, up to `ROAD_RANGE_M` away.
const ROAD_CELL_M: f32 = 0.1;
const ROAD_RANGE_M: f32 = 9.0;
/// The true ground height is the mean height of the true ground points in a cell of this size. A
/// cell with no such point uses the nearest cell that has one, up to `GROUND_SEARCH_CELLS` away.
const GROUND_CELL_M: f32 = 0.5;
const GROUND_SEARCH_CELLS: i32 = 6;
/// Points below this height above the ground are not scored as obstacles, because they could as
/// well count as ground.
const MIN_HEIGHT_M: f32 = 0.2;
/// A true vehicle with fewer points is not scored.
const MIN_VEHICLE_POINTS: u64 = 50;
/// A true person with fewer points is not scored.
const MIN_PERSON_POINTS: u64 = 30;
/// The labels of two consecutive scans are compared where both hit the same voxel of this size, in
/// a frame that is fixed to the world.
const CHANGE_CELL_M: f64 = 0.1;

struct Point {
    /// In the vehicle's frame.
    position: [f32; 3],
    class: u8,
    is_ground: bool,
    is_obstacle: bool,
    object: u16,
    true_class: u8,
    detail: Detail,
}

pub struct SceneScorer {
    categories: Categories,
    is_road: Vec<bool>,
    is_on_foot: Vec<bool>,
    max_height: f32,
    last_labels: FxHashMap<[i64; 3], u8>,
    /// The history of each true object, by its true class and instance id.
    tracks: BTreeMap<(u8, u16), TrackHistory>,
}

struct TrackHistory {
    /// The id of the detected object that was last matched to this true object.
    last_object: u16,
    was_matched_again: bool,
    has_changed_id: bool,
}

fn cell_of([x, y, _]: [f32; 3], size: f32) -> [i32; 2] {
    [x, y].map(|metres| (metres / size).floor().clamp(-1e9, 1e9) as i32)
}

fn count(share: &mut Share, is_part: bool) {
    *share = [share[0] + u64::from(is_part), share[1] + 1];
}

impl SceneScorer {
    pub fn new(Settings { table, config, .. }: &Settings) -> Self {
        Self {
            categories: table.categories.clone(),
            is_road: table
                .classes
                .iter()
                .map(|class| class.is_among(&["road", "floor", "driveable-surface"]))
                .collect(),
            is_on_foot: table.classes.iter().map(|class| class.is_on_foot()).collect(),
            max_height: config.obstacles.max_height as f32,
            last_labels: FxHashMap::default(),
            tracks: BTreeMap::new(),
        }
    }

    /// Adds one frame to `counts`. `truths` has one entry for each scan in `results`.
    pub fn add(&mut self, results: &Results, truths: &[Option<Truth>], counts: &mut SceneCounts) {
        if results.is_first {
            self.last_labels.clear();
            self.tracks.clear();
        }
        let mut points = Vec::new();
        for (scan, truth) in results.scans.iter().zip(truths) {
            let positions = scan.calibration.positions(&scan.message.cloud).enumerate();
            points.extend(positions.filter(|&(index, _)| scan.masks.returns[index]).map(
                |(index, position)| Point {
                    position,
                    class: scan.labels.classes[index],
                    is_ground: scan.masks.ground[index],
                    is_obstacle: scan.masks.obstacles[index],
                    object: scan.object_ids[index],
                    true_class: truth.as_ref().map_or(UNLABELLED, |truth| truth.classes[index]),
                    detail: truth.as_ref().map_or(Detail::default(), |truth| truth.details[index]),
                },
            ));
        }
        self.count_ground(&points, counts);
        self.count_lost(&points, &mut counts.lost_points);
        self.count_objects(&points, results.own_pose().is_some(), counts);
        if let Some(pose) = &results.own_pose() {
            self.count_changes(&points, pose, &mut counts.changed_labels);
        }
    }

    /// The point's true category, or `None` if it is unknown. Noise also gives `None`, because it
    /// is neither ground nor an obstacle.
    fn true_category(&self, point: &Point) -> Option<Category> {
        (point.true_class != UNLABELLED || point.detail.is_other_obstacle)
            .then(|| self.categories.of(point.true_class))
            .filter(|&category| category != Category::Noise)
    }

    fn count_ground(&self, points: &[Point], counts: &mut SceneCounts) {
        // Skip a frame with no true ground point, as when the ground truth is only bounding boxes.
        if points.iter().all(|point| self.true_category(point) != Some(Category::Ground)) {
            return;
        }
        let mut marked = FxHashSet::default();
        let mut has_road = false;
        for point in points {
            let Some(category) = self.true_category(point) else { continue };
            let is_ground = category == Category::Ground;
            if is_ground || point.is_ground {
                count(&mut counts.ground, is_ground && point.is_ground);
            }
            let [x, y, _] = point.position;
            if self.is_road.get(usize::from(point.true_class)) == Some(&true)
                && x.hypot(y) < ROAD_RANGE_M
            {
                has_road = true;
                if point.is_obstacle {
                    marked.insert(cell_of(point.position, ROAD_CELL_M));
                }
            }
        }
        counts.false_cells[0] += marked.len() as u64;
        counts.false_cells[1] += u64::from(has_road);
    }

    /// Counts the true obstacle points that were not reported as obstacles.
    fn count_lost(&self, points: &[Point], lost: &mut Share) {
        let mut sums = FxHashMap::<[i32; 2], [f32; 2]>::default();
        for point in
            points.iter().filter(|point| self.true_category(point) == Some(Category::Ground))
        {
            let [sum, number] = sums.entry(cell_of(point.position, GROUND_CELL_M)).or_default();
            *sum += point.position[2];
            *number += 1.0;
        }
        let steps = -GROUND_SEARCH_CELLS..=GROUND_SEARCH_CELLS;
        let mut offsets: Vec<_> =
            steps.clone().flat_map(|dx| steps.clone().map(move |dy| (dx, dy))).collect();
        offsets.sort_by_key(|(dx, dy)| dx * dx + dy * dy);
        let mut grounds = FxHashMap::default();
        for point in points.iter().filter(|point| {
            self.true_category(point).is_some_and(|category| category != Category::Ground)
        }) {
            let ground = grounds.entry(cell_of(point.position, GROUND_CELL_M)).or_insert_with_key(
                |&[x, y]| {
                    offsets
                        .iter()
                        .find_map(|(dx, dy)| sums.get(&[x + dx, y + dy]))
                        .map(|[sum, number]| sum / number)
                },
            );
            if ground.is_some_and(|ground| {
                (MIN_HEIGHT_M..self.max_height).contains(&(point.position[2] - ground))
            }) {
                count(lost, !point.is_obstacle);
            }
        }
    }

    /// Counts the true vehicles and people that match one detected object with a point IoU over
    /// 0.5.
    fn count_objects(&mut self, points: &[Point], has_pose: bool, counts: &mut SceneCounts) {
        let mut object_sizes = BTreeMap::<u16, u64>::new();
        let mut overlaps = BTreeMap::<(u8, u16), BTreeMap<u16, u64>>::new();
        for point in points.iter().filter(|point| {
            point.detail.is_known && (point.object != 0 || point.detail.instance != 0)
        }) {
            *object_sizes.entry(point.object).or_default() += 1;
            if point.detail.instance != 0 {
                let instance =
                    overlaps.entry((point.true_class, point.detail.instance)).or_default();
                *instance.entry(point.object).or_default() += 1;
            }
        }
        for (instance @ (class, _), overlaps) in overlaps {
            let size: u64 = overlaps.values().sum();
            let whole = match self.categories.of(class) {
                Category::Vehicle if size >= MIN_VEHICLE_POINTS => &mut counts.whole_vehicles,
                Category::Human
                    if size >= MIN_PERSON_POINTS && self.is_on_foot[usize::from(class)] =>
                {
                    &mut counts.whole_people
                }
                _ => continue,
            };
            let is_match = |&(object, shared): &(u16, u64)| {
                object != 0 && 2 * shared > size + object_sizes[&object] - shared
            };
            let object = overlaps.into_iter().find(is_match).map(|(object, _)| object);
            count(whole, object.is_some());
            if let Some(object) = object.filter(|_| has_pose) {
                self.follow(instance, object, &mut counts.changed_ids);
            }
        }
    }

    /// Records that a true object was matched to `object`. A true object counts once in the total,
    /// at its second match, and at most once as changed.
    fn follow(&mut self, instance: (u8, u16), object: u16, changed: &mut Share) {
        let Some(track) = self.tracks.get_mut(&instance) else {
            let track = TrackHistory {
                last_object: object,
                was_matched_again: false,
                has_changed_id: false,
            };
            self.tracks.insert(instance, track);
            return;
        };
        if !track.was_matched_again {
            track.was_matched_again = true;
            changed[1] += 1;
        }
        if track.last_object != object && !track.has_changed_id {
            track.has_changed_id = true;
            changed[0] += 1;
        }
        track.last_object = object;
    }

    /// Counts the points whose label differs from the previous frame's label at the same place.
    fn count_changes(&mut self, points: &[Point], pose: &Pose, changed: &mut Share) {
        let mut labels = FxHashMap::default();
        for point in points.iter().filter(|point| point.class != UNLABELLED) {
            let place = pose * Point3::from(point.position).cast::<f64>();
            let cell =
                <[f64; 3]>::from(place).map(|metres| (metres / CHANGE_CELL_M).floor() as i64);
            if let Some(&last) = self.last_labels.get(&cell) {
                count(changed, last != point.class);
            }
            labels.insert(cell, point.class);
        }
        self.last_labels = labels;
    }
}

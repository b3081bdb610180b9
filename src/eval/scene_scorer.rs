//! Counts how right the obstacles, objects and tracks of one frame after another are.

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

const ROAD_CELL: f32 = 0.1;
const ROAD_REACH: f32 = 9.0;
/// The true ground's height is the mean of its points in cells this wide, or the nearest such.
const GROUND_CELL: f32 = 0.5;
const GROUND_SEARCH_CELLS: i32 = 6;
/// Whether a lower point is an obstacle or ground is a matter of taste.
const MIN_HEIGHT: f32 = 0.2;
const MIN_VEHICLE_POINTS: u64 = 50;
const MIN_PERSON_POINTS: u64 = 30;
/// Labels are compared where two consecutive scans hit one such cell of the world.
const CHANGE_CELL: f64 = 0.1;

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
    /// By true class and instance: its last object, and whether it was seen again and has changed.
    tracks: BTreeMap<(u8, u16), (u16, bool, bool)>,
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

    /// `truths` has one entry for each of the scans.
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

    /// `None` for noise too, which is neither ground nor an obstacle.
    fn true_category(&self, point: &Point) -> Option<Category> {
        (point.true_class != UNLABELLED || point.detail.is_other_obstacle)
            .then(|| self.categories.of(point.true_class))
            .filter(|&category| category != Category::Noise)
    }

    fn count_ground(&self, points: &[Point], counts: &mut SceneCounts) {
        // Truth that holds only boxed objects says nothing about the ground.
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
                && x.hypot(y) < ROAD_REACH
            {
                has_road = true;
                marked.extend(point.is_obstacle.then(|| cell_of(point.position, ROAD_CELL)));
            }
        }
        counts.false_cells[0] += marked.len() as u64;
        counts.false_cells[1] += u64::from(has_road);
    }

    fn count_lost(&self, points: &[Point], lost: &mut Share) {
        let mut sums = FxHashMap::<[i32; 2], [f32; 2]>::default();
        for point in
            points.iter().filter(|point| self.true_category(point) == Some(Category::Ground))
        {
            let [sum, number] = sums.entry(cell_of(point.position, GROUND_CELL)).or_default();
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
            let ground = grounds.entry(cell_of(point.position, GROUND_CELL)).or_insert_with_key(
                |&[x, y]| {
                    offsets
                        .iter()
                        .find_map(|(dx, dy)| sums.get(&[x + dx, y + dy]))
                        .map(|[sum, number]| sum / number)
                },
            );
            if ground.is_some_and(|ground| {
                (MIN_HEIGHT..self.max_height).contains(&(point.position[2] - ground))
            }) {
                count(lost, !point.is_obstacle);
            }
        }
    }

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

    fn follow(&mut self, instance: (u8, u16), object: u16, changed: &mut Share) {
        let Some((last, is_counted, has_changed)) = self.tracks.get_mut(&instance) else {
            self.tracks.insert(instance, (object, false, false));
            return;
        };
        changed[1] += u64::from(!std::mem::replace(is_counted, true));
        if std::mem::replace(last, object) != object {
            changed[0] += u64::from(!std::mem::replace(has_changed, true));
        }
    }

    fn count_changes(&mut self, points: &[Point], pose: &Pose, changed: &mut Share) {
        let mut labels = FxHashMap::default();
        for point in points.iter().filter(|point| point.class != UNLABELLED) {
            let place = pose * Point3::from(point.position).cast::<f64>();
            let cell = <[f64; 3]>::from(place).map(|metres| (metres / CHANGE_CELL).floor() as i64);
            if let Some(&last) = self.last_labels.get(&cell) {
                count(changed, last != point.class);
            }
            labels.insert(cell, point.class);
        }
        self.last_labels = labels;
    }
}

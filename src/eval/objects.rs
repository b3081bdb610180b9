//! Counts, for each class of vehicle and person, the true objects that are found and the false
//! detections.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Truth, scores::ratio};
use crate::{cloud::UNLABELLED, pipeline::Results};

/// A true object with fewer points is not counted.
const MIN_POINTS: usize = 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassCounts {
    /// The number of objects in the ground truth.
    pub r#true: u64,
    /// The number of true objects in which most points were given the right class.
    pub found: u64,
    /// The number of detected objects in which most points are known to be something else.
    pub r#false: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectCounts {
    /// The number of scans that have ground truth.
    pub scans: u64,
    pub by_class: BTreeMap<String, ClassCounts>,
}

impl ObjectCounts {
    pub fn is_empty(&self) -> bool {
        self.scans == 0
    }

    /// The mean number of false detections per scan.
    pub fn false_per_scan(&self, counts: &ClassCounts) -> Option<f64> {
        ratio(counts.r#false, self.scans)
    }

    pub fn add(&mut self, other: &Self) {
        self.scans = self.scans.saturating_add(other.scans);
        for (name, more) in &other.by_class {
            let sum = self.by_class.entry(name.clone()).or_default();
            sum.r#true = sum.r#true.saturating_add(more.r#true);
            sum.found = sum.found.saturating_add(more.found);
            sum.r#false = sum.r#false.saturating_add(more.r#false);
        }
    }

    /// Adds one frame to the counts. `truths` has one entry for each scan in `results`.
    /// `movable` has the name of each class of vehicle or person.
    pub fn count(
        &mut self,
        results: &Results,
        truths: &[Option<Truth>],
        movable: &BTreeMap<u8, String>,
    ) {
        let is_movable = |class: u8| movable.contains_key(&class);
        // For each true object, whether each of its points was given the right class.
        let mut instances = BTreeMap::<(u8, u16), Vec<bool>>::new();
        // For each detected object, each point's predicted class, and its true class if known.
        let mut objects = BTreeMap::<u16, Vec<(u8, Option<u8>)>>::new();
        for (scan, truth) in results.scans.iter().zip(truths) {
            let Some(Truth { classes, details }) = truth else { continue };
            for (index, (&true_class, detail)) in classes.iter().zip(details).enumerate() {
                let (class, object) = (scan.labels.classes[index], scan.object_ids[index]);
                if detail.instance != 0 && is_movable(true_class) {
                    instances
                        .entry((true_class, detail.instance))
                        .or_default()
                        .push(class == true_class);
                }
                if object != 0 {
                    let is_known =
                        true_class != UNLABELLED || detail.is_other_obstacle || detail.is_unboxed;
                    objects
                        .entry(object)
                        .or_default()
                        .push((class, is_known.then_some(true_class)));
                }
            }
        }
        self.scans += u64::from(truths.iter().any(Option::is_some));
        for ((class, _), points) in instances.iter().filter(|(_, it)| it.len() >= MIN_POINTS) {
            let counts = self.of(&movable[class]);
            counts.r#true += 1;
            counts.found += u64::from(mostly(points, |&is_right| is_right));
        }
        for points in objects.values() {
            // The points vote for the class. The track's own class is not used, because it depends
            // on earlier scans, which a shard may lack.
            let votes = |&class: &u8| points.iter().filter(|point| point.0 == class).count();
            let likeliest = movable.keys().copied().max_by_key(votes);
            // Skip an object that is tracked only because it moves: it has no class to get wrong.
            let is_labelled = |_: &u8| mostly(points, |point| is_movable(point.0));
            let Some(class) = likeliest.filter(is_labelled) else { continue };
            if mostly(points, |point| point.1.is_some_and(|truth| truth != class)) {
                self.of(&movable[&class]).r#false += 1;
            }
        }
    }

    fn of(&mut self, name: &str) -> &mut ClassCounts {
        self.by_class.entry(name.into()).or_default()
    }
}

/// Whether more than half of the points meet the condition.
fn mostly<T>(points: &[T], condition: impl Fn(&T) -> bool) -> bool {
    2 * points.iter().filter(|point| condition(point)).count() > points.len()
}

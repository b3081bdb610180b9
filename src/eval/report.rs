//! The counts that an evaluation collects. They are all integers, so that the reports of shards
//! (parts of a recording) add up exactly.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Confusion, ObjectCounts, SceneCounts, Scores, scores::ratio};
use crate::{
    cloud::Cloud,
    model::Class,
    pipeline::Labels,
    timing::{Percentiles, Timing},
};

/// Where each band of distance from the sensor begins, in metres.
pub const BANDS: [u32; 5] = [0, 10, 20, 30, 50];
/// A probability of 1 in millionths, the unit in which probabilities are summed.
const ONE: f64 = 1e6;
pub const PROBABILITY_BINS: usize = 10;

/// The input and the settings of one run of `sparseg eval`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub input: String,
    /// The flags that selected the scans and their ground truth.
    pub selection: String,
    /// The index of this run's shard, and the number of shards.
    pub shard: [usize; 2],
    pub device: String,
    pub precision: String,
    pub parameters: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanRecord {
    pub input: String,
    pub index: usize,
    pub name: String,
    pub scored_points: u64,
    pub right_points: u64,
    /// For each class, the number of points that were labelled with it.
    pub class_points: Vec<u64>,
    pub probability_millionths: u64,
    /// The time of each stage, in the order of the report's `stages`.
    pub microseconds: Vec<u64>,
}

impl ScanRecord {
    pub fn accuracy(&self) -> Option<f64> {
        ratio(self.right_points, self.scored_points)
    }

    /// The mean probability of the scan's labels.
    pub fn confidence(&self) -> Option<f64> {
        ratio(self.probability_millionths, self.class_points.iter().sum()).map(|mean| mean / ONE)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The name that is shown for this run, to tell it from another run.
    pub title: String,
    pub model: String,
    pub sources: Vec<Source>,
    pub warnings: BTreeSet<String>,
    pub skipped_messages: u64,
    /// The number of points for each ground-truth id that is not in the truth map.
    pub unknown_ids: BTreeMap<i64, u64>,
    pub classes: Vec<Class>,
    pub stages: Vec<String>,
    /// One confusion matrix for each of `BANDS`.
    pub confusion_by_distance: Vec<Confusion>,
    /// For each class, the sum of its points' probabilities.
    pub probability_millionths: Vec<u64>,
    /// The number of labelled points by probability, in bins 0.1 wide.
    pub probability_histogram: [u64; PROBABILITY_BINS],
    #[serde(default, skip_serializing_if = "SceneCounts::is_empty")]
    pub scene_counts: SceneCounts,
    #[serde(default, skip_serializing_if = "ObjectCounts::is_empty")]
    pub object_counts: ObjectCounts,
    pub per_scan: Vec<ScanRecord>,
}

impl Report {
    /// Starts an empty report. `model` identifies the model, so that reports of different models
    /// are not merged.
    pub fn new(title: String, model: String, source: Source, classes: &[Class]) -> Self {
        Self {
            title,
            model,
            sources: vec![source],
            warnings: BTreeSet::new(),
            skipped_messages: 0,
            unknown_ids: BTreeMap::new(),
            classes: classes.to_vec(),
            stages: Vec::new(),
            confusion_by_distance: vec![Confusion::new(classes.len()); BANDS.len()],
            probability_millionths: vec![0; classes.len()],
            probability_histogram: [0; PROBABILITY_BINS],
            scene_counts: SceneCounts::default(),
            object_counts: ObjectCounts::default(),
            per_scan: Vec::new(),
        }
    }

    /// Starts the record of a scan. Call [`add_cloud`](Self::add_cloud) next, once for each lidar.
    pub fn add_scan(&mut self, index: usize, name: &str, timing: &Timing) {
        self.stages = timing.with_total().map(|(stage, _)| stage.into()).collect();
        self.per_scan.push(ScanRecord {
            input: self.sources[0].input.clone(),
            index,
            name: name.into(),
            class_points: vec![0; self.classes.len()],
            microseconds: timing.with_total().map(|(_, time)| time.as_micros() as u64).collect(),
            ..ScanRecord::default()
        });
    }

    /// Adds a cloud to the latest scan. `scale` converts the cloud's coordinates to metres.
    pub fn add_cloud(&mut self, cloud: &Cloud, scale: f64, labels: &Labels, truth: Option<&[u8]>) {
        let Some(scan) = self.per_scan.last_mut() else { return };
        for (&class, &probability) in labels.classes.iter().zip(&labels.probabilities) {
            if let Some(points) = scan.class_points.get_mut(usize::from(class)) {
                let millionths = (f64::from(probability) * ONE) as u64;
                *points += 1;
                scan.probability_millionths += millionths;
                self.probability_millionths[usize::from(class)] += millionths;
                let bin = (probability * PROBABILITY_BINS as f32) as usize;
                self.probability_histogram[bin.min(PROBABILITY_BINS - 1)] += 1;
            }
        }
        let is_noise: Vec<_> = self.classes.iter().map(Class::is_noise).collect();
        let pairs = truth.unwrap_or_default().iter().zip(&labels.classes);
        for ([x, y, z], (&truth, &predicted)) in cloud.positions().zip(pairs) {
            let metres = f64::from((x * x + y * y + z * z).sqrt()) * scale;
            let band = BANDS[1..].partition_point(|&from| f64::from(from) <= metres);
            if self.confusion_by_distance[band].count(truth, predicted)
                && !is_noise[usize::from(truth)]
            {
                scan.scored_points += 1;
                scan.right_points += u64::from(truth == predicted);
            }
        }
    }

    pub fn confusion(&self) -> Confusion {
        let mut all = Confusion::new(self.classes.len());
        self.confusion_by_distance.iter().for_each(|band| all.add(band));
        all
    }

    pub fn scores(&self) -> Scores {
        Scores::new(self.confusion(), &self.classes)
    }

    /// The scores of the points in one of `BANDS`.
    pub fn scores_in(&self, band: usize) -> Scores {
        Scores::new(self.confusion_by_distance[band].clone(), &self.classes)
    }

    /// The number of points that were labelled with `class`, including those with no ground truth.
    pub fn predicted_points(&self, class: usize) -> u64 {
        self.per_scan.iter().map(|scan| scan.class_points[class]).sum()
    }

    /// The mean probability of the points that were labelled with `class`.
    pub fn confidence(&self, class: usize) -> Option<f64> {
        ratio(self.probability_millionths[class], self.predicted_points(class))
            .map(|mean| mean / ONE)
    }

    pub fn latencies(&self) -> impl Iterator<Item = (&str, Percentiles)> {
        self.stages.iter().enumerate().filter_map(|(index, stage)| {
            let times =
                self.per_scan.iter().map(|scan| Duration::from_micros(scan.microseconds[index]));
            Some((stage.as_str(), Percentiles::of(times)?))
        })
    }

    /// Adds the report of another shard or another recording to this one.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        if (&self.model, &self.classes) != (&other.model, &other.classes) {
            bail!(
                "this report was made with the model {}, and the others with {}; \
                 merge only reports of the same model",
                other.model,
                self.model
            );
        }
        if self.per_scan.is_empty() {
            self.stages = other.stages;
        } else if !other.per_scan.is_empty() && self.stages != other.stages {
            bail!(
                "this report has timings for different stages than the others; \
                 make all reports with the same version of sparseg"
            );
        }
        for source in other.sources {
            self.sources
                .iter()
                .filter(|known| known.input == source.input)
                .try_for_each(|known| known.check_same_run(&source))?;
            self.sources.push(source);
        }
        self.sources.sort_by(|a, b| (&a.input, a.shard).cmp(&(&b.input, b.shard)));
        self.warnings.extend(other.warnings);
        self.skipped_messages += other.skipped_messages;
        self.scene_counts.add(&other.scene_counts);
        self.object_counts.add(&other.object_counts);
        other
            .unknown_ids
            .into_iter()
            .for_each(|(id, points)| *self.unknown_ids.entry(id).or_default() += points);
        self.confusion_by_distance
            .iter_mut()
            .zip(&other.confusion_by_distance)
            .for_each(|(band, more)| band.add(more));
        let sums = self.probability_millionths.iter_mut().chain(&mut self.probability_histogram);
        sums.zip(other.probability_millionths.iter().chain(&other.probability_histogram))
            .for_each(|(sum, more)| *sum = sum.saturating_add(*more));
        self.per_scan.extend(other.per_scan);
        self.per_scan.sort_by(|a, b| (&a.input, a.index).cmp(&(&b.input, b.index)));
        Ok(())
    }

    /// Checks that all shards of every input are present.
    pub fn check_complete(&self) -> Result<()> {
        for shards in self.sources.chunk_by(|a, b| a.input == b.input) {
            let Source { input, shard: [_, count], .. } = &shards[0];
            if let Some(index) =
                (0..*count).find(|&index| shards.iter().all(|other| other.shard[0] != index))
            {
                bail!(
                    "only {} of the {count} shards of {input} were given; add the missing ones, \
                     such as {index}/{count}",
                    shards.len()
                );
            }
        }
        Ok(())
    }
}

impl Source {
    /// Checks that `other` is another shard of the same run.
    fn check_same_run(&self, other: &Self) -> Result<()> {
        let [index, count] = other.shard;
        let input = &self.input;
        // `model` and `threads` may differ between machines without changing the labels. `merge`
        // has already checked that the models are the same.
        let differs = |name: &&String| {
            !["model", "threads"].contains(&name.as_str())
                && self.parameters.get(*name) != other.parameters.get(*name)
        };
        let difference = match self.parameters.keys().chain(other.parameters.keys()).find(differs) {
            Some(name) => name.as_str(),
            None if self.precision != other.precision => "precision",
            None if self.selection != other.selection => "selection of scans or ground truth",
            None if self.shard[1] != count => "number of shards",
            None if self.shard[0] == index => {
                bail!("shard {index}/{count} of {input} was given twice; give it only once");
            }
            None => return Ok(()),
        };
        bail!(
            "its {difference} differs from that of the other shards of {input}; \
             run all shards with the same settings"
        )
    }
}

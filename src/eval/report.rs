//! What an evaluation counts. All of it is whole numbers, so that shards add up exactly.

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
/// Probabilities are summed in millionths.
const ONE: f64 = 1e6;
pub const PROBABILITY_BINS: usize = 10;

/// One run of `sparseg eval`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub input: String,
    /// The flags that chose its scans and their truth.
    pub selection: String,
    /// Its index and the number of shards.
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
    /// For each class, the points that were given it.
    pub class_points: Vec<u64>,
    pub probability_millionths: u64,
    /// In the order of the report's `stages`.
    pub microseconds: Vec<u64>,
}

impl ScanRecord {
    pub fn accuracy(&self) -> Option<f64> {
        ratio(self.right_points, self.scored_points)
    }

    /// The mean probability of its labels.
    pub fn confidence(&self) -> Option<f64> {
        ratio(self.probability_millionths, self.class_points.iter().sum()).map(|mean| mean / ONE)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// What it is called beside another.
    pub title: String,
    pub model: String,
    pub sources: Vec<Source>,
    pub warnings: BTreeSet<String>,
    pub skipped_messages: u64,
    /// Points of each id that the truth map lacks.
    pub unknown_ids: BTreeMap<i64, u64>,
    pub classes: Vec<Class>,
    pub stages: Vec<String>,
    /// One for each of `BANDS`.
    pub confusion_by_distance: Vec<Confusion>,
    /// For each class, the sum of its points' probabilities.
    pub probability_millionths: Vec<u64>,
    /// Labelled points in each tenth of probability.
    pub probability_histogram: [u64; PROBABILITY_BINS],
    #[serde(default, skip_serializing_if = "SceneCounts::is_empty")]
    pub scene_counts: SceneCounts,
    #[serde(default, skip_serializing_if = "ObjectCounts::is_empty")]
    pub object_counts: ObjectCounts,
    pub per_scan: Vec<ScanRecord>,
}

impl Report {
    /// `model` tells it from any other model.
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

    /// Begins a scan, to which each lidar's cloud is then added.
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

    /// The cloud's unit is `scale` metres.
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

    /// Within one of `BANDS`.
    pub fn scores_in(&self, band: usize) -> Scores {
        Scores::new(self.confusion_by_distance[band].clone(), &self.classes)
    }

    /// Scored or not.
    pub fn predicted_points(&self, class: usize) -> u64 {
        self.per_scan.iter().map(|scan| scan.class_points[class]).sum()
    }

    /// The mean probability of the points that were given a class.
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

    /// Takes in another shard, or another recording.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        if (&self.model, &self.classes) != (&other.model, &other.classes) {
            bail!("it is of the model {}, and the others of {}", other.model, self.model);
        }
        if self.per_scan.is_empty() {
            self.stages = other.stages;
        } else if !other.per_scan.is_empty() && self.stages != other.stages {
            bail!("it times other stages than the others; make all with one version");
        }
        for source in other.sources {
            self.sources
                .iter()
                .filter(|known| known.input == source.input)
                .try_for_each(|known| known.check_beside(&source))?;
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
            .for_each(|(sum, more)| *sum += more);
        self.per_scan.extend(other.per_scan);
        self.per_scan.sort_by(|a, b| (&a.input, a.index).cmp(&(&b.input, b.index)));
        Ok(())
    }

    /// That no input lacks a shard.
    pub fn check_complete(&self) -> Result<()> {
        for shards in self.sources.chunk_by(|a, b| a.input == b.input) {
            let Source { input, shard: [_, count], .. } = &shards[0];
            if let Some(index) =
                (0..*count).find(|&index| shards.iter().all(|other| other.shard[0] != index))
            {
                bail!(
                    "only {} of the {count} shards of {input} are here; add the others, such as \
                     {index}/{count}",
                    shards.len()
                );
            }
        }
        Ok(())
    }
}

impl Source {
    /// Checks that `other` is another shard of the same run.
    fn check_beside(&self, other: &Self) -> Result<()> {
        let [index, count] = other.shard;
        let input = &self.input;
        // These differ from machine to machine, and do not reach the labels.
        let differs = |(name, value): &(&String, &serde_json::Value)| {
            !["model", "threads"].contains(&name.as_str())
                && other.parameters.get(*name) != Some(value)
        };
        let difference = match self.parameters.iter().find(differs) {
            Some((name, _)) => name.as_str(),
            None if self.precision != other.precision => "precision",
            None if self.selection != other.selection => "choice of scans or truth",
            None if self.shard[1] != count => "number of shards",
            None if self.shard[0] == index => {
                bail!("shard {index}/{count} of {input} is there twice");
            }
            None => return Ok(()),
        };
        bail!("its {difference} differs from the other shards' of {input}; run all alike")
    }
}

//! The node's output topics, into a bag.

use std::path::Path;

use sparseg::{
    Labels, Output, Segmenter, Settings,
    io::{
        bag::{BagWriter, Topic},
        recording::Frame,
        ros::{DIAGNOSTIC_ARRAY, LABEL_INFO, POINT_CLOUD, Status, encode_label_info},
    },
    program::Failure,
};

use crate::replay::Item;

pub struct BagOutput {
    writer: BagWriter,
    node: String,
    device: String,
    settings: Settings,
    /// The input's topics that are carried along.
    kept: Vec<String>,
    has_label_info: bool,
}

impl BagOutput {
    pub fn create(
        path: &Path,
        node: &str,
        segmenter: &Segmenter,
        others: &[Topic],
    ) -> Result<Self, Failure> {
        let settings = segmenter.settings().clone();
        let topic = |name: &str, kind| Topic::new(&format!("{node}/{name}"), kind);
        let mut topics = vec![
            Topic { is_latched: true, ..topic("output/label_info", LABEL_INFO) },
            topic("debug/timing", DIAGNOSTIC_ARRAY),
        ];
        for lidar in settings.config.lidars() {
            topics.extend(
                clouds(&settings)
                    .iter()
                    .map(|kind| topic(&lidar.output_topic(kind.name()), POINT_CLOUD)),
            );
        }
        let mut kept = Vec::new();
        for other in others {
            if topics.iter().any(|own| own.name == other.name) {
                tracing::warn!("the input's {} is left out, as the output has its own", other.name);
            } else {
                kept.push(other.name.clone());
                topics.push(other.clone());
            }
        }
        let writer = BagWriter::create(path, topics)?;
        Ok(Self {
            writer,
            node: node.into(),
            device: segmenter.device(),
            settings,
            kept,
            has_label_info: false,
        })
    }

    pub fn take(&mut self, item: Item) -> Result<(), Failure> {
        match item {
            Item::Labelled(frame, runs) => self.write_results(&frame, &runs[0].labels),
            Item::Copied { topic, time, data } if self.kept.contains(&topic) => {
                Ok(self.writer.write(&topic, time, &data)?)
            }
            Item::Copied { .. } => Ok(()),
        }
    }

    pub fn finish(self) -> Result<(), Failure> {
        Ok(self.writer.finish()?)
    }

    fn write_results(&mut self, frame: &Frame, labels: &[Labels]) -> Result<(), Failure> {
        let (Settings { config, outputs, .. }, (_, (time, first))) =
            (&self.settings, &frame.scans[0]);
        let mut write = |name: &str, time, data: Vec<u8>| {
            self.writer.write(&format!("{}/{name}", self.node), time, &data)
        };
        if !std::mem::replace(&mut self.has_label_info, true) {
            let threshold = config.min_probability as f32;
            write(
                "output/label_info",
                *time,
                encode_label_info(&first.header, &outputs.class_names(), threshold),
            )?;
        }
        for ((input, (time, message)), labels) in frame.scans.iter().zip(labels) {
            for &kind in clouds(&self.settings) {
                let cloud = outputs.make(kind, &message.cloud, labels)?;
                write(
                    &config.lidars()[*input].output_topic(kind.name()),
                    *time,
                    message.with(cloud).encode(),
                )?;
            }
        }
        let name = self.node.rsplit('/').next().unwrap_or_default();
        let timing = Status::of_timing(name, &self.device, &labels[0].timing);
        Ok(write("debug/timing", *time, timing.encode(&first.header))?)
    }
}

/// With nothing to remove, the filtered cloud would only be the input again.
fn clouds(settings: &Settings) -> &'static [Output] {
    match settings.config.filter.remove_classes.is_empty() {
        true => &[Output::Labeled, Output::Colored],
        false => &Output::ALL,
    }
}

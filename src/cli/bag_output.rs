//! Writes the node's output topics into a bag.

use std::path::Path;

use crate::{
    io::{
        bag::{self, BagWriter},
        ros::{
            DIAGNOSTIC_ARRAY, LABEL_INFO, Status, TF_MESSAGE, encode_label_info, encode_output,
            encode_statuses, encode_transforms, message_type,
        },
    },
    pipeline::{Output, Outputs, Pipeline, Results, Settings, Topic},
};
use anyhow::Result;

use super::{
    bag_transforms::{BagTransforms, given_pose, own_pose},
    replay::Item,
};

const TF: &str = "/tf";
const TF_STATIC: &str = "/tf_static";

pub struct BagOutput {
    writer: BagWriter,
    node: String,
    device: String,
    settings: Settings,
    outputs: Vec<Topic>,
    /// The input's topics that are copied to the output, for `--keep-topics`.
    copied: Vec<String>,
    has_label_info: bool,
    transforms: BagTransforms,
    /// Whether the input's `/tf` is copied. If so, sparseg writes no poses of its own.
    copies_poses: bool,
    /// Whether any transform topic of the input is copied. If so, sparseg writes no lidar mounts.
    copies_mounts: bool,
}

/// The outputs to write without `--outputs`. They include the filtered cloud only if there are
/// classes to remove, because otherwise it is almost the same as the input.
pub fn default_outputs(settings: &Settings) -> Outputs {
    let filtered = (!settings.config.filter.remove_classes.is_empty()).then_some(Output::Filtered);
    [Output::Labeled, Output::Colored].into_iter().chain(filtered).collect()
}

impl BagOutput {
    pub fn create(
        path: &Path,
        node: &str,
        pipeline: &Pipeline,
        wanted: Outputs,
        others: &[bag::Topic],
    ) -> Result<Self> {
        let settings = pipeline.settings().clone();
        let outputs = Topic::all_of(wanted, &settings.config);
        let topic = |name: &str, kind, is_latched| bag::Topic {
            is_latched,
            ..bag::Topic::new(&format!("{node}/{name}"), kind)
        };
        let mut topics = vec![
            topic("output/label_info", LABEL_INFO, true),
            topic("debug/timing", DIAGNOSTIC_ARRAY, false),
        ];
        topics.extend(outputs.iter().map(|Topic { name, output, .. }| {
            topic(name, message_type(*output), *output == Output::Grid)
        }));
        let mut copied = Vec::new();
        for other in others {
            if topics.iter().any(|topic| topic.name == other.name) {
                tracing::warn!(
                    "the input's {} is left out, because sparseg writes a topic of that name",
                    other.name
                );
            } else {
                copied.push(other.name.clone());
                topics.push(other.clone());
            }
        }
        let transforms = || others.iter().filter(|topic| topic.has_transforms());
        let copies_poses = transforms().any(|topic| topic.name.ends_with(TF));
        let copies_mounts = transforms().next().is_some();
        if !copies_poses {
            topics.push(bag::Topic::new(TF, TF_MESSAGE));
        }
        if !copies_mounts {
            topics.push(bag::Topic { is_latched: true, ..bag::Topic::new(TF_STATIC, TF_MESSAGE) });
        }
        let writer = BagWriter::create(path, topics)?;
        let device = pipeline.device().name();
        Ok(Self {
            writer,
            node: node.into(),
            device,
            settings,
            outputs,
            copied,
            has_label_info: false,
            transforms: BagTransforms::default(),
            copies_poses,
            copies_mounts,
        })
    }

    pub fn take(&mut self, item: Item<Results>) -> Result<()> {
        match item {
            Item::Scans(frame) => self.write_results(&frame.content),
            Item::Copy { topic, time, data } if self.copied.contains(&topic) => {
                Ok(self.writer.write(&topic, time, &data)?)
            }
            _ => Ok(()),
        }
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.writer.finish()?)
    }

    fn write_transforms(&mut self, results: &Results) -> Result<()> {
        let time = results.scans.iter().map(|scan| scan.arrived).min().unwrap_or_default();
        let mounts = self.transforms.changed_mounts(results);
        if !self.copies_mounts && !mounts.is_empty() {
            self.writer.write(TF_STATIC, time, &encode_transforms(mounts)?)?;
        }
        let has_odometry = self.outputs.iter().any(|topic| topic.output == Output::Odometry);
        let own = own_pose(results).filter(|_| has_odometry);
        let poses = Vec::from_iter(given_pose(results).into_iter().chain(own));
        if !self.copies_poses && !poses.is_empty() {
            self.writer.write(TF, time, &encode_transforms(poses)?)?;
        }
        Ok(())
    }

    fn write_results(&mut self, results: &Results) -> Result<()> {
        self.write_transforms(results)?;
        let first = &results.scans[0];
        let mut write = |name: &str, input: Option<usize>, data: Vec<u8>| {
            let scan = results.scans.iter().find(|scan| Some(scan.input) == input).unwrap_or(first);
            self.writer.write(&format!("{}/{name}", self.node), scan.arrived, &data)
        };
        if !self.has_label_info {
            self.has_label_info = true;
            write(
                "output/label_info",
                None,
                encode_label_info(&first.message.header, &self.settings)?,
            )?;
        }
        for topic in &self.outputs {
            if let Some(message) = encode_output(topic, results, &self.settings) {
                write(&topic.name, topic.input, message?)?;
            }
        }
        let timing = Status::of_timing(&self.node, &self.device, &results.timing);
        Ok(write("debug/timing", None, encode_statuses(&first.message.header, &[timing])?)?)
    }
}

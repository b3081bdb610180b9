//! Labels the newest scans and publishes the results.

use std::time::Instant;

use r2r::{
    Node, Publisher, QosProfile, diagnostic_msgs::msg::DiagnosticArray,
    sensor_msgs::msg::PointCloud2, vision_msgs::msg::LabelInfo,
};
use sparseg::{
    Error, Group, Labels, Output, Segmenter,
    io::ros::{CloudMessage, Status},
    program::Failure,
    sparse,
};

use crate::{
    clock::Clock,
    diagnostics::Monitor,
    inbox::{Arrival, Inbox, Work},
    messages,
};

pub struct Worker {
    segmenter: Segmenter,
    /// For each lidar, in the order of `Output::ALL`.
    clouds: Vec<Vec<Publisher<PointCloud2>>>,
    timing: Publisher<DiagnosticArray>,
    label_info: Publisher<LabelInfo>,
    name: String,
    clock: Clock,
    monitor: Monitor,
}

impl Worker {
    pub fn new(
        node: &mut Node,
        segmenter: Segmenter,
        clock: Clock,
        monitor: Monitor,
    ) -> Result<Self, Failure> {
        // Reliable suits both kinds of subscriber, and one that stalls only misses older results.
        let qos = || QosProfile::default().reliable().keep_last(5);
        let mut clouds = Vec::new();
        for lidar in segmenter.settings().config.lidars() {
            let topics =
                Output::ALL.map(|output| format!("~/{}", lidar.output_topic(output.name())));
            clouds.push(
                topics
                    .iter()
                    .map(|topic| node.create_publisher(topic, qos()))
                    .collect::<Result<_, _>>()?,
            );
        }
        let worker = Self {
            segmenter,
            clouds,
            timing: node.create_publisher("~/debug/timing", qos())?,
            label_info: node
                .create_publisher("~/output/label_info", qos().keep_last(1).transient_local())?,
            name: node.name()?,
            clock,
            monitor,
        };
        worker.publish_label_info()?;
        Ok(worker)
    }

    /// Until the inbox is closed, or the device fails: only a new process can use it again.
    pub fn run(mut self, inbox: &Inbox) -> Result<(), Failure> {
        while let Some(work) = inbox.take() {
            match work {
                Work::Change(change) => {
                    self.segmenter.apply(*change);
                    self.monitor.reconfigured(&self.segmenter);
                    self.publish_label_info()?;
                }
                Work::Transforms(all) => {
                    all.into_iter().for_each(|one| self.segmenter.add_transform(one))
                }
                Work::Scans(group) => self.process(group)?,
            }
        }
        Ok(())
    }

    fn process(&mut self, group: Group<Arrival>) -> Result<(), Failure> {
        let accepted: Vec<_> = group
            .into_iter()
            .filter_map(|(input, Arrival { time, cloud })| {
                let message =
                    self.accept(input, cloud).map_err(|why| self.monitor.rejected(input, &why));
                Some((input, time, message.ok()?))
            })
            .collect();
        let Some((_, _, first)) = accepted.first() else { return Ok(()) };
        let scans: Vec<_> =
            accepted.iter().map(|(input, _, message)| message.scan(*input)).collect();
        let labels = match self.segmenter.segment_together(&scans) {
            Ok(labels) => labels,
            Err(error) => {
                scans.iter().for_each(|scan| self.monitor.rejected(scan.input, &error));
                let is_fatal = matches!(error, Error::Engine(sparse::Error::Device(_)));
                return if is_fatal { Err(error.into()) } else { Ok(()) };
            }
        };
        for ((input, arrived, message), labels) in accepted.iter().zip(&labels) {
            match self.publish(*input, message, labels) {
                Ok(()) => self.record(*input, *arrived, message, labels),
                Err(why) => self.monitor.rejected(*input, &why),
            }
        }
        if self.timing.get_inter_process_subscription_count()? > 0 {
            let status = Status::of_timing(&self.name, &self.segmenter.device(), &labels[0].timing);
            self.timing.publish(&messages::diagnostics(first.header.clone(), vec![status]))?;
        }
        Ok(())
    }

    fn accept(&mut self, input: usize, cloud: PointCloud2) -> Result<CloudMessage, Error> {
        let message = messages::open(cloud)?;
        self.segmenter.measure(message.scan(input))?;
        Ok(message)
    }

    fn publish(
        &self,
        input: usize,
        message: &CloudMessage,
        labels: &Labels,
    ) -> Result<(), Failure> {
        for (output, publisher) in Output::ALL.into_iter().zip(&self.clouds[input]) {
            if output == Output::Labeled || publisher.get_inter_process_subscription_count()? > 0 {
                let cloud =
                    self.segmenter.settings().outputs.make(output, &message.cloud, labels)?;
                publisher.publish(&messages::point_cloud(message.with(cloud)))?;
            }
        }
        Ok(())
    }

    fn record(&self, input: usize, arrived: Instant, message: &CloudMessage, labels: &Labels) {
        let age = self.clock.now().saturating_sub(message.header.stamp());
        let times =
            labels.timing.with_total().chain([("latency", arrived.elapsed()), ("age", age)]);
        self.monitor.processed(input, times.collect(), self.segmenter.sensor_fits()[input]);
    }

    fn publish_label_info(&self) -> r2r::Result<()> {
        self.label_info
            .publish(&messages::label_info(self.clock.header(), self.segmenter.settings()))
    }
}

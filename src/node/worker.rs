//! Feeds the pipeline from the inbox, and publishes its results.

use std::time::Duration;

use anyhow::Result;
use r2r::{Node, PublisherUntyped, QosProfile};
use sparseg::{
    io::ros::{
        DIAGNOSTIC_ARRAY, LABEL_INFO, Status, encode_grid, encode_label_info, encode_output,
        encode_statuses, message_type,
    },
    pipeline::{Output, Outputs, Pipeline, Results, Topic},
};

use crate::{
    clock::Clock,
    diagnostics::Monitor,
    inbox::{Inbox, Work},
};

pub struct Worker {
    pipeline: Pipeline,
    outputs: Vec<(Topic, PublisherUntyped)>,
    timing: PublisherUntyped,
    label_info: PublisherUntyped,
    name: String,
    clock: Clock,
    monitor: Monitor,
}

fn is_heard(publisher: &PublisherUntyped) -> bool {
    publisher.get_inter_process_subscription_count().is_ok_and(|count| count > 0)
}

impl Worker {
    pub fn new(
        node: &mut Node,
        pipeline: Pipeline,
        clock: Clock,
        monitor: Monitor,
    ) -> Result<Self> {
        let name = node.fully_qualified_name()?;
        // Reliable suits both kinds of subscriber, and one that stalls only misses older results.
        let mut advertise = |topic: &str, kind: &str, is_latched: bool| {
            let qos = QosProfile::default().reliable();
            let qos =
                if is_latched { qos.keep_last(1).transient_local() } else { qos.keep_last(5) };
            node.create_publisher_untyped(&format!("~/{topic}"), kind, qos)
        };
        let mut outputs = Vec::new();
        for topic in Topic::all_of(Outputs::all(), &pipeline.settings().config) {
            // Nav2's static layer hears only a latched grid.
            let publisher =
                advertise(&topic.name, message_type(topic.output), topic.output == Output::Grid)?;
            outputs.push((topic, publisher));
        }
        let timing = advertise("debug/timing", DIAGNOSTIC_ARRAY, false)?;
        let label_info = advertise("output/label_info", LABEL_INFO, true)?;
        let worker = Self { pipeline, outputs, timing, label_info, name, clock, monitor };
        worker.publish_label_info()?;
        Ok(worker)
    }

    /// Until the inbox is closed, or the device fails: only a new process can use it again.
    pub fn run(mut self, inbox: &Inbox) -> Result<()> {
        while let Some(Work { change, events, now }) = inbox.take(self.pipeline.deadline()) {
            if let Some(change) = change {
                self.pipeline.apply(change);
                self.monitor.reconfigured(&self.pipeline);
                self.publish_label_info()?;
            }
            events.into_iter().for_each(|(arrived, event)| self.pipeline.push(arrived, event));
            self.pipeline.advance(now);
            while let Some(released) = self.pipeline.next_frame() {
                let heard: Vec<_> =
                    self.outputs.iter().filter(|(_, publisher)| is_heard(publisher)).collect();
                let wanted = heard.iter().map(|(topic, _)| topic.output).collect();
                let outcomes = match released {
                    Ok(frame) => self.pipeline.process(&frame, wanted)?,
                    Err(rejection) => vec![Err(rejection)],
                };
                for outcome in outcomes {
                    match outcome {
                        Ok(results) => self.deliver(&results, &heard, inbox)?,
                        Err(rejection) => self.monitor.rejected(rejection.input, &rejection),
                    }
                }
            }
            self.expire_grid(now)?;
        }
        Ok(())
    }

    /// The grid is latched, so this goes out even while nobody listens.
    fn expire_grid(&mut self, now: Duration) -> Result<()> {
        let publisher = self.outputs.iter().find(|(topic, _)| topic.output == Output::Grid);
        if let Some((grid, (_, publisher))) = self.pipeline.expired_grid(now).zip(publisher) {
            publisher.publish_raw(&encode_grid(&grid)?)?;
        }
        Ok(())
    }

    fn deliver(
        &self,
        results: &Results,
        heard: &[&(Topic, PublisherUntyped)],
        inbox: &Inbox,
    ) -> Result<()> {
        let first = &results.scans[0];
        let mut failures = Vec::new();
        for (topic, publisher) in heard {
            let message = encode_output(topic, results, self.pipeline.settings());
            if let Some(Err(why)) = message.map(|bytes| anyhow::Ok(publisher.publish_raw(&bytes?)?))
            {
                failures.push((topic.input.unwrap_or(first.input), why));
            }
        }
        self.monitor.fused(results, &self.pipeline);
        for scan in &results.scans {
            let latency = inbox.now().saturating_sub(scan.arrived);
            let age = self.clock.now().saturating_sub(scan.message.header.time());
            let times = results.timing.with_total().chain([("latency", latency), ("age", age)]);
            match failures.iter().find(|(input, _)| *input == scan.input) {
                Some((_, why)) => self.monitor.rejected(scan.input, why),
                None => self.monitor.processed(scan.input, times.collect(), &scan.calibration),
            }
        }
        if is_heard(&self.timing) {
            let status =
                Status::of_timing(&self.name, &self.pipeline.device().name(), &results.timing);
            self.timing.publish_raw(&encode_statuses(&first.message.header, &[status])?)?;
        }
        Ok(())
    }

    fn publish_label_info(&self) -> Result<()> {
        Ok(self
            .label_info
            .publish_raw(&encode_label_info(&self.clock.header(), self.pipeline.settings())?)?)
    }
}

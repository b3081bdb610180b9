//! The two worker threads. The label worker labels the newest scan and publishes the labels at
//! once. The scene worker then runs the map and the tracker on that scan, while the label worker is
//! free for the next one.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel},
    time::Duration,
};

use anyhow::Result;
use r2r::Node;
use sparseg::{
    io::ros::{Status, encode_grid, encode_label_info, encode_statuses},
    pipeline::{Labelled, Outputs, Pipeline, Scene},
};

use crate::{
    clock::Clock,
    diagnostics::Monitor,
    inbox::{Inbox, Work},
    publishers::{Failure, Publishers, has_subscribers},
};

pub struct LabelWorker {
    pipeline: Pipeline,
    to_scene: SyncSender<Handover>,
    publishers: Publishers,
    clock: Clock,
    monitor: Monitor,
}

pub struct SceneWorker {
    scene: Scene,
    handovers: Receiver<Handover>,
    publishers: Publishers,
    name: String,
    clock: Clock,
    monitor: Monitor,
}

struct Handover {
    labelled: Labelled,
    /// The outputs that are still to be published.
    remaining: Outputs,
    failures: Vec<Failure>,
    device: String,
}

pub fn workers(
    node: &mut Node,
    pipeline: Pipeline,
    clock: Clock,
    monitor: Monitor,
) -> Result<(LabelWorker, SceneWorker)> {
    let publishers = Publishers::new(node, &pipeline.settings().config)?;
    // The channel has no buffer. Under overload, scans therefore wait only in the inbox, which
    // keeps the newest.
    let (to_scene, handovers) = sync_channel(0);
    let scene_worker = SceneWorker {
        scene: Scene::default(),
        handovers,
        publishers: publishers.clone(),
        name: node.fully_qualified_name()?,
        clock: clock.clone(),
        monitor: monitor.clone(),
    };
    let label_worker = LabelWorker { pipeline, to_scene, publishers, clock, monitor };
    label_worker.publish_label_info()?;
    Ok((label_worker, scene_worker))
}

impl LabelWorker {
    /// Runs until the inbox is closed or the device fails. Only a new process can use a failed
    /// device again.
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
                let wanted = self.publishers.subscribed();
                let outcomes = match released {
                    Ok(frame) => self.pipeline.label(&frame, wanted)?,
                    Err(rejection) => vec![Err(rejection)],
                };
                for outcome in outcomes {
                    match outcome {
                        Ok(labelled) => self.deliver(labelled, wanted),
                        Err(rejection) => self.monitor.rejected(rejection.input, &rejection),
                    }
                }
            }
        }
        Ok(())
    }

    fn deliver(&self, labelled: Labelled, wanted: Outputs) {
        let settings = self.pipeline.settings();
        let remaining = wanted.iter().filter(|it| it.needs_scene(&settings.config)).collect();
        let failures = self.publishers.publish(wanted - remaining, labelled.results(), settings);
        self.monitor.labelled(labelled.results(), &self.pipeline);
        let device = self.pipeline.device().name();
        // Sending fails only if the scene worker has ended, and then the node exits anyway.
        drop(self.to_scene.send(Handover { labelled, remaining, failures, device }));
    }

    fn publish_label_info(&self) -> Result<()> {
        let message = encode_label_info(&self.clock.header(), self.pipeline.settings())?;
        Ok(self.publishers.label_info.publish_raw(&message)?)
    }
}

impl SceneWorker {
    /// Runs until the inbox is closed. If the label worker ends first, this worker still waits for
    /// that, so that the main thread sees the label worker's failure.
    pub fn run(mut self, inbox: &Inbox) -> Result<()> {
        loop {
            let deadline = self.scene.deadline().unwrap_or(Duration::MAX);
            match self.handovers.recv_timeout(deadline.saturating_sub(inbox.now())) {
                Ok(handover) => self.deliver(handover, inbox)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if let Some(grid) = self.scene.expired_grid(inbox.now()) {
                self.publishers.replace_grid(&encode_grid(&grid)?)?;
            }
        }
        inbox.wait_until_closed();
        Ok(())
    }

    fn deliver(&mut self, handover: Handover, inbox: &Inbox) -> Result<()> {
        let Handover { labelled, remaining, mut failures, device } = handover;
        let settings = labelled.settings().clone();
        let results = self.scene.complete(labelled);
        failures.extend(self.publishers.publish(remaining, &results, &settings));
        self.monitor.found(&results.findings);
        for scan in &results.scans {
            let latency = inbox.now().saturating_sub(scan.arrived);
            let age = self.clock.now().saturating_sub(scan.message.header.time());
            let times = results.timing.with_total().chain([("latency", latency), ("age", age)]);
            match failures.iter().find(|(input, _)| *input == scan.input) {
                Some((_, why)) => self.monitor.rejected(scan.input, why),
                None => self.monitor.processed(scan.input, times.collect(), &scan.calibration),
            }
        }
        if has_subscribers(&self.publishers.timing) {
            let status = Status::of_timing(&self.name, &device, &results.timing);
            let message = encode_statuses(&results.scans[0].message.header, &[status])?;
            self.publishers.timing.publish_raw(&message)?;
        }
        Ok(())
    }
}

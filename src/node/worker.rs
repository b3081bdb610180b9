//! Labels the newest scan and publishes the results.

use r2r::{
    Node, Publisher, QosProfile, diagnostic_msgs::msg::DiagnosticArray,
    sensor_msgs::msg::PointCloud2,
};
use sparseg::{Error, Segmenter, Timing, program::Failure, sparse};

use crate::{diagnostics::Monitor, inbox::Inbox, messages};

pub struct Worker {
    segmenter: Segmenter,
    labeled: Publisher<PointCloud2>,
    colored: Publisher<PointCloud2>,
    timing: Publisher<DiagnosticArray>,
    monitor: Monitor,
}

impl Worker {
    pub fn new(node: &mut Node, segmenter: Segmenter, monitor: Monitor) -> Result<Self, Failure> {
        // Reliable suits both kinds of subscriber.
        let qos = || QosProfile::default().reliable().keep_last(5);
        Ok(Self {
            segmenter,
            labeled: node.create_publisher("~/output/labeled", qos())?,
            colored: node.create_publisher("~/output/colored", qos())?,
            timing: node.create_publisher("~/debug/timing", qos())?,
            monitor,
        })
    }

    /// Until the inbox is closed, or the device fails: only a new process can use it again.
    pub fn run(mut self, inbox: &Inbox) -> Result<(), Failure> {
        while let Some(scan) = inbox.take() {
            match self.process(scan) {
                Ok(timing) => self.monitor.processed(&timing, self.segmenter.sensor_fit()),
                Err(failure)
                    if matches!(
                        failure.downcast_ref(),
                        Some(Error::Engine(sparse::Error::Device(_)))
                    ) =>
                {
                    return Err(failure);
                }
                Err(failure) => self.monitor.rejected(failure.to_string()),
            }
        }
        Ok(())
    }

    fn process(&mut self, scan: PointCloud2) -> Result<Timing, Failure> {
        let (envelope, cloud) = messages::open(scan)?;
        let labels = self.segmenter.segment(&cloud)?;
        self.labeled.publish(
            &envelope.around(cloud.with_labels(&labels.classes, &labels.probabilities)?),
        )?;
        if self.colored.get_inter_process_subscription_count()? > 0 {
            self.colored.publish(
                &envelope.around(cloud.with_colors(labels.colors(self.segmenter.classes()))?),
            )?;
        }
        self.timing.publish(&DiagnosticArray {
            header: envelope.header,
            status: vec![self.monitor.timing(&labels.timing)],
        })?;
        Ok(labels.timing)
    }
}

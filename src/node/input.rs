//! Spins the node, and hears the driver with the reliability that the driver offers.
//!
//! A reliable subscription hears nothing from a best-effort driver, and a best-effort one loses
//! many large clouds of a reliable driver.

use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream::BoxStream};
use r2r::{Node, QosProfile, qos::ReliabilityPolicy, sensor_msgs::msg::PointCloud2};
use sparseg::program::Failure;

use crate::{arguments::Arguments, diagnostics::Monitor, inbox::Inbox};

const TOPIC: &str = "~/input/pointcloud";
/// Deep enough that scans are dropped by the inbox, which counts them, and not by DDS.
const QUEUE_DEPTH: usize = 5;
const SPIN_TIMEOUT: Duration = Duration::from_millis(50);
const DISCOVERY_PERIOD: Duration = Duration::from_millis(100);

type Scans = BoxStream<'static, PointCloud2>;

pub struct Input {
    node: Node,
    topic: String,
    /// It stays, because r2r ends a subscription only when a message arrives on it.
    reliable: Scans,
    /// While there is one it hears every driver, and `reliable` only repeats some of them.
    best_effort: Option<Scans>,
    monitor: Monitor,
}

impl Input {
    pub fn new(mut node: Node, arguments: &Arguments, monitor: Monitor) -> Result<Self, Failure> {
        let topic = arguments.resolve_topic(TOPIC, &node.namespace()?, &node.name()?);
        let reliable = subscribe(&mut node, QosProfile::default().reliable())?;
        tracing::info!("waiting for clouds on {topic}");
        Ok(Self { node, topic, reliable, best_effort: None, monitor })
    }

    /// Until the inbox is closed.
    pub fn run(mut self, inbox: &Inbox) -> Result<Node, Failure> {
        let mut next_discovery = Instant::now();
        while !inbox.is_closed() {
            if Instant::now() >= next_discovery {
                self.match_publishers()?;
                next_discovery = Instant::now() + DISCOVERY_PERIOD;
            }
            self.node.spin_once(SPIN_TIMEOUT);
            // At once: r2r's own queue drops the newest message when it is full.
            let reliable = arrived(&mut self.reliable);
            for scan in self.best_effort.as_mut().map_or(reliable, arrived) {
                self.monitor.heard(inbox.put(scan).is_some());
            }
        }
        Ok(self.node)
    }

    fn match_publishers(&mut self) -> Result<(), Failure> {
        let publishers = self.node.get_publishers_info_by_topic(&self.topic, false)?;
        self.monitor.discovered(&self.topic, publishers.len());
        let wanted = publishers
            .iter()
            .any(|publisher| publisher.qos_profile.reliability == ReliabilityPolicy::BestEffort);
        if !publishers.is_empty() && wanted != self.best_effort.is_some() {
            tracing::info!(
                "subscribing as {}, like the publisher",
                if wanted { "best effort" } else { "reliable" }
            );
            self.best_effort = wanted
                .then(|| subscribe(&mut self.node, QosProfile::default().best_effort()))
                .transpose()?;
        }
        Ok(())
    }
}

fn subscribe(node: &mut Node, qos: QosProfile) -> r2r::Result<Scans> {
    Ok(node.subscribe(TOPIC, qos.keep_last(QUEUE_DEPTH))?.boxed())
}

fn arrived(scans: &mut Scans) -> Vec<PointCloud2> {
    std::iter::from_fn(|| scans.next().now_or_never()?).collect()
}

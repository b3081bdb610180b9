//! Spins the node, and passes what it hears to the worker.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream::BoxStream};
use r2r::{Node, QosProfile, tf2_msgs::msg::TFMessage};
use sparseg::{Config, Synchronizer, program::Failure};
use tokio::sync::watch;

use crate::{
    arguments::Arguments,
    diagnostics::Monitor,
    inbox::{Arrival, Inbox},
    messages,
    subscription::{Subscription, arrived},
};

const SPIN_TIMEOUT: Duration = Duration::from_millis(50);
const DISCOVERY_PERIOD: Duration = Duration::from_millis(100);
/// tf2's own: each broadcaster latches one message.
const TF_STATIC_DEPTH: usize = 100;

pub struct Input {
    node: Node,
    lidars: Vec<Subscription>,
    /// Even with no `ground_frame`, which may be set later.
    transforms: BoxStream<'static, TFMessage>,
    config: watch::Receiver<Config>,
    monitor: Monitor,
}

impl Input {
    pub fn new(
        mut node: Node,
        arguments: &Arguments,
        config: watch::Receiver<Config>,
        monitor: Monitor,
    ) -> Result<Self, Failure> {
        let latched = QosProfile::default().keep_last(TF_STATIC_DEPTH).transient_local();
        let transforms = node.subscribe("/tf_static", latched)?.boxed();
        let (first, namespace, name) = (config.borrow().clone(), node.namespace()?, node.name()?);
        let lidars = first.lidars().into_iter().map(|lidar| {
            let topic = arguments.resolve_topic(&lidar.input_topic(), &namespace, &name);
            Subscription::new(&mut node, lidar.input_topic(), topic, first.reliability)
        });
        let lidars = lidars.collect::<Result<_, _>>()?;
        let mut input = Self { node, lidars, transforms, config, monitor };
        input.match_publishers()?;
        Ok(input)
    }

    /// Until the inbox is closed.
    pub fn run(mut self, inbox: &Inbox) -> Result<Node, Failure> {
        let (began, mut discovered) = (Instant::now(), Instant::now());
        let mut synchronizer = Synchronizer::new(self.lidars.len(), 0.0);
        while !inbox.is_closed() {
            if discovered.elapsed() >= DISCOVERY_PERIOD {
                self.match_publishers()?;
                discovered = Instant::now();
            }
            let patience =
                synchronizer.deadline().map(|deadline| deadline.saturating_sub(began.elapsed()));
            self.node.spin_once(patience.unwrap_or(SPIN_TIMEOUT).min(SPIN_TIMEOUT));
            for message in arrived(&mut self.transforms) {
                inbox.put_transforms(message.transforms.into_iter().map(messages::transform));
            }

            synchronizer.set_window(self.config.borrow().sync_window_ms);
            let (time, mut ready) = (Instant::now(), Vec::new());
            for (input, lidar) in self.lidars.iter_mut().enumerate() {
                for cloud in lidar.arrived() {
                    let stamp = messages::header_of(&cloud).stamp();
                    self.monitor.heard(input, stamp);
                    ready.extend(synchronizer.push(
                        input,
                        stamp,
                        time - began,
                        Arrival { time, cloud },
                    ));
                }
            }
            for group in ready.into_iter().chain(synchronizer.expire(time - began)) {
                let inputs: Vec<_> = group.iter().map(|(input, _)| *input).collect();
                self.monitor.grouped(&inputs, inbox.put_scans(group));
            }
        }
        Ok(self.node)
    }

    fn match_publishers(&mut self) -> r2r::Result<()> {
        for (input, lidar) in self.lidars.iter_mut().enumerate() {
            let why = lidar.match_publishers(&mut self.node)?;
            self.monitor.explain_silence(input, format!("no clouds on {}: {why}", lidar.topic));
        }
        Ok(())
    }
}

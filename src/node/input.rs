//! Spins the node, and passes what it hears to the worker.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, stream::BoxStream};
use r2r::{Node, QosProfile, tf2_msgs::msg::TFMessage};
use sparseg::{
    Config,
    pipeline::{Event, WedgeAssembler},
};
use tokio::sync::watch;

use crate::{
    arguments::Arguments,
    diagnostics::Monitor,
    inbox::Inbox,
    incoming,
    subscription::{Subscription, arrived},
};

const SPIN_TIMEOUT: Duration = Duration::from_millis(50);
const DISCOVERY_PERIOD: Duration = Duration::from_millis(100);
/// As tf2's own listener has it.
const TF_DEPTH: usize = 100;

pub struct Input {
    node: Node,
    lidars: Vec<Subscription>,
    /// Here, because the inbox keeps only the newest cloud of each lidar.
    assemblers: Vec<WedgeAssembler>,
    /// Subscribed even while both frame parameters are empty, since one may be set later.
    tf_static: BoxStream<'static, TFMessage>,
    /// `/tf` can be busy, so it is not subscribed until then.
    tf: Option<BoxStream<'static, TFMessage>>,
    config: watch::Receiver<Config>,
    monitor: Monitor,
}

impl Input {
    pub fn new(
        mut node: Node,
        arguments: &Arguments,
        config: watch::Receiver<Config>,
        monitor: Monitor,
    ) -> Result<Self> {
        let latched = QosProfile::default().keep_last(TF_DEPTH).transient_local();
        let tf_static = node.subscribe("/tf_static", latched)?.boxed();
        let first = config.borrow().clone();
        let namespace = node.namespace()?;
        let name = node.name()?;
        let lidars = first.lidars().into_iter().map(|lidar| {
            let topic = arguments.resolve_topic(&lidar.input_topic(), &namespace, &name);
            Subscription::new(&mut node, lidar.input_topic(), topic, first.reliability)
        });
        let lidars = lidars.collect::<Result<_, _>>()?;
        let assemblers = first.lidars().iter().map(|_| WedgeAssembler::default()).collect();
        let mut input = Self { node, lidars, assemblers, tf_static, tf: None, config, monitor };
        input.match_publishers()?;
        input.follow_tf()?;
        Ok(input)
    }

    /// Until the inbox is closed.
    pub fn run(mut self, inbox: &Inbox) -> Result<Node> {
        let mut discovered = Instant::now();
        while !inbox.is_closed() {
            if discovered.elapsed() >= DISCOVERY_PERIOD {
                self.match_publishers()?;
                self.follow_tf()?;
                discovered = Instant::now();
            }
            self.node.spin_once(SPIN_TIMEOUT);
            let links =
                |message: TFMessage| message.transforms.into_iter().map(incoming::transform);
            for message in arrived(&mut self.tf_static) {
                inbox.put(Event::StaticTransforms(links(message).collect()));
            }
            for message in self.tf.iter_mut().flat_map(arrived) {
                inbox.put(Event::Transforms(links(message).collect()));
            }
            for (input, lidar) in self.lidars.iter_mut().enumerate() {
                for message in lidar.arrived() {
                    self.monitor.heard(input, incoming::header(message.header.clone()).time());
                    match incoming::cloud(message) {
                        Ok(cloud) => {
                            for cloud in self.assemblers[input].push(cloud) {
                                if inbox.put(Event::Cloud { input, cloud }) {
                                    self.monitor.dropped();
                                }
                            }
                        }
                        Err(why) => self.monitor.rejected(input, &why),
                    }
                }
            }
        }
        Ok(self.node)
    }

    fn follow_tf(&mut self) -> r2r::Result<()> {
        let config = self.config.borrow();
        if self.tf.is_none() && config.uses_transforms() {
            self.tf = Some(
                self.node.subscribe("/tf", QosProfile::default().keep_last(TF_DEPTH))?.boxed(),
            );
        }
        Ok(())
    }

    fn match_publishers(&mut self) -> r2r::Result<()> {
        for (input, lidar) in self.lidars.iter_mut().enumerate() {
            let why = lidar.match_publishers(&mut self.node)?;
            self.monitor.explain_silence(input, format!("no clouds on {}: {why}", lidar.topic));
        }
        Ok(())
    }
}

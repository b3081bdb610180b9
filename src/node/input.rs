//! Spins the node, and passes the received messages to the label worker.

use std::time::{Duration, Instant};

use anyhow::Result;
use r2r::Node;
use sparseg::{
    Config,
    pipeline::{Event, SweepAssembler},
};
use tokio::sync::watch;

use crate::{
    arguments::Arguments, diagnostics::Monitor, inbox::Inbox, incoming, poses::PoseInput,
    subscription::Subscription,
};

const SPIN_TIMEOUT: Duration = Duration::from_millis(50);
const DISCOVERY_PERIOD: Duration = Duration::from_millis(100);

pub struct Input {
    node: Node,
    lidars: Vec<Subscription>,
    /// Partial sweeps are joined before the inbox, which keeps only each lidar's newest cloud.
    assemblers: Vec<SweepAssembler>,
    poses: PoseInput,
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
        let first = config.borrow().clone();
        let namespace = node.namespace()?;
        let name = node.name()?;
        let lidars = first.lidars().into_iter().map(|lidar| {
            let topic = arguments.resolve_topic(&lidar.input_topic(), &namespace, &name);
            Subscription::new(&mut node, lidar.input_topic(), topic, first.reliability)
        });
        let lidars: Vec<_> = lidars.collect::<Result<_, _>>()?;
        let poses = PoseInput::new(&mut node, lidars.iter().map(|lidar| lidar.topic.clone()))?;
        let assemblers = first.lidars().iter().map(|_| SweepAssembler::default()).collect();
        let mut input = Self { node, lidars, assemblers, poses, config, monitor };
        input.match_publishers()?;
        input.follow_poses()?;
        Ok(input)
    }

    /// Runs until the inbox is closed, and then returns the node.
    pub fn run(mut self, inbox: &Inbox) -> Result<Node> {
        let mut discovered = Instant::now();
        while !inbox.is_closed() {
            if discovered.elapsed() >= DISCOVERY_PERIOD {
                self.match_publishers()?;
                self.follow_poses()?;
                discovered = Instant::now();
            }
            self.node.spin_once(SPIN_TIMEOUT);
            for event in self.poses.arrived(&self.config.borrow()) {
                inbox.put(event);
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

    fn follow_poses(&mut self) -> r2r::Result<()> {
        self.poses.discover(&mut self.node, &self.config.borrow())
    }

    fn match_publishers(&mut self) -> r2r::Result<()> {
        for (input, lidar) in self.lidars.iter_mut().enumerate() {
            let why = lidar.match_publishers(&mut self.node)?;
            self.monitor.explain_silence(input, format!("no clouds on {}: {why}", lidar.topic));
        }
        Ok(())
    }
}

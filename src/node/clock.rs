//! The node's time: the system time, or the latest simulated time on `/clock`.
//!
//! r2r's simulated time is not used. It is left out of the build whenever r2r's build script reuses
//! its cached bindings, as happens in a second terminal with a different environment.

use std::{
    thread,
    time::{Duration, SystemTime},
};

use futures::executor::block_on_stream;
use r2r::{Node, QosProfile, rosgraph_msgs};
use sparseg::cloud::Header;
use tokio::sync::watch;

#[derive(Clone)]
pub struct Clock {
    simulated: Option<watch::Receiver<Duration>>,
}

impl Clock {
    pub const SYSTEM: Self = Self { simulated: None };

    pub fn simulated(node: &mut Node) -> r2r::Result<Self> {
        let qos = QosProfile::default().keep_last(1).best_effort();
        let ticks = node.subscribe::<rosgraph_msgs::msg::Clock>("/clock", qos)?;
        let (latest, simulated) = watch::channel(Duration::ZERO);
        thread::spawn(move || {
            for rosgraph_msgs::msg::Clock { clock } in block_on_stream(ticks) {
                latest.send_replace(Duration::new(clock.sec.max(0) as u64, clock.nanosec));
            }
        });
        Ok(Self { simulated: Some(simulated) })
    }

    pub fn is_simulated(&self) -> bool {
        self.simulated.is_some()
    }

    pub fn now(&self) -> Duration {
        match &self.simulated {
            Some(latest) => *latest.borrow(),
            None => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    pub fn header(&self) -> Header {
        Header::new(self.now(), "")
    }
}

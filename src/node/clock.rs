//! The node's time: the system's, or the latest on `/clock`.
//!
//! r2r's own simulated time is compiled out whenever its build script reuses its bindings, as it
//! does in a second terminal with another environment.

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

//! Logs, with repeats held back, to standard error and to `/rosout`, which r2r leaves silent.

use std::{
    collections::{HashMap, VecDeque},
    fmt, io,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use r2r::{Node, Publisher, QosProfile, rcl_interfaces::msg::Log};
use tokio::sync::mpsc;
use tracing::{Event, Level, Subscriber, callsite::Identifier, field::Field};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::LevelFilter, layer::Context, prelude::*};

use crate::{clock::Clock, text::without_nul};

const QUIET_PERIOD: Duration = Duration::from_secs(5);
/// The most warnings from one place in the code in one period, even if their texts differ.
const MAX_WARNINGS: usize = 10;
/// As rcl has them.
const ROSOUT_DEPTH: usize = 1000;
const ROSOUT_LIFESPAN: Duration = Duration::from_secs(10);

/// Returns the logs for `/rosout`. A thread of its own prints them, so a full pipe blocks nothing.
pub fn start(level: LevelFilter) -> (mpsc::Receiver<Log>, WorkerGuard) {
    let (sender, receiver) = mpsc::channel(ROSOUT_DEPTH);
    let relay = Relay { sender, recent: Mutex::default() };
    let (stderr, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(ROSOUT_DEPTH).finish(io::stderr());
    let printer =
        tracing_subscriber::fmt::layer().with_writer(stderr).without_time().with_target(false);
    tracing_subscriber::registry().with(level).with(relay).with(printer).init();
    (receiver, guard)
}

struct Relay {
    sender: mpsc::Sender<Log>,
    recent: Mutex<HashMap<Identifier, VecDeque<(Instant, String)>>>,
}

fn text_of(event: &Event) -> String {
    let mut text = String::new();
    event.record(&mut |_: &Field, value: &dyn fmt::Debug| text += &format!("{value:?}"));
    text
}

impl<S: Subscriber> Layer<S> for Relay {
    /// It decides for standard error too.
    fn event_enabled(&self, event: &Event, _: Context<S>) -> bool {
        if *event.metadata().level() != Level::WARN {
            return true;
        }
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let said = recent.entry(event.metadata().callsite()).or_default();
        let text = text_of(event);
        said.retain(|(time, _)| time.elapsed() < QUIET_PERIOD);
        let is_new = said.len() < MAX_WARNINGS && said.iter().all(|(_, earlier)| *earlier != text);
        said.extend(is_new.then(|| (Instant::now(), text)));
        is_new
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let origin = event.metadata();
        let log = Log {
            stamp: r2r::Clock::to_builtin_time(&Clock::SYSTEM.now()),
            level: match *origin.level() {
                Level::ERROR => 40,
                Level::WARN => 30,
                Level::INFO => 20,
                _ => 10,
            },
            msg: without_nul(&text_of(event)),
            file: origin.file().unwrap_or_default().into(),
            function: origin.target().into(),
            line: origin.line().unwrap_or_default(),
            name: String::new(),
        };
        // A full queue must not stop whoever logs; standard error still gets the line.
        let _ = self.sender.try_send(log);
    }
}

pub struct Rosout {
    publisher: Option<Publisher<Log>>,
    logger: String,
}

impl Rosout {
    pub fn new(node: &mut Node, is_enabled: bool) -> r2r::Result<Self> {
        let qos = QosProfile::default()
            .keep_last(ROSOUT_DEPTH)
            .transient_local()
            .lifespan(ROSOUT_LIFESPAN);
        let publisher = is_enabled.then(|| node.create_publisher("/rosout", qos)).transpose()?;
        Ok(Self { publisher, logger: node.logger().into() })
    }

    pub fn publish(&self, log: Log) {
        if let Some(publisher) = &self.publisher {
            // Logging this failure would only bring us back here.
            let _ = publisher.publish(&Log { name: self.logger.clone(), ..log });
        }
    }
}

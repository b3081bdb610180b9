//! Writes the log to standard error and to `/rosout`, and suppresses repeated warnings. r2r does
//! not publish `/rosout` itself.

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
/// The most warnings that one place in the code may log in a `QUIET_PERIOD`, even with different
/// texts.
const MAX_WARNINGS: usize = 10;
/// The depth and the lifespan of `/rosout` are the same as in rcl.
const ROSOUT_DEPTH: usize = 1000;
const ROSOUT_LIFESPAN: Duration = Duration::from_secs(10);

/// Starts logging, and returns the queue of messages for `/rosout`. A separate thread writes to
/// standard error, so a full pipe does not block the node.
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
    /// Suppresses repeated warnings, both on `/rosout` and on standard error.
    fn event_enabled(&self, event: &Event, _: Context<S>) -> bool {
        if *event.metadata().level() != Level::WARN {
            return true;
        }
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let said = recent.entry(event.metadata().callsite()).or_default();
        let text = text_of(event);
        said.retain(|(time, _)| time.elapsed() < QUIET_PERIOD);
        let is_new = said.len() < MAX_WARNINGS && said.iter().all(|(_, earlier)| *earlier != text);
        if is_new {
            said.push_back((Instant::now(), text));
        }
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
        // A full queue must not block the caller. Standard error still gets the message.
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
            // Logging a failure here would cause another attempt to publish.
            let _ = publisher.publish(&Log { name: self.logger.clone(), ..log });
        }
    }
}

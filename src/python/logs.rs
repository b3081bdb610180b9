//! Passes the library's log messages to Python's `logging`. They are queued, and passed on when a
//! call returns.

use std::{
    fmt::Debug,
    mem,
    sync::{Mutex, PoisonError},
};

use pyo3::prelude::*;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

static WAITING: Mutex<Vec<(Level, String)>> = Mutex::new(Vec::new());

struct Queue;

impl<S: Subscriber> Layer<S> for Queue {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| text = format!("{value:?}"));
        WAITING
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push((*event.metadata().level(), text));
    }
}

/// Runs `work` without the GIL, and then passes the queued log messages to Python.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> PyResult<T> + Send) -> PyResult<T> {
    let _ = tracing_subscriber::registry().with(Queue).try_init();
    let outcome = py.detach(work);
    let waiting = mem::take(&mut *WAITING.lock().unwrap_or_else(PoisonError::into_inner));
    for (level, text) in waiting {
        let method =
            if level == Level::WARN { "warning".into() } else { level.as_str().to_lowercase() };
        py.import("logging")?
            .call_method1("getLogger", ("sparseg",))?
            .call_method1(method, (text,))?;
    }
    outcome
}

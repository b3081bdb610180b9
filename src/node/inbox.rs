//! The queue of work for the label worker. It keeps only the newest scan of each lidar, so that the
//! results never fall behind a fast sensor.

use std::{
    collections::VecDeque,
    mem,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use sparseg::pipeline::{Change, Event};

/// Beyond this many events, the oldest poses are dropped. That happens only if the worker is stuck.
const MAX_EVENTS: usize = 20_000;

/// Everything that has arrived by `now`, in the order of arrival.
#[derive(Default)]
pub struct Work {
    pub change: Option<Change>,
    pub events: VecDeque<(Duration, Event)>,
    pub now: Duration,
}

#[derive(Default)]
struct State {
    work: Work,
    is_closed: bool,
}

pub struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
    began: Instant,
}

impl Inbox {
    pub fn new() -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), began: Instant::now() }
    }

    /// The current time, on the clock that is used for arrival times.
    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    /// Queues an event. Returns true if an older scan was dropped to make room for it.
    pub fn put(&self, event: Event) -> bool {
        let input_of = |event: &Event| {
            if let Event::Cloud { input, .. } = event { Some(*input) } else { None }
        };
        self.update(|State { work: Work { events, .. }, .. }| {
            let outdated = match input_of(&event) {
                Some(input) => events.iter().position(|(_, older)| input_of(older) == Some(input)),
                None if events.len() < MAX_EVENTS => None,
                None => events
                    .iter()
                    .position(|(_, older)| matches!(older, Event::Transforms(_) | Event::Pose(_))),
            };
            let displaced = outdated.and_then(|index| events.remove(index));
            events.push_back((self.now(), event));
            displaced.is_some_and(|(_, older)| input_of(&older).is_some())
        })
    }

    pub fn put_change(&self, change: Change) {
        self.update(|State { work, .. }| {
            work.change = Some(match work.change.take() {
                Some(earlier) => earlier.then(change),
                None => change,
            });
        });
    }

    /// Waits until there is work or `deadline` has passed. Returns `None` once the inbox is closed.
    pub fn take(&self, deadline: Option<Duration>) -> Option<Work> {
        let timeout =
            deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(self.now()));
        let is_idle = |state: &mut State| {
            !state.is_closed && state.work.change.is_none() && state.work.events.is_empty()
        };
        let waited = self.changed.wait_timeout_while(self.state(), timeout, is_idle);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        (!state.is_closed).then(|| Work { now: self.now(), ..mem::take(&mut state.work) })
    }

    pub fn close(&self) {
        self.update(|state| state.is_closed = true);
    }

    pub fn wait_until_closed(&self) {
        drop(self.changed.wait_while(self.state(), |state| !state.is_closed));
    }

    pub fn is_closed(&self) -> bool {
        self.state().is_closed
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_all();
        result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

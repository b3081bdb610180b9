//! What waits for the worker. Of each lidar that is only the newest scan, so that results never
//! fall behind a fast sensor.

use std::{
    collections::VecDeque,
    mem,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use r2r::sensor_msgs::msg::PointCloud2;
use sparseg::{Change, Group, Transform};

pub struct Arrival {
    pub time: Instant,
    pub cloud: PointCloud2,
}

/// In the order in which they are handed out, so that a change holds from the next scan.
pub enum Work {
    Change(Box<Change>),
    Transforms(Vec<Transform>),
    Scans(Group<Arrival>),
}

#[derive(Default)]
struct State {
    change: Option<Change>,
    transforms: Vec<Transform>,
    groups: VecDeque<Group<Arrival>>,
    closed: bool,
}

impl State {
    fn next(&mut self) -> Option<Work> {
        let transforms = !self.transforms.is_empty();
        (self.change.take().map(|change| Work::Change(Box::new(change))))
            .or_else(|| transforms.then(|| Work::Transforms(mem::take(&mut self.transforms))))
            .or_else(|| self.groups.pop_front().map(Work::Scans))
    }
}

#[derive(Default)]
pub struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
}

impl Inbox {
    /// Returns how many scans it displaces.
    pub fn put_scans(&self, group: Group<Arrival>) -> usize {
        self.update(|State { groups, .. }| {
            let is_outdated =
                |(input, _): &mut (usize, Arrival)| group.iter().any(|(own, _)| own == input);
            let displaced =
                groups.iter_mut().map(|older| older.extract_if(.., is_outdated).count()).sum();
            groups.retain(|older| !older.is_empty());
            groups.push_back(group);
            displaced
        })
    }

    pub fn put_transforms(&self, transforms: impl Iterator<Item = Transform>) {
        self.update(|state| state.transforms.extend(transforms));
    }

    pub fn put_change(&self, change: Change) {
        self.update(|state| {
            state.change = Some(match state.change.take() {
                Some(earlier) => earlier.then(change),
                None => change,
            });
        });
    }

    /// Waits for work. `None` once it is closed.
    pub fn take(&self) -> Option<Work> {
        let mut state = self.state();
        while !state.closed {
            if let Some(work) = state.next() {
                return Some(work);
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    pub fn close(&self) {
        self.update(|state| state.closed = true);
    }

    pub fn is_closed(&self) -> bool {
        self.state().closed
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_one();
        result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! Reads a recording as separate scans, each with the transforms around its time. This is for
//! callers that process one scan at a time.

use std::{
    collections::VecDeque,
    ops::ControlFlow::{self, Continue},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use super::{Content, Playback, Record, Recording};
use crate::{
    cloud::StampedCloud,
    frame::Frame,
    io::Error,
    pipeline::{Event, Pipeline, Rejection, SweepAssembler},
};

/// A scan carries the transforms from this long before and after it. The pipeline never waits
/// longer for a transform.
const CONTEXT: Duration = Duration::from_secs(1);

/// An event other than a cloud.
struct ContextEvent {
    /// The event's position in the recording, counted from 1.
    number: u64,
    arrived: Duration,
    event: Event,
}

pub struct RecordedScan {
    pub name: String,
    pub message: StampedCloud,
    arrived: Duration,
    /// Identifies the call of [`Recording::scans`] that produced this scan.
    reading: u64,
    before: Vec<Arc<ContextEvent>>,
    after: Vec<Arc<ContextEvent>>,
}

/// Identifies the last event that a pipeline received, so that no event is pushed twice.
#[derive(Default)]
pub struct Progress {
    reading: u64,
    number: u64,
}

pub enum Skipped {
    Message(String),
    File(Error),
}

impl RecordedScan {
    /// Feeds `pipeline` as a replay would, until it releases this scan.
    pub fn push_to(
        &self,
        pipeline: &mut Pipeline,
        progress: &mut Progress,
    ) -> Option<Result<Frame, Rejection>> {
        if progress.reading != self.reading {
            pipeline.push(self.arrived, Event::Restart);
            *progress = Progress { reading: self.reading, number: 0 };
        }
        let mut push = |pipeline: &mut Pipeline, item: &ContextEvent| {
            if item.number > progress.number {
                progress.number = item.number;
                pipeline.push(item.arrived, item.event.clone());
            }
        };
        self.before.iter().for_each(|item| push(pipeline, item));
        pipeline.push(self.arrived, Event::Cloud { input: 0, cloud: self.message.clone() });
        for item in &self.after {
            match pipeline.next_frame() {
                None => push(pipeline, item),
                released => return released,
            }
        }
        pipeline.flush();
        pipeline.next_frame()
    }
}

type Visit<'a> = dyn FnMut(Result<RecordedScan, Skipped>) -> ControlFlow<()> + 'a;

struct Gatherer<'a> {
    recording: &'a Recording,
    reading: u64,
    events: u64,
    scans: usize,
    /// The static transforms so far, and the recent other events.
    context: Vec<Arc<ContextEvent>>,
    waiting: VecDeque<RecordedScan>,
}

impl Gatherer<'_> {
    fn add_scan(&mut self, arrived: Duration, message: StampedCloud) {
        let (name, before) = (self.recording.name_of(self.scans), self.context.clone());
        self.waiting.push_back(RecordedScan {
            name,
            message,
            arrived,
            reading: self.reading,
            before,
            after: Vec::new(),
        });
        self.scans += 1;
    }

    fn add_event(&mut self, arrived: Duration, event: Event) {
        self.events += 1;
        let item = Arc::new(ContextEvent { number: self.events, arrived, event });
        self.waiting.iter_mut().for_each(|scan| scan.after.push(item.clone()));
        self.context.retain(|old| {
            matches!(old.event, Event::StaticTransforms(_)) || old.arrived + CONTEXT >= arrived
        });
        self.context.push(item);
    }

    /// Passes to `visit` the scans whose context is complete at the time `now`.
    fn release(&mut self, now: Duration, visit: &mut Visit) -> ControlFlow<()> {
        let complete = self.waiting.iter().take_while(|scan| scan.arrived + CONTEXT < now).count();
        self.waiting.drain(..complete).map(Ok).try_for_each(visit)
    }
}

impl Recording {
    /// Visits each scan, until `visit` breaks. The recording must be opened for one lidar, because
    /// the clouds of several lidars are not kept apart here.
    pub fn scans(&self, visit: &mut Visit) {
        static READINGS: AtomicU64 = AtomicU64::new(1);
        let mut gatherer = Gatherer {
            recording: self,
            reading: READINGS.fetch_add(1, Ordering::Relaxed),
            events: 0,
            scans: 0,
            context: Vec::new(),
            waiting: VecDeque::new(),
        };
        let (mut assembler, mut last) = (SweepAssembler::default(), Duration::ZERO);
        let is_bag = matches!(self, Self::Bag(_));
        let playback = Playback { with_transforms: true, ..Default::default() };
        self.play(&playback, &mut |Record { time, content, .. }| {
            last = time;
            match content {
                Content::Event(Event::Cloud { cloud, .. }) if is_bag => {
                    assembler
                        .push(cloud)
                        .into_iter()
                        .for_each(|sweep| gatherer.add_scan(time, sweep));
                }
                Content::Event(Event::Cloud { cloud, .. }) => gatherer.add_scan(time, cloud),
                Content::Event(event) => gatherer.add_event(time, event),
                Content::BadMessage(why) => visit(Err(Skipped::Message(why)))?,
                Content::BadFile(why) => visit(Err(Skipped::File(why)))?,
                Content::Copy { .. } => {}
            }
            // A scan file need not wait, because its pose is played before it.
            gatherer.release(if is_bag { time } else { Duration::MAX }, visit)?;
            Continue(())
        });
        assembler.flush().into_iter().for_each(|sweep| gatherer.add_scan(last, sweep));
        let _ = gatherer.release(Duration::MAX, visit);
    }
}

//! A recording as single scans, each with the transforms around it, for callers that pull.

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

/// A scan carries the transforms of this long before and after it. No scan waits longer for one.
const CONTEXT: Duration = Duration::from_secs(1);

/// An event other than a cloud.
struct Heard {
    /// Its place in the recording, from 1.
    number: u64,
    arrived: Duration,
    event: Event,
}

pub struct RecordedScan {
    pub name: String,
    pub message: StampedCloud,
    arrived: Duration,
    /// Which reading of a recording it is from.
    reading: u64,
    before: Vec<Arc<Heard>>,
    after: Vec<Arc<Heard>>,
}

/// The last event that a pipeline was given.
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
        let mut push = |pipeline: &mut Pipeline, heard: &Heard| {
            if heard.number > progress.number {
                progress.number = heard.number;
                pipeline.push(heard.arrived, heard.event.clone());
            }
        };
        self.before.iter().for_each(|heard| push(pipeline, heard));
        pipeline.push(self.arrived, Event::Cloud { input: 0, cloud: self.message.clone() });
        for heard in &self.after {
            match pipeline.next_frame() {
                None => push(pipeline, heard),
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
    context: Vec<Arc<Heard>>,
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
        let heard = Arc::new(Heard { number: self.events, arrived, event });
        self.waiting.iter_mut().for_each(|scan| scan.after.push(heard.clone()));
        self.context.retain(|old| {
            matches!(old.event, Event::StaticTransforms(_)) || old.arrived + CONTEXT >= arrived
        });
        self.context.push(heard);
    }

    /// Hands over the scans whose context is whole by `now`.
    fn release(&mut self, now: Duration, visit: &mut Visit) -> ControlFlow<()> {
        let whole = self.waiting.iter().take_while(|scan| scan.arrived + CONTEXT < now).count();
        self.waiting.drain(..whole).map(Ok).try_for_each(visit)
    }
}

impl Recording {
    /// Those of the first lidar, until `visit` breaks.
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
            // A file's pose comes before it.
            gatherer.release(if is_bag { time } else { Duration::MAX }, visit)?;
            Continue(())
        });
        assembler.flush().into_iter().for_each(|sweep| gatherer.add_scan(last, sweep));
        let _ = gatherer.release(Duration::MAX, visit);
    }
}

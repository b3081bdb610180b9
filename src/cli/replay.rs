//! Feeds a recording through a pipeline. Four threads form a chain: the first reads records, the
//! second labels scans, the third updates the scene (map and tracks), and the fourth consumes the
//! results.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::mpsc::sync_channel,
    thread,
    time::Duration,
};

use super::run_up::RunUp;
use crate::{
    config::{Config, FrameChoice},
    frame::Frame,
    interrupt,
    io::{
        self,
        recording::{Content, Cursor, Playback, Record, Recording, Selection, Shard},
    },
    pipeline::{Event, Labelled, Outputs, Pipeline, Rejection, Results, Scene},
};
use anyhow::{Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};

/// The number of records or results that may wait between two threads.
const QUEUE: usize = 3;
const MAX_SKIPS_LOGGED: u64 = 10;
const PROGRESS_STEPS: u64 = 1 << 20;

/// A selected frame, or its results.
pub struct Numbered<T> {
    /// The index among all frames of the recording, selected or not.
    pub index: usize,
    pub name: String,
    /// The time since the recording's first frame.
    pub seconds: f64,
    pub content: T,
}

pub enum Item<T> {
    Scans(Numbered<T>),
    /// A frame that is not selected, but is processed because a selected frame depends on it.
    RunUp(T),
    /// A message of the input bag, to be copied to the output unchanged.
    Copy {
        topic: String,
        time: Duration,
        data: Vec<u8>,
    },
}

impl Item<Labelled> {
    fn completed(self, scene: &mut Scene) -> Item<Results> {
        match self {
            Self::Scans(Numbered { index, name, seconds, content }) => {
                Item::Scans(Numbered { index, name, seconds, content: scene.complete(content) })
            }
            Self::RunUp(labelled) => Item::RunUp(scene.complete(labelled)),
            Self::Copy { topic, time, data } => Item::Copy { topic, time, data },
        }
    }
}

#[derive(Default)]
pub struct Summary {
    pub scans: usize,
    /// How many of the scans had a pose.
    pub posed_scans: usize,
    pub skipped: u64,
    /// The error of each scan file that could not be read.
    pub bad_files: Vec<String>,
    pub first_skip: Option<String>,
    pub was_interrupted: bool,
    /// Whether the recording was cut short, or is damaged.
    pub is_damaged: bool,
}

impl Summary {
    pub fn skip(&mut self, why: String) {
        self.skipped += 1;
        if self.skipped <= MAX_SKIPS_LOGGED {
            tracing::warn!("skipped {why}");
        }
        self.first_skip.get_or_insert(why);
    }

    pub fn skip_file(&mut self, why: &io::Error) {
        self.bad_files.push(why.to_string());
        self.skip(why.to_string());
    }

    pub fn reject(&mut self, name: &str, rejected: impl IntoIterator<Item = Rejection>) {
        rejected.into_iter().for_each(|scan| self.skip(format!("scan {name}: {}", scan.why)));
    }

    /// Fails if the run was interrupted or processed no scan. An empty shard is not an error.
    pub fn check(&self, selection: Selection) -> Result<()> {
        match (self.scans, &self.first_skip) {
            _ if self.was_interrupted => {
                bail!(
                    "interrupted after {} scans; the output for these scans is complete",
                    self.scans
                )
            }
            (0, Some(why)) if self.skipped == 1 => bail!("{why}"),
            (0, Some(why)) => {
                bail!("all {} messages were skipped; the first was {why}", self.skipped)
            }
            (0, None) if selection == Selection::ALL => bail!("no scan of the input could be read"),
            (0, None) if selection.shard == Shard::WHOLE => {
                bail!("no scan lies within {}; select a wider range", selection.flags())
            }
            (_, Some(_)) => tracing::warn!("skipped {} bad message(s)", self.skipped),
            (_, None) => {}
        }
        Ok(())
    }

    /// A warning if at least half of the scans have no pose. The first scan always counts as having
    /// one.
    pub fn lack_of_poses(&self, config: &Config) -> Option<String> {
        let Self { scans, posed_scans, .. } = *self;
        if config.odom_frame == FrameChoice::None || scans < 2 || 2 * posed_scans > scans {
            return None;
        }
        Some(format!(
            "{} of {scans} scans have no pose, so they cannot use the map and the tracks from \
             earlier scans. This is normal if the scans are not consecutive. For a continuous \
             drive, provide odometry or use --poses",
            scans - posed_scans
        ))
    }

    /// Fails if the output should be discarded. That is the case if it is empty by mistake, or if
    /// it is incomplete and `replaces` an older output.
    pub fn check_worth_keeping(&self, selection: Selection, replaces: bool) -> Result<()> {
        match (self.was_interrupted, replaces) {
            (true, true) => {
                bail!("interrupted after {} scans; the old output is unchanged", self.scans)
            }
            (_, true) if self.is_damaged || !self.bad_files.is_empty() => bail!(
                "the input is damaged or cut short, so the old output was not replaced; to save \
                 the {} readable scans, choose another output",
                self.scans
            ),
            _ if self.scans == 0 => self.check(selection),
            _ => Ok(()),
        }
    }

    /// Fails if any file could not be read. Call it last, after the other files' results are
    /// written.
    pub fn check_files(&self) -> Result<()> {
        match self.bad_files.first() {
            Some(first) => bail!(
                "{} file(s) could not be read and were left out; the first error was: {first}",
                self.bad_files.len()
            ),
            None => Ok(()),
        }
    }
}

pub struct Replay<'a> {
    pub recording: &'a Recording,
    pub selection: Selection,
    pub with_truth: bool,
    pub with_copies: bool,
}

type Visit<'a> = dyn FnMut(&mut Pipeline, Item<Frame>, &mut Summary) -> Result<()> + 'a;

impl Replay<'_> {
    /// Labels the selected frames, and passes the results to `take`. Ctrl-C and SIGTERM stop it
    /// after the current frame.
    pub fn label(
        &self,
        pipeline: &mut Pipeline,
        wanted: Outputs,
        take: impl FnMut(Item<Results>) -> Result<()> + Send,
    ) -> Result<Summary> {
        let config = &pipeline.settings().config;
        let with_run_up = config.odom_frame != FrameChoice::None
            || wanted.iter().any(|output| output.needs_scene(config));
        pipeline.fix_outputs();
        let (sender, labelled) = sync_channel::<Item<Labelled>>(1);
        let (to_consumer, completed) = sync_channel(QUEUE);
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut scene = Scene::default();
                labelled
                    .into_iter()
                    .all(|item| to_consumer.send(item.completed(&mut scene)).is_ok())
            });
            let consumer = scope.spawn(|| completed.into_iter().try_for_each(take));
            let summary = self.visit(pipeline, with_run_up, &mut move |pipeline, item, summary| {
                let send = |item| {
                    sender
                        .send(item)
                        .map_err(|_| anyhow!("the thread that handles the results has stopped"))
                };
                match item {
                    Item::Copy { topic, time, data } => send(Item::Copy { topic, time, data })?,
                    Item::RunUp(frame) => {
                        for labelled in pipeline.label(&frame, wanted)?.into_iter().flatten() {
                            send(Item::RunUp(labelled))?;
                        }
                    }
                    Item::Scans(Numbered { index, name, seconds, content }) => {
                        for outcome in pipeline.label(&content, wanted)? {
                            match outcome {
                                Ok(content) => {
                                    summary.scans += 1;
                                    if content.results().motion.is_known() {
                                        summary.posed_scans += 1;
                                    }
                                    send(Item::Scans(Numbered {
                                        index,
                                        name: name.clone(),
                                        seconds,
                                        content,
                                    }))?;
                                }
                                Err(rejection) => summary.reject(&name, [rejection]),
                            }
                        }
                    }
                }
                Ok(())
            });
            consumer.join().map_err(|_| anyhow!("a thread panicked"))??;
            summary
        })
    }

    /// Passes the selected frames, and any run-up, to `visit`. The other frames are still used to
    /// calibrate the sensors, as on the robot.
    fn visit(
        &self,
        pipeline: &mut Pipeline,
        with_run_up: bool,
        visit: &mut Visit,
    ) -> Result<Summary> {
        let config = &pipeline.settings().config;
        let (with_truth, with_copies) = (self.with_truth, self.with_copies);
        let playback = Playback { with_truth, with_copies, ..Playback::for_config(config) };
        let cursor = Cursor::new(self.selection, || self.recording.frame_times(config));
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {msg}  {eta} left")?;
        let bar = ProgressBar::new(PROGRESS_STEPS).with_style(style);
        let mut feeder = Feeder {
            recording: self.recording,
            pipeline,
            visit,
            cursor,
            summary: Summary::default(),
            has_ended: false,
            run_up: with_run_up.then(RunUp::default),
        };
        let (sender, records) = sync_channel(QUEUE);
        thread::scope(|scope| {
            scope.spawn(move || {
                self.recording
                    .play(&playback, &mut |record| sender.send(record).map_or(Break(()), Continue))
            });
            for record in records {
                let progress = feeder.cursor.progress(record.time, record.progress);
                feeder.feed(record)?;
                if feeder.has_ended || interrupt::is_requested() {
                    return Ok(());
                }
                bar.set_message(format!("{} scans", feeder.summary.scans));
                bar.set_position((progress * PROGRESS_STEPS as f64) as u64);
            }
            feeder.pipeline.flush();
            feeder.drain()
        })?;
        let is_damaged = !self.recording.warnings().is_empty();
        Ok(Summary { was_interrupted: interrupt::is_requested(), is_damaged, ..feeder.summary })
    }

    /// Refuses `--shard` if `needs_all_scans` is set, which means that the output includes track
    /// ids or odometry.
    pub fn check_shard(&self, needs_all_scans: bool) -> Result<()> {
        if needs_all_scans && self.selection.shard.count.get() > 1 {
            bail!(
                "object ids and odometry depend on all earlier scans, so shards cannot reproduce \
                 them; leave out --shard, or the outputs that contain them"
            );
        }
        Ok(())
    }
}

struct Feeder<'a, 'b> {
    recording: &'a Recording,
    pipeline: &'a mut Pipeline,
    visit: &'a mut Visit<'b>,
    cursor: Cursor,
    summary: Summary,
    has_ended: bool,
    run_up: Option<RunUp>,
}

impl Feeder<'_, '_> {
    fn feed(&mut self, Record { time, content, .. }: Record) -> Result<()> {
        match content {
            Content::Event(event) => {
                let is_file = matches!(
                    (&event, self.recording),
                    (Event::Cloud { .. }, Recording::Files { .. })
                );
                self.pipeline.push(time, event);
                if is_file {
                    self.pipeline.flush();
                }
                self.drain()?;
            }
            Content::BadMessage(why) if self.belongs_to_shard(time) => self.summary.skip(why),
            Content::BadFile(why) if self.take(time) => self.summary.skip_file(&why),
            Content::Copy { topic, is_latched, data }
                if is_latched || self.belongs_to_shard(time) =>
            {
                (self.visit)(self.pipeline, Item::Copy { topic, time, data }, &mut self.summary)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        while let Some(released) = self.pipeline.next_frame().filter(|_| !self.has_ended) {
            match released {
                Ok(frame) => self.take_frame(frame)?,
                Err(Rejection { arrived, why, .. }) if self.belongs_to_shard(arrived) => {
                    self.summary.skip(format!("the scan at {:.3} s: {why}", arrived.as_secs_f64()));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn take_frame(&mut self, frame: Frame) -> Result<()> {
        let index = self.cursor.index;
        for outdated in self.run_up.iter_mut().flat_map(|run_up| run_up.outdated_by(&frame)) {
            self.pipeline.skip(&outdated);
        }
        if self.take(frame.arrived()) {
            for earlier in self.run_up.iter_mut().flat_map(RunUp::take) {
                (self.visit)(self.pipeline, Item::RunUp(earlier), &mut self.summary)?;
            }
            let seconds = self.cursor.elapsed(frame.arrived()).as_secs_f64();
            let name = self.recording.name_of(index);
            let numbered = Numbered { index, name, seconds, content: frame };
            (self.visit)(self.pipeline, Item::Scans(numbered), &mut self.summary)?;
        } else if let Some(run_up) = &mut self.run_up {
            run_up.push(frame);
        } else {
            self.pipeline.skip(&frame);
        }
        Ok(())
    }

    /// Steps past a frame, and returns whether it is selected.
    fn take(&mut self, time: Duration) -> bool {
        self.has_ended |= self.cursor.has_ended(time);
        !self.has_ended && self.cursor.take(time)
    }

    fn is_in_span(&self, time: Duration) -> bool {
        self.cursor.has_started(time) && !self.cursor.has_ended(time)
    }

    /// Whether a message at `time` belongs to this shard. Each bad message belongs to exactly one
    /// shard, so that it is counted once.
    fn belongs_to_shard(&self, time: Duration) -> bool {
        self.is_in_span(time) && self.cursor.is_in_shard()
    }
}

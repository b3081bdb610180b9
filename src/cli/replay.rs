//! Runs a recording through segmenters, while one thread reads ahead and another takes the results.

use std::{
    num::NonZeroUsize,
    ops::ControlFlow::{Break, Continue},
    path::PathBuf,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use sparseg::{
    Config, Labels, Segmenter, SensorFit,
    io::recording::{Event, Frame, Mark, Playback, Recording, Selection, Shard},
    program::Failure,
    render::View,
};

/// Scans that may wait between two threads.
const QUEUE: usize = 2;
/// The search for each sensor's first usable scan gives up after this many.
const MOST_SCANS_SURVEYED: usize = 200;
const MOST_SKIPS_LOGGED: u64 = 10;
const PROGRESS_STEPS: u64 = 1 << 20;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct Input {
    /// A scan (.bin, .pcd.bin, .pcd), a folder of scans, a SemanticKITTI folder, or a bag
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    /// A bag's cloud topic, if it has several; once for each of the parameter `inputs`
    #[arg(long)]
    pub topic: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which scans")]
pub struct Scans {
    /// The first: a number from 0, or seconds after the input's first scan, such as 12.5s
    #[arg(long, value_name = "SCAN")]
    start: Option<Mark>,
    /// The first that is left out, in the same way
    #[arg(long, value_name = "SCAN")]
    end: Option<Mark>,
    /// Only each Nth
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZeroUsize,
    /// Only the Ith of N equal shares, counted from 0 or from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

impl Scans {
    pub fn selection(&self) -> Selection {
        Selection {
            start: self.start,
            end: self.end,
            every: self.every,
            shard: self.shard.unwrap_or(Shard::WHOLE),
        }
    }
}

impl Input {
    pub fn open(&self, config: &Config, node: &str) -> Result<Recording, Failure> {
        Ok(Recording::open(&self.path, &self.topic, config, node)?)
    }
}

/// A segmenter that knows the recording's transforms and first usable scans, whichever scans are
/// then selected. `seen` gets each scan that it is measured on.
pub fn segmenter_for(
    recording: &Recording,
    config: &Config,
    mut seen: impl FnMut(&Frame, &Segmenter),
) -> Result<Segmenter, Failure> {
    let mut segmenter = Segmenter::new(config)?;
    if config.ground_frame.is_some() {
        recording.transforms().into_iter().for_each(|transform| segmenter.add_transform(transform));
    }
    // For each lidar: nothing yet, only refusals, or a scan that could be measured.
    let mut outcomes: Vec<Option<Result<(), Failure>>> =
        config.lidars().iter().map(|_| None).collect();
    let playback = Playback { selection: Selection::ALL, with_truth: false, with_copies: false };
    recording.play(playback, &mut |event| {
        let frame = match event {
            Event::Frame(frame) => frame,
            Event::Failed(error) => {
                outcomes[0] = Some(Err(error.into()));
                return Break(());
            }
            _ => return Continue(()),
        };
        for (input, (_, message)) in &frame.scans {
            let outcome = segmenter.measure(message.scan(*input)).map_err(Failure::from);
            if outcome.is_ok() || outcomes[*input].is_none() {
                outcomes[*input] = Some(outcome);
            }
        }
        seen(&frame, &segmenter);
        let is_settled = segmenter.sensor_fits().iter().all(|fit| fit.survey.is_some());
        if is_settled || frame.index >= MOST_SCANS_SURVEYED { Break(()) } else { Continue(()) }
    });
    outcomes.into_iter().flatten().collect::<Result<(), _>>()?;
    Ok(segmenter)
}

/// What one segmenter made of a frame.
pub struct Run {
    /// For each of the frame's scans.
    pub labels: Vec<Labels>,
    /// For each lidar.
    pub fits: Vec<SensorFit>,
}

impl Run {
    pub fn view(&self, frame: &Frame) -> View {
        let mut view = View::default();
        for ((input, (_, message)), labels) in frame.scans.iter().zip(&self.labels) {
            view.add(&message.cloud, labels, &self.fits[*input]);
        }
        view
    }

    /// Of one scan after another.
    pub fn classes(&self) -> Vec<u8> {
        self.labels.iter().flat_map(|labels| labels.classes.iter().copied()).collect()
    }
}

pub enum Item {
    /// With one run for each segmenter.
    Labelled(Frame, Vec<Run>),
    Copied {
        topic: String,
        time: Duration,
        data: Vec<u8>,
    },
}

#[derive(Default)]
pub struct Summary {
    pub scans: usize,
    pub skipped: u64,
    pub was_interrupted: bool,
}

impl Summary {
    /// An error if the work is not what was asked for. An empty shard is no error.
    pub fn check(&self, selection: Selection) -> Result<(), Failure> {
        if self.was_interrupted {
            Err(format!(
                "interrupted after {} scans; what was written of them is whole",
                self.scans
            ))?;
        } else if self.scans == 0 && self.skipped > 0 {
            Err(format!("all {} messages were skipped, for the reasons above", self.skipped))?;
        } else if self.scans == 0 && selection == Selection::ALL {
            Err("no scan of the input could be read")?;
        } else if self.scans == 0 && selection.shard == Shard::WHOLE {
            Err(format!("no scan lies within {}; widen that", selection.flags()))?;
        } else if self.skipped > 0 {
            tracing::warn!("skipped {} bad message(s)", self.skipped);
        }
        Ok(())
    }
}

/// Ctrl-C and SIGTERM end it after the scan at hand.
pub fn run(
    recording: &Recording,
    playback: Playback,
    segmenters: &mut [Segmenter],
    take: impl FnMut(Item) -> Result<(), Failure> + Send,
) -> Result<Summary, Failure> {
    ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))?;
    let ((read, events), (labelled, results)) = (sync_channel(QUEUE), sync_channel(QUEUE));
    thread::scope(|scope| {
        scope.spawn(move || {
            recording.play(playback, &mut |event| {
                if read.send(event).is_ok() { Continue(()) } else { Break(()) }
            })
        });
        let taker = scope.spawn(|| results.into_iter().try_for_each(take));
        let summary = label_all(events, segmenters, labelled);
        taker.join().map_err(|_| "a thread panicked")??;
        summary
    })
}

fn label_all(
    events: Receiver<Event>,
    segmenters: &mut [Segmenter],
    results: SyncSender<Item>,
) -> Result<Summary, Failure> {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {msg}  {eta} left")?;
    let (bar, mut summary) =
        (ProgressBar::new(PROGRESS_STEPS).with_style(style), Summary::default());
    let skip = |summary: &mut Summary, why: String| {
        summary.skipped += 1;
        if summary.skipped <= MOST_SKIPS_LOGGED {
            bar.suspend(|| tracing::warn!("skipped {why}"));
        }
    };
    for event in events.iter().take_while(|_| !INTERRUPTED.load(Ordering::Relaxed)) {
        let item = match event {
            Event::Failed(error) => Err(error)?,
            Event::Skipped(why) => {
                skip(&mut summary, why);
                continue;
            }
            Event::Copied { topic, time, data } => Item::Copied { topic, time, data },
            Event::Frame(mut frame) => {
                for (input, (time, message)) in std::mem::take(&mut frame.scans) {
                    match segmenters.iter_mut().try_for_each(|own| own.measure(message.scan(input)))
                    {
                        Ok(()) => frame.scans.push((input, (time, message))),
                        Err(why) => skip(&mut summary, format!("scan {}: {why}", frame.name)),
                    }
                }
                if frame.scans.is_empty() {
                    continue;
                }
                let runs = segmenters
                    .iter_mut()
                    .map(|own| label(&frame, own))
                    .collect::<Result<_, _>>()?;
                summary.scans += 1;
                bar.set_message(format!("{} scans", summary.scans));
                bar.set_position((frame.progress * PROGRESS_STEPS as f64) as u64);
                Item::Labelled(frame, runs)
            }
        };
        if results.send(item).is_err() {
            break;
        }
    }
    Ok(Summary { was_interrupted: INTERRUPTED.load(Ordering::Relaxed), ..summary })
}

fn label(frame: &Frame, segmenter: &mut Segmenter) -> Result<Run, Failure> {
    let scans: Vec<_> =
        frame.scans.iter().map(|(input, (_, message))| message.scan(*input)).collect();
    let labels =
        segmenter.segment_together(&scans).map_err(|why| format!("scan {}: {why}", frame.name))?;
    Ok(Run { labels, fits: segmenter.sensor_fits().into_iter().cloned().collect() })
}

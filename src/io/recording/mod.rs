//! A scan, a folder or a bag, as the events that the node would have heard.

mod files;
mod poses;
mod scans;
mod selection;
mod topics;

use std::{
    collections::BTreeSet,
    ops::ControlFlow::{self, Continue},
    path::Path,
    time::Duration,
};

use anyhow::{Result, anyhow};

use self::{poses::Poses, topics::TfTopics};
use super::{
    Error,
    bag::{self, Bag, Message, Topic},
    predictions::{LIST, Predictions},
    ros::{decode_cloud, decode_transforms},
};
use crate::{
    cloud::{StampedCloud, tf_name},
    config::{Config, FrameChoice},
    pipeline::{Event, Transform},
};
pub use files::{ScanFile, scan_beside};
pub use scans::{Progress, RecordedScan, Skipped};
pub use selection::{Cursor, Mark, Selection, Shard};

/// Files have no stamps. Theirs begin at 1 s, because 0 means "the latest" to tf.
const FIRST_STAMP: Duration = Duration::from_secs(1);
const FILE_PERIOD: Duration = Duration::from_millis(100);
pub const FILE_FRAME: &str = "lidar";
pub const FILE_ODOM_FRAME: &str = "odom";
/// Files with poses whose numbers are farther apart are not of one drive.
const MAX_FRAME_STEP: u64 = 5;

pub struct Record {
    /// When it was recorded.
    pub time: Duration,
    /// How much of the recording is done with it, from 0 to 1.
    pub progress: f64,
    pub content: Content,
}

pub enum Content {
    Event(Event),
    /// Why a message cannot be read.
    BadMessage(String),
    /// It takes a scan's place.
    BadFile(Error),
    /// A message as it was recorded.
    Copy {
        topic: String,
        is_latched: bool,
        data: Vec<u8>,
    },
}

#[derive(Clone, Default)]
pub struct Playback {
    /// Whether files come with their labels. A bag's clouds have all of their fields anyway.
    pub with_truth: bool,
    /// Whether all of a bag's messages come, as they are.
    pub with_copies: bool,
    /// Whether a bag's transforms come.
    pub with_transforms: bool,
    /// The frame in which the poses of files come.
    pub odom_frame: FrameChoice,
}

/// What the user said about an input.
#[derive(Default)]
pub struct Choices {
    pub topics: Vec<String>,
    pub floats_per_point: Option<usize>,
}

pub enum Recording {
    Files(Vec<ScanFile>),
    Bag {
        bag: Bag,
        /// One for each lidar.
        topics: Vec<String>,
        /// The node's full name.
        node: String,
    },
}

type Visit<'a> = dyn FnMut(Record) -> ControlFlow<()> + 'a;

impl Recording {
    /// `node` is the node's full name.
    pub fn open(
        path: &Path,
        choices: &Choices,
        config: &Config,
        node: &str,
    ) -> Result<Self, Error> {
        let refuse = |why: &str| Err(Error::at(path)(anyhow!("{why}")));
        if let Err(error) = path.metadata() {
            return refuse(&format!("{error}; check the path"));
        }
        let is_bag = if path.is_dir() { bag::has_metadata(path) } else { bag::is_bag_file(path) };
        let files = match is_bag {
            true => Vec::new(),
            false => files::find(path, choices.floats_per_point).map_err(Error::at(path))?,
        };
        if is_bag || (files.is_empty() && bag::has_bag_files(path)) {
            let bag = Bag::open(path)?;
            let topics = topics::choose(bag.topics(), &choices.topics, config, node)
                .map_err(Error::at(path))?;
            if config.needs_transforms() {
                TfTopics::choose(bag.topics(), &topics, node).check().map_err(Error::at(path))?;
            }
            Ok(Self::Bag { bag, topics, node: node.into() })
        } else if files.is_empty() {
            refuse(
                "the folder is no bag, and holds no .bin, .pcd, .ply or .npy scans and no velodyne folder",
            )
        } else if !choices.topics.is_empty() || config.inputs.len() > 1 {
            refuse("only a bag has topics and several lidars; leave out --topic and inputs")
        } else if config.ground_frame.name().is_some() {
            refuse(
                "only a bag has the transforms for ground_frame; clear it, and declare the mount",
            )
        } else {
            Ok(Self::Files(files))
        }
    }

    /// Never empty.
    pub fn files(&self) -> Vec<&Path> {
        match self {
            Self::Bag { bag, .. } => bag.files().collect(),
            Self::Files(files) => files.iter().map(|file| file.path.as_path()).collect(),
        }
    }

    /// Those of a bag, or none.
    pub fn topics(&self) -> &[Topic] {
        match self {
            Self::Bag { bag, .. } => bag.topics(),
            Self::Files(_) => &[],
        }
    }

    /// Of the scan, or the scans of one frame, at `index`.
    pub fn name_of(&self, index: usize) -> String {
        match self {
            Self::Bag { .. } => format!("{index:06}"),
            Self::Files(files) => files[index].name.clone(),
        }
    }

    /// What was found truncated or damaged so far.
    pub fn warnings(&self) -> Vec<String> {
        match self {
            Self::Bag { bag, .. } => bag.damage(),
            Self::Files(_) => Vec::new(),
        }
    }

    /// A warning if some of its ground truth is listed as our own predictions.
    pub fn predicted_truth(&self) -> Option<String> {
        let Self::Files(files) = self else { return None };
        let mut predictions = Predictions::default();
        let truths = files.iter().filter_map(|file| file.truth_path()?.canonicalize().ok());
        let listed: Vec<_> = truths.filter(|labels| predictions.lists(labels)).collect();
        Some(format!(
            "the ground truth of {} scans is sparseg's own predictions, so scores mean nothing; once \
             it is corrected, delete {}",
            listed.len(),
            listed.first()?.with_file_name(LIST).display()
        ))
    }

    /// From the beginning, until `visit` breaks.
    pub fn play(&self, playback: &Playback, visit: &mut Visit) {
        let _ = match self {
            Self::Files(files) => play_files(files, playback, visit),
            Self::Bag { bag, topics, node } => {
                let tf =
                    playback.with_transforms.then(|| TfTopics::choose(bag.topics(), topics, node));
                play_bag(bag, topics, &tf.unwrap_or_default(), playback.with_copies, visit)
            }
        };
    }
}

fn play_files(files: &[ScanFile], playback: &Playback, visit: &mut Visit) -> ControlFlow<()> {
    let mut poses = Poses::default();
    let mut odom_frame = playback.odom_frame.choose(|| Some(FILE_ODOM_FRAME.into()));
    for (index, file) in files.iter().enumerate() {
        let time = FIRST_STAMP + FILE_PERIOD * index as u32;
        let progress = (index + 1) as f64 / files.len() as f64;
        let mut visit = |content| visit(Record { time, progress, content });
        if index > 0 && !follows(file, &files[index - 1]) {
            visit(Content::Event(Event::Restart))?;
        }
        let mut read = || {
            let pose = match odom_frame.as_ref().map(|_| poses.of(file)).transpose() {
                Err(why) if playback.odom_frame == FrameChoice::Auto => {
                    tracing::warn!("going on without poses, because of {why}");
                    odom_frame = None;
                    None
                }
                pose => pose?.flatten(),
            };
            Ok((pose, file.read(playback.with_truth)?))
        };
        let (pose, cloud) = match read() {
            Ok(found) => found,
            Err(error) => {
                visit(Content::BadFile(error))?;
                continue;
            }
        };
        if let Some((pose, parent)) = pose.zip(odom_frame.clone()) {
            let transform = Transform { stamp: time, parent, child: FILE_FRAME.into(), pose };
            visit(Content::Event(Event::Transforms(vec![transform])))?;
        }
        let cloud = StampedCloud::new(time, FILE_FRAME, cloud);
        visit(Content::Event(Event::Cloud { input: 0, cloud }))?;
    }
    Continue(())
}

fn follows(file: &ScanFile, earlier: &ScanFile) -> bool {
    let numbers = file.stem().parse::<u64>().ok().zip(earlier.stem().parse::<u64>().ok());
    // Larger numbers are stamps.
    let is_apart = numbers.is_some_and(|(a, b)| a.abs_diff(b) > MAX_FRAME_STEP && a < 1_000_000);
    file.sequence == earlier.sequence && !(is_apart && file.has_pose())
}

fn play_bag(
    bag: &Bag,
    inputs: &[String],
    tf: &TfTopics,
    with_copies: bool,
    visit: &mut Visit,
) -> ControlFlow<()> {
    let latched = Event::StaticTransforms(first_static_transforms(bag, tf));
    visit(Record { time: Duration::ZERO, progress: 0.0, content: Content::Event(latched) })?;

    let input_of =
        |topic: &Topic| inputs.iter().position(|name| *name == topic.name && topic.has_clouds());
    let counts = bag
        .topics()
        .iter()
        .filter(|topic| input_of(topic).is_some())
        .map(|topic| topic.count as f64);
    let clouds: f64 = counts.sum();
    let mut clouds_read = 0.0;
    let is_wanted =
        |topic: &Topic| with_copies || input_of(topic).is_some() || tf.is_static(topic).is_some();
    bag.read(is_wanted, |message| {
        let Message { topic, time, .. } = message;
        clouds_read += f64::from(input_of(topic).is_some());
        let mut visit = |content| visit(Record { time, progress: clouds_read / clouds, content });
        let data = message.data();
        if let (true, Ok(data)) = (with_copies, &data) {
            visit(Content::Copy {
                topic: topic.name.clone(),
                is_latched: topic.is_latched,
                data: data.to_vec(),
            })?;
        }
        match data.and_then(|data| event_of(topic, &data, input_of(topic), tf)) {
            Ok(event) => event.map_or(Continue(()), |event| visit(Content::Event(event))),
            Err(why) => visit(Content::BadMessage(format!(
                "{} at {:.3} s: {why}",
                topic.name,
                time.as_secs_f64()
            ))),
        }
    })
}

fn event_of(
    topic: &Topic,
    data: &[u8],
    input: Option<usize>,
    tf: &TfTopics,
) -> Result<Option<Event>> {
    let transforms = || decode_transforms(&topic.encoding, data);
    Ok(match (input, tf.is_static(topic)) {
        (Some(input), _) => {
            Some(Event::Cloud { input, cloud: decode_cloud(&topic.kind, &topic.encoding, data)? })
        }
        (_, Some(true)) => Some(Event::StaticTransforms(transforms()?)),
        (_, Some(false)) => Some(Event::Transforms(transforms()?)),
        (None, None) => None,
    })
}

/// Each static transform's first value. It holds from the start, because a recorder may hear a
/// latched message late.
fn first_static_transforms(bag: &Bag, tf: &TfTopics) -> Vec<Transform> {
    let mut children = BTreeSet::new();
    let mut firsts = Vec::new();
    let _ = bag.read(
        |topic| tf.is_static(topic) == Some(true),
        |message| {
            let links =
                message.data().and_then(|data| decode_transforms(&message.topic.encoding, &data));
            let links = links.into_iter().flatten();
            firsts.extend(links.filter(|link| children.insert(tf_name(&link.child).to_owned())));
            Continue(())
        },
    );
    firsts
}

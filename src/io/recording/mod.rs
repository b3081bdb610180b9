//! A scan, a folder or a bag, as the events that the node would have heard.

mod bag_recording;
mod files;
mod poses;
#[cfg(feature = "python")]
mod scans;
mod selection;
mod timeline;
mod topics;

use std::{
    ops::ControlFlow::{self, Continue},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::anyhow;

use self::{
    bag_recording::BagRecording,
    poses::PoseFile,
    timeline::{Entry, timeline},
};
use super::{
    Error,
    bag::{self, Bag, Topic},
    predictions::{LIST, Predictions},
};
use crate::{
    cloud::StampedCloud,
    config::{Config, FrameChoice},
    frame::Pose,
    pipeline::{Event, GivenPose, Transform},
};
pub use files::{ScanFile, scan_beside};
#[cfg(feature = "python")]
pub use scans::{Progress, RecordedScan, Skipped};
pub use selection::{Cursor, Mark, Selection, Shard};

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

impl Playback {
    /// With what a pipeline of that `config` needs, and no more.
    pub fn for_config(config: &Config) -> Self {
        let (with_transforms, odom_frame) = (config.uses_transforms(), config.odom_frame.clone());
        Self { with_transforms, odom_frame, ..Self::default() }
    }
}

/// What the user said about an input.
#[derive(Default)]
pub struct Choices {
    pub topics: Vec<String>,
    pub floats_per_point: Option<usize>,
    pub poses: Option<PathBuf>,
}

pub enum Recording {
    Files {
        files: Vec<ScanFile>,
        /// From `--poses`.
        poses: Option<PoseFile>,
    },
    Bag(Box<BagRecording>),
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
        let poses = choices.poses.as_deref().map(PoseFile::read).transpose()?;
        if poses.is_some() && config.odom_frame == FrameChoice::None {
            return refuse(
                "with an empty odom_frame no poses are used; leave out that, or --poses",
            );
        }
        let is_bag = if path.is_dir() { bag::has_metadata(path) } else { bag::is_bag_file(path) };
        let files = match is_bag {
            true => Vec::new(),
            false => files::find(path, choices.floats_per_point).map_err(Error::at(path))?,
        };
        if is_bag || (files.is_empty() && bag::has_bag_files(path)) {
            let bag = BagRecording::new(Bag::open(path)?, &choices.topics, poses, config, node);
            Ok(Self::Bag(Box::new(bag.map_err(Error::at(path))?)))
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
        } else if poses.is_some() && files.iter().any(|file| file.sequence != files[0].sequence) {
            refuse("--poses has the poses of one sequence; give that sequence's folder")
        } else {
            Ok(Self::Files { files, poses })
        }
    }

    /// Never empty.
    pub fn files(&self) -> Vec<&Path> {
        match self {
            Self::Bag(recording) => recording.bag.files().collect(),
            Self::Files { files, .. } => files.iter().map(|file| file.path.as_path()).collect(),
        }
    }

    /// That of `--poses`.
    pub fn pose_file(&self) -> Option<&Path> {
        let poses = match self {
            Self::Bag(recording) => &recording.poses,
            Self::Files { poses, .. } => poses,
        };
        poses.as_ref().map(|poses| poses.path.as_path())
    }

    /// Those of a bag, or none.
    pub fn topics(&self) -> &[Topic] {
        match self {
            Self::Bag(recording) => recording.bag.topics(),
            Self::Files { .. } => &[],
        }
    }

    /// Of the scan, or the scans of one frame, at `index`.
    pub fn name_of(&self, index: usize) -> String {
        match self {
            Self::Bag(_) => format!("{index:06}"),
            Self::Files { files, .. } => files[index].name.clone(),
        }
    }

    /// What was found truncated or damaged so far.
    pub fn warnings(&self) -> Vec<String> {
        match self {
            Self::Bag(recording) => recording.bag.damage(),
            Self::Files { .. } => Vec::new(),
        }
    }

    /// A warning if some of its ground truth is listed as our own predictions.
    pub fn predicted_truth(&self) -> Option<String> {
        let Self::Files { files, .. } = self else { return None };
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

    /// Makes a scan whose labels are missing, or are our own predictions, one with no ground truth.
    pub fn ignore_missing_and_predicted_truth(&mut self) {
        let Self::Files { files, .. } = self else { return };
        let mut predictions = Predictions::default();
        for file in files {
            let labels = file.truth_path().and_then(|path| path.canonicalize().ok());
            file.ignores_truth = labels.is_none_or(|labels| predictions.lists(&labels));
        }
    }

    /// From the beginning, until `visit` breaks.
    pub fn play(&self, playback: &Playback, visit: &mut Visit) {
        let _ = match self {
            Self::Files { files, poses } => play_files(files, poses.as_ref(), playback, visit),
            Self::Bag(bag) => bag.play(playback, visit),
        };
    }

    /// When each frame arrives. For a bag, this reads all of it.
    pub fn frame_times(&self, config: &Config) -> Vec<Duration> {
        match self {
            Self::Files { files, poses } => {
                timeline(files, poses.as_ref()).iter().map(|entry| entry.time).collect()
            }
            Self::Bag(bag) => bag.frame_times(config),
        }
    }
}

fn play_files(
    files: &[ScanFile],
    poses: Option<&PoseFile>,
    playback: &Playback,
    visit: &mut Visit,
) -> ControlFlow<()> {
    let mut odom_frame = playback.odom_frame.choose(|| Some(FILE_ODOM_FRAME.into()));
    let may_go_without = playback.odom_frame == FrameChoice::Auto && poses.is_none();
    for (index, (file, Entry { time, pose })) in
        files.iter().zip(timeline(files, poses)).enumerate()
    {
        let progress = (index + 1) as f64 / files.len() as f64;
        let mut visit = |content| visit(Record { time, progress, content });
        if index > 0 && !follows(file, &files[index - 1]) {
            visit(Content::Event(Event::Restart))?;
        }
        let pose = match pose {
            _ if odom_frame.is_none() => Ok(None),
            Err(why) if may_go_without => {
                tracing::warn!("going on without poses, because of {why}");
                odom_frame = None;
                Ok(None)
            }
            pose => pose,
        };
        let (pose, cloud) = match pose.and_then(|pose| Ok((pose, file.read(playback.with_truth)?)))
        {
            Ok(found) => found,
            Err(error) => {
                visit(Content::BadFile(error))?;
                continue;
            }
        };
        let cloud = StampedCloud::new(time, FILE_FRAME, cloud);
        if let Some(((pose, source), odom_frame)) = pose.zip(odom_frame.as_ref()) {
            visit(Content::Event(pose_event(&cloud, time, pose, odom_frame, &source)))?;
        }
        visit(Content::Event(Event::Cloud { input: 0, cloud }))?;
    }
    Continue(())
}

/// A pose from a file, which is that of the `cloud`'s frame.
fn pose_event(
    cloud: &StampedCloud,
    stamp: Duration,
    pose: Pose,
    odom: &str,
    source: &str,
) -> Event {
    let child = cloud.header.frame_id.clone();
    let transform = Transform { stamp, parent: odom.into(), child, pose };
    Event::Pose(GivenPose { transform, source: source.into(), overrules_tf: true })
}

fn follows(file: &ScanFile, earlier: &ScanFile) -> bool {
    let numbers = file.stem().parse::<u64>().ok().zip(earlier.stem().parse::<u64>().ok());
    // Larger numbers are stamps.
    let is_apart = numbers.is_some_and(|(a, b)| a.abs_diff(b) > MAX_FRAME_STEP && a < 1_000_000);
    file.sequence == earlier.sequence && !(is_apart && file.has_pose())
}

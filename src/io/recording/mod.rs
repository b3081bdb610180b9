//! Plays a scan file, a folder or a bag as the events that the node would have received.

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
/// If the numbers of two consecutive scans with their own pose files differ by more than this, the
/// second scan starts a new drive.
const MAX_FRAME_STEP: u64 = 5;
/// A file name that is a number from here on is a timestamp in some unit, and not a frame's number.
const MAX_FRAME_NUMBER: u64 = 1_000_000;

pub struct Record {
    /// When the content was recorded.
    pub time: Duration,
    /// The fraction of the recording that has been played, including this record, from 0 to 1.
    pub progress: f64,
    pub content: Content,
}

pub enum Content {
    Event(Event),
    /// Why a message cannot be read.
    BadMessage(String),
    /// A scan that cannot be read. It still counts as one scan.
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
    /// Whether scan files are read with their labels. A bag's clouds always have all their fields.
    pub with_truth: bool,
    /// Whether every message of a bag is also played unchanged, as a [`Content::Copy`].
    pub with_copies: bool,
    /// Whether a bag's transforms and odometry are played.
    pub with_transforms: bool,
    /// The parent frame of the poses that are read from files.
    pub odom_frame: FrameChoice,
}

impl Playback {
    /// Plays only what a pipeline with this `config` needs.
    pub fn for_config(config: &Config) -> Self {
        let (with_transforms, odom_frame) = (config.uses_transforms(), config.odom_frame.clone());
        Self { with_transforms, odom_frame, ..Self::default() }
    }
}

/// The user's options for reading an input.
#[derive(Default)]
pub struct Choices {
    pub topics: Vec<String>,
    pub floats_per_point: Option<usize>,
    pub poses: Option<PathBuf>,
}

pub enum Recording {
    Files {
        files: Vec<ScanFile>,
        /// The file given with `--poses`.
        poses: Option<PoseFile>,
    },
    Bag(Box<BagRecording>),
}

type Visit<'a> = dyn FnMut(Record) -> ControlFlow<()> + 'a;

impl Recording {
    /// Opens a scan file, a folder or a bag. `node` is the node's full name.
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
                "--poses has no effect when odom_frame is empty; set odom_frame, or leave out \
                 --poses",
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
                "the folder is not a bag, and holds no .bin, .pcd, .ply or .npy scans and no \
                 velodyne folder",
            )
        } else if !choices.topics.is_empty() || config.inputs.len() > 1 {
            refuse(
                "only a bag can have topics or several lidars; leave out --topic and the parameter \
                 inputs",
            )
        } else if config.ground_frame.name().is_some() {
            refuse(
                "ground_frame needs transforms, which only a bag has; clear ground_frame, and set \
                 the lidar's mount in the parameters",
            )
        } else if poses.is_some() && files.iter().any(|file| file.sequence != files[0].sequence) {
            refuse(
                "--poses is for one sequence, but the input has several; give the folder of one \
                 sequence",
            )
        } else {
            Ok(Self::Files { files, poses })
        }
    }

    /// The paths of the scan files or bag files. There is at least one.
    pub fn files(&self) -> Vec<&Path> {
        match self {
            Self::Bag(recording) => recording.bag.files().collect(),
            Self::Files { files, .. } => files.iter().map(|file| file.path.as_path()).collect(),
        }
    }

    /// The path given with `--poses`.
    pub fn pose_file(&self) -> Option<&Path> {
        let poses = match self {
            Self::Bag(recording) => &recording.poses,
            Self::Files { poses, .. } => poses,
        };
        poses.as_ref().map(|poses| poses.path.as_path())
    }

    /// The topics of a bag. Scan files have none.
    pub fn topics(&self) -> &[Topic] {
        match self {
            Self::Bag(recording) => recording.bag.topics(),
            Self::Files { .. } => &[],
        }
    }

    /// The name of the scan at `index`. With several lidars, it names all the scans of that frame.
    pub fn name_of(&self, index: usize) -> String {
        match self {
            Self::Bag(_) => format!("{index:06}"),
            Self::Files { files, .. } => files[index].name.clone(),
        }
    }

    /// The warnings so far about truncated or damaged files.
    pub fn warnings(&self) -> Vec<String> {
        match self {
            Self::Bag(recording) => recording.bag.damage(),
            Self::Files { .. } => Vec::new(),
        }
    }

    /// Returns a warning if some of the ground truth is listed as sparseg's own predictions.
    pub fn predicted_truth(&self) -> Option<String> {
        let Self::Files { files, .. } = self else { return None };
        let mut predictions = Predictions::default();
        let truths = files.iter().filter_map(|file| file.truth_path()?.canonicalize().ok());
        let listed: Vec<_> = truths.filter(|labels| predictions.lists(labels)).collect();
        Some(format!(
            "the ground truth of {} scans is sparseg's own predictions, so the scores are \
             meaningless; correct the labels, and then delete {}",
            listed.len(),
            listed.first()?.with_file_name(LIST).display()
        ))
    }

    /// Treats a scan as having no ground truth if its labels are missing, or are sparseg's own
    /// predictions.
    pub fn ignore_missing_and_predicted_truth(&mut self) {
        let Self::Files { files, .. } = self else { return };
        let mut predictions = Predictions::default();
        for file in files {
            let labels = file.truth_path().and_then(|path| path.canonicalize().ok());
            file.ignores_truth = labels.is_none_or(|labels| predictions.lists(&labels));
        }
    }

    /// Plays the recording from the start, until it ends or `visit` breaks.
    pub fn play(&self, playback: &Playback, visit: &mut Visit) {
        let _ = match self {
            Self::Files { files, poses } => play_files(files, poses.as_ref(), playback, visit),
            Self::Bag(bag) => bag.play(playback, visit),
        };
    }

    /// The arrival time of each frame. For a bag, this reads the whole bag.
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
    let are_poses_optional = playback.odom_frame == FrameChoice::Auto && poses.is_none();
    for (index, (file, Entry { time, pose })) in
        files.iter().zip(timeline(files, poses)).enumerate()
    {
        let progress = (index + 1) as f64 / files.len() as f64;
        let mut visit = |content| visit(Record { time, progress, content });
        if index > 0 && !follows(file, &files[index - 1], poses.is_some()) {
            visit(Content::Event(Event::Restart))?;
        }
        let pose = match pose {
            _ if odom_frame.is_none() => Ok(None),
            Err(why) if are_poses_optional => {
                tracing::warn!("continuing without poses, because of {why}");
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

/// Makes the event for a pose from a file. `pose` is the pose of the cloud's frame in `odom`.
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

/// Whether `file` continues the same drive as `earlier`.
fn follows(file: &ScanFile, earlier: &ScanFile, are_poses_given: bool) -> bool {
    if file.sequence != earlier.sequence {
        return false;
    }
    // One list of poses is one drive, even if it holds only key frames. A folder with a pose file
    // for each scan may hold clips of several drives, each with its own world frame.
    if are_poses_given || !file.own_pose_file().exists() {
        return true;
    }
    match (file.stem().parse::<u64>(), earlier.stem().parse::<u64>()) {
        (Ok(number), Ok(before)) if number < MAX_FRAME_NUMBER => {
            number.abs_diff(before) <= MAX_FRAME_STEP
        }
        _ => true,
    }
}

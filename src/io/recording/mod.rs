//! A scan, a folder or a bag, as one stream of the moments that the node would have labelled.

mod files;
mod selection;
mod topics;

use std::{
    ops::ControlFlow::{self, Break, Continue},
    path::Path,
    time::Duration,
};

use self::selection::Cursor;
use super::{
    Error,
    bag::{self, Bag, Message, Topic},
    ros::{CloudMessage, Header, decode_transforms},
};
use crate::{Config, Group, Synchronizer, Transform};
pub use files::ScanFile;
pub use selection::{Mark, Selection, Shard};

/// Files have no stamps. Theirs begin at 1 s, because 0 means "the latest" to tf.
const FIRST_STAMP: Duration = Duration::from_secs(1);
const FILE_PERIOD: Duration = Duration::from_millis(100);
const FILE_FRAME: &str = "lidar";

/// The scans that are labelled together.
pub struct Frame {
    /// Its place among all of the recording's, selected or not.
    pub index: usize,
    pub name: String,
    /// With the time at which each was recorded.
    pub scans: Group<(Duration, CloudMessage)>,
    /// How much of the selection is done with it, from 0 to 1.
    pub progress: f64,
}

pub enum Event {
    Frame(Frame),
    /// Why a message was left out.
    Skipped(String),
    /// A message as it was recorded.
    Copied {
        topic: String,
        time: Duration,
        data: Vec<u8>,
    },
    /// Nothing follows it.
    Failed(Error),
}

#[derive(Clone, Copy)]
pub struct Playback {
    pub selection: Selection,
    /// Whether files come with their labels. A bag's clouds have all of their fields anyway.
    pub with_truth: bool,
    /// Whether all of a bag's messages come, as they are.
    pub with_copies: bool,
}

pub enum Recording {
    Files(Vec<ScanFile>),
    Bag {
        bag: Bag,
        /// One for each lidar.
        topics: Vec<String>,
        sync_window_ms: f64,
    },
}

impl Recording {
    /// `topics` are those that the user gave, and `node` is the node's full name.
    pub fn open(
        path: &Path,
        topics: &[String],
        config: &Config,
        node: &str,
    ) -> Result<Self, Error> {
        let refuse = |why: &str| Err(Error::at(path)(why.into()));
        let is_bag = !path.is_dir() && bag::is_bag_file(path);
        let files = if is_bag { Vec::new() } else { files::find(path).map_err(Error::at(path))? };
        if let Err(error) = path.metadata() {
            refuse(&format!("{error}; check the path"))
        } else if files.is_empty() && (is_bag || bag::has_bag_files(path)) {
            let bag = Bag::open(path)?;
            let topics =
                topics::choose(bag.topics(), topics, config, node).map_err(Error::at(path))?;
            Ok(Self::Bag { bag, topics, sync_window_ms: config.sync_window_ms })
        } else if files.is_empty() {
            refuse("the folder is no bag, and holds no .bin or .pcd scans and no velodyne folder")
        } else if !topics.is_empty() || config.inputs.len() > 1 {
            refuse("only a bag has topics and several lidars; leave out --topic and inputs")
        } else if config.ground_frame.is_some() {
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

    /// All of `/tf_static`, wherever in the bag: a recorder may hear it after the first cloud.
    pub fn transforms(&self) -> Vec<Transform> {
        let (Self::Bag { bag, .. }, mut transforms) = (self, Vec::new()) else { return Vec::new() };
        let _ = bag.read(
            |topic| topic.name.ends_with("/tf_static"),
            |message| {
                match message
                    .data()
                    .and_then(|data| decode_transforms(&message.topic.encoding, &data))
                {
                    Ok(more) => transforms.extend(more),
                    Err(why) => {
                        tracing::warn!("skipped a message on {}: {why}", message.topic.name)
                    }
                }
                Continue(())
            },
        );
        transforms
    }

    /// What was found truncated or damaged so far.
    pub fn warnings(&self) -> Vec<String> {
        match self {
            Self::Bag { bag, .. } => bag.damage(),
            Self::Files(_) => Vec::new(),
        }
    }

    /// From the beginning, until `visit` breaks or the selection ends.
    pub fn play(&self, playback: Playback, visit: &mut dyn FnMut(Event) -> ControlFlow<()>) {
        let cursor = Cursor::new(playback.selection);
        let _ = match self {
            Self::Files(files) => play_files(files, playback.with_truth, cursor, visit),
            Self::Bag { bag, topics, sync_window_ms } => {
                let is_input = |topic: &Topic| topic.has_clouds() && topics.contains(&topic.name);
                let mut player = BagPlayer {
                    topics,
                    with_copies: playback.with_copies,
                    synchronizer: Synchronizer::new(topics.len(), *sync_window_ms),
                    cursor,
                    clouds_read: 0,
                    clouds: bag
                        .topics()
                        .iter()
                        .filter(|topic| is_input(topic))
                        .map(|topic| topic.count as f64)
                        .sum(),
                    visit,
                };
                let flow = bag.read(
                    |topic| playback.with_copies || is_input(topic),
                    |message| player.hear(message),
                );
                let last = player.synchronizer.close().filter(|_| flow.is_continue());
                last.map_or(flow, |group| player.emit(group))
            }
        };
    }
}

fn play_files(
    files: &[ScanFile],
    with_truth: bool,
    mut cursor: Cursor,
    visit: &mut dyn FnMut(Event) -> ControlFlow<()>,
) -> ControlFlow<()> {
    for (index, file) in files.iter().enumerate() {
        let time = FIRST_STAMP + FILE_PERIOD * index as u32;
        if cursor.has_ended(time) {
            break;
        } else if !cursor.take(time) {
            continue;
        }
        let cloud = match file.read(with_truth) {
            Ok(cloud) => cloud,
            Err(error) => return visit(Event::Failed(error)),
        };
        let message =
            CloudMessage { header: Header::new(time, FILE_FRAME), is_dense: false, cloud };
        let progress = cursor.progress(time, cursor.index as f64 / files.len() as f64);
        visit(Event::Frame(Frame {
            index,
            name: file.name.clone(),
            scans: vec![(0, (time, message))],
            progress,
        }))?;
    }
    Continue(())
}

struct BagPlayer<'a> {
    topics: &'a [String],
    with_copies: bool,
    synchronizer: Synchronizer<(Duration, CloudMessage)>,
    cursor: Cursor,
    clouds_read: u64,
    clouds: f64,
    visit: &'a mut dyn FnMut(Event) -> ControlFlow<()>,
}

impl BagPlayer<'_> {
    fn hear(&mut self, message: Message) -> ControlFlow<()> {
        let (Message { topic, time, .. }, data) = (message, message.data());
        let is_in_span = self.cursor.has_started(time) && !self.cursor.has_ended(time);
        if let (true, Ok(data)) = (self.with_copies && (is_in_span || topic.is_latched), &data) {
            (self.visit)(Event::Copied { topic: topic.name.clone(), time, data: data.to_vec() })?;
        }
        let input = self.topics.iter().position(|own| *own == topic.name && topic.has_clouds());
        self.clouds_read += u64::from(input.is_some());
        let cloud = data.and_then(|data| {
            input.map(|_| CloudMessage::decode(&topic.encoding, &data)).transpose()
        });
        match cloud.map(|cloud| input.zip(cloud)) {
            Ok(Some((input, cloud))) => {
                let ready =
                    self.synchronizer.push(input, cloud.header.stamp(), time, (time, cloud));
                ready.into_iter().try_for_each(|group| self.emit(group))
            }
            Err(why) if is_in_span && self.cursor.is_in_shard() => (self.visit)(Event::Skipped(
                format!("{} at {:.3} s: {why}", topic.name, time.as_secs_f64()),
            )),
            _ => Continue(()),
        }
    }

    fn emit(&mut self, scans: Group<(Duration, CloudMessage)>) -> ControlFlow<()> {
        let (index, time) =
            (self.cursor.index, scans.iter().map(|(_, (time, _))| *time).min().unwrap_or_default());
        if self.cursor.has_ended(time) {
            return Break(());
        } else if !self.cursor.take(time) {
            return Continue(());
        }
        let progress = self.cursor.progress(time, self.clouds_read as f64 / self.clouds);
        (self.visit)(Event::Frame(Frame { index, name: format!("{index:06}"), scans, progress }))
    }
}

//! `sparseg convert`: writes scan files into a bag.

use std::{
    ops::ControlFlow::{Break, Continue},
    path::PathBuf,
};

use crate::{
    config::{Config, FrameChoice},
    interrupt,
    io::{
        bag::{BagWriter, Topic},
        recording::{Content, Cursor, FILE_ODOM_FRAME, Playback, Record, Recording},
        ros::{POINT_CLOUD, TF_MESSAGE, encode_cloud, encode_transforms},
    },
    pipeline::Event,
};
use anyhow::{Result, bail};

use super::{
    guard::Guard,
    input::{BinFormat, Input, Scans},
    output,
    replay::Summary,
};

const TOPIC: &str = "/points";

/// Converts a SemanticKITTI sequence, or other scan files, to a bag. The scans go on /points, with
/// any labels in the fields `label` and `instance`. Any poses go on /tf
#[derive(clap::Args)]
pub struct Convert {
    /// A SemanticKITTI sequence folder, or a folder of scans
    input: PathBuf,
    /// A file of the lidar's poses, in KITTI or TUM format. It overrides any poses in the input
    #[arg(long, value_name = "FILE")]
    poses: Option<PathBuf>,
    #[command(flatten)]
    bin: BinFormat,
    /// The bag to write: an MCAP file if the name ends in .mcap, and otherwise a rosbag2 folder
    #[arg(short, long)]
    output: PathBuf,
    /// Replace an existing bag
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    scans: Scans,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        let input = Input { path: self.input, topic: Vec::new(), poses: self.poses, bin: self.bin };
        let recording = input.open(&Config::default(), "/")?;
        let Recording::Files { files, .. } = &recording else {
            bail!("{} is already a bag, and needs no conversion", input.path.display());
        };
        let mut guard = Guard::of_recording(&input.path, &recording)?;
        guard.check_bag(&self.output, &input.path, &recording)?;
        guard.check_free(&self.output, self.overwrite)?;
        recording.predicted_truth().iter().for_each(|warning| tracing::warn!("{warning}"));
        let has_poses = input.poses.is_some() || files.iter().any(|file| file.has_pose());
        let tf = has_poses.then(|| Topic::new("/tf", TF_MESSAGE));
        let playback = Playback {
            with_truth: true,
            odom_frame: tf
                .as_ref()
                .map_or(FrameChoice::None, |_| FrameChoice::Named(FILE_ODOM_FRAME.into())),
            ..Playback::default()
        };
        let target = output::resolve(&self.output)?;
        let replaces = output::holds_anything(&target);
        let bag = BagWriter::create(
            &target,
            [Topic::new(TOPIC, POINT_CLOUD)].into_iter().chain(tf).collect(),
        )?;

        let selection = self.scans.selection();
        let cursor = Cursor::new(selection, || recording.frame_times(&Config::default()));
        let mut converter = Converter { bag, cursor, summary: Summary::default() };
        let mut outcome = Ok(());
        recording.play(&playback, &mut |record| {
            converter.summary.was_interrupted = interrupt::is_requested();
            if converter.summary.was_interrupted || converter.cursor.has_ended(record.time) {
                return Break(());
            }
            outcome = converter.take(record);
            if outcome.is_ok() { Continue(()) } else { Break(()) }
        });
        outcome?;
        let Converter { bag, summary, .. } = converter;
        summary.check_worth_keeping(selection, replaces)?;
        bag.finish()?;
        summary.check(selection)?;
        tracing::info!("wrote {} scans on {TOPIC} into {}", summary.scans, self.output.display());
        summary.check_files()
    }
}

struct Converter {
    bag: BagWriter,
    cursor: Cursor,
    summary: Summary,
}

impl Converter {
    fn take(&mut self, Record { time, content, .. }: Record) -> Result<()> {
        match content {
            Content::Event(Event::Cloud { cloud, .. }) if self.cursor.take(time) => {
                self.summary.scans += 1;
                self.bag.write(TOPIC, time, &encode_cloud(&cloud)?)?;
            }
            Content::Event(Event::Pose(given)) if self.cursor.has_started(time) => {
                self.bag.write("/tf", time, &encode_transforms(vec![given.transform])?)?;
            }
            Content::BadFile(why) if self.cursor.take(time) => self.summary.skip_file(&why),
            _ => {}
        }
        Ok(())
    }
}

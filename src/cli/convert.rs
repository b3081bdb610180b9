use std::path::PathBuf;

use sparseg::{
    Config,
    io::{
        bag::{BagWriter, Topic},
        recording::{Playback, Recording},
        ros::POINT_CLOUD,
    },
    program::Failure,
};

use crate::{
    output,
    replay::{self, Item, Scans},
};

const TOPIC: &str = "/points";

/// Writes a SemanticKITTI sequence, or other scan files, as a 10 Hz bag on /points, with any labels
/// as the fields `label` and `instance`
#[derive(clap::Args)]
pub struct Convert {
    /// A sequence's folder, or a folder of scans
    input: PathBuf,
    /// An .mcap file, or else a rosbag2 folder
    #[arg(short, long)]
    output: PathBuf,
    /// Replace an existing bag
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    scans: Scans,
}

impl Convert {
    pub fn run(self) -> Result<(), Failure> {
        let recording @ Recording::Files(_) =
            Recording::open(&self.input, &[], &Config::default(), "")?
        else {
            return Err(format!("{} is a bag already", self.input.display()).into());
        };
        output::check_free(&self.input, &self.output, self.overwrite)?;
        output::check_apart(&self.input, &recording, &self.output)?;
        let mut bag = BagWriter::create(&self.output, vec![Topic::new(TOPIC, POINT_CLOUD)])?;
        let selection = self.scans.selection();
        let playback = Playback { selection, with_truth: true, with_copies: false };
        let summary = replay::run(&recording, playback, &mut [], |item| {
            let Item::Labelled(frame, _) = item else { return Ok(()) };
            Ok(frame
                .scans
                .iter()
                .try_for_each(|(_, (time, message))| bag.write(TOPIC, *time, &message.encode()))?)
        });
        let finished = bag.finish();
        let summary = summary?;
        finished?;
        summary.check(selection)?;
        tracing::info!("wrote {} scans on {TOPIC} into {}", summary.scans, self.output.display());
        Ok(())
    }
}

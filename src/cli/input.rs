//! The flags that name a recording, and choose among its scans.

use std::{num::NonZeroUsize, path::PathBuf};

use crate::{
    config::Config,
    interrupt,
    io::recording::{Choices, Mark, Recording, Selection, Shard},
};
use anyhow::Result;

#[derive(clap::Args)]
pub struct Input {
    /// A scan (.bin, .pcd.bin, .pcd, .ply, .npy), a folder of scans, a SemanticKITTI folder, or a bag
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    /// A bag's cloud topic, if it has several; once for each of the parameter `inputs`
    #[arg(long)]
    pub topic: Vec<String>,
    /// The lidar's poses, in KITTI's or TUM's form, in place of any that the input has
    #[arg(long, value_name = "FILE")]
    pub poses: Option<PathBuf>,
    #[command(flatten)]
    pub bin: BinFormat,
}

#[derive(clap::Args)]
pub struct BinFormat {
    /// Of a .bin file: x, y, z, and then any intensity [default: found from the values]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(3..=6))]
    pub floats_per_point: Option<usize>,
}

impl Input {
    pub fn open(&self, config: &Config, node: &str) -> Result<Recording> {
        // From here on there may be temporary files to remove.
        interrupt::catch_signals()?;
        let choices = Choices {
            topics: self.topic.clone(),
            floats_per_point: self.bin.floats_per_point,
            poses: self.poses.clone(),
        };
        Ok(Recording::open(&self.path, &choices, config, node)?)
    }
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
    /// Only the Ith of N stretches of equal length, counted from 0 or from 1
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

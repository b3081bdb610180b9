//! The flags that name a recording and select scans from it.

use std::{num::NonZeroUsize, path::PathBuf};

use crate::{
    config::Config,
    interrupt,
    io::recording::{Choices, Mark, Recording, Selection, Shard},
};
use anyhow::Result;

#[derive(clap::Args)]
pub struct Input {
    /// A scan file (.bin, .pcd.bin, .pcd, .ply, .npy), a folder of scans, a SemanticKITTI folder,
    /// or a bag
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    /// The point cloud topic to read, if the bag has several. With several lidars, give it once for
    /// each entry of the parameter `inputs`
    #[arg(long)]
    pub topic: Vec<String>,
    /// A file of the lidar's poses, in KITTI or TUM format. It overrides any poses in the input
    #[arg(long, value_name = "FILE")]
    pub poses: Option<PathBuf>,
    #[command(flatten)]
    pub bin: BinFormat,
}

#[derive(clap::Args)]
pub struct BinFormat {
    /// The number of floats per point in a .bin file. They start with x, y, z and, if present,
    /// intensity [default: detected from the values]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(3..=6))]
    pub floats_per_point: Option<usize>,
}

impl Input {
    pub fn open(&self, config: &Config, node: &str) -> Result<Recording> {
        // Catch signals from here on, so that temporary files are removed after an interrupt.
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
#[command(next_help_heading = "Scan selection")]
pub struct Scans {
    /// Start at this scan. Give a scan number (from 0), or the seconds since the input's first
    /// scan, such as 12.5s
    #[arg(long, value_name = "SCAN")]
    start: Option<Mark>,
    /// Stop before this scan. Give a scan number or seconds, as for --start
    #[arg(long, value_name = "SCAN")]
    end: Option<Mark>,
    /// Use only every Nth scan
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZeroUsize,
    /// Split the selected scans into N consecutive parts of equal length, and use only part I. I
    /// runs from 0 to N-1 (N/N means the same as 0/N)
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

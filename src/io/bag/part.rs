//! One file of a bag, in any storage format.

use std::{
    fs::File,
    io::{self, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail};
use tempfile::TempDir;

use super::{
    chunked::Chunked,
    folder::temporary_folder,
    mcap,
    message::{Channels, Damaged, Topic, Visit, ZSTD_MAGIC},
    ros1,
    sqlite::Database,
};
use crate::{
    interrupt,
    io::{open, read_up_to},
};

const UNPACKED_AT_ONCE: u64 = 16 << 20;

enum Storage {
    Chunked(Chunked),
    Sqlite(Database),
}

pub struct Part {
    pub name: PathBuf,
    channels: Channels,
    storage: Storage,
    _unpacked: Option<TempDir>,
}

impl Part {
    pub fn open(name: &Path, damaged: &Damaged) -> Result<Self> {
        let begins = |path: &Path| read_up_to(open(path)?.0, 16);
        let unpacked =
            begins(name)?.starts_with(&ZSTD_MAGIC).then(|| unpack(name, damaged)).transpose()?;
        let path = unpacked.as_ref().map_or(name.into(), |folder| folder.path().join("bag"));
        let chunked = |format| {
            Chunked::open(&path, format, damaged)
                .map(|(file, channels)| (Storage::Chunked(file), channels))
        };
        let (storage, channels) = match begins(&path)? {
            magic if magic.starts_with(::mcap::MAGIC) => chunked(&mcap::FORMAT)?,
            magic if magic.starts_with(ros1::MAGIC) => {
                if ros1::is_encrypted(open(&path)?.0) {
                    bail!("it is encrypted; decrypt it with `rosbag decrypt`");
                }
                chunked(&ros1::FORMAT)?
            }
            magic if magic.starts_with(b"SQLite format 3") => {
                let (database, channels) = Database::open(&path, damaged)?;
                (Storage::Sqlite(database), channels)
            }
            magic if magic.is_empty() => bail!("the file is empty"),
            _ => {
                bail!("this is not an MCAP file, a rosbag2 database or a ROS 1 bag of version 2.0")
            }
        };
        Ok(Self { name: name.into(), channels, storage, _unpacked: unpacked })
    }

    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.channels.values()
    }

    pub fn read(
        &self,
        wanted: &dyn Fn(&Topic) -> bool,
        visit: &mut Visit,
        damaged: &Damaged,
    ) -> ControlFlow<()> {
        let mut channels = self.channels.clone();
        channels.retain(|_, topic| topic.count > 0 && wanted(topic));
        match &self.storage {
            _ if channels.is_empty() => ControlFlow::Continue(()),
            Storage::Chunked(file) => file.read(&channels, visit, damaged),
            Storage::Sqlite(database) => database.read(&channels, visit).unwrap_or_else(|why| {
                damaged(why.to_string());
                ControlFlow::Continue(())
            }),
        }
    }
}

/// Decompresses a zstd file into a temporary file named `bag`, because the readers need to seek.
fn unpack(path: &Path, damaged: &Damaged) -> Result<TempDir> {
    let folder = temporary_folder()?;
    let mut copy = File::create(folder.path().join("bag"))?;
    let mut decoder = zstd::Decoder::new(File::open(path)?)?;
    while !interrupt::is_requested() {
        match io::copy(&mut (&mut decoder).take(UNPACKED_AT_ONCE), &mut copy) {
            Ok(0) => return Ok(folder),
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                damaged(error.to_string());
                return Ok(folder);
            }
            Err(error) => {
                bail!(
                    "cannot unpack it ({error}); if the disk is full, set TMPDIR to a folder with \
                     free space"
                )
            }
        }
    }
    Err(anyhow!("interrupted while the file was being unpacked"))
}

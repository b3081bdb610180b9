//! The reader that MCAP and ROS 1 bags share. Both store records in chunks, and end with an index
//! that may be missing.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    ops::ControlFlow::{self, Continue},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};

use super::message::{Channels, Damaged, Message, Topic, Visit, check_length};
use crate::io::read_up_to;

/// At most this many bytes of messages are held back to sort overlapping chunks by time.
const MAX_HELD: usize = 256 << 20;

pub enum Record<'a> {
    Channel(u32, Topic),
    Message { channel: u32, nanoseconds: u64, data: &'a [u8] },
}

pub type Records<'a> = dyn FnMut(Record) -> ControlFlow<()> + 'a;
type Scanner = fn(&mut dyn BufRead, &mut Records) -> Result<ControlFlow<()>>;

pub struct Chunk {
    pub offset: u64,
    /// The time of the chunk's earliest message, in nanoseconds.
    pub earliest: u64,
    /// The channels that have messages in the chunk. Empty if they are not known.
    pub channels: Vec<u32>,
}

pub type Index = (Channels, Vec<Chunk>);

pub struct Format {
    /// Reads the index. Returns `None` if the file is intact but has no usable index.
    pub index: fn(&mut File) -> Result<Option<Index>>,
    pub scan_file: Scanner,
    pub scan_chunk: Scanner,
}

pub struct Chunked {
    path: PathBuf,
    format: &'static Format,
    /// The chunks, earliest first, or `None` if there is no index.
    chunks: Option<Vec<Chunk>>,
}

impl Chunked {
    pub fn open(
        path: &Path,
        format: &'static Format,
        damaged: &Damaged,
    ) -> Result<(Self, Channels)> {
        let mut file = Self { path: path.into(), format, chunks: None };
        let index = (format.index)(&mut File::open(path)?);
        if let Ok(Some((channels, mut chunks))) = index {
            chunks.sort_by_key(|chunk| (chunk.earliest, chunk.offset));
            file.chunks = Some(chunks);
            return Ok((file, channels));
        } else if index.is_err() {
            damaged("its end is missing".into());
        }
        let mut channels = Channels::new();
        let _ = file.scan(format.scan_file, 0, damaged, &mut |record| {
            match record {
                Record::Channel(id, topic) => {
                    channels.entry(id).or_insert(topic);
                }
                Record::Message { channel, .. } => {
                    channels.entry(channel).and_modify(|topic| topic.count += 1);
                }
            }
            Continue(())
        });
        Ok((file, channels))
    }

    pub fn read(&self, wanted: &Channels, visit: &mut Visit, damaged: &Damaged) -> ControlFlow<()> {
        let mut deliver = |channel, nanoseconds, data: &[u8]| {
            let time = Duration::from_nanos(nanoseconds);
            wanted.get(&channel).map_or(Continue(()), |topic| visit(Message { topic, time, data }))
        };
        let Some(chunks) = &self.chunks else {
            return self.scan(self.format.scan_file, 0, damaged, &mut |record| match record {
                Record::Message { channel, nanoseconds, data } => {
                    deliver(channel, nanoseconds, data)
                }
                Record::Channel(..) => Continue(()),
            });
        };
        let is_needed = |chunk: &&Chunk| {
            chunk.channels.is_empty() || chunk.channels.iter().any(|id| wanted.contains_key(id))
        };
        let mut chunks = chunks.iter().filter(is_needed).peekable();
        // Chunks may overlap in time, so a message is held until no remaining chunk can contain an
        // earlier one.
        let mut held = BTreeMap::new();
        let mut bytes = 0;
        let mut arrivals = 0u64..;
        while let Some(chunk) = chunks.next() {
            self.scan(self.format.scan_chunk, chunk.offset, damaged, &mut |record| {
                if let Record::Message { channel, nanoseconds, data } = record
                    && wanted.contains_key(&channel)
                {
                    held.insert((nanoseconds, arrivals.next()), (channel, data.to_vec()));
                    bytes += data.len();
                }
                Continue(())
            })?;
            let next = chunks.peek().map_or(u64::MAX, |chunk| chunk.earliest);
            while let Some(first) =
                held.first_entry().filter(|first| first.key().0 <= next || bytes > MAX_HELD)
            {
                let ((nanoseconds, _), (channel, data)) = first.remove_entry();
                bytes -= data.len();
                deliver(channel, nanoseconds, &data)?;
            }
        }
        Continue(())
    }

    fn scan(
        &self,
        scanner: Scanner,
        offset: u64,
        damaged: &Damaged,
        records: &mut Records,
    ) -> ControlFlow<()> {
        let mut attempt = || {
            let mut file = File::open(&self.path)?;
            file.seek(SeekFrom::Start(offset))?;
            scanner(&mut BufReader::with_capacity(1 << 16, file), records)
        };
        attempt().unwrap_or_else(|why| {
            damaged(why.to_string());
            Continue(())
        })
    }
}

pub fn read_array<const SIZE: usize>(reader: &mut dyn Read) -> Result<[u8; SIZE]> {
    let mut bytes = [0; SIZE];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Reads exactly `length` bytes. Memory is allocated only for the bytes that exist, so `length` may
/// come from a damaged file.
pub fn read_exactly(reader: &mut dyn Read, length: u64) -> Result<Vec<u8>> {
    let bytes = read_up_to(reader, check_length(length)?)?;
    if (bytes.len() as u64) < length {
        bail!("a record has {} of its {length} bytes", bytes.len());
    }
    Ok(bytes)
}

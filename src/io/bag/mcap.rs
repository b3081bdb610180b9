//! Reads MCAP files with ROS 2 or ROS 1 messages.
//!
//! The `mcap` crate is used only for writing. Its reader reserves as much memory as a damaged
//! length field claims, even with `with_record_length_limit`. This reader allocates only for bytes
//! that exist.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take},
    ops::ControlFlow::{self, Break, Continue},
};

use anyhow::{Result, bail};
use mcap::{MAGIC, records::op};
use serde::de::DeserializeOwned;

use super::{
    chunked::{Chunk, Format, Index, Record, Records, read_array, read_exactly},
    message::{Channels, LONGEST_MESSAGE, Topic, check_length},
};
use crate::io::packed::Packed;

pub const QOS_KEY: &str = "offered_qos_profiles";
/// The size of the footer (opcode, length, two offsets and a checksum) plus the closing magic
/// bytes.
const FOOTER: usize = 29 + MAGIC.len();

pub const FORMAT: Format = Format {
    index,
    scan_file: |file, records| {
        read_array::<{ MAGIC.len() }>(file)?;
        Scanner::new(records).scan(file, true)
    },
    scan_chunk: |file, records| match read_head(file)? {
        (op::CHUNK, length) => Scanner::new(records).scan_chunk(&mut file.take(length)),
        _ => bail!("its index points to a record that is not a chunk"),
    },
};

/// Reads a record's opcode and length.
fn read_head(file: &mut dyn Read) -> Result<(u8, u64)> {
    let [opcode, length @ ..] = read_array::<9>(file)?;
    Ok((opcode, u64::from_le_bytes(length)))
}

/// Each schema's type name, encoding and text.
#[derive(Default)]
struct Schemas(HashMap<u16, (String, String, Vec<u8>)>);

impl Schemas {
    fn add(&mut self, record: &mut Packed) -> Result<()> {
        let (id, kind, form, text) = record.read::<(u16, String, String, &[u8])>()?;
        self.0.insert(id, (kind, form, text.into()));
        Ok(())
    }

    fn channel(&self, record: &mut Packed) -> Result<(u32, Topic)> {
        let (id, schema, name, encoding) = record.read::<(u16, u16, String, String)>()?;
        let metadata = read_map::<(String, String)>(record)?;
        let (kind, form, text) = self.0.get(&schema).cloned().unwrap_or_default();
        let mut topic = Topic { encoding, ..Topic::new(&name, &kind) };
        if !text.is_empty() {
            topic.schema = Some((form, text));
        }
        let profiles = metadata.iter().find(|(key, _)| key == QOS_KEY);
        Ok((id.into(), topic.offering(profiles.map_or("", |(_, value)| value))))
    }
}

fn read_map<Entry: DeserializeOwned>(record: &mut Packed) -> Result<Vec<Entry>> {
    let mut entries = Packed(record.read()?);
    std::iter::from_fn(|| (!entries.0.is_empty()).then(|| Ok(entries.read()?))).collect()
}

fn by_channel(record: &mut Packed) -> Result<Vec<(u32, u64)>> {
    let entries = read_map::<(u16, u64)>(record)?.into_iter();
    Ok(entries.map(|(channel, value)| (channel.into(), value)).collect())
}

fn index(file: &mut File) -> Result<Option<Index>> {
    let file = &mut BufReader::new(file);
    file.seek(SeekFrom::End(-(FOOTER as i64)))?;
    let head = read_head(file)?;
    let rest = read_array::<{ FOOTER - 9 }>(file)?;
    let summary = Packed(&rest).read::<u64>()?;
    if head.0 != op::FOOTER || !rest.ends_with(MAGIC) {
        bail!("it has no footer");
    } else if summary == 0 {
        return Ok(None);
    }
    file.seek(SeekFrom::Start(summary))?;
    let mut schemas = Schemas::default();
    let mut channels = Channels::new();
    let mut chunks = Vec::new();
    let mut counts = Vec::new();
    loop {
        let (opcode, length) = read_head(file)?;
        if opcode == op::FOOTER {
            break;
        }
        let body = read_exactly(file, length)?;
        let record = &mut Packed(&body);
        match opcode {
            op::SCHEMA => schemas.add(record)?,
            op::CHANNEL => channels.extend([schemas.channel(record)?]),
            op::CHUNK_INDEX => {
                let [earliest, _latest, offset, _length] = record.read::<[u64; 4]>()?;
                let channels = by_channel(record)?.into_iter().map(|(id, _)| id).collect();
                chunks.push(Chunk { offset, earliest, channels });
            }
            op::STATISTICS => {
                let _totals_and_times = record.read::<(u64, u16, [u32; 4], [u64; 2])>()?;
                counts = by_channel(record)?;
            }
            _ => {}
        }
    }
    // Every part of the summary is optional. If a needed part is missing, the file is scanned
    // instead.
    for (id, count) in &counts {
        let Some(topic) = channels.get_mut(id).filter(|topic| !topic.kind.is_empty()) else {
            return Ok(None);
        };
        topic.count = *count;
    }
    if chunks.is_empty() || counts.is_empty() {
        return Ok(None);
    }
    Ok(Some((channels, chunks)))
}

struct Scanner<'a, 'b> {
    schemas: Schemas,
    records: &'a mut Records<'b>,
}

impl<'a, 'b> Scanner<'a, 'b> {
    fn new(records: &'a mut Records<'b>) -> Self {
        Self { schemas: Schemas::default(), records }
    }

    fn scan(&mut self, file: &mut dyn BufRead, has_chunks: bool) -> Result<ControlFlow<()>> {
        while !file.fill_buf()?.is_empty() {
            let flow = match read_head(file)? {
                (op::DATA_END | op::FOOTER, _) => break,
                (op::CHUNK, length) if has_chunks => self.scan_chunk(&mut file.take(length))?,
                (opcode @ (op::SCHEMA | op::CHANNEL | op::MESSAGE), length) => {
                    // A whole chunk is in memory, so its records need not be copied.
                    if let Some(record) = file.fill_buf()?.get(..length as usize) {
                        let flow = self.handle_record(opcode, &mut Packed(record))?;
                        file.consume(length as usize);
                        flow
                    } else {
                        self.handle_record(opcode, &mut Packed(&read_exactly(file, length)?))?
                    }
                }
                (_, length) => {
                    io::copy(&mut file.take(length), &mut io::sink()).map(|_| Continue(()))?
                }
            };
            if flow.is_break() {
                return Ok(Break(()));
            }
        }
        Ok(Continue(()))
    }

    fn handle_record(&mut self, opcode: u8, record: &mut Packed) -> Result<ControlFlow<()>> {
        Ok(match opcode {
            op::SCHEMA => Continue(self.schemas.add(record)?),
            op::CHANNEL => self
                .schemas
                .channel(record)
                .map(|(id, topic)| (self.records)(Record::Channel(id, topic)))?,
            _ => {
                let (channel, _sequence, nanoseconds, _published) =
                    record.read::<(u16, u32, u64, u64)>()?;
                (self.records)(Record::Message {
                    channel: channel.into(),
                    nanoseconds,
                    data: record.0,
                })
            }
        })
    }

    /// Reads a chunk's records. If the chunk is truncated, its complete messages are delivered
    /// before the error is returned.
    fn scan_chunk(&mut self, chunk: &mut Take<impl BufRead>) -> Result<ControlFlow<()>> {
        let head = read_array::<32>(chunk)?;
        let head = &mut Packed(&head[16..]);
        let (size, checksum, name_length) = head.read::<(u64, u32, u32)>()?;
        let compression = read_exactly(chunk, name_length.into())?;
        let _stored_size = read_array::<8>(chunk)?;
        // A writer may leave the size unset until the chunk is complete.
        let size = Some(size)
            .filter(|size| ![0, u64::MAX].contains(size))
            .map(check_length)
            .transpose()?;
        let decoder: Box<dyn Read> = match &compression[..] {
            b"" => Box::new(&mut *chunk),
            b"zstd" => Box::new(zstd::Decoder::with_buffer(&mut *chunk)?),
            b"lz4" => Box::new(lz4::Decoder::new(&mut *chunk)?),
            _ => bail!("a chunk has the unknown compression \"{}\"", compression.escape_ascii()),
        };
        let mut contents = Vec::new();
        let unpacked =
            decoder.take(size.unwrap_or(LONGEST_MESSAGE) as u64).read_to_end(&mut contents);
        io::copy(chunk, &mut io::sink())?;
        let is_cut = chunk.limit() > 0;
        if !is_cut && ![0, crc32fast::hash(&contents)].contains(&checksum) {
            bail!("a chunk fails its checksum");
        }
        let flow = self.scan(&mut &contents[..], false)?;
        Ok(if flow.is_break() { flow } else { unpacked.map(|_| flow)? })
    }
}

//! Reads ROS 1 `.bag` files of version 2.0.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    ops::ControlFlow::{self, Break, Continue},
};

use anyhow::{Context, Result, anyhow, bail};

use super::{
    chunked::{Chunk, Format, Index, Record, Records, read_array, read_exactly},
    message::{Channels, Topic},
};

pub const MAGIC: &[u8; 13] = b"#ROSBAG V2.0\n";
const MESSAGE: u8 = 2;
const CHUNK: u8 = 5;
const CHUNK_INFO: u8 = 6;
const CONNECTION: u8 = 7;

pub const FORMAT: Format = Format {
    index,
    scan_file: |file, records| {
        read_array::<{ MAGIC.len() }>(file)?;
        scan(file, records, true)
    },
    scan_chunk: |file, records| scan_chunk(&Fields::read(file)?, file, records),
};

/// The `name=value` fields of a record header or a connection header.
struct Fields(HashMap<String, Vec<u8>>);

impl Fields {
    fn read(file: &mut dyn Read) -> Result<Self> {
        let block = read_block(file)?;
        let mut fields = HashMap::new();
        let mut rest = &block[..];
        while !rest.is_empty() {
            let field = read_block(&mut rest)?;
            let equals = field
                .iter()
                .position(|&byte| byte == b'=')
                .context("a header field has no name")?;
            fields.insert(
                String::from_utf8_lossy(&field[..equals]).into(),
                field[equals + 1..].into(),
            );
        }
        Ok(Self(fields))
    }

    fn bytes(&self, name: &str) -> Result<&[u8]> {
        Ok(self.0.get(name).ok_or_else(|| anyhow!("a record has no {name}"))?)
    }

    fn text(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(name)?).into())
    }

    fn number(&self, name: &str) -> Result<u64> {
        Ok(self.bytes(name)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn nanoseconds(&self, name: &str) -> Result<u64> {
        let both = self.number(name)?;
        Ok((both & 0xffff_ffff) * 1_000_000_000 + (both >> 32))
    }

    fn operation(&self) -> Result<u8> {
        Ok(self.number("op")? as u8)
    }

    /// Reads the id and topic of a connection record. `self` is its header, and its data comes next
    /// in `file`.
    fn channel(&self, file: &mut dyn Read) -> Result<(u32, Topic)> {
        let details = Self::read(file)?;
        let name = format!("/{}", self.text("topic")?.trim_start_matches('/'));
        let topic = Topic {
            encoding: "ros1".into(),
            schema: Some(("ros1msg".into(), details.bytes("message_definition")?.into())),
            is_latched: name == "/tf_static"
                || details.text("latching").is_ok_and(|flag| flag == "1"),
            ..Topic::new(&name, &details.text("type")?)
        };
        Ok((self.number("conn")? as u32, topic))
    }
}

/// Reads a `u32` length, and then that many bytes.
fn read_block(file: &mut dyn Read) -> Result<Vec<u8>> {
    let length = u32::from_le_bytes(read_array(file)?);
    read_exactly(file, length.into())
}

/// Whether the bag's header says that its chunks are encrypted.
pub fn is_encrypted(mut file: impl Read) -> bool {
    let header = read_array::<{ MAGIC.len() }>(&mut file).and_then(|_| Fields::read(&mut file));
    header.is_ok_and(|header| header.0.contains_key("encryptor"))
}

fn index(file: &mut File) -> Result<Option<Index>> {
    let file = &mut BufReader::new(file);
    file.seek(SeekFrom::Start(MAGIC.len() as u64))?;
    let header = Fields::read(file)?;
    let index_position = header.number("index_pos")?;
    if index_position == 0 {
        bail!("it has no index");
    }
    file.seek(SeekFrom::Start(index_position))?;
    let mut channels = Channels::new();
    let mut chunks = Vec::new();
    for _ in 0..header.number("conn_count")?.saturating_add(header.number("chunk_count")?) {
        let record = Fields::read(file)?;
        match record.operation()? {
            CONNECTION => channels.extend([record.channel(file)?]),
            CHUNK_INFO => {
                let counts = read_block(file)?;
                let counts: Vec<u32> =
                    counts.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
                for &[id, count] in counts.as_chunks().0 {
                    channels.get_mut(&id).context("a chunk has an unknown connection")?.count +=
                        u64::from(count);
                }
                let offset = record.number("chunk_pos")?;
                let earliest = record.nanoseconds("start_time")?;
                chunks.push(Chunk {
                    offset,
                    earliest,
                    channels: counts.into_iter().step_by(2).collect(),
                });
            }
            _ => bail!("its index is damaged"),
        }
    }
    Ok(Some((channels, chunks)))
}

fn scan(
    file: &mut dyn BufRead,
    records: &mut Records,
    has_chunks: bool,
) -> Result<ControlFlow<()>> {
    while !file.fill_buf()?.is_empty() {
        let record = Fields::read(file)?;
        let flow = match record.operation()? {
            CHUNK if has_chunks => scan_chunk(&record, file, records)?,
            CONNECTION => {
                record.channel(file).map(|(id, topic)| records(Record::Channel(id, topic)))?
            }
            MESSAGE => records(Record::Message {
                channel: record.number("conn")? as u32,
                nanoseconds: record.nanoseconds("time")?,
                data: &read_block(file)?,
            }),
            _ => read_block(file).map(|_| Continue(()))?,
        };
        if flow.is_break() {
            return Ok(Break(()));
        }
    }
    Ok(Continue(()))
}

fn scan_chunk(
    header: &Fields,
    file: &mut dyn BufRead,
    records: &mut Records,
) -> Result<ControlFlow<()>> {
    // The recorder fills the length in when the chunk is complete; until then it is 0.
    let length = Some(u32::from_le_bytes(read_array(file)?)).filter(|&length| length > 0);
    let mut stored = file.take(length.map_or(u64::MAX, u64::from));
    let unpacked: Box<dyn Read> = match header.text("compression")?.as_str() {
        "none" => Box::new(&mut stored),
        "bz2" => Box::new(bzip2::bufread::BzDecoder::new(&mut stored)),
        "lz4" => Box::new(lz4::Decoder::new(&mut stored)?),
        other => bail!("a chunk has the unknown compression {other:?}"),
    };
    scan(&mut BufReader::new(unpacked), records, false)
}

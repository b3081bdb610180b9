//! MCAP, with messages of ROS 2 or ROS 1.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{BufRead, Read, Seek},
    ops::ControlFlow::{self, Break, Continue},
};

use mcap::{
    records::{self, op},
    sans_io::{
        LinearReadEvent, LinearReader, LinearReaderOptions, SummaryReadEvent, SummaryReader,
        SummaryReaderOptions,
    },
};

use super::{
    LONGEST_MESSAGE, Topic,
    chunked::{Chunk, Format, Record, Records, read_array},
    part::Channels,
};
use crate::io::Failure;

pub const QOS_KEY: &str = "offered_qos_profiles";
/// A length that a record claims is read in steps, so that only bytes that exist take memory.
const LONGEST_READ: usize = 1 << 20;

pub const FORMAT: Format = Format {
    index,
    // Streamed, so that the whole messages of a chunk that is cut off still come out.
    scan_file: |file, records| {
        scan(file, LinearReaderOptions::default().with_validate_chunk_crcs(true), records)
    },
    scan_chunk: |file, records| {
        let head @ [_opcode, length @ ..] = read_array::<9>(file)?;
        let alone =
            LinearReaderOptions::default().with_skip_start_magic(true).with_skip_end_magic(true);
        let chunk = &mut head.chain(file.take(u64::from_le_bytes(length)));
        scan(chunk, alone.with_prevalidate_chunk_crcs(true), records)
    },
};

/// A type's name, the form of its definition, and that.
type Schema = (String, String, Vec<u8>);

fn topic(
    name: &str,
    encoding: &str,
    metadata: &BTreeMap<String, String>,
    schema: Option<Schema>,
) -> Topic {
    let (kind, form, text) = schema.unwrap_or_default();
    let topic = Topic { encoding: encoding.into(), ..Topic::new(name, &kind) };
    let schema = if text.is_empty() { topic.schema.clone() } else { Some((form, text)) };
    Topic { schema, ..topic }.offering(metadata.get(QOS_KEY).map_or("", String::as_str))
}

fn index(file: &mut File) -> Result<Option<(Channels, Vec<Chunk>)>, Failure> {
    let options = SummaryReaderOptions::default().with_file_size(file.metadata()?.len());
    let mut reader = SummaryReader::new_with_options(options);
    while let Some(event) = reader.next_event() {
        match event? {
            SummaryReadEvent::ReadRequest(bytes) => {
                let read = file.read(reader.insert(bytes))?;
                reader.notify_read(read);
            }
            SummaryReadEvent::SeekRequest(place) => reader.notify_seeked(file.seek(place)?),
        }
    }
    let Some(mcap::Summary { stats: Some(stats), channels, chunk_indexes, .. }) = reader.finish()
    else {
        return Ok(None);
    };
    // Every part of a summary is optional.
    let counts = &stats.channel_message_counts;
    if chunk_indexes.is_empty()
        || counts.is_empty()
        || counts.keys().any(|id| !channels.contains_key(id))
    {
        return Ok(None);
    }
    let channels = channels.into_iter().map(|(id, channel)| {
        let schema = channel
            .schema
            .as_ref()
            .map(|own| (own.name.clone(), own.encoding.clone(), own.data.to_vec()));
        let topic = topic(&channel.topic, &channel.message_encoding, &channel.metadata, schema);
        (id.into(), Topic { count: counts.get(&id).copied().unwrap_or(0), ..topic })
    });
    let chunks = chunk_indexes.iter().map(|chunk| Chunk {
        offset: chunk.chunk_start_offset,
        earliest: chunk.message_start_time,
        channels: chunk.message_index_offsets.keys().map(|&id| id.into()).collect(),
    });
    Ok(Some((channels.collect(), chunks.collect())))
}

fn scan(
    file: &mut dyn BufRead,
    options: LinearReaderOptions,
    records: &mut Records,
) -> Result<ControlFlow<()>, Failure> {
    let mut reader =
        LinearReader::new_with_options(options.with_record_length_limit(LONGEST_MESSAGE));
    let mut schemas = HashMap::<u16, Schema>::new();
    while let Some(event) = reader.next_event() {
        let record = match event? {
            LinearReadEvent::ReadRequest(bytes) => {
                let read = file.read(reader.insert(bytes.min(LONGEST_READ)))?;
                reader.notify_read(read);
                continue;
            }
            LinearReadEvent::Record {
                opcode: opcode @ (op::SCHEMA | op::CHANNEL | op::MESSAGE),
                data,
            } => mcap::parse_record(opcode, data)?,
            LinearReadEvent::Record { .. } => continue,
        };
        let flow = match record {
            records::Record::Schema { header, data } => {
                schemas.insert(header.id, (header.name, header.encoding, data.into()));
                continue;
            }
            records::Record::Channel(own) => {
                let schema = schemas.get(&own.schema_id).cloned();
                records(Record::Channel(
                    own.id.into(),
                    topic(&own.topic, &own.message_encoding, &own.metadata, schema),
                ))
            }
            records::Record::Message { header, data } => records(Record::Message {
                channel: header.channel_id.into(),
                nanoseconds: header.log_time,
                data: &data,
            }),
            _ => continue,
        };
        if flow.is_break() {
            return Ok(Break(()));
        }
    }
    Ok(Continue(()))
}

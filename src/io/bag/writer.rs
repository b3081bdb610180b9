//! Writes one `.mcap` file, or a rosbag2 folder in Humble's format, which every later distribution
//! can read.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufWriter},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, params};
use serde_json::json;

use super::{folder::METADATA, mcap::QOS_KEY, message::Topic};
use crate::io::{Error, draft::Draft, has_suffix};

/// There is no `schema` table, which tells later distributions to read the QoS policies as numbers.
/// The page size is SQLite's maximum, because it makes one system call for each page.
const TABLES: &str = "
    PRAGMA page_size = 65536;
    PRAGMA journal_mode = MEMORY;
    PRAGMA synchronous = OFF;
    CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,
        serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL);
    CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL,
        timestamp INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE INDEX timestamp_idx ON messages (timestamp ASC);";

enum Storage {
    Mcap { writer: Box<mcap::Writer<BufWriter<File>>>, channels: Vec<u16> },
    Sqlite { connection: Connection, file_name: String },
}

pub struct BagWriter {
    path: PathBuf,
    storage: Storage,
    /// The bag is written in this folder, and is moved to `path` when it is complete.
    draft: Draft,
    topics: Vec<Topic>,
    /// The times of the earliest and the latest message.
    span: Option<[Duration; 2]>,
}

impl BagWriter {
    /// Starts a bag. `path` is a file if it ends in `.mcap`, and a folder otherwise. An existing
    /// bag there is not replaced until [`finish`](Self::finish) is called.
    pub fn create(path: &Path, topics: Vec<Topic>) -> Result<Self, Error> {
        let create = || {
            let parent = path
                .parent()
                .filter(|parent| !parent.as_os_str().is_empty())
                .unwrap_or(".".as_ref());
            let home = if path.is_dir() { path } else { parent };
            let draft = Draft::new_in(home)?;
            Draft::clear_abandoned(home)?;
            let name =
                path.file_name().context("the path does not end in a name; give the bag one")?;
            let storage = match has_suffix(path, ".mcap") {
                true if path.is_dir() => bail!("it is a folder; choose another output"),
                true => create_mcap(&draft.path().join(name), &topics)?,
                false if path.is_file() => bail!("it is a file; choose another output"),
                false => create_database(draft.path(), &name.to_string_lossy(), &topics)?,
            };
            Ok((storage, draft))
        };
        let (storage, draft) = create().map_err(Error::at(path))?;
        let topics = topics.into_iter().map(|topic| Topic { count: 0, ..topic }).collect();
        Ok(Self { path: path.into(), storage, draft, topics, span: None })
    }

    /// Appends a message. `topic` must be one of the topics given to [`create`](Self::create).
    pub fn write(&mut self, topic: &str, time: Duration, data: &[u8]) -> Result<(), Error> {
        self.append(topic, time, data).map_err(|why| self.incomplete(why))
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.close().map_err(|why| self.incomplete(why))
    }

    fn incomplete(&self, why: anyhow::Error) -> Error {
        // The MCAP library's message leaves out the underlying I/O error.
        let cause = why
            .source()
            .filter(|cause| cause.is::<io::Error>())
            .map_or(why.to_string(), ToString::to_string);
        let text = format!(
            "cannot write ({cause}), so nothing was changed; free some space, or write elsewhere"
        );
        Error::at(&self.path)(anyhow::Error::msg(text))
    }

    fn append(&mut self, topic: &str, time: Duration, data: &[u8]) -> Result<()> {
        let index =
            self.topics.iter().position(|known| known.name == topic).context("no such topic")?;
        let nanoseconds = u64::try_from(time.as_nanos())?;
        match &mut self.storage {
            Storage::Mcap { writer, channels } => {
                let header = mcap::records::MessageHeader {
                    channel_id: channels[index],
                    sequence: self.topics[index].count as u32,
                    log_time: nanoseconds,
                    publish_time: nanoseconds,
                };
                writer.write_to_known_channel(&header, data)?;
            }
            Storage::Sqlite { connection, .. } => {
                let insert = "INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)";
                connection.execute(
                    insert,
                    params![index as i64 + 1, i64::try_from(nanoseconds)?, data],
                )?;
            }
        }
        self.topics[index].count += 1;
        let [first, last] = self.span.unwrap_or([time; 2]);
        self.span = Some([first.min(time), last.max(time)]);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let draft = self.draft.path();
        match &mut self.storage {
            Storage::Mcap { writer, .. } => {
                writer.finish()?;
                fs::rename(draft.join(self.path.file_name().unwrap_or_default()), &self.path)?;
            }
            Storage::Sqlite { file_name, .. } => {
                let metadata = metadata(file_name, &self.topics, self.span.unwrap_or_default());
                fs::write(draft.join(METADATA), serde_yaml::to_string(&metadata)?)?;
                fs::create_dir_all(&self.path)?;
                for name in [file_name, METADATA] {
                    fs::rename(draft.join(name), self.path.join(name))?;
                }
            }
        }
        Ok(())
    }
}

fn create_mcap(path: &Path, topics: &[Topic]) -> Result<Storage> {
    let profile = if topics.iter().all(|topic| topic.encoding == "cdr") { "ros2" } else { "" };
    let options = mcap::WriteOptions::new().profile(profile).library("sparseg");
    // No compression, as in rosbag2. Compressing clouds takes a fifth of the time that labelling
    // them does, and makes them only a third smaller.
    let options = options.disable_seeking(true).compression(None);
    let mut writer = options.create(BufWriter::new(File::create(path)?))?;
    let add = |topic: &Topic| {
        let (form, text) = topic.schema.clone().unwrap_or_else(|| {
            tracing::warn!(
                "the input does not define {}, so Foxglove cannot show {}",
                topic.kind,
                topic.name
            );
            Default::default()
        });
        let schema = writer.add_schema(&topic.kind, &form, &text)?;
        let metadata = BTreeMap::from([(QOS_KEY.into(), offered_qos(topic))]);
        writer.add_channel(schema, &topic.name, &topic.encoding, &metadata)
    };
    let channels = topics.iter().map(add).collect::<Result<_, _>>()?;
    Ok(Storage::Mcap { writer: Box::new(writer), channels })
}

fn create_database(folder: &Path, name: &str, topics: &[Topic]) -> Result<Storage> {
    if let Some(Topic { name, encoding, .. }) = topics.iter().find(|topic| topic.encoding != "cdr")
    {
        bail!(
            "ROS 2 cannot play {name}, which is encoded as {encoding}; write an .mcap, or convert \
             the input first with rosbags-convert"
        );
    }
    let file_name = format!("{name}_0.db3");
    let connection = Connection::open(std::path::absolute(folder.join(&file_name))?)?;
    connection.execute_batch(TABLES)?;
    for (topic, id) in topics.iter().zip(1i64..) {
        let values = params![id, topic.name, topic.kind, topic.encoding, offered_qos(topic)];
        connection.execute("INSERT INTO topics VALUES (?, ?, ?, ?, ?)", values)?;
    }
    Ok(Storage::Sqlite { connection, file_name })
}

/// The topic's QoS profile, with the policies as numbers, as in Humble. It is reliable, which
/// matches both reliable and best-effort subscribers.
fn offered_qos(topic: &Topic) -> String {
    let forever = "\n    sec: 9223372036\n    nsec: 854775807";
    format!(
        "- history: 3\n  depth: 0\n  reliability: 1\n  durability: {}\n  deadline:{forever}\n  \
         lifespan:{forever}\n  liveliness: 1\n  liveliness_lease_duration:{forever}\n  \
         avoid_ros_namespace_conventions: false",
        if topic.is_latched { 1 } else { 2 }
    )
}

fn metadata(file_name: &str, topics: &[Topic], [first, last]: [Duration; 2]) -> serde_json::Value {
    let duration = json!({ "nanoseconds": (last - first).as_nanos() as u64 });
    let start = json!({ "nanoseconds_since_epoch": first.as_nanos() as u64 });
    let count: u64 = topics.iter().map(|topic| topic.count).sum();
    let entry = |topic: &Topic| {
        json!({
            "topic_metadata": {
                "name": topic.name,
                "type": topic.kind,
                "serialization_format": topic.encoding,
                QOS_KEY: offered_qos(topic),
            },
            "message_count": topic.count,
        })
    };
    json!({ "rosbag2_bagfile_information": {
        "version": 5,
        "storage_identifier": "sqlite3",
        "duration": duration,
        "starting_time": start,
        "message_count": count,
        "topics_with_message_count": topics.iter().map(entry).collect::<Vec<_>>(),
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": [file_name],
        "files": [{
            "path": file_name,
            "starting_time": start,
            "duration": duration,
            "message_count": count,
        }],
    }})
}

//! Reads rosbag2's sqlite3 storage. Columns are accessed by name, because each ROS distribution has
//! added some.

use std::{
    fs::{self, File},
    ops::ControlFlow::{self, Break, Continue},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use super::{
    chunked::read_array,
    folder::temporary_folder,
    message::{Channels, Damaged, Message, Topic, Visit},
};

/// SQLite's journals, in which a recorder that was killed leaves its last changes.
const SIDE_FILES: [&str; 2] = ["-wal", "-journal"];

pub struct Database {
    path: PathBuf,
    /// False if the file is truncated or damaged. Its timestamp index is then not used, because the
    /// index may be damaged even where the messages are intact.
    is_whole: bool,
    copy: Option<TempDir>,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl Database {
    pub fn open(path: &Path, damaged: &Damaged) -> Result<(Self, Channels)> {
        let header = read_array::<32>(&mut File::open(path)?)?;
        let size = fs::metadata(path)?.len();
        let page = match u16::from_be_bytes([header[16], header[17]]) {
            0 | 1 => 1 << 16,
            bytes => u64::from(bytes),
        };
        let claimed = page * u64::from(u32::from_be_bytes(header[28..].try_into()?));
        let is_pending =
            |suffix| fs::metadata(beside(path, suffix)).is_ok_and(|file| file.len() > 0);
        let pending: Vec<_> = SIDE_FILES.into_iter().filter(|suffix| is_pending(suffix)).collect();

        let mut database = Self { path: path.into(), is_whole: size >= claimed, copy: None };
        if !database.is_whole {
            damaged(format!("it has {size} of its {claimed} bytes"));
        } else if !pending.is_empty() {
            damaged("its recorder did not close it".into());
        }
        // Work on a copy, because SQLite repairs a file in place, and would read the missing part
        // of a truncated page as zeros.
        if !pending.is_empty() || size % page != 0 {
            let copy = database.copy.insert(temporary_folder()?).path().join("bag");
            for suffix in pending.into_iter().chain([""]) {
                let mut from = File::open(beside(path, suffix))?;
                let mut to = File::create(beside(&copy, suffix))?;
                std::io::copy(&mut from, &mut to).map_err(|error| {
                    anyhow!(
                        "cannot make a temporary copy ({error}); set TMPDIR to a folder with free \
                         space"
                    )
                })?;
            }
            File::options().write(true).open(&copy)?.set_len(size - size % page)?;
            database.path = copy;
        }
        let connection = database.connect()?;
        let mut channels =
            topics(&connection).map_err(|why| anyhow!("this is not a rosbag2 database: {why}"))?;
        if let Err(why) = count_messages(&connection, &mut channels) {
            damaged(why.to_string());
            database.is_whole = false;
        }
        Ok((database, channels))
    }

    pub fn read(&self, wanted: &Channels, visit: &mut Visit) -> Result<ControlFlow<()>> {
        let connection = self.connect()?;
        let order = if self.is_whole { "ORDER BY timestamp, rowid" } else { "NOT INDEXED" };
        let mut heads = connection
            .prepare(&format!("SELECT rowid, topic_id, timestamp FROM messages {order}"))?;
        // The data is fetched by a separate query, so that sorting never holds the clouds in
        // memory.
        let mut body = connection.prepare("SELECT data FROM messages WHERE rowid = ?")?;
        let mut heads = heads.query([])?;
        let mut failure = None;
        while let Some(head) = heads.next()? {
            let Some(topic) = wanted.get(&head.get(1)?) else { continue };
            let time = Duration::from_nanos(head.get::<_, i64>(2)?.try_into().unwrap_or(0));
            let visited = body.query_row([head.get::<_, i64>(0)?], |row| {
                Ok(visit(Message { topic, time, data: row.get_ref(0)?.as_blob()? }))
            });
            match visited {
                Ok(Break(())) => return Ok(Break(())),
                Ok(Continue(())) => {}
                Err(why) => failure = Some(why),
            }
        }
        failure.map_or(Ok(Continue(())), |why| Err(why.into()))
    }

    fn connect(&self) -> Result<Connection> {
        let connection = match self.copy {
            Some(_) => Connection::open(&self.path)?,
            // Without `immutable`, SQLite creates files beside a bag in WAL mode, even when it is
            // opened read-only.
            None => {
                let path = std::path::absolute(&self.path)?.into_os_string().into_encoded_bytes();
                let escaped: String = path.iter().map(|byte| format!("%{byte:02x}")).collect();
                let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
                Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?
            }
        };
        // Without this, SQLite refuses to read a file that is shorter than its header says.
        connection.pragma_update(None, "writable_schema", true)?;
        Ok(connection)
    }
}

fn topics(connection: &Connection) -> rusqlite::Result<Channels> {
    let definition = "SELECT encoding, encoded_message_definition FROM message_definitions \
                      WHERE topic_type = ? AND encoded_message_definition != ''";
    let mut topics = connection.prepare("SELECT * FROM topics")?;
    let topics = topics.query_map([], |row| {
        let topic = Topic::new(&row.get::<_, String>("name")?, &row.get::<_, String>("type")?);
        let stored = connection.query_row(definition, [&topic.kind], |row| {
            Ok((row.get(0)?, row.get::<_, String>(1)?.into_bytes()))
        });
        let encoding = row.get("serialization_format")?;
        let schema = stored.ok().or(topic.schema.clone());
        let profiles: String = row.get("offered_qos_profiles").unwrap_or_default();
        Ok((row.get("id")?, Topic { encoding, schema, ..topic }.offering(&profiles)))
    })?;
    topics.collect()
}

fn count_messages(connection: &Connection, channels: &mut Channels) -> rusqlite::Result<()> {
    let mut ids = connection.prepare("SELECT topic_id FROM messages NOT INDEXED")?;
    ids.query_map([], |row| row.get(0))?.try_for_each(|id| {
        channels.entry(id?).and_modify(|topic| topic.count += 1);
        Ok(())
    })
}

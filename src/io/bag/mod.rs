//! Recordings of ROS messages: rosbag2 in all its forms, and ROS 1 bags.

mod chunked;
mod folder;
mod mcap;
mod part;
mod ros1;
mod sqlite;
mod writer;

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use self::part::Part;
use super::{Error, Failure, read_up_to, ros};
use crate::cloud::MOST_BYTES;
pub use folder::{has_bag_files, has_metadata, is_bag_file};
pub use writer::BagWriter;

/// The largest cloud, and room for its fields.
const LONGEST_MESSAGE: usize = MOST_BYTES + (1 << 20);
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    /// Such as `sensor_msgs/msg/PointCloud2`, or `sensor_msgs/PointCloud2` in ROS 1.
    pub kind: String,
    /// Of its messages: `cdr` or `ros1`.
    pub encoding: String,
    /// Its form, such as `ros2msg`, and its text.
    pub schema: Option<(String, Vec<u8>)>,
    pub is_latched: bool,
    pub count: u64,
}

impl Topic {
    /// Of ROS 2 and with no messages yet.
    pub fn new(name: &str, kind: &str) -> Self {
        let schema = ros::definition(kind).map(|text| ("ros2msg".into(), text.into_bytes()));
        Self {
            name: name.into(),
            kind: kind.into(),
            encoding: "cdr".into(),
            schema,
            is_latched: false,
            count: 0,
        }
    }

    pub fn has_clouds(&self) -> bool {
        self.kind.replace("/msg/", "/") == "sensor_msgs/PointCloud2" || ros::is_livox(&self.kind)
    }

    /// Takes in rosbag2's `offered_qos_profiles`, where a policy is a number or, later, a name.
    fn offering(mut self, profiles: &str) -> Self {
        let latches = |line: &str| {
            matches!(
                line.trim_start_matches([' ', '-']),
                "durability: 1" | "durability: transient_local"
            )
        };
        self.is_latched = self.name == "/tf_static" || profiles.lines().any(latches);
        self
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Message<'a> {
    pub topic: &'a Topic,
    /// When it was recorded.
    pub time: Duration,
    data: &'a [u8],
}

impl Message<'_> {
    /// rosbag2 may have compressed each message on its own. No CDR begins as zstd does.
    pub fn data(&self) -> Result<std::borrow::Cow<'_, [u8]>, Failure> {
        if self.topic.encoding != "cdr" || !self.data.starts_with(&ZSTD_MAGIC) {
            return Ok(self.data.into());
        }
        let data = read_up_to(zstd::Decoder::with_buffer(self.data)?, LONGEST_MESSAGE + 1)?;
        check_length(data.len() as u64)?;
        Ok(data.into())
    }
}

fn check_length(length: u64) -> Result<usize, Failure> {
    if length > LONGEST_MESSAGE as u64 {
        Err(format!("a record has {length} bytes or more, past the limit of 512 MiB"))?;
    }
    Ok(length as usize)
}

type Visit<'a> = dyn FnMut(Message) -> ControlFlow<()> + 'a;

pub struct Bag {
    parts: Vec<Part>,
    topics: Vec<Topic>,
    damage: Mutex<BTreeSet<String>>,
}

impl Bag {
    /// A rosbag2 folder, or one file of a bag.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut bag = Self { parts: Vec::new(), topics: Vec::new(), damage: Mutex::default() };
        let files: Vec<PathBuf> = folder::files(path).map_err(Error::at(path))?;
        for (file, number) in files.iter().zip(1..) {
            match Part::open(file, &|why| bag.report_damage(file, &why)) {
                Ok(part) => bag.parts.push(part),
                // A recorder that dies just after a split leaves a last file with nothing in it.
                Err(why) if number > 1 && number == files.len() => {
                    bag.report_damage(file, &why.to_string())
                }
                Err(why) => return Err(Error::at(file)(why)),
            }
        }
        for topic in bag.parts.iter().flat_map(Part::topics) {
            match bag
                .topics
                .iter_mut()
                .find(|known| (&known.name, &known.kind) == (&topic.name, &topic.kind))
            {
                Some(known) => known.count = known.count.saturating_add(topic.count),
                None => bag.topics.push(topic.clone()),
            }
        }
        Ok(bag)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().map(|part| part.name.as_path())
    }

    pub fn topics(&self) -> &[Topic] {
        &self.topics
    }

    /// In the order of recording. What cannot be read is left out, with a warning.
    pub fn read(
        &self,
        wanted: impl Fn(&Topic) -> bool,
        mut visit: impl FnMut(Message) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.parts.iter().try_for_each(|part| {
            part.read(&wanted, &mut visit, &|why| self.report_damage(&part.name, &why))
        })
    }

    /// The warnings so far.
    pub fn damage(&self) -> Vec<String> {
        self.damage.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// Once for each file, though a bag is read more than once.
    fn report_damage(&self, file: &Path, why: &str) {
        let subject = format!("{} is truncated or damaged", file.display());
        let mut damage = self.damage.lock().unwrap_or_else(PoisonError::into_inner);
        if !damage.iter().any(|known| known.starts_with(&subject)) {
            let warning = format!("{subject} ({why}); using all of it that is whole");
            tracing::warn!("{warning}");
            damage.insert(warning);
        }
    }
}

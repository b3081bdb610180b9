//! Reads rosbag2 recordings in all their formats and ROS 1 bags, and writes rosbag2 recordings.

mod chunked;
mod folder;
mod mcap;
mod message;
mod part;
mod ros1;
mod sqlite;
mod writer;

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use self::part::Part;
use super::Error;
pub use folder::{has_bag_files, has_metadata, is_bag_file};
pub use message::{Message, Topic};
pub use writer::BagWriter;

pub struct Bag {
    parts: Vec<Part>,
    topics: Vec<Topic>,
    damage: Mutex<BTreeSet<String>>,
}

impl Bag {
    /// Opens a rosbag2 folder, or a single bag file.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut bag = Self { parts: Vec::new(), topics: Vec::new(), damage: Mutex::default() };
        let files: Vec<PathBuf> = folder::files(path).map_err(Error::at(path))?;
        for (file, number) in files.iter().zip(1..) {
            match Part::open(file, &|why| bag.report_damage(file, &why)) {
                Ok(part) => bag.parts.push(part),
                // A recorder that dies just after it splits the bag leaves an empty last file.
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

    /// Visits the messages of the wanted topics in recording order. Data that cannot be read is
    /// skipped with a warning.
    pub fn read(
        &self,
        wanted: impl Fn(&Topic) -> bool,
        mut visit: impl FnMut(Message) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.parts.iter().try_for_each(|part| {
            part.read(&wanted, &mut visit, &|why| self.report_damage(&part.name, &why))
        })
    }

    /// The warnings about damaged files so far.
    pub fn damage(&self) -> Vec<String> {
        self.damage.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// Warns only once for each file, although a bag is read several times.
    fn report_damage(&self, file: &Path, why: &str) {
        let subject = format!("{} is truncated or damaged", file.display());
        let mut damage = self.damage.lock().unwrap_or_else(PoisonError::into_inner);
        if !damage.iter().any(|known| known.starts_with(&subject)) {
            let warning = format!("{subject} ({why}); using the parts that can be read");
            tracing::warn!("{warning}");
            damage.insert(warning);
        }
    }
}

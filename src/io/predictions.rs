//! The file `predictions.txt`, which lists the `.label` files in its folder that sparseg predicted,
//! so that they are not mistaken for ground truth.

use std::{
    collections::BTreeMap,
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

pub const LIST: &str = "predictions.txt";
const HEADING: &str =
    "# sparseg predicted these labels. Delete a line, or this file, once they are corrected.\n";

/// The lists that have been read, by path. Each maps the name of a label file to the checksums of
/// all the versions that sparseg wrote.
#[derive(Default)]
pub struct Predictions(BTreeMap<PathBuf, BTreeMap<String, Vec<String>>>);

impl Predictions {
    /// Whether the label file is listed as a prediction. Users delete its line once they have
    /// corrected it.
    pub fn lists(&mut self, labels: &Path) -> bool {
        self.checksums(labels).is_some()
    }

    /// Whether the label file is listed, and is unchanged since sparseg wrote it.
    pub fn is_untouched(&mut self, labels: &Path) -> bool {
        let found = fs::read(labels).map(|contents| checksum(&contents));
        self.checksums(labels).zip(found.ok()).is_some_and(|(ours, found)| ours.contains(&found))
    }

    /// Lists a label file as predicted. Call this before writing the file, so that the file never
    /// exists without its entry.
    pub fn record(&mut self, labels: &Path, contents: &[u8]) -> io::Result<()> {
        let checksum = checksum(contents);
        if self.checksums(labels).is_some_and(|known| known.contains(&checksum)) {
            return Ok(());
        }
        labels.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut list =
            OpenOptions::new().create(true).append(true).open(labels.with_file_name(LIST))?;
        let heading = if list.metadata()?.len() == 0 { HEADING } else { "" };
        list.write_all(format!("{heading}{} {checksum}\n", name_of(labels)).as_bytes())
    }

    fn checksums(&mut self, labels: &Path) -> Option<&Vec<String>> {
        let list = self.0.entry(labels.with_file_name(LIST)).or_insert_with_key(|list| {
            let mut entries = BTreeMap::<_, Vec<_>>::new();
            for line in fs::read_to_string(list).unwrap_or_default().lines() {
                let (name, checksum) = line.trim().rsplit_once(' ').unwrap_or((line.trim(), ""));
                entries
                    .entry(name.trim_start_matches('\u{feff}').into())
                    .or_default()
                    .push(checksum.into());
            }
            entries
        });
        list.get(&name_of(labels))
    }
}

fn name_of(labels: &Path) -> String {
    labels.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn checksum(contents: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(contents))
}

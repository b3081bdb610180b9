//! Writes results, so that a file is either the old one or the whole new one.

use std::{
    fmt::Display,
    fs,
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use crate::{
    io::draft::Draft,
    pipeline::{Output, Outputs},
};
use anyhow::{Result, anyhow};

/// Where a path leads once its folders exist: absolute, and with no link or `..` in it.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    Ok(resolved)
}

/// Whether it is a file, or a folder that is not empty.
pub fn holds_anything(path: &Path) -> bool {
    let is_empty =
        |entries: fs::ReadDir| entries.flatten().all(|entry| Draft::is_one(&entry.path()));
    path.exists() && !fs::read_dir(path).is_ok_and(is_empty)
}

fn cannot_write(path: &Path, why: impl Display) -> anyhow::Error {
    anyhow!("cannot write {}: {why}", path.display())
}

/// An output file that is written in a hidden folder, and is moved to its place when it is whole.
/// If it is dropped before that, any old file stays as it was.
pub struct PendingFile {
    draft: Draft,
    target: PathBuf,
}

impl PendingFile {
    /// Also makes the file's folder.
    pub fn new(path: &Path) -> Result<Self> {
        let target = resolve(path).map_err(|why| cannot_write(path, why))?;
        let folder = target.parent().unwrap_or(&target);
        let draft = Draft::new_in(folder).map_err(|why| cannot_write(path, why))?;
        Ok(Self { draft, target })
    }

    /// Where to write the contents.
    pub fn draft_path(&self) -> PathBuf {
        self.draft.path().join("file")
    }

    /// Where the file will be.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// The error to report if the contents cannot be written.
    pub fn error(&self, why: impl Display) -> anyhow::Error {
        cannot_write(&self.target, why)
    }

    pub fn write(&self, contents: &[u8]) -> Result<()> {
        fs::write(self.draft_path(), contents).map_err(|why| self.error(why))
    }

    pub fn move_into_place(self) -> Result<()> {
        fs::rename(self.draft_path(), &self.target).map_err(|why| self.error(why))
    }
}

/// Writes a whole file, and makes its folder if necessary.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    // A pipe or a device such as /dev/stdout must be written to, not replaced.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return fs::write(path, contents).map_err(|why| cannot_write(path, why));
    }
    let file = PendingFile::new(path)?;
    file.write(contents)?;
    file.move_into_place()
}

/// Checks that the path can be written, before work that may take hours. It leaves no file behind,
/// and clears what a killed run left.
pub fn check_writable(path: &Path, is_folder: bool) -> Result<()> {
    let probe = || {
        let target = resolve(path)?;
        if !is_folder && target.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let mut folders = target.ancestors().skip((!is_folder).into());
        let home = folders.find(|folder| folder.exists()).unwrap_or(&target);
        Draft::new_in(home)?;
        // Each lidar, and each sequence, has a folder of its own.
        let inner = fs::read_dir(&target).into_iter().flatten().flatten().map(|entry| entry.path());
        inner
            .filter(|path| path.is_dir() && !Draft::is_one(path))
            .try_for_each(|path| Draft::clear_abandoned(&path))?;
        Draft::clear_abandoned(home)
    };
    probe().map_err(|why: io::Error| cannot_write(path, why))
}

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Names between commas, or `all`. `label_info` and `timing` are always written, and may be named.
pub fn parse_names(text: &str) -> Result<Outputs> {
    let names =
        text.split(',').map(str::trim).filter(|name| !["label_info", "timing"].contains(name));
    let parse = |name: &str| {
        let known = Outputs::all().to_string().replace(" | ", ",");
        name.parse::<Output>()
            .map_err(|_| anyhow!("there is no output {name:?}; give all, or some of {known}"))
    };
    if text == "all" { Ok(Outputs::all()) } else { names.map(parse).collect() }
}

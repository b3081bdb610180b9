//! Writes output files atomically: a file is either the old one or the complete new one.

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

/// Returns the absolute path without symbolic links or `..`. The path need not exist yet.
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

/// Whether `path` is a file or a non-empty folder. sparseg's draft folders do not count as
/// contents.
pub fn holds_anything(path: &Path) -> bool {
    let is_empty =
        |entries: fs::ReadDir| entries.flatten().all(|entry| Draft::is_one(&entry.path()));
    path.exists() && !fs::read_dir(path).is_ok_and(is_empty)
}

fn cannot_write(path: &Path, why: impl Display) -> anyhow::Error {
    anyhow!("cannot write {}: {why}", path.display())
}

/// An output file that is written in a hidden draft folder, and moved into place when it is
/// complete. If it is dropped before that, any old file is left unchanged.
pub struct PendingFile {
    draft: Draft,
    target: PathBuf,
}

impl PendingFile {
    /// Creates the draft folder, and the file's parent folder if it is missing.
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

    /// The file's final path.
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
/// and removes the drafts of runs that were killed.
pub fn check_writable(path: &Path, is_folder: bool) -> Result<()> {
    let probe = || {
        let target = resolve(path)?;
        if !is_folder && target.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let mut folders = target.ancestors().skip((!is_folder).into());
        let home = folders.find(|folder| folder.exists()).unwrap_or(&target);
        Draft::new_in(home)?;
        // Each lidar and each sequence has its own subfolder, which may also hold drafts.
        let inner = fs::read_dir(&target).into_iter().flatten().flatten().map(|entry| entry.path());
        inner
            .filter(|path| path.is_dir() && !Draft::is_one(path))
            .try_for_each(|path| Draft::clear_abandoned(&path))?;
        Draft::clear_abandoned(home)
    };
    probe().map_err(|why: io::Error| cannot_write(path, why))
}

/// Prints a line to stdout. Unlike `println!`, it does not panic if the pipe is closed.
pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Parses the value of `--outputs`: comma-separated names, or `all`. The names `label_info` and
/// `timing` are accepted and ignored, because these topics are always written.
pub fn parse_names(text: &str) -> Result<Outputs> {
    let names =
        text.split(',').map(str::trim).filter(|name| !["label_info", "timing"].contains(name));
    let parse = |name: &str| {
        let known = Outputs::all().to_string().replace(" | ", ",");
        name.parse::<Output>()
            .map_err(|_| anyhow!("there is no output {name:?}; give `all`, or some of {known}"))
    };
    if text == "all" { Ok(Outputs::all()) } else { names.map(parse).collect() }
}

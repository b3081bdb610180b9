//! Writes results, so that a file is either the old one or the whole new one.

use std::{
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

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| anyhow!("cannot write {}: {error}", path.display())
}

/// Makes the file's folder too.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let target = resolve(path)?;
        if target.metadata().is_ok_and(|found| !found.is_file()) {
            return fs::write(target, contents);
        }
        let draft = Draft::new_in(target.parent().unwrap_or(&target))?;
        let file = draft.file();
        fs::write(&file, contents)?;
        fs::rename(file, target)
    };
    write().map_err(cannot_write(path))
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
    probe().map_err(cannot_write(path))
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

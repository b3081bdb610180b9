//! Where results go.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

use sparseg::{io::recording::Recording, program::Failure};

/// Refuses an output that is the input or holds it.
pub fn check_distinct(input: &Path, output: &Path) -> Result<(), Failure> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let holders = input.canonicalize().unwrap_or_default();
    if identity(output)
        .is_some_and(|output| holders.ancestors().any(|own| identity(own) == Some(output)))
    {
        Err(format!("{} is the input, or holds it; choose another output", output.display()))?;
    }
    Ok(())
}

/// For an output that takes long to make: a bag, or a folder of files.
pub fn check_free(input: &Path, output: &Path, overwrite: bool) -> Result<(), Failure> {
    check_distinct(input, output)?;
    let is_empty_folder = fs::read_dir(output).is_ok_and(|mut entries| entries.next().is_none());
    if output.exists() && !is_empty_folder && !overwrite {
        Err(format!("{} exists; choose another output, or add --overwrite", output.display()))?;
    }
    Ok(())
}

/// Refuses a bag that is one of the input's files by another name, or would become one.
pub fn check_apart(input: &Path, recording: &Recording, output: &Path) -> Result<(), Failure> {
    recording.files().into_iter().try_for_each(|file| check_distinct(file, output))?;
    let folder = |path: &Path| std::path::absolute(path).ok()?.parent()?.canonicalize().ok();
    let is_whole_folder =
        matches!(recording, Recording::Bag { .. }) && recording.files() != [input];
    if is_whole_folder && folder(output) == folder(recording.files()[0]) {
        Err(format!("{} is inside the input; choose another output", output.display()))?;
    }
    Ok(())
}

/// Makes the file's folder too.
pub fn write(path: &Path, contents: &[u8]) -> Result<(), Failure> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn print(text: &str) -> Result<(), Failure> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

//! Where results go.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use sparseg::program::Failure;

pub fn check_distinct(input: &Path, output: &Path) -> Result<(), Failure> {
    match (input.canonicalize(), output.canonicalize()) {
        (Ok(read), Ok(written)) if read == written => {
            Err(format!("{} is the input; choose another output", output.display()).into())
        }
        _ => Ok(()),
    }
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

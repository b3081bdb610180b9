//! A hidden folder in which an output is written until it is whole.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use tempfile::TempDir;

const PREFIX: &str = ".sparseg-";

/// It is removed when dropped. One that a killed run left is removed by the next in its folder.
pub struct Draft {
    folder: TempDir,
    /// The system lets go of it when the process dies.
    _lock: File,
}

impl Draft {
    pub fn new_in(home: &Path) -> io::Result<Self> {
        fs::create_dir_all(home)?;
        // No other run may clear up between the making and the locking.
        let _guard = locked(home, File::lock_shared)?;
        let folder = TempDir::with_prefix_in(PREFIX, home)?;
        Ok(Self { _lock: locked(folder.path(), File::lock)?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes those in `home` whose runs have died.
    pub fn clear_abandoned(home: &Path) -> io::Result<()> {
        let _guard = locked(home, File::lock)?;
        for path in
            fs::read_dir(home)?.flatten().map(|entry| entry.path()).filter(|it| Self::is_one(it))
        {
            if File::open(&path).is_ok_and(|draft| draft.try_lock().is_ok()) {
                // It may be another user's.
                let _ = fs::remove_dir_all(path);
            }
        }
        Ok(())
    }

    pub fn is_one(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    }
}

/// Some network file systems have no locks. Nothing is cleared there, since `try_lock` fails too.
fn locked(path: &Path, lock: fn(&File) -> io::Result<()>) -> io::Result<File> {
    File::open(path).inspect(|file| drop(lock(file)))
}

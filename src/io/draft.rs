//! A hidden folder in which an output is written until it is complete.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use tempfile::TempDir;

const PREFIX: &str = ".sparseg-";

/// A hidden folder that is removed when it is dropped. If a killed run leaves one behind, the next
/// run that writes to the same place removes it.
pub struct Draft {
    folder: TempDir,
    /// Marks the draft as in use. The operating system releases the lock when the process dies.
    _lock: File,
}

impl Draft {
    pub fn new_in(home: &Path) -> io::Result<Self> {
        fs::create_dir_all(home)?;
        // This lock stops another run from removing the new folder before it is locked.
        let _guard = locked(home, File::lock_shared)?;
        let folder = TempDir::with_prefix_in(PREFIX, home)?;
        Ok(Self { _lock: locked(folder.path(), File::lock)?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes the drafts in `home` whose processes have died.
    pub fn clear_abandoned(home: &Path) -> io::Result<()> {
        let _guard = locked(home, File::lock)?;
        for path in
            fs::read_dir(home)?.flatten().map(|entry| entry.path()).filter(|it| Self::is_one(it))
        {
            if File::open(&path).is_ok_and(|draft| draft.try_lock().is_ok()) {
                // A failure is ignored, because the draft may belong to another user.
                let _ = fs::remove_dir_all(path);
            }
        }
        Ok(())
    }

    /// Whether `path` has the name of a draft folder.
    pub fn is_one(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    }
}

/// Opens and locks `path`. A failure to lock is ignored, because some network file systems have no
/// locks. No draft is removed on those, because `try_lock` fails too.
fn locked(path: &Path, lock: fn(&File) -> io::Result<()>) -> io::Result<File> {
    File::open(path).inspect(|file| drop(lock(file)))
}

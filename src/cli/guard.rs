//! Keeps outputs from replacing what cannot be made again: inputs, and labels that are not ours.

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::io::{
    is_foreign_scan,
    predictions::{LIST, Predictions},
    recording::{Recording, scan_beside},
};
use anyhow::{Result, anyhow, bail};

use super::output;

/// A file's device and inode, which are the same through every path and link.
type Identity = (u64, u64);

fn identity(path: &Path) -> Option<Identity> {
    output::resolve(path).ok()?.metadata().ok().map(|file| (file.dev(), file.ino()))
}

pub struct Guard {
    /// The input's files, and the folders that hold the input.
    inputs: HashSet<Identity>,
    truths: HashSet<Identity>,
    predictions: Predictions,
}

impl Guard {
    pub fn of_files<'a>(inputs: impl IntoIterator<Item = &'a Path>) -> Self {
        let inputs = inputs.into_iter().filter_map(identity).collect();
        Self { inputs, truths: HashSet::new(), predictions: Predictions::default() }
    }

    pub fn of_recording(path: &Path, recording: &Recording) -> Result<Self> {
        let whole = output::resolve(path)?;
        let files = recording.files().into_iter().chain(recording.pose_file());
        let mut guard = Self::of_files(files.chain(whole.ancestors()));
        if let Recording::Files { files, .. } = recording {
            guard.truths = files.iter().filter_map(|file| identity(&file.truth_path()?)).collect();
        }
        Ok(guard)
    }

    /// That `path` may be written, whatever the flags.
    pub fn check(&mut self, path: &Path) -> Result<()> {
        let Some(found) = identity(path) else { return Ok(()) };
        let is_truth = self.truths.contains(&found) || passes_for_truth(path).is_some();
        if self.inputs.contains(&found) {
            bail!("{} is the input, or holds it; choose another output", path.display());
        } else if is_truth && !self.predictions.is_untouched(&output::resolve(path)?) {
            bail!(
                "{} may be ground truth: it lies beside its scan, and no {LIST} has it as ours and \
                 unchanged; choose another output",
                path.display()
            );
        }
        Ok(())
    }

    /// The same for the file of one scan's results, which also replaces no scan.
    pub fn check_result(&mut self, path: &Path) -> Result<()> {
        self.check(path)?;
        if is_foreign_scan(path) {
            bail!(
                "{} holds data that sparseg did not write; choose another output, or delete it",
                path.display()
            );
        }
        Ok(())
    }

    /// Refuses an existing bag or folder, unless `overwrite` is set.
    pub fn check_free(&mut self, path: &Path, overwrite: bool) -> Result<()> {
        self.check(path)?;
        if output::holds_anything(&output::resolve(path)?) && !overwrite {
            bail!("{} exists; choose another output, or add --overwrite", path.display());
        }
        Ok(())
    }

    /// Refuses a bag that holds one of the input's files, or would become one of them.
    pub fn check_bag(&mut self, path: &Path, input: &Path, recording: &Recording) -> Result<()> {
        let target = output::resolve(path)?;
        let files = recording.files();
        if files
            .iter()
            .any(|file| output::resolve(file).is_ok_and(|file| file.starts_with(&target)))
        {
            bail!("{} is the input, or holds it; choose another output", path.display());
        }
        let is_whole_folder = matches!(recording, Recording::Bag(_)) && files != [input];
        if is_whole_folder
            && target.parent().and_then(identity) == files[0].parent().and_then(identity)
        {
            bail!("{} is inside the input; choose another output", path.display());
        }
        Ok(())
    }

    /// Labels that could later pass for ground truth are listed as ours.
    pub fn write(&mut self, path: &Path, contents: &[u8]) -> Result<()> {
        self.check_result(path)?;
        if let Some(labels) = passes_for_truth(path) {
            let listed = self.predictions.record(&labels, contents);
            listed.map_err(|error| {
                anyhow!("cannot write the {LIST} beside {}: {error}", path.display())
            })?;
        }
        output::write(path, contents)
    }
}

/// The resolved path, if labels there would be read as some scan's ground truth.
fn passes_for_truth(path: &Path) -> Option<PathBuf> {
    let target = output::resolve(path).ok()?;
    let is_label = target.extension()?.eq_ignore_ascii_case("label");
    (is_label && scan_beside(path).or_else(|| scan_beside(&target)).is_some()).then_some(target)
}

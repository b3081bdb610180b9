//! Keeps outputs from overwriting data that cannot be recreated: the inputs, and labels that
//! sparseg did not predict.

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

/// A file's device and inode. They identify the file, whichever path or link leads to it.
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

    /// Refuses a path that is an input or may be ground truth. `--overwrite` does not override
    /// this.
    pub fn check(&mut self, path: &Path) -> Result<()> {
        let Some(found) = identity(path) else { return Ok(()) };
        let is_truth = self.truths.contains(&found) || as_truth_path(path).is_some();
        if self.inputs.contains(&found) {
            bail!("{} is the input, or contains it; choose another output", path.display());
        } else if is_truth && !self.predictions.is_untouched(&output::resolve(path)?) {
            bail!(
                "{} may be ground truth: it is where a scan's labels are stored, and no {LIST} \
                 lists it as an unchanged prediction of sparseg; choose another output",
                path.display()
            );
        }
        Ok(())
    }

    /// Like [`Self::check`], for the file of one scan's results. It also refuses to overwrite a
    /// scan that sparseg did not write.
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

    /// Like [`Self::check`], but also refuses an existing file or a non-empty folder, unless
    /// `overwrite` is set.
    pub fn check_free(&mut self, path: &Path, overwrite: bool) -> Result<()> {
        self.check(path)?;
        if output::holds_anything(&output::resolve(path)?) && !overwrite {
            bail!("{} already exists; choose another output, or add --overwrite", path.display());
        }
        Ok(())
    }

    /// Refuses an output bag that contains one of the input's files, or that would be written into
    /// the input bag's folder.
    pub fn check_bag(&mut self, path: &Path, input: &Path, recording: &Recording) -> Result<()> {
        let target = output::resolve(path)?;
        let files = recording.files();
        if files
            .iter()
            .any(|file| output::resolve(file).is_ok_and(|file| file.starts_with(&target)))
        {
            bail!("{} is the input, or contains it; choose another output", path.display());
        }
        let is_whole_folder = matches!(recording, Recording::Bag(_)) && files != [input];
        if is_whole_folder
            && target.parent().and_then(identity) == files[0].parent().and_then(identity)
        {
            bail!("{} is inside the input; choose another output", path.display());
        }
        Ok(())
    }

    /// Writes the file of one scan's results. Labels that could later be mistaken for ground truth
    /// are recorded in the list of predictions.
    pub fn write(&mut self, path: &Path, contents: &[u8]) -> Result<()> {
        self.check_result(path)?;
        if let Some(labels) = as_truth_path(path) {
            let listed = self.predictions.record(&labels, contents);
            listed.map_err(|error| {
                anyhow!("cannot write the {LIST} beside {}: {error}", path.display())
            })?;
        }
        output::write(path, contents)
    }
}

/// The resolved path, if labels there would be read as some scan's ground truth.
fn as_truth_path(path: &Path) -> Option<PathBuf> {
    let target = output::resolve(path).ok()?;
    let is_label = target.extension()?.eq_ignore_ascii_case("label");
    (is_label && scan_beside(path).or_else(|| scan_beside(&target)).is_some()).then_some(target)
}

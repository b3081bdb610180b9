//! `sparseg view`: processes a recording, and passes the results to a [`Viewer`].

use std::{
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, sync_channel},
    thread,
};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    guard::Guard,
    input::{Input, Scans},
    output::{self, PendingFile},
    parameters::Parameters,
    replay::{Item, Numbered, Replay, Summary},
    truth::TruthFlags,
};
use crate::{
    eval::{SharedClasses, TruthMap},
    model::Class,
    pipeline::{Output, Outputs, Pipeline, Results},
    render::{Comparison, Shot},
};

/// Draws the results. The Python package implements this trait with Rerun.
pub trait Viewer: Send {
    /// Starts a recording that is saved in `file`, or shown in a window if `file` is `None`.
    fn open(&mut self, file: Option<&Path>, classes: &[Class]) -> Result<()>;
    fn show(&mut self, shot: Shot) -> Result<()>;
    fn close(&mut self) -> Result<()>;
}

/// Shows a recording in 3D, in the Rerun viewer
#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    input: Input,
    /// Save to this .rrd file instead of opening a window
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Replace an existing file
    #[arg(long)]
    overwrite: bool,
    /// Also show where a second run disagrees. CHANGE is another model, a parameter as
    /// NAME:=VALUE, or a .yaml file to use instead of --params-file. If the flag is repeated, all
    /// changes apply to the same second run
    #[arg(long, value_name = "CHANGE")]
    versus: Vec<String>,
    #[command(flatten)]
    truth: TruthFlags,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

/// The second run of `--versus`. It processes the recording in parallel with the first run.
struct SecondRun {
    frames: Receiver<Numbered<Results>>,
    /// A frame that was received from the second run, and not yet compared.
    ahead: Option<Numbered<Results>>,
    /// For each run, a table from its class indices to the classes that both runs share.
    shared: [[u8; 256]; 2],
}

impl SecondRun {
    /// Compares the two runs point by point. Returns `None` if the second run rejected this frame.
    fn compare(&mut self, frame: &Numbered<Results>) -> Option<Vec<Comparison>> {
        while self.ahead.as_ref().is_none_or(|ahead| ahead.index < frame.index) {
            self.ahead = Some(self.frames.recv().ok()?);
        }
        let theirs = self.ahead.take_if(|ahead| ahead.index == frame.index)?.content;
        let [ours, theirs] = [(&frame.content, 0), (&theirs, 1)].map(|(results, run)| {
            results.all_classes().into_iter().map(move |class| (run, usize::from(class)))
        });
        let shared = |(run, class): (usize, usize)| self.shared[run][class];
        Some(ours.zip(theirs).map(|(a, b)| Comparison::of(shared(a), shared(b))).collect())
    }
}

impl View {
    pub fn run(self, viewer: Option<&mut dyn Viewer>) -> Result<()> {
        let viewer = viewer.context(
            "view needs the Python package with Rerun; run `pip install \".[view]\"` in \
             sparseg's repository, and use the sparseg command that it installs",
        )?;
        let (config, node) = self.parameters.resolve()?;
        let recording = self.input.open(&config, &node)?;
        let mut file = None;
        if let Some(path) = &self.output {
            let is_rrd = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("rrd"));
            ensure!(is_rrd, "{}: the output's name must end in .rrd", path.display());
            Guard::of_recording(&self.input.path, &recording)?.check_free(path, self.overwrite)?;
            output::check_writable(path, false)?;
            file = Some(PendingFile::new(path)?);
        }
        let pipeline = Pipeline::new(&config)?;
        let second_run = self.parameters.versus(&self.versus)?;
        let second_run = second_run.map(|(_, config)| Pipeline::new(&config)).transpose()?;
        let selection = self.scans.selection();
        let replay =
            Replay { recording: &recording, selection, with_truth: true, with_copies: false };

        let draft_path = file.as_ref().map(PendingFile::draft_path);
        viewer.open(draft_path.as_deref(), &pipeline.settings().table.classes)?;
        let summary = self.play(&replay, pipeline, second_run, viewer);
        viewer.close()?;
        let summary = summary?;
        if let Some(file) = file {
            let target = file.target().to_owned();
            summary.check_worth_keeping(selection, target.exists())?;
            file.move_into_place()?;
            tracing::info!(
                "wrote {} scans; open them with `rerun {}`",
                summary.scans,
                target.display()
            );
        }
        summary.check(selection)?;
        summary.check_files()
    }

    fn play(
        &self,
        replay: &Replay,
        mut pipeline: Pipeline,
        second_run: Option<Pipeline>,
        viewer: &mut dyn Viewer,
    ) -> Result<Summary> {
        let classes = pipeline.settings().table.classes.clone();
        let truth_map = self.truth.map(&classes)?;
        thread::scope(|scope| {
            let mut second_thread = None;
            let mut second_run = second_run.map(|mut other| {
                let shared = shared_classes(&classes, &other.settings().table.classes);
                let (sender, frames) = sync_channel(1);
                second_thread = Some(scope.spawn(move || {
                    replay.label(&mut other, Outputs::empty(), move |item| match item {
                        Item::Scans(frame) => {
                            sender.send(frame).map_err(|_| anyhow!("the first run has ended"))
                        }
                        _ => Ok(()),
                    })
                }));
                SecondRun { frames, ahead: None, shared }
            });
            let summary = replay.label(&mut pipeline, Output::Tracks | Output::Grid, |item| {
                let Item::Scans(frame) = item else { return Ok(()) };
                let errors = self.errors(&frame.content, &truth_map);
                let disagreements = second_run.as_mut().and_then(|run| run.compare(&frame));
                let Numbered { index, seconds, content, .. } = &frame;
                viewer.show(Shot::of(*index, *seconds, content, errors, disagreements))
            });
            drop(second_run);
            let (summary, second) = (summary?, second_thread.map(|thread| thread.join()));
            match second {
                Some(Ok(Err(why))) if !summary.was_interrupted => {
                    bail!("the second run (--versus) failed: {why}")
                }
                _ => Ok(summary),
            }
        })
    }

    /// Compares each point's label with the ground truth. Returns `None` unless every cloud has
    /// ground truth.
    fn errors(&self, results: &Results, truth_map: &TruthMap) -> Option<Vec<Comparison>> {
        let mut errors = Vec::new();
        for scan in &results.scans {
            let unknown = &mut Default::default();
            let truth = truth_map.apply(&scan.message.cloud, self.truth.field(), unknown)?;
            let pairs = truth.classes.into_iter().zip(&scan.labels.classes);
            errors.extend(pairs.map(|(truth, &class)| Comparison::of(truth, class)));
        }
        Some(errors)
    }
}

fn shared_classes(ours: &[Class], theirs: &[Class]) -> [[u8; 256]; 2] {
    let [our_ids, their_ids] = [ours, theirs].map(TruthMap::of_data_set);
    SharedClasses::of([(ours, &our_ids), (theirs, &their_ids)]).map(|shared| shared.of_class)
}

//! `sparseg view`. It runs the recording, and a [`Viewer`] draws it.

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

/// The Python package has one, which draws in Rerun.
pub trait Viewer: Send {
    /// With no `file`, it shows the recording in a window.
    fn open(&mut self, file: Option<&Path>, classes: &[Class]) -> Result<()>;
    fn show(&mut self, shot: Shot) -> Result<()>;
    fn close(&mut self) -> Result<()>;
}

/// Shows a recording in 3D, in the viewer Rerun
#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    input: Input,
    /// Save it in this .rrd file, and open no window
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Replace an existing file
    #[arg(long)]
    overwrite: bool,
    /// Also show where a second run disagrees: one with this .yaml in place of the parameter files,
    /// with this model, or with this NAME:=VALUE. May be repeated
    #[arg(long, value_name = "CHANGE")]
    versus: Vec<String>,
    #[command(flatten)]
    truth: TruthFlags,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

/// The second run of `--versus`, which goes through the recording beside the first.
struct Rival {
    frames: Receiver<Numbered<Results>>,
    ahead: Option<Numbered<Results>>,
    /// Each run's classes, as those that both have.
    shared: [[u8; 256]; 2],
}

impl Rival {
    /// `None` if the second run has rejected that frame.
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
            "view needs the Python package with Rerun; run `pip install \"sparseg[view]\"`, or \
             `pip install \".[view]\"` in this repository, and use the sparseg that it installs",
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
        let rival = self.parameters.versus(&self.versus)?;
        let rival = rival.map(|(_, config)| Pipeline::new(&config)).transpose()?;
        let selection = self.scans.selection();
        let replay =
            Replay { recording: &recording, selection, with_truth: true, with_copies: false };

        let draft_path = file.as_ref().map(PendingFile::draft_path);
        viewer.open(draft_path.as_deref(), &pipeline.settings().table.classes)?;
        let summary = self.play(&replay, pipeline, rival, viewer);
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
        rival: Option<Pipeline>,
        viewer: &mut dyn Viewer,
    ) -> Result<Summary> {
        let classes = pipeline.settings().table.classes.clone();
        let truth_map = self.truth.map(&classes)?;
        thread::scope(|scope| {
            let mut second_run = None;
            let mut rival = rival.map(|mut other| {
                let shared = shared_classes(&classes, &other.settings().table.classes);
                let (sender, frames) = sync_channel(1);
                second_run = Some(scope.spawn(move || {
                    replay.label(&mut other, Outputs::empty(), move |item| match item {
                        Item::Scans(frame) => sender.send(frame).map_err(|_| anyhow!("ended")),
                        _ => Ok(()),
                    })
                }));
                Rival { frames, ahead: None, shared }
            });
            let summary = replay.label(&mut pipeline, Output::Tracks | Output::Grid, |item| {
                let Item::Scans(frame) = item else { return Ok(()) };
                let errors = self.errors(&frame.content, &truth_map);
                let disagreements = rival.as_mut().and_then(|rival| rival.compare(&frame));
                let Numbered { index, seconds, content, .. } = &frame;
                viewer.show(Shot::of(*index, *seconds, content, errors, disagreements))
            });
            drop(rival);
            let (summary, second) = (summary?, second_run.map(|thread| thread.join()));
            match second {
                Some(Ok(Err(why))) if !summary.was_interrupted => bail!("in --versus: {why}"),
                _ => Ok(summary),
            }
        })
    }

    /// `None` unless every cloud has ground truth.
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

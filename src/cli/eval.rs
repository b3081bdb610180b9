//! `sparseg eval`: scores the results on a recording against its ground truth.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use crate::{
    eval::{Report, SceneScorer, SharedClasses, Source, Truth, TruthMap},
    io::recording::{Recording, ScanFile},
    model::Class,
    network::Category,
    pipeline::{ClassTable, LabelledScan, Output, Pipeline, Results},
};

use super::{
    disagreement::Disagreements,
    guard::Guard,
    input::{Input, Scans},
    parameters::Parameters,
    replay::{Item, Numbered, Replay, Summary},
    reports::Delivery,
    truth::TruthFlags,
    worst::Worst,
};

/// The only SemanticKITTI sequence that has public labels and is not used for training.
const VALIDATION_SEQUENCE: &str = "08";

/// Scores the results against ground truth, and times every stage
#[derive(clap::Args)]
pub struct Eval {
    #[command(flatten)]
    input: Input,
    /// If INPUT is a SemanticKITTI root folder, use only this sequence. May be repeated [default:
    /// all sequences that have labels]
    #[arg(long, value_name = "NN")]
    sequence: Vec<String>,
    #[command(flatten)]
    truth: TruthFlags,
    /// Compare with a second run on the same scans. CHANGE is another model, a parameter as
    /// NAME:=VALUE, or a .yaml file to use instead of --params-file. If the flag is repeated, all
    /// changes apply to the same second run
    #[arg(long, value_name = "CHANGE")]
    versus: Vec<String>,
    #[command(flatten)]
    delivery: Delivery,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

/// One run over the recording with one set of parameters, and its scores so far.
struct Run {
    truth_map: TruthMap,
    classes: Vec<Class>,
    /// The name of each of the report's classes of vehicle or person.
    movable: BTreeMap<u8, String>,
    scene_scorer: SceneScorer,
    report: Report,
    /// The classes to score in, if the other run's model has different classes.
    shared: Option<SharedClasses>,
}

impl Eval {
    pub fn run(self) -> Result<()> {
        self.delivery.check()?;
        let (config, node) = self.parameters.resolve()?;
        let recording = self.choose_sequences(self.input.open(&config, &node)?)?;
        let mut runs = vec![(self.parameters.clone(), config)];
        runs.extend(self.parameters.versus(&self.versus)?);
        self.delivery.check_against(&mut Guard::of_recording(&self.input.path, &recording)?)?;
        let mut pipelines = Vec::new();
        for (parameters, config) in runs {
            let pipeline = Pipeline::new(&config)?;
            pipelines.push((self.start_run(&parameters, &pipeline)?, pipeline));
        }
        if let [(first, _), (second, _)] = &mut pipelines[..] {
            share_classes([first, second]);
        }
        let selection = self.scans.selection();
        let replay =
            Replay { recording: &recording, selection, with_truth: true, with_copies: false };
        let predicted_truth = recording.predicted_truth();
        predicted_truth.iter().for_each(|warning| tracing::warn!("{warning}"));

        let mut worst = Worst::default();
        let compares = pipelines.len() > 1 && self.delivery.report.is_some();
        let mut disagreements = compares.then(Disagreements::new).transpose()?;
        let mut reports = Vec::new();
        let mut summary = Summary::default();
        for (mut run, mut pipeline) in pipelines {
            let wanted = Output::Obstacles | Output::Objects;
            summary = replay.label(&mut pipeline, wanted, |item| {
                let mut frame = match item {
                    Item::Scans(frame) => frame,
                    Item::RunUp(results) => {
                        self.observe_warm_up(&mut run, &results);
                        return Ok(());
                    }
                    Item::Copy { .. } => return Ok(()),
                };
                let truths = self.score(&mut run, &mut frame)?;
                let scan = run.report.per_scan.last().filter(|_| self.delivery.report.is_some());
                let Some(scan) = scan else { return Ok(()) };
                if reports.is_empty() {
                    worst.consider(scan, &frame.content, &truths);
                    disagreements.iter_mut().try_for_each(|it| it.remember(scan, &frame.content))
                } else {
                    worst.compare(scan, &frame.content);
                    disagreements.iter_mut().try_for_each(|it| it.compare(scan, &frame.content))
                }
            })?;
            summary.check(selection)?;
            let mut report = run.report;
            report
                .warnings
                .extend(recording.warnings().into_iter().chain(summary.bad_files.clone()));
            report.warnings.extend(
                [
                    trained_on(&recording),
                    predicted_truth.clone(),
                    too_perfect(&report),
                    only_boxes(&recording),
                ]
                .into_iter()
                .flatten(),
            );
            report.skipped_messages = summary.skipped;
            reports.push(report);
        }
        let disagreement = disagreements.map(|it| it.finish(&reports[0].classes)).transpose()?;
        self.delivery.deliver(&reports, &worst.specimens(&reports)?, disagreement.as_ref())?;
        self.truth.check_ids(&reports[0])?;
        summary.check_files()
    }

    fn choose_sequences(&self, mut recording: Recording) -> Result<Recording> {
        let Recording::Files { files, .. } = &mut recording else {
            return if self.sequence.is_empty() {
                Ok(recording)
            } else {
                bail!("a bag has no sequences; leave out --sequence")
            };
        };
        if let Some(absent) = self
            .sequence
            .iter()
            .find(|&name| files.iter().all(|file| file.sequence.as_ref() != Some(name)))
        {
            let present: BTreeSet<_> = files.iter().flat_map(|file| &file.sequence).collect();
            bail!(
                "{} has no sequence {absent}; its sequences are {present:?}",
                self.input.path.display()
            );
        } else if !self.sequence.is_empty() {
            files.retain(|file| {
                self.sequence.iter().any(|name| file.sequence.as_ref() == Some(name))
            });
        } else if files.iter().any(|file| file.truth_path().is_some()) {
            files.retain(|file| file.sequence.is_none() || file.truth_path().is_some());
        }
        Ok(recording)
    }

    fn start_run(&self, parameters: &Parameters, pipeline: &Pipeline) -> Result<Run> {
        let classes = &pipeline.settings().table.classes;
        let truth_map = self.truth.map(classes)?;
        let selection = self.scans.selection();
        let values = pipeline
            .settings()
            .config
            .settings()
            .into_iter()
            .map(|setting| Ok((setting.name, serde_json::to_value(setting.value)?)));
        // Older reports may come from interleaved shards. This marker keeps `merge` from mixing
        // them with shards of consecutive scans.
        let kind_of_shard = if selection.shard.count.get() > 1 { "; in stretches" } else { "" };
        let source = Source {
            input: self.input.path.components().as_path().display().to_string(),
            selection: format!(
                "{}; sequences {:?}; topics {:?}; truth in {:?} by map {:08x}{kind_of_shard}",
                selection.flags(),
                self.sequence,
                self.input.topic,
                self.truth.field(),
                truth_map.checksum()
            ),
            shard: [selection.shard.index, selection.shard.count.get()],
            device: pipeline.device().name(),
            precision: pipeline.device().precision().to_string(),
            parameters: values.collect::<Result<_>>()?,
        };
        let model = format!("with CRC-32 {:08x}", pipeline.settings().model_crc32());
        Ok(Run {
            report: Report::new(parameters.to_string(), model, source, classes),
            shared: None,
            truth_map,
            classes: pipeline.settings().table.classes.clone(),
            movable: movable_classes(&pipeline.settings().table),
            scene_scorer: SceneScorer::new(pipeline.settings()),
        })
    }

    /// Shows a warm-up frame to the scene scorer without scoring it. Changes of labels and ids are
    /// counted against the previous frame, even if that frame is not selected.
    fn observe_warm_up(&self, run: &mut Run, results: &Results) {
        let truth = |scan: &LabelledScan| {
            run.truth_map.apply(&scan.message.cloud, self.truth.field(), &mut Default::default())
        };
        let truths: Vec<_> = results.scans.iter().map(truth).collect();
        run.scene_scorer.add(results, &truths, &mut Default::default());
    }

    /// Scores a frame, and returns the ground truth of each scan that has any. Afterwards, both the
    /// ground truth and the frame's labels use the report's classes.
    fn score(&self, run: &mut Run, frame: &mut Numbered<Results>) -> Result<Vec<Option<Truth>>> {
        let Run { truth_map, movable, scene_scorer, report, shared, .. } = run;
        let (Numbered { index, name, content: results, .. }, field) = (frame, self.truth.field());
        report.add_scan(*index, name, &results.timing);
        report.warnings.extend(results.all_findings().map(|finding| finding.text.clone()));
        let mut truths = Vec::new();
        for cloud in results.scans.iter().map(|scan| &scan.message.cloud) {
            self.truth.check_field(cloud, name)?;
            truths.push(truth_map.apply(cloud, field, &mut report.unknown_ids));
        }
        scene_scorer.add(results, &truths, &mut report.scene_counts);
        for (scan, truth) in results.scans.iter_mut().zip(&mut truths) {
            if let Some(SharedClasses { truth_map, of_class, .. }) = shared {
                *truth = truth_map.apply(&scan.message.cloud, field, &mut Default::default());
                scan.labels
                    .classes
                    .iter_mut()
                    .for_each(|class| *class = of_class[usize::from(*class)]);
            }
            let classes = truth.as_ref().map(|truth| &truth.classes[..]);
            report.add_cloud(
                &scan.message.cloud,
                scan.calibration.extrinsics.scale,
                &scan.labels,
                classes,
            );
        }
        report.object_counts.count(results, &truths, movable);
        Ok(truths)
    }
}

fn movable_classes(table: &ClassTable) -> BTreeMap<u8, String> {
    let mut movable = BTreeMap::new();
    for (index, class) in (0..=u8::MAX).zip(&table.classes) {
        if matches!(table.categories.of(index), Category::Vehicle | Category::Human) {
            movable.insert(index, class.name.clone());
        }
    }
    movable
}

/// If the two models have different classes, makes both runs score in the classes that they share.
fn share_classes(runs: [&mut Run; 2]) {
    if runs[0].classes == runs[1].classes {
        return;
    }
    let both = SharedClasses::of(runs.each_ref().map(|run| (&run.classes[..], &run.truth_map)));
    for (run, shared) in runs.into_iter().zip(both) {
        let Report { title, model, sources, .. } = &run.report;
        run.report = Report::new(title.clone(), model.clone(), sources[0].clone(), &shared.classes);
        let movable = run.movable.keys().filter_map(|&own| {
            let class = shared.of_class[usize::from(own)];
            Some((class, shared.classes.get(usize::from(class))?.name.clone()))
        });
        run.movable = movable.collect();
        run.shared = Some(shared);
    }
}

/// A warning if sparseg's own predictions seem to be used as ground truth. This happens when the
/// labels were moved or converted without their `predictions.txt`.
fn too_perfect(report: &Report) -> Option<String> {
    let scores = report.scores();
    let warning =
        "every point is correct, so the ground truth seems to be this model's own predictions";
    (scores.points() >= 1000 && scores.accuracy() == Some(1.0)).then(|| warning.into())
}

fn only_boxes(recording: &Recording) -> Option<String> {
    let Recording::Files { files, .. } = recording else { return None };
    let warning = "the ground truth consists of boxes, so accuracy and IoU cover only \
                   the points inside them; the table of objects counts the false detections \
                   outside them";
    files.iter().any(ScanFile::has_boxes).then(|| warning.into())
}

/// A warning if SemanticKITTI's training sequences are scored together with its validation
/// sequence.
fn trained_on(recording: &Recording) -> Option<String> {
    let Recording::Files { files, .. } = recording else { return None };
    let is_validation = |file: &&ScanFile| file.sequence.as_deref() == Some(VALIDATION_SEQUENCE);
    (1..files.len()).contains(&files.iter().filter(is_validation).count()).then(|| {
        format!(
            "the input includes sequences that SemanticKITTI models are trained on; for a fair \
             score, add --sequence {VALIDATION_SEQUENCE}"
        )
    })
}

use std::{fs, path::PathBuf};

use sparseg::{
    Config, Segmenter,
    cloud::UNLABELLED,
    eval::{Report, Source, TruthMap},
    io::recording::{Frame, Playback, Recording, ScanFile},
    program::Failure,
};

use crate::{
    parameters::{Override, Parameters},
    replay::{self, Input, Item, Run, Scans},
    reports::Results,
    worst::Worst,
};

const USUAL_TRUTH_FIELD: &str = "label";
/// The one sequence of SemanticKITTI with public labels that models are not trained on.
const VALIDATION_SEQUENCE: &str = "08";

/// Scores against ground truth, and times every stage
#[derive(clap::Args)]
pub struct Eval {
    #[command(flatten)]
    input: Input,
    /// Of a SemanticKITTI root, only this sequence [default: all that have labels]
    #[arg(long, value_name = "NN")]
    sequence: Vec<String>,
    /// The clouds' field that holds the true ids [default: label, if there is one]
    #[arg(long, value_name = "NAME")]
    truth_field: Option<String>,
    /// YAML lines of `ID: CLASS` or `ID: ignore` [default: the ids of the model's data set]
    #[arg(long, value_name = "FILE")]
    truth_map: Option<PathBuf>,
    /// A second run on the same scans: with this .yaml in place of the parameter files, with this
    /// model, or with this NAME:=VALUE. May be repeated
    #[arg(long, value_name = "CHANGE")]
    versus: Vec<String>,
    #[command(flatten)]
    results: Results,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

/// One set of parameters, and how it has done so far.
struct Contender {
    config: Config,
    truth_map: TruthMap,
    report: Report,
}

impl Eval {
    pub fn run(self) -> Result<(), Failure> {
        self.results.check()?;
        let (config, node) = self.parameters.resolve()?;
        let recording = self.choose_sequences(self.input.open(&config, &node)?)?;
        let mut runs = vec![(self.parameters.clone(), config)];
        if !self.versus.is_empty() {
            let other =
                self.parameters.changed(self.versus.iter().map(|text| change(text)).collect());
            runs.push((other.clone(), other.config()?));
            let grouping = |config: &Config| (config.inputs.clone(), config.sync_window_ms);
            if grouping(&runs[0].1) != grouping(&runs[1].1) {
                Err("--versus needs the same scans, so inputs and sync_window_ms must not differ")?;
            }
        }
        let (mut segmenters, mut contenders) = (Vec::new(), Vec::new());
        for (parameters, config) in runs {
            let segmenter = replay::segmenter_for(&recording, &config, |_, _| ())?;
            contenders.push(self.contender(&parameters, config, &segmenter)?);
            segmenters.push(segmenter);
        }

        let (selection, mut worst) = (self.scans.selection(), Worst::default());
        let playback = Playback { selection, with_truth: true, with_copies: false };
        let summary = replay::run(&recording, playback, &mut segmenters, |item| {
            let Item::Labelled(frame, runs) = item else { return Ok(()) };
            let truths =
                contenders.iter_mut().zip(&runs).map(|(own, run)| self.score(own, &frame, run));
            let truth = truths.collect::<Result<Vec<_>, _>>()?.swap_remove(0);
            if let (Some(_), Some(scan)) =
                (&self.results.report, contenders[0].report.per_scan.last())
            {
                worst.consider(scan, &frame, &runs, truth);
            }
            Ok(())
        })?;
        summary.check(selection)?;

        let mut reports: Vec<_> = contenders.into_iter().map(|own| own.report).collect();
        for report in &mut reports {
            report.warnings.extend(recording.warnings().into_iter().chain(trained_on(&recording)));
            report.skipped_messages = summary.skipped;
        }
        self.results.deliver(&reports, &worst.specimens(&reports)?)
    }

    fn choose_sequences(&self, mut recording: Recording) -> Result<Recording, Failure> {
        let Recording::Files(files) = &mut recording else {
            return if self.sequence.is_empty() {
                Ok(recording)
            } else {
                Err("a bag has no sequences; leave out --sequence")?
            };
        };
        if let Some(absent) = self
            .sequence
            .iter()
            .find(|&name| files.iter().all(|file| file.sequence.as_ref() != Some(name)))
        {
            Err(format!("{} has no sequence {absent}", self.input.path.display()))?;
        } else if !self.sequence.is_empty() {
            files.retain(|file| {
                self.sequence.iter().any(|name| file.sequence.as_ref() == Some(name))
            });
        } else if files.iter().any(|file| file.truth_path().is_some()) {
            files.retain(|file| file.sequence.is_none() || file.truth_path().is_some());
        }
        Ok(recording)
    }

    fn contender(
        &self,
        parameters: &Parameters,
        config: Config,
        segmenter: &Segmenter,
    ) -> Result<Contender, Failure> {
        let classes = segmenter.classes();
        let truth_map = match &self.truth_map {
            Some(path) => TruthMap::read(path, classes)?,
            None => TruthMap::of_data_set(classes),
        };
        let selection = self.scans.selection();
        let values = config
            .settings()
            .into_iter()
            .map(|own| Ok((own.name, serde_json::to_value(own.value)?)));
        let source = Source {
            input: self.input.path.components().as_path().display().to_string(),
            selection: format!(
                "{}; sequences {:?}; topics {:?}; truth in {:?} by map {:08x}",
                selection.flags(),
                self.sequence,
                self.input.topic,
                self.truth_field(),
                truth_map.checksum()
            ),
            shard: [selection.shard.index, selection.shard.count.get()],
            device: segmenter.device(),
            precision: segmenter.precision().to_string(),
            parameters: values.collect::<Result<_, Failure>>()?,
        };
        let model = match &config.model {
            Some(path) => format!("with CRC-32 {:08x}", crc32fast::hash(&fs::read(path)?)),
            None => format!("built into {}", env!("CARGO_PKG_VERSION")),
        };
        Ok(Contender {
            report: Report::new(parameters.to_string(), model, source, classes),
            config,
            truth_map,
        })
    }

    fn truth_field(&self) -> &str {
        self.truth_field.as_deref().unwrap_or(USUAL_TRUTH_FIELD)
    }

    /// Returns the true classes of all the frame's points, if any of its clouds has them.
    fn score(
        &self,
        contender: &mut Contender,
        frame: &Frame,
        run: &Run,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let (Contender { config, truth_map, report }, mut all) = (contender, Vec::new());
        report.add_scan(frame.index, &frame.name, &run.labels[0].timing);
        report.warnings.extend(run.fits.iter().flat_map(|fit| fit.warnings.clone()));
        let mut has_truth = false;
        for ((input, (_, message)), labels) in frame.scans.iter().zip(&run.labels) {
            let (cloud, field) = (&message.cloud, self.truth_field());
            let truth = truth_map.apply(cloud, field, &mut report.unknown_ids);
            if truth.is_none()
                && !cloud.is_empty()
                && (self.truth_field.is_some() || self.truth_map.is_some())
            {
                let fields: Vec<_> =
                    cloud.layout().fields.iter().map(|field| &field.name).collect();
                Err(format!(
                    "scan {} has no field {field:?}; give one of {fields:?} as --truth-field",
                    frame.name
                ))?;
            }
            report.add_cloud(cloud, config.lidars()[*input].sensor.scale, labels, truth.as_deref());
            has_truth |= truth.is_some();
            all.extend(truth.unwrap_or_else(|| vec![UNLABELLED; cloud.len()]));
        }
        Ok(has_truth.then_some(all))
    }
}

fn change(text: &str) -> Override {
    let lower = text.to_lowercase();
    if text.contains(":=") {
        Override::Assignment(text.into())
    } else if lower.ends_with(".yaml") || lower.ends_with(".yml") {
        Override::File(text.into())
    } else {
        Override::Assignment(format!("model:={}", serde_json::Value::from(text)))
    }
}

/// A warning if SemanticKITTI's training sequences are scored beside its validation sequence.
fn trained_on(recording: &Recording) -> Option<String> {
    let Recording::Files(files) = recording else { return None };
    let is_validation = |file: &&ScanFile| file.sequence.as_deref() == Some(VALIDATION_SEQUENCE);
    (1..files.len()).contains(&files.iter().filter(is_validation).count()).then(|| {
        format!(
            "models of SemanticKITTI are trained on its other sequences; for a fair score add \
             --sequence {VALIDATION_SEQUENCE}"
        )
    })
}

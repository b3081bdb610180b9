//! `sparseg segment`: labels a recording, and writes the results in one of several formats.

use std::path::PathBuf;

use crate::{
    cloud::UNLABELLED,
    io::recording::Recording,
    pipeline::{Output, Outputs, Pipeline, Results},
};
use anyhow::{Result, bail};

use super::{
    bag_output::{BagOutput, default_outputs},
    dataset_output::DatasetOutput,
    file_output::{FileForm, FileOutput, check_room_for_object_ids},
    guard::Guard,
    input::{Input, Scans},
    output,
    parameters::Parameters,
    picture_output::GifOutput,
    replay::{Item, Replay, Summary},
    truth::TruthFlags,
};

/// Labels a scan, a folder of scans, or a bag
#[derive(clap::Args)]
pub struct Segment {
    #[command(flatten)]
    input: Input,
    /// The file or folder to write. The extension selects the format: .label, .npy, .pcd, .png,
    /// .gif or .mcap. For a folder of scans or a bag, the first four give a folder with one file
    /// per scan. Without an extension, a bag gives a rosbag2 folder, and a folder of scans gives a
    /// folder of .label files (.pcd files if the scans are .pcd)
    #[arg(short, long)]
    output: PathBuf,
    /// The topics to write into a bag: `all`, or some of labeled, colored, filtered, obstacles,
    /// ground, static, objects, tracks, markers, grid, occupied and odometry. For .pcd, give one of
    /// the first six. For .png and .gif, give objects, grid or both [default for a bag:
    /// labeled,colored, and filtered if filter.remove_classes is set]
    #[arg(long, value_name = "NAME,...", value_parser = output::parse_names)]
    outputs: Option<Outputs>,
    /// Write a training set into the folder OUTPUT: levelled scans, poses and labels. The labels
    /// are the input's ground truth if it has any, and predictions otherwise
    #[arg(long, conflicts_with_all = ["outputs", "keep_topics", "shard"])]
    dataset: bool,
    /// Copy all topics of the input bag into the output bag
    #[arg(long)]
    keep_topics: bool,
    /// Replace an existing bag, or files in an existing folder
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    truth: TruthFlags,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

/// The state that all output formats share.
struct Job<'a> {
    replay: Replay<'a>,
    pipeline: Pipeline,
    /// Whether the output contains track ids, on which shards would have to agree. This is false
    /// for a folder of pictures.
    shows_ids: bool,
    labelled: usize,
    points: usize,
}

impl Job<'_> {
    fn run(
        &mut self,
        wanted: Outputs,
        mut take: impl FnMut(Item<Results>) -> Result<()> + Send,
    ) -> Result<Summary> {
        let config = &self.pipeline.settings().config;
        let keeps_ids = self.shows_ids && wanted.iter().any(|output| output.needs_tracks(config));
        self.replay.check_shard(keeps_ids || wanted.contains(Output::Odometry))?;
        let needs_poses =
            wanted.iter().any(|output| output == Output::Odometry || output.needs_scene(config));
        let summary = self.replay.label(&mut self.pipeline, wanted, |item| {
            if let Item::Scans(frame) = &item {
                for classes in frame.content.scans.iter().map(|scan| &scan.labels.classes) {
                    self.labelled += classes.iter().filter(|&&class| class != UNLABELLED).count();
                    self.points += classes.len();
                }
            }
            take(item)
        })?;
        if needs_poses && let Some(lack) = summary.lack_of_poses(&self.pipeline.settings().config) {
            tracing::warn!("{lack}");
        }
        Ok(summary)
    }
}

impl Segment {
    pub fn run(self) -> Result<()> {
        let (config, node) = self.parameters.resolve()?;
        let mut recording = self.input.open(&config, &node)?;
        if self.dataset {
            recording.ignore_missing_and_predicted_truth();
        } else if self.truth.are_given() {
            bail!(
                "--truth-field and --truth-map apply only to a training set; add --dataset, or \
                 leave them out"
            );
        }
        let is_one_file = matches!(recording, Recording::Files { .. }) && !self.input.path.is_dir();
        let is_gif = !self.dataset && self.extension() == "gif";
        let form =
            if self.dataset || is_gif { None } else { self.file_form(&recording, is_one_file)? };
        let guard = &mut Guard::of_recording(&self.input.path, &recording)?;
        let selection = self.scans.selection();
        let replay = Replay {
            recording: &recording,
            selection,
            with_truth: self.dataset,
            with_copies: self.keep_topics,
        };
        let job = &mut Job {
            replay,
            pipeline: Pipeline::new(&config)?,
            shows_ids: form != Some(FileForm::Png),
            labelled: 0,
            points: 0,
        };

        if self.keep_topics && (form.is_some() || is_gif) {
            bail!(
                "--keep-topics works only if the output is a bag; write an .mcap, or leave out the \
                 flag"
            );
        }
        if self.keep_topics && matches!(recording, Recording::Files { .. }) {
            bail!(
                "--keep-topics copies the topics of a bag, but {} is not a bag; leave out the flag",
                self.input.path.display()
            );
        }
        let summary = match form {
            Some(form) => self.write_files(job, guard, form, is_one_file)?,
            None if is_gif => self.write_gif(job, guard)?,
            None if self.dataset => self.write_dataset(job, guard)?,
            None => self.write_bag(job, guard, &node)?,
        };
        summary.check(selection)?;
        let Job { labelled, points, .. } = *job;
        let scans =
            if is_one_file { String::new() } else { format!(" in {} scans", summary.scans) };
        let folder = if form.is_some() && !is_one_file { "the folder " } else { "" };
        tracing::info!(
            "labelled {labelled} of {points} points{scans} into {folder}{}",
            self.output.display()
        );
        if labelled == 0 && points > 0 {
            tracing::warn!("no point got a label; run `sparseg check` to find out why");
        }
        summary.check_files()
    }

    fn write_files(
        &self,
        job: &mut Job,
        guard: &mut Guard,
        form: FileForm,
        is_one_file: bool,
    ) -> Result<Summary> {
        let wanted = form.wanted(self.outputs)?;
        let settings = job.pipeline.settings().clone();
        if matches!(form, FileForm::Label | FileForm::Npy) {
            check_room_for_object_ids(&settings)?;
        }
        let painter = Default::default();
        let mut files =
            FileOutput { path: &self.output, form, is_one_file, wanted, settings, painter };
        if let Recording::Files { files: scans, .. } = job.replay.recording {
            scans.iter().try_for_each(|scan| guard.check_result(&files.path_of(&scan.name, 0)))?;
        }
        guard.check_free(&self.output, self.overwrite || is_one_file)?;
        output::check_writable(&self.output, !is_one_file)?;
        job.run(wanted, |item| match item {
            Item::Scans(frame) => files.write(&frame, guard),
            _ => Ok(()),
        })
    }

    fn write_gif(&self, job: &mut Job, guard: &mut Guard) -> Result<Summary> {
        guard.check_free(&self.output, self.overwrite)?;
        output::check_writable(&self.output, false)?;
        let classes = job.pipeline.settings().table.classes.clone();
        let mut animation = GifOutput::new(&self.output)?;
        let summary = job.run(FileForm::Png.wanted(self.outputs)?, |item| match item {
            Item::Scans(frame) => animation.write(&frame, &classes),
            _ => Ok(()),
        })?;
        summary.check_worth_keeping(job.replay.selection, self.output.exists())?;
        animation.finish()?;
        Ok(summary)
    }

    fn write_dataset(&self, job: &mut Job, guard: &mut Guard) -> Result<Summary> {
        check_room_for_object_ids(job.pipeline.settings())?;
        let replaces = !DatasetOutput::replaceable(&self.output, guard)?.is_empty();
        guard.check_bag(&self.output, &self.input.path, job.replay.recording)?;
        guard.check_free(&self.output, self.overwrite)?;
        output::check_writable(&self.output, true)?;
        let mut dataset = DatasetOutput::new(&self.output, job.pipeline.settings(), &self.truth)?;
        let summary = job.run(Output::Labeled.into(), |item| match item {
            Item::Scans(frame) => dataset.write(&frame),
            _ => Ok(()),
        })?;
        summary.check_worth_keeping(job.replay.selection, replaces)?;
        dataset.finish(guard)?;
        Ok(summary)
    }

    fn write_bag(&self, job: &mut Job, guard: &mut Guard, node: &str) -> Result<Summary> {
        let recording = job.replay.recording;
        guard.check_bag(&self.output, &self.input.path, recording)?;
        guard.check_free(&self.output, self.overwrite)?;
        let wanted = self.outputs.unwrap_or_else(|| default_outputs(job.pipeline.settings()));
        let others = if self.keep_topics { recording.topics() } else { &[] };
        let target = output::resolve(&self.output)?;
        let replaces = output::holds_anything(&target);
        let mut bag = BagOutput::create(&target, node, &job.pipeline, wanted, others)?;
        let summary = job.run(wanted, |item| bag.take(item))?;
        summary.check_worth_keeping(job.replay.selection, replaces)?;
        bag.finish()?;
        Ok(summary)
    }

    fn extension(&self) -> String {
        self.output.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// The format of the per-scan files, or `None` if the output is a bag.
    fn file_form(&self, recording: &Recording, is_one_file: bool) -> Result<Option<FileForm>> {
        let extension = self.extension();
        let named = FileForm::ALL.into_iter().find(|form| form.extension() == extension);
        // In a name such as `run_1.5`, the part after the dot is not an extension.
        let has_no_extension = !extension.starts_with(char::is_alphabetic);
        match recording {
            _ if named.is_some() || extension == "mcap" => Ok(named),
            Recording::Bag(_) if has_no_extension => Ok(None),
            Recording::Files { files, .. } if has_no_extension && !is_one_file => {
                let is_pcd = files[0]
                    .path
                    .extension()
                    .is_some_and(|found| found.eq_ignore_ascii_case("pcd"));
                Ok(Some(if is_pcd { FileForm::Pcd } else { FileForm::Label }))
            }
            _ => bail!(
                "{}: the output's name must end in .label, .npy, .pcd, .png, .gif or .mcap{}",
                self.output.display(),
                if is_one_file { "" } else { ", or have no extension" }
            ),
        }
    }
}

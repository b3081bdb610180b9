use std::path::{Path, PathBuf};

use sparseg::{
    Output, Segmenter, Settings,
    cloud::UNLABELLED,
    io::{
        label_file, pcd_file,
        recording::{Frame, Playback, Recording},
    },
    model::Class,
    program::Failure,
};

use crate::{
    bag_output::BagOutput,
    output,
    parameters::Parameters,
    replay::{self, Input, Item, Run, Scans},
};

/// Labels a scan, a folder of scans, or a bag
#[derive(clap::Args)]
pub struct Segment {
    #[command(flatten)]
    input: Input,
    /// Its extension picks the form: .label, .pcd or .png (a folder of them, for several scans), or
    /// .mcap. With none, a bag gives a rosbag2 folder, and a folder gives a folder
    #[arg(short, long)]
    output: PathBuf,
    /// Carry all of the input bag's topics along into the output bag
    #[arg(long)]
    keep_topics: bool,
    /// Replace an existing bag, or files in an existing folder
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    scans: Scans,
    #[command(flatten)]
    parameters: Parameters,
}

#[derive(Clone, Copy)]
enum FileForm {
    Label,
    Pcd,
    Png,
}

impl FileForm {
    const ALL: [(&str, Self); 3] = [("label", Self::Label), ("pcd", Self::Pcd), ("png", Self::Png)];
}

impl Segment {
    pub fn run(self) -> Result<(), Failure> {
        let (config, node) = self.parameters.resolve()?;
        let recording = self.input.open(&config, &node)?;
        let is_one_file = matches!(recording, Recording::Files(_)) && !self.input.path.is_dir();
        let form = self.file_form(&recording, is_one_file)?;
        output::check_free(
            &self.input.path,
            &self.output,
            self.overwrite || (is_one_file && form.is_some()),
        )?;
        if form.is_none() {
            output::check_apart(&self.input.path, &recording, &self.output)?;
        } else if self.keep_topics {
            Err("--keep-topics needs a bag for its output")?;
        }
        let segmenter = replay::segmenter_for(&recording, &config, |_, _| ())?;

        let selection = self.scans.selection();
        let playback = Playback { selection, with_truth: false, with_copies: self.keep_topics };
        let (mut labelled, mut points) = (0, 0);
        let mut count = |item: &Item| {
            let Item::Labelled(_, runs) = item else { return };
            for labels in &runs[0].labels {
                labelled += labels.classes.iter().filter(|&&class| class != UNLABELLED).count();
                points += labels.classes.len();
            }
        };
        let summary = if let Some(form) = form {
            let files = Files::new(&self.output, form, is_one_file, &segmenter);
            replay::run(&recording, playback, &mut [segmenter], |item| {
                count(&item);
                let Item::Labelled(frame, runs) = item else { return Ok(()) };
                files.write(&frame, &runs[0])
            })?
        } else {
            let others = if self.keep_topics { recording.topics() } else { &[] };
            let mut bag = BagOutput::create(&self.output, &node, &segmenter, others)?;
            let summary = replay::run(&recording, playback, &mut [segmenter], |item| {
                count(&item);
                bag.take(item)
            });
            let finished = bag.finish();
            summary.and_then(|summary| finished.map(|()| summary))?
        };
        summary.check(selection)?;

        let scans =
            if is_one_file { String::new() } else { format!(" in {} scans", summary.scans) };
        tracing::info!(
            "labelled {labelled} of {points} points{scans} into {}",
            self.output.display()
        );
        if labelled == 0 && points > 0 {
            tracing::warn!("no point got a label; `sparseg check` says why");
        }
        Ok(())
    }

    /// With its extension, or `None` for a bag.
    fn file_form(
        &self,
        recording: &Recording,
        is_one_file: bool,
    ) -> Result<Option<(&'static str, FileForm)>, Failure> {
        let extension =
            self.output.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let named = |name: &str| FileForm::ALL.into_iter().find(|(known, _)| *known == name);
        // What follows a dot in `run_1.5` is no extension.
        let has_none = !extension.starts_with(char::is_alphabetic);
        match recording {
            _ if named(&extension).is_some() => Ok(named(&extension)),
            _ if extension == "mcap" => Ok(None),
            Recording::Bag { .. } if has_none => Ok(None),
            Recording::Files(files) if has_none && !is_one_file => {
                let is_pcd =
                    files[0].path.extension().is_some_and(|own| own.eq_ignore_ascii_case("pcd"));
                Ok(named(if is_pcd { "pcd" } else { "label" }))
            }
            _ => Err(format!(
                "{}: the output's name must end in .label, .pcd, .png or .mcap{}",
                self.output.display(),
                if is_one_file { "" } else { ", or have no extension" }
            ))?,
        }
    }
}

struct Files<'a> {
    path: &'a Path,
    extension: &'static str,
    form: FileForm,
    is_one_file: bool,
    settings: Settings,
    classes: Vec<Class>,
}

impl<'a> Files<'a> {
    fn new(
        path: &'a Path,
        (extension, form): (&'static str, FileForm),
        is_one_file: bool,
        segmenter: &Segmenter,
    ) -> Self {
        let (settings, classes) = (segmenter.settings().clone(), segmenter.classes().to_vec());
        Self { path, extension, form, is_one_file, settings, classes }
    }

    fn write(&self, frame: &Frame, run: &Run) -> Result<(), Failure> {
        let write = |lidar: Option<&str>, contents: Vec<u8>| {
            let name = format!("{}.{}", frame.name, self.extension);
            let in_folder = self.path.join(lidar.unwrap_or_default()).join(name);
            output::write(if self.is_one_file { self.path } else { &in_folder }, &contents)
        };
        if let FileForm::Png = self.form {
            return write(None, run.view(frame).picture_of_classes(&run.classes(), &self.classes)?);
        }
        for ((input, (_, message)), labels) in frame.scans.iter().zip(&run.labels) {
            let contents = match self.form {
                FileForm::Pcd => pcd_file(&self.settings.outputs.make(
                    Output::Labeled,
                    &message.cloud,
                    labels,
                )?),
                _ => label_file(&labels.classes, &self.classes),
            };
            write(self.settings.config.lidars()[*input].name, contents)?;
        }
        Ok(())
    }
}

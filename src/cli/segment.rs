use std::path::PathBuf;

use sparseg::{
    Segmenter,
    cloud::UNLABELLED,
    io::{label_file, pcd_file, read_scan},
    program::Failure,
    render::birds_eye,
};

use crate::{output, parameters::Parameters};

/// Labels a scan
#[derive(clap::Args)]
pub struct Segment {
    /// A KITTI .bin, nuScenes .pcd.bin or .pcd file
    input: PathBuf,
    /// Its extension picks the form: .label (SemanticKITTI), .pcd, or .png (from above)
    #[arg(short, long)]
    output: PathBuf,
    #[command(flatten)]
    parameters: Parameters,
}

enum Form {
    Label,
    Pcd,
    Png,
}

impl Segment {
    pub fn run(self) -> Result<(), Failure> {
        let form = match self
            .output
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
            .as_str()
        {
            "label" => Form::Label,
            "pcd" => Form::Pcd,
            "png" => Form::Png,
            _ => {
                return Err(format!(
                    "{}: the output's name must end in .label, .pcd or .png",
                    self.output.display()
                )
                .into());
            }
        };
        output::check_distinct(&self.input, &self.output)?;
        let (config, cloud) = (self.parameters.config()?, read_scan(&self.input)?);
        let mut segmenter = Segmenter::new(&config)?;
        let labels = segmenter.segment(&cloud)?;
        let contents = match form {
            Form::Label => label_file(&labels.classes, segmenter.classes()),
            Form::Pcd => pcd_file(&cloud.with_labels(&labels.classes, &labels.probabilities)?),
            Form::Png => birds_eye(&cloud, &labels, segmenter.classes(), &config.sensor)?,
        };
        output::write(&self.output, &contents)?;

        let labelled = labels.classes.iter().filter(|&&class| class != UNLABELLED).count();
        tracing::info!(
            "labelled {labelled} of {} points into {}",
            cloud.len(),
            self.output.display()
        );
        if labelled == 0 {
            tracing::warn!(
                "no point lies between range.min and range.max; check that the scan is in metres, \
                 around its sensor"
            );
        }
        Ok(())
    }
}

//! The commands `sparseg import` and `sparseg info`, which work on model files.

use std::path::PathBuf;

use crate::model::{Clamp, ImportOptions, Model, import, read_classes};
use anyhow::Result;

use super::{guard::Guard, output};

/// Converts a MinkUNet checkpoint from mmdetection3d, SPVNAS or Pointcept to a model file
#[derive(clap::Args)]
pub struct Import {
    /// A file written by torch.save, or a state dict in safetensors format
    checkpoint: PathBuf,
    /// The model file to write
    #[arg(short, long)]
    output: PathBuf,
    /// The side of a voxel, in metres [default: the size in the checkpoint, or 0.05 if it has none]
    #[arg(long)]
    voxel_size: Option<f64>,
    /// A YAML list with each class's name, id and color, in the order of the network's outputs
    /// [default: SemanticKITTI's 19 classes]
    #[arg(long, value_name = "FILE")]
    classes: Option<PathBuf>,
    /// The height of the training sensor above the ground, in metres
    #[arg(long, default_value_t = ImportOptions::default().sensor_height)]
    sensor_height: f64,
    /// The highest intensity in the training data
    #[arg(long, default_value_t = ImportOptions::default().intensity_max)]
    intensity_max: f64,
    /// The number of beams of the training sensor
    #[arg(long, default_value_t = ImportOptions::default().beams)]
    beams: u32,
    /// The licence text to store in the model file
    #[arg(long, default_value_t = ImportOptions::default().licence)]
    licence: String,
    /// The box that points were clamped to in training, in metres, or `none` [default: the
    /// framework's setting for SemanticKITTI]
    #[arg(long, value_name = "X0,Y0,Z0,X1,Y1,Z1", value_parser = clamp, allow_hyphen_values = true)]
    clamp: Option<Clamp>,
}

fn clamp(text: &str) -> Result<Clamp, &'static str> {
    let numbers: Option<Vec<f64>> = text.split(',').map(|part| part.trim().parse().ok()).collect();
    match numbers.as_deref() {
        None if text == "none" => Ok(Clamp::None),
        Some(&[x0, y0, z0, x1, y1, z1]) if x0 < x1 && y0 < y1 && z0 < z1 => {
            Ok(Clamp::To([[x0, y0, z0], [x1, y1, z1]]))
        }
        _ => Err("give `none`, or six numbers: the lowest x, y and z, and then the highest"),
    }
}

impl Import {
    pub fn run(self) -> Result<()> {
        Guard::of_files([&*self.checkpoint].into_iter().chain(self.classes.as_deref()))
            .check(&self.output)?;
        output::check_writable(&self.output, false)?;
        let classes = self.classes.as_deref().map(read_classes).transpose()?;
        let mut options = ImportOptions { classes, ..Default::default() };
        options.voxel_size = self.voxel_size;
        options.licence = self.licence;
        options.sensor_height = self.sensor_height;
        options.intensity_max = self.intensity_max;
        options.beams = self.beams;
        options.clamp = self.clamp.unwrap_or_default();

        let contents = import(&self.checkpoint, &options)?;
        output::write(&self.output, &contents)?;
        tracing::info!("wrote {0}; use it with -p model:={0}", self.output.display());
        output::print(&Model::from_bytes(&contents)?.to_string())
    }
}

/// Shows a model's architecture, expected input, classes, origin and licence
#[derive(clap::Args)]
pub struct Info {
    /// A model file, or a built-in model: `semantickitti` or `open` [default: `semantickitti` if
    /// this build has it, otherwise `open`]
    model: Option<PathBuf>,
}

impl Info {
    pub fn run(self) -> Result<()> {
        output::print(&self.model.as_deref().map_or_else(Model::builtin, Model::named)?.to_string())
    }
}

//! The commands about model files.

use std::path::PathBuf;

use crate::model::{Clamp, ImportOptions, Model, import, read_classes};
use anyhow::Result;

use super::{guard::Guard, output};

/// Converts a MinkUNet checkpoint of mmdetection3d, SPVNAS or Pointcept
#[derive(clap::Args)]
pub struct Import {
    /// A file of torch.save, or a state dict in safetensors
    checkpoint: PathBuf,
    /// The model file to write
    #[arg(short, long)]
    output: PathBuf,
    /// In metres [default: the checkpoint's own, or else 0.05]
    #[arg(long)]
    voxel_size: Option<f64>,
    /// A YAML list with each class's name, id and color [default: SemanticKITTI's 19]
    #[arg(long, value_name = "FILE")]
    classes: Option<PathBuf>,
    /// Of the sensor that it was trained on, in metres above the ground
    #[arg(long, default_value_t = ImportOptions::default().sensor_height)]
    sensor_height: f64,
    /// The brightest intensity that the network was given
    #[arg(long, default_value_t = ImportOptions::default().intensity_max)]
    intensity_max: f64,
    /// Of the sensor that it was trained on
    #[arg(long, default_value_t = ImportOptions::default().beams)]
    beams: u32,
    /// Recorded in the model file
    #[arg(long, default_value_t = ImportOptions::default().licence)]
    licence: String,
    /// The box that training moved points into, or none [default: the framework's for SemanticKITTI]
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
        _ => Err("give none, or six numbers: the lowest x, y and z, and then the highest"),
    }
}

impl Import {
    pub fn run(self) -> Result<()> {
        Guard::of_files([&*self.checkpoint].into_iter().chain(self.classes.as_deref()))
            .check(&self.output)?;
        output::check_writable(&self.output, false)?;
        let classes = self.classes.as_deref().map(read_classes).transpose()?;
        let mut options = ImportOptions { classes, ..Default::default() };
        (options.voxel_size, options.licence) = (self.voxel_size, self.licence);
        (options.sensor_height, options.intensity_max) = (self.sensor_height, self.intensity_max);
        options.beams = self.beams;
        options.clamp = self.clamp.unwrap_or_default();

        let contents = import(&self.checkpoint, &options)?;
        output::write(&self.output, &contents)?;
        tracing::info!("wrote {0}; use it with -p model:={0}", self.output.display());
        output::print(&Model::from_bytes(&contents)?.to_string())
    }
}

/// Shows a model's architecture, input recipe, classes, origin and licence
#[derive(clap::Args)]
pub struct Info {
    /// A model file, semantickitti or open [default: the default model]
    model: Option<PathBuf>,
}

impl Info {
    pub fn run(self) -> Result<()> {
        output::print(&self.model.as_deref().map_or_else(Model::builtin, Model::named)?.to_string())
    }
}

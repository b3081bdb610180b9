//! Writes a model's logits for a scan as little-endian f32, one point after another. The scan must
//! already be in the model's coordinate frame.
//!
//!     cargo run --release --example logits MODEL SCAN OUTPUT

use std::{env, error::Error, fs};

use sparseg::{Config, Segmenter, config::PrecisionChoice, io::read_scan, model::Model};

fn main() -> Result<(), Box<dyn Error>> {
    let [model, scan, output] = &env::args_os().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: logits MODEL SCAN OUTPUT".into());
    };
    let (model, mut config) = (Model::load(model.as_ref())?, Config::default());
    config.precision = PrecisionChoice::Fp32;
    config.sensor.height = Some(model.sensor_height());

    let logits = Segmenter::with_model(&config, &model)?.logits(&read_scan(scan.as_ref())?)?;
    Ok(fs::write(output, logits.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>())?)
}

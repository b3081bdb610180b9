//! Reads and writes the model file that `docs/model-file.md` describes.

use std::collections::{BTreeMap, HashMap};

use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::de::DeserializeOwned;

use super::{
    Class, MAX_CLASSES, Model,
    architecture::{Architecture, LayerShape, Place, require},
};
use crate::sparse::encoding::{Encoding, MAX_FEATURES};

const FORMAT_KEY: &str = "sparseg_format";
const FORMAT_VERSION: &str = "1";

/// Everything in a model file except the weights.
#[derive(Clone)]
pub struct Description {
    pub architecture: Architecture,
    pub input: Encoding,
    pub classes: Vec<Class>,
    pub origin: String,
    pub licence: String,
    /// The checksum of the whole file, which identifies the model.
    pub crc32: u32,
}

/// A layer's weights and bias, with its batch norm folded in.
pub struct FoldedLayer {
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

pub fn read(bytes: &[u8]) -> Result<Model, String> {
    let unreadable = |error| {
        format!(
            "this is not a whole safetensors file ({error}); if it is a model file, copy it \
             again, and if it is a checkpoint, convert it with `sparseg import`"
        )
    };
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
    let metadata = header.metadata().clone().unwrap_or_default();
    let description = Description::from_metadata(&metadata, crc32fast::hash(bytes))?;
    let mut tensors = Tensors(
        SafeTensors::deserialize(bytes).map_err(unreadable)?.tensors().into_iter().collect(),
    );

    let Description { architecture, input, classes, .. } = &description;
    let mut layers = HashMap::new();
    architecture.build(input.features.len(), classes.len(), String::from, |shape| {
        layers.insert(shape.place.name(), tensors.take_layer(shape, architecture.norm_epsilon)?);
        Ok(())
    })?;
    match tensors.0.keys().next() {
        Some(spare) => Err(format!("tensor {spare:?} is not part of the model's architecture")),
        None => Ok(Model { description, layers: layers.into(), is_builtin: false }),
    }
}

pub fn is_model(bytes: &[u8]) -> bool {
    SafeTensors::read_metadata(bytes)
        .is_ok_and(|(_, header)| header.metadata().iter().any(|keys| keys.contains_key(FORMAT_KEY)))
}

/// A tensor's name, shape and values.
pub type NamedTensor = (String, Vec<usize>, Vec<f32>);

/// Writes the model in fp32, and checks that the bytes load again.
pub fn write(description: &Description, tensors: &[NamedTensor]) -> Result<Vec<u8>, String> {
    description.check()?;
    let serialize = || -> Result<_, Box<dyn std::error::Error>> {
        let metadata = [
            (FORMAT_KEY, FORMAT_VERSION.into()),
            ("architecture", serde_json::to_string(&description.architecture)?),
            ("input", serde_json::to_string(&description.input)?),
            ("classes", serde_json::to_string(&description.classes)?),
            ("origin", description.origin.clone()),
            ("licence", description.licence.clone()),
        ];
        let views = tensors.iter().map(|(name, shape, values)| {
            TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values))
                .map(|view| (name, view))
        });
        Ok(safetensors::serialize(
            views.collect::<Result<Vec<_>, _>>()?,
            Some(metadata.map(|(key, text)| (key.into(), text)).into()),
        )?)
    };
    let bytes = serialize().map_err(|error| error.to_string())?;
    read(&bytes).map(|_| bytes)
}

impl Description {
    fn from_metadata(metadata: &HashMap<String, String>, crc32: u32) -> Result<Self, String> {
        match metadata.get(FORMAT_KEY).map(String::as_str) {
            Some(FORMAT_VERSION) => {}
            Some(other) => {
                return Err(format!(
                    "the model file has format {other:?}, but this version of sparseg reads only \
                     format {FORMAT_VERSION}; upgrade sparseg"
                ));
            }
            None => {
                return Err("this is not a sparseg model; convert it with `sparseg import`".into());
            }
        }
        let description = Self {
            architecture: json(metadata, "architecture")?,
            input: json(metadata, "input")?,
            classes: json(metadata, "classes")?,
            origin: text(metadata, "origin")?.into(),
            licence: text(metadata, "licence")?.into(),
            crc32,
        };
        description.check()?;
        Ok(description)
    }

    fn check(&self) -> Result<(), String> {
        let Encoding { voxel_size, features, clamp, intensity_max, sensor_height, .. } =
            &self.input;
        let rules = [
            (
                (1..=MAX_CLASSES).contains(&self.classes.len()),
                format!("1 to {MAX_CLASSES} classes"),
            ),
            ((1..=MAX_FEATURES).contains(&features.len()), format!("1 to {MAX_FEATURES} features")),
            ((1e-4..=1e3).contains(voxel_size), "a voxel size of 0.0001 to 1000 m".into()),
            (sensor_height.abs() <= 1e3, "a sensor height of -1000 to 1000 m".into()),
            (intensity_max.is_finite() && *intensity_max > 0.0, "a positive intensity_max".into()),
            (
                features.iter().all(|feature| {
                    feature.scale.is_finite() && feature.limit.is_none_or(|limit| limit > 0.0)
                }),
                "finite feature scales and positive limits".into(),
            ),
            (
                clamp.is_none_or(|[low, high]| (0..3).all(|axis| low[axis] <= high[axis])),
                "a clamp box with its lowest corner first".into(),
            ),
        ];
        require("a model", rules)
    }
}

fn text<'a>(metadata: &'a HashMap<String, String>, key: &str) -> Result<&'a str, String> {
    metadata
        .get(key)
        .map(String::as_str)
        .ok_or_else(|| format!("the key {key:?} is missing from the model's metadata"))
}

fn json<T: DeserializeOwned>(metadata: &HashMap<String, String>, key: &str) -> Result<T, String> {
    serde_json::from_str(text(metadata, key)?)
        .map_err(|error| format!("{key:?} in the model's metadata is invalid: {error}"))
}

/// The file's tensors that no layer has taken yet.
struct Tensors<'a>(BTreeMap<String, TensorView<'a>>);

impl Tensors<'_> {
    fn take_layer(&mut self, shape: LayerShape, epsilon: f64) -> Result<FoldedLayer, String> {
        let name = shape.place.name();
        let mut weights = self.take(&format!("{name}.kernel"), &shape.kernel_shape())?;
        let mut vector = |suffix: &str| self.take(&format!("{name}.{suffix}"), &[shape.outputs]);
        if shape.place == Place::Classifier {
            return Ok(FoldedLayer { weights, bias: vector("bias")? });
        }
        let gain = vector("norm.weight")?;
        let mut bias = vector("norm.bias")?;
        let mean = vector("norm.running_mean")?;
        let variance = vector("norm.running_var")?;
        let scale = |(&gain, &variance): (&f32, &f32)| {
            f64::from(gain) / (f64::from(variance) + epsilon).sqrt()
        };
        let scales: Vec<_> = gain.iter().zip(&variance).map(scale).collect();
        if !scales.iter().all(|scale| scale.is_finite()) {
            return Err(format!(
                "tensor \"{name}.norm.running_var\" holds a variance that is not positive"
            ));
        }
        for (weight, scale) in weights.iter_mut().zip(scales.iter().cycle()) {
            *weight = (f64::from(*weight) * scale) as f32;
        }
        for ((bias, mean), scale) in bias.iter_mut().zip(mean).zip(scales) {
            *bias = (f64::from(*bias) - f64::from(mean) * scale) as f32;
        }
        Ok(FoldedLayer { weights, bias })
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, String> {
        let tensor = self.0.remove(name).ok_or_else(|| format!("tensor {name:?} is missing"))?;
        if tensor.shape() != shape {
            return Err(format!(
                "tensor {name:?} has shape {:?}, where the architecture needs {shape:?}",
                tensor.shape()
            ));
        }
        floats(name, tensor.dtype(), tensor.data())
    }
}

/// Decodes a tensor's bytes to f32. A value that is not finite is an error.
pub fn floats(name: &str, dtype: Dtype, bytes: &[u8]) -> Result<Vec<f32>, String> {
    fn decode<const SIZE: usize>(bytes: &[u8], value: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(value).collect()
    }
    let values = match dtype {
        Dtype::F32 => decode(bytes, f32::from_le_bytes),
        Dtype::F16 => decode(bytes, |bytes| f16::from_le_bytes(bytes).into()),
        Dtype::BF16 => decode(bytes, |bytes| bf16::from_le_bytes(bytes).into()),
        Dtype::F64 => decode(bytes, |bytes| f64::from_le_bytes(bytes) as f32),
        other => {
            return Err(format!(
                "tensor {name:?} has the type {other}; save it as F32, F16, BF16 or F64"
            ));
        }
    };
    if !values.iter().all(|value| value.is_finite()) {
        return Err(format!(
            "tensor {name:?} holds a NaN or an infinity; its training may have diverged"
        ));
    }
    Ok(values)
}

//! Converts the MinkUNet checkpoints of other frameworks into model files.

mod checkpoint;
mod framework;
mod pickle;
mod state;
mod stored;
mod torch;

use std::{collections::BTreeMap, path::Path};

use serde::de::IgnoredAny;

use self::{
    framework::{Framework, Library},
    state::State,
    stored::Checkpoint,
};
use super::{
    Class, Error,
    architecture::{Architecture, Downsampling, Half, LayerShape, Place, Skips, Stage},
    file::{self, Description, NamedTensor},
    read_limited,
};
use crate::sparse::encoding::{Encoding, Feature, Origin, Rounding, Source, VoxelPoint};

const SEMANTICKITTI_CLASSES: &str =
    include_str!("../../../python/sparseg/training/semantickitti.yaml");
const SEMANTICKITTI_CLASS_COUNT: usize = 19;
const USUAL_VOXEL_SIZE: f64 = 0.05;
const POINTCEPT_CLAMP: [[f64; 3]; 2] = [[-35.2, -35.2, -4.0], [35.2, 35.2, 2.0]];
const NORM_PARTS: [&str; 4] = ["weight", "bias", "running_mean", "running_var"];

/// Facts about the training that a checkpoint does not store. The defaults fit SemanticKITTI.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The side of a voxel, in metres. `None` uses the size in the checkpoint, or 0.05 if the
    /// checkpoint has none.
    pub voxel_size: Option<f64>,
    /// The classes, in the order of the network's outputs. `None` uses SemanticKITTI's 19.
    pub classes: Option<Vec<Class>>,
    /// The height of the training sensor above the ground, in metres.
    pub sensor_height: f64,
    /// The highest intensity in the training data.
    pub intensity_max: f64,
    /// The number of beams of the training sensor.
    pub beams: u32,
    /// The licence text to store in the model file.
    pub licence: String,
    /// The box that points were clamped to in training.
    pub clamp: Clamp,
}

/// The box that points were clamped to in training, for example by Pointcept's `PointClip`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum Clamp {
    /// The framework's setting for SemanticKITTI. Only Pointcept clamps points.
    #[default]
    Usual,
    /// Points were not clamped.
    None,
    /// Points were clamped to the box with this lowest and highest corner, in metres.
    To([[f64; 3]; 2]),
}

impl Default for ImportOptions {
    fn default() -> Self {
        let licence =
            "the same as the checkpoint's; weights trained on SemanticKITTI are non-commercial"
                .into();
        Self {
            voxel_size: None,
            classes: None,
            sensor_height: 1.73,
            intensity_max: 1.0,
            beams: 64,
            licence,
            clamp: Clamp::Usual,
        }
    }
}

/// Converts the checkpoint at `path`, and returns the contents of a model file. No code in the
/// checkpoint is ever run.
pub fn import(path: &Path, options: &ImportOptions) -> Result<Vec<u8>, Error> {
    let bytes = read_limited(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    convert(&bytes, &name, options)
        .map_err(|why| Error::Invalid(format!("{}: {why}", path.display())))
}

/// Reads a YAML list of classes, each with a `name`, an `id` and a `color`.
pub fn read_classes(path: &Path) -> Result<Vec<Class>, Error> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| Error::Unreadable { path: path.into(), cause })?;
    parse_classes(&text).map_err(|why| Error::Invalid(format!("{}: {why}", path.display())))
}

fn parse_classes(text: &str) -> Result<Vec<Class>, String> {
    // Only training uses `paste`. It is accepted here so that one file serves both.
    const KEYS: [&str; 6] = ["name", "id", "color", "also", "group", "paste"];
    let text = text.trim_start_matches('\u{feff}');
    let malformed = |error| {
        format!("{error}; each class is a line like `- {{name: car, id: 10, color: [0, 0, 255]}}`")
    };
    let entries: Vec<BTreeMap<String, IgnoredAny>> =
        serde_yaml::from_str(text).map_err(malformed)?;
    if let Some(key) =
        entries.iter().flat_map(BTreeMap::keys).find(|key| !KEYS.contains(&key.as_str()))
    {
        return Err(format!(
            "there is no key {key:?} for a class; the valid keys are {}",
            KEYS.join(", ")
        ));
    }
    serde_yaml::from_str(text).map_err(malformed)
}

fn convert(bytes: &[u8], name: &str, options: &ImportOptions) -> Result<Vec<u8>, String> {
    let Checkpoint { tensors, configuration } = checkpoint::read(bytes)?;
    let mut state = State::new(tensors)?;
    let architecture = architecture(&state)?;
    let outputs = state.length(&[state.framework.names(Place::Classifier).1])?;
    let classes = match &options.classes {
        Some(classes) => classes.clone(),
        // sparseg's own list continues with `noise`, which SemanticKITTI does not have.
        None => parse_classes(SEMANTICKITTI_CLASSES)?[..SEMANTICKITTI_CLASS_COUNT].to_vec(),
    };
    if classes.len() != outputs {
        return Err(format!(
            "the network has {outputs} outputs, but the class list has {} entries; give --classes \
             a file with one entry for each output",
            classes.len()
        ));
    }
    if state.framework == Framework::Pointcept
        && options.clamp == Clamp::Usual
        && outputs != SEMANTICKITTI_CLASS_COUNT
    {
        return Err(
            "Pointcept clamps the points of each data set to a different box, and the checkpoint \
             does not store that box; give the range of your PointClip transform, such as \
             --clamp=-75.2,-75.2,-4,75.2,75.2,2 for Waymo, or --clamp=none for nuScenes"
                .into(),
        );
    }
    let voxel_size =
        options.voxel_size.map_or_else(|| configured_voxel_size(&configuration), Ok)?;
    let input = encoding(state.framework, state.inputs(Place::Stem(0))?, voxel_size, options);

    let mut converted = Vec::new();
    architecture.build(input.features.len(), outputs, String::from, |layer| {
        convert_layer(&mut state, layer, &mut converted)
    })?;
    state.check_nothing_is_left()?;
    let variant = if architecture.classifier_taps.is_empty() { "" } else { ", 34v2 head" };
    let origin = format!("Imported from {name} ({}{variant})", state.framework);
    file::write(
        &Description {
            architecture,
            input,
            classes,
            origin,
            licence: options.licence.clone(),
            crc32: 0,
        },
        &converted,
    )
}

/// Infers the architecture. The widths and the numbers of blocks come from the tensors.
fn architecture(state: &State) -> Result<Architecture, String> {
    let pointcept = state.framework == Framework::Pointcept;
    let stem = (0..if pointcept { 1 } else { 2 })
        .map(|conv| state.outputs(Place::Stem(conv)))
        .collect::<Result<_, _>>()?;
    let half = |half| {
        let stage = |stage| {
            let entry_width = state.outputs(Place::Resample { half, stage })?;
            let width = state.outputs(Place::Conv { half, stage, block: 0, conv: 0 })?;
            Ok(Stage { entry_width, width, blocks: state.blocks(half, stage), convs_per_block: 2 })
        };
        (0..framework::STAGES).map(stage).collect::<Result<Vec<_>, String>>()
    };
    let encoder = half(Half::Encoder)?;
    let decoder = half(Half::Decoder)?;
    // MinkUNet34v2's classifier also reads the encoder's output and the second decoder stage's.
    let reads_three_scales =
        state.inputs(Place::Classifier)? == encoder[3].width + decoder[1].width + decoder[3].width;
    Ok(Architecture {
        stem,
        stem_kernel_size: if pointcept { 5 } else { 3 },
        encoder,
        decoder,
        downsampling: Downsampling::Convolution,
        skips: Skips::Concatenation,
        norm_epsilon: if pointcept { 1e-3 } else { 1e-5 },
        classifier_taps: if reads_three_scales { vec![0, 2] } else { Vec::new() },
    })
}

/// The framework's rule for turning points into voxels and features.
fn encoding(
    framework: Framework,
    inputs: usize,
    voxel_size: f64,
    options: &ImportOptions,
) -> Encoding {
    let pointcept = framework == Framework::Pointcept;
    let mut sources = vec![Source::X, Source::Y, Source::Z];
    if inputs != 3 {
        sources.push(Source::Intensity);
    }
    let feature = |source| Feature { source, scale: 1.0, limit: None };
    Encoding {
        voxel_size,
        rounding: if pointcept { Rounding::FloorF64 } else { Rounding::HalfEven },
        origin: Origin::Minimum,
        reduction: VoxelPoint::First,
        clamp: match options.clamp {
            Clamp::Usual => pointcept.then_some(POINTCEPT_CLAMP),
            Clamp::None => None,
            Clamp::To(corners) => Some(corners),
        },
        features: sources.into_iter().map(feature).collect(),
        sensor_height: options.sensor_height,
        intensity_max: options.intensity_max,
        beams: Some([options.beams; 2]),
    }
}

/// Finds the voxel size in mmdetection3d's configuration, which is Python source text that
/// contains, for example, `voxel_size=[0.05, 0.05, 0.05]`.
fn configured_voxel_size(configuration: &str) -> Result<f64, String> {
    let compact: String = configuration.split_whitespace().collect();
    let Some((_, rest)) = compact.split_once("voxel_size=") else { return Ok(USUAL_VOXEL_SIZE) };
    let list = rest
        .strip_prefix(['[', '('])
        .and_then(|list| list.split([']', ')']).next())
        .unwrap_or_default();
    let sizes: Option<Vec<f64>> =
        list.split_terminator(',').map(|size| size.parse().ok()).collect();
    match sizes.as_deref() {
        Some(&[x, y, z]) if x == y && y == z => Ok(x),
        _ => Err(format!(
            "the checkpoint's voxel_size [{list}] is not one size for all three axes, and sparseg \
             supports only cubic voxels; if the voxels are cubes, give --voxel-size"
        )),
    }
}

fn convert_layer(
    state: &mut State,
    layer: LayerShape,
    converted: &mut Vec<NamedTensor>,
) -> Result<(), String> {
    let ours = layer.place.name();
    let (kernel, rest) = state.framework.names(layer.place);
    converted.push((
        format!("{ours}.kernel"),
        layer.kernel_shape().into(),
        convert_kernel(state, &kernel, layer)?,
    ));
    let vectors = match layer.place {
        Place::Classifier => vec![("bias".into(), rest)],
        _ => NORM_PARTS.map(|part| (format!("norm.{part}"), format!("{rest}.{part}"))).into(),
    };
    for (part, theirs) in vectors {
        converted.push((
            format!("{ours}.{part}"),
            vec![layer.outputs],
            state.take(&theirs, &[layer.outputs])?,
        ));
    }
    Ok(())
}

/// Reorders a kernel into sparseg's layout: \[offset, input, output\], with x varying fastest among
/// the offsets.
fn convert_kernel(state: &mut State, name: &str, layer: LayerShape) -> Result<Vec<f32>, String> {
    let size = layer.size as usize;
    let [offsets, inputs, outputs] = layer.kernel_shape();
    let z_fastest = |offset: usize| {
        (offset % size * size + offset / size % size) * size + offset / (size * size)
    };
    // The stored tensor's shape, its strides for \[offset, input, output\], and whether z varies
    // fastest among its offsets.
    let (shape, steps, is_z_fastest) = match state.framework.library() {
        // spconv gives a 1 x 1 x 1 kernel the same kind of shape as other kernels, but stores its
        // values as a plain \[input, output\] matrix.
        Library::Spconv
            if size == 1
                && (layer.place != Place::Classifier
                    || state.framework == Framework::Pointcept) =>
        {
            (vec![outputs, 1, 1, 1, inputs], [0, outputs, 1], false)
        }
        _ if layer.place == Place::Classifier => (vec![outputs, inputs], [0, 1, inputs], false),
        Library::Spconv => {
            (vec![outputs, size, size, size, inputs], [inputs, 1, offsets * inputs], true)
        }
        _ if size == 1 => (vec![inputs, outputs], [0, outputs, 1], false),
        library => (
            vec![offsets, inputs, outputs],
            [inputs * outputs, outputs, 1],
            library == Library::TorchSparse && size == 2,
        ),
    };
    let theirs = state.take(name, &shape)?;
    let value = |index: usize| {
        let offset = index / (inputs * outputs);
        let input = index / outputs % inputs;
        let output = index % outputs;
        let stored_offset = if is_z_fastest { z_fastest(offset) } else { offset };
        theirs[stored_offset * steps[0] + input * steps[1] + output * steps[2]]
    };
    Ok((0..theirs.len()).map(value).collect())
}

//! A whole MinkUNet: its state dict becomes a model file, which the product's own U-Net runs.

use serde_json::json;
use sparseg::{
    Cloud, Config, Segmenter,
    config::{Device, PrecisionChoice},
    model::{Model, UNet},
    sparse::*,
};

use crate::{
    Case, LargestError,
    common::{
        largest,
        tensors::{Tensor, TensorFile},
    },
};

const STAGES: [&str; 9] =
    ["stem", "stage1", "stage2", "stage3", "stage4", "up1", "up2", "up3", "up4"];

/// In fp16, rounding errors add up over some fifty layers.
fn tolerance<B: Backend>(backend: &B, expected: &[f32]) -> f32 {
    if backend.precision() == Precision::Fp32 { 1e-4 } else { 0.02 * largest(expected) }
}

pub fn check<B: Backend>(case: &Case<B>) -> LargestError {
    let (backend, model) = (case.manager.backend(), Model::from_bytes(&model_file(case).bytes())?);
    let points = case.file.get::<[f32; 4]>("points");
    let voxel_size = case.parameter("voxel_size").as_f64().unwrap() as f32;
    let scaled: Vec<_> = points
        .iter()
        .map(|&[x, y, z, _]| Point::new(0, [x, y, z].map(|axis| axis / voxel_size)))
        .collect();
    let field = TensorField::new(&case.manager, &scaled, points.as_flattened(), 4)?;
    let voxels = field.quantize(Reduction::Average)?;
    let mut stages = Vec::new();
    let logits = UNet::new(backend, &model)?
        .forward_observed(&voxels, |stage| stages.push(stage.clone()))?;

    assert_eq!(stages.len(), STAGES.len());
    let mut errors = vec![case.compare(&voxels, "in", tolerance)?];
    for (stage, name) in stages.iter().zip(STAGES) {
        errors.push(case.compare(stage, &format!("trace.{name}"), tolerance)?);
    }
    errors.push(case.compare(&logits, "out", tolerance)?);
    errors.push(case.compare_values(&logits.slice(&field)?.features()?, "slice", tolerance));

    // Repeat the check from the points in metres, as for a user's scan.
    let mut config = Config::default();
    config.device =
        if backend.description().starts_with("cuda") { Device::Cuda } else { Device::Cpu };
    config.precision = match backend.precision() {
        Precision::Fp32 => PrecisionChoice::Fp32,
        Precision::Bf16 => PrecisionChoice::Bf16,
        _ => PrecisionChoice::Fp16,
    };
    config.sensor.height = Some(1.73);
    let of_points = Segmenter::with_model(&config, &model)?.logits(&Cloud::from_xyzi(&points)?)?;
    errors.push(case.compare_values(&of_points, "slice", tolerance));
    Ok(largest(&errors))
}

fn model_file<B: Backend>(case: &Case<B>) -> TensorFile {
    let mut model = TensorFile::default();
    let mut copy = |ours: String, theirs: &str, conv: usize| {
        let Some(mut kernel) = case.file.tensors.get(&format!("{theirs}.{conv}.kernel")).cloned()
        else {
            return;
        };
        if kernel.shape.len() == 2 {
            kernel.shape.insert(0, 1);
        }
        model.tensors.insert(format!("{ours}.kernel"), kernel);
        for part in ["weight", "bias", "running_mean", "running_var"] {
            model.tensors.insert(
                format!("{ours}.norm.{part}"),
                case.file.tensors[&format!("{theirs}.{}.bn.{part}", conv + 1)].clone(),
            );
        }
    };
    (0..2).for_each(|conv| copy(format!("stem.{conv}"), "stem", 3 * conv));
    for (stage, n) in (0..4).zip(1..) {
        copy(format!("encoder.{stage}.down"), &format!("stage{n}.0.net"), 0);
        copy(format!("decoder.{stage}.up"), &format!("up{n}.0.net"), 0);
        for block in 0..2 {
            for (half, theirs) in [
                ("encoder", format!("stage{n}.{}", block + 1)),
                ("decoder", format!("up{n}.1.{block}")),
            ] {
                let ours = format!("{half}.{stage}.blocks.{block}");
                (0..2).for_each(|conv| {
                    copy(format!("{ours}.convs.{conv}"), &format!("{theirs}.net"), 3 * conv)
                });
                copy(format!("{ours}.shortcut"), &format!("{theirs}.downsample"), 0);
            }
        }
    }
    let widths = STAGES.map(|name| case.file.width(&format!("trace.{name}.feats")));
    let (head, classes) =
        (case.file.get::<f32>("classifier.0.weight"), case.file.width("out.feats"));
    let transposed: Vec<_> =
        (0..head.len()).map(|index| head[index % classes * widths[8] + index / classes]).collect();
    model
        .tensors
        .insert("classifier.kernel".into(), Tensor::new(&[1, widths[8], classes], &transposed));
    model.tensors.insert("classifier.bias".into(), case.file.tensors["classifier.0.bias"].clone());

    let stage = |entry: usize, index: usize| json!({"entry_width": widths[entry], "width": widths[index], "blocks": 2, "convs_per_block": 2});
    let architecture = json!({
        "stem": [widths[0], widths[0]],
        "stem_kernel_size": 3,
        "encoder": ([1, 2, 3, 4].map(|index| stage(index - 1, index))),
        "decoder": ([5, 6, 7, 8].map(|index| stage(index, index))),
        "downsampling": "convolution",
        "skips": "concatenation",
        "norm_epsilon": case.parameter("bn_eps"),
    });
    let input = json!({
        "voxel_size": case.parameter("voxel_size"),
        "rounding": "floor",
        "origin": "sensor",
        "reduction": "average",
        "features": (["x", "y", "z", "intensity"].map(|source| json!({"source": source, "scale": 1}))),
        "sensor_height": 1.73,
        "intensity_max": 1,
    });
    let classes = (0..classes)
        .map(|id| json!({"name": id.to_string(), "id": id, "color": [0, 0, 0]}))
        .collect();
    let described = [
        ("sparseg_format", json!(1)),
        ("architecture", architecture),
        ("input", input),
        ("classes", classes),
        ("origin", json!("")),
        ("licence", json!("")),
    ];
    model.metadata =
        described.into_iter().map(|(key, value)| (key.into(), value.to_string())).collect();
    model
}

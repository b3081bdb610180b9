//! Labels whole scans on the CPU and on the GPU.

use bytemuck::cast_slice;
use sparseg::{
    Cloud, Labels, Segmenter,
    cloud::UNLABELLED,
    io::read_scan,
    model::Model,
    sparse::{
        Convolution, CoordinateManager, Cuda, Kernel, Point, Pooling, Precision, Reduction,
        TensorField,
    },
};

use crate::{
    SMALL_MODEL, agreement,
    common::{
        Outcome, Random, assert_refused, assert_within, cuda, note, shared, skip,
        tensors::{Tensor, TensorFile},
    },
    config, label, pipeline, process_points, segmenter, yard,
};

#[test]
fn labels_are_identical_for_any_thread_count() {
    let points = yard(30_000, 15.0);
    let expected = label(&mut segmenter("threads:=1"), &points);
    for threads in [2, 3, 8] {
        let labels = label(&mut segmenter(&format!("threads:={threads}")), &points);
        assert!(
            labels.classes == expected.classes && labels.probabilities == expected.probabilities
        );
    }
}

#[test]
fn probabilities_are_the_softmax_of_the_logits() -> Outcome {
    let (mut segmenter, points) = (segmenter(""), yard(2000, 4.0));
    let (labels, logits) =
        (label(&mut segmenter, &points), segmenter.logits(&Cloud::from_xyzi(&points)?)?);
    let softmax = |(row, &class): (&[f32], &u8)| {
        assert!(row.iter().all(|logit| *logit <= row[usize::from(class)]));
        row[usize::from(class)].exp() / row.iter().map(|logit| logit.exp()).sum::<f32>()
    };
    assert_within(
        &labels.probabilities,
        &logits.chunks(3).zip(&labels.classes).map(softmax).collect::<Vec<_>>(),
        1e-5,
        "softmax",
    );
    Ok(())
}

/// The model has more classes than fit in one panel of weights on either back end.
fn check_many_classes(assignments: &str, tolerance: f32) -> Outcome {
    const CLASSES: usize = 150;
    let (mut file, mut random) = (TensorFile::read(SMALL_MODEL), Random(1));
    let inputs = file.tensors["classifier.kernel"].shape[1];
    for (name, shape) in [("kernel", vec![1, inputs, CLASSES]), ("bias", vec![CLASSES])] {
        let values = random.values(shape.iter().product());
        file.tensors.insert(format!("classifier.{name}"), Tensor::new(&shape, &values));
    }
    let class = |id| serde_json::json!({ "name": format!("{id}"), "id": id, "color": [0, 0, 0] });
    file.metadata.insert(
        "classes".into(),
        (0..CLASSES).map(class).collect::<serde_json::Value>().to_string(),
    );
    let mut segmenter =
        Segmenter::with_model(&config(assignments), &Model::from_bytes(&file.bytes())?)?;

    let points = yard(700, 3.0);
    let (labels, logits) =
        (label(&mut segmenter, &points), segmenter.logits(&Cloud::from_xyzi(&points)?)?);
    let likeliest = logits.chunks(CLASSES).zip(&labels.classes).map(|(row, &class)| {
        let best = row[usize::from(class)];
        assert!(row.iter().all(|logit| *logit <= best + tolerance));
        1.0 / row.iter().map(|logit| (logit - best).exp()).sum::<f32>()
    });
    assert_within(&labels.probabilities, &likeliest.collect::<Vec<_>>(), tolerance, "softmax");
    assert!(labels.classes.iter().any(|&class| class >= 64));
    Ok(())
}

#[test]
fn the_fused_classifier_gives_the_softmax_of_the_logits() -> Outcome {
    check_many_classes("device:=cpu", 1e-5)
}

#[test]
fn cuda_fused_classifier_gives_the_softmax_of_the_logits() -> Outcome {
    let Some(_) = cuda(Precision::Fp32) else { return Ok(()) };
    check_many_classes("device:=cuda precision:=fp32", 1e-5)?;
    // Only the logits that are asked for are rounded to fp16.
    check_many_classes("device:=cuda precision:=fp16", 1e-2)
}

/// The scans grow and shrink, so that the graph is sometimes recorded again and sometimes replayed.
#[test]
fn cuda_follows_scans_of_every_size_without_cutting_one() {
    if cuda(Precision::Fp32).is_none() {
        return;
    }
    let (mut cpu, mut gpu) = (
        pipeline("sensor.height:=1.73 odom_frame:=''"),
        pipeline("sensor.height:=1.73 odom_frame:='' device:=cuda precision:=fp32"),
    );
    for (count, reach) in [
        (0, 1.0),
        (300, 2.0),
        (1, 2.0),
        (3000, 3.0),
        (2900, 2.5),
        (0, 1.0),
        (500, 90.0),
        (3100, 3.0),
        // These have no more points than before, but their voxels overflow: at one level, and then
        // at all levels.
        (3000, 9.0),
        (3000, 80.0),
    ] {
        let points = yard(count, reach);
        let (expected, found) =
            (process_points(&mut cpu, &points), process_points(&mut gpu, &points));
        assert_eq!(
            (&found.timing.voxels, found.all_classes()),
            (&expected.timing.voxels, expected.all_classes())
        );
        let [ours, theirs] = [&found, &expected].map(|it| &it.scans[0].labels.probabilities);
        assert_within(ours, theirs, 1e-4, "probabilities");
        let names: Vec<_> = found.timing.stages.iter().map(|(name, _)| *name).collect();
        assert_eq!(names, ["prepare", "quantize", "maps", "network", "classify"]);
    }
}

#[test]
fn cuda_quantises_by_every_recipe_as_the_cpu_does() -> Outcome {
    if cuda(Precision::Fp32).is_none() {
        return Ok(());
    }
    // Put the points on the edges and centres of voxels, where the rounding rule matters.
    let snap = |metres: f32| (metres * 10.0).round() / 10.0;
    let cloud = Cloud::from_xyzi(
        &yard(1500, 3.0).into_iter().map(|point| point.map(snap)).collect::<Vec<_>>(),
    )?;
    let mut seen = Vec::new();
    for (old, new) in [
        ("\"floor\"", "\"floor\""),
        ("\"floor\"", "\"half_even\""),
        ("\"floor\"", "\"floor_f64\", \"clamp\": [[-2, -2, -4], [2, 1, 2]]"),
        ("\"sensor\"", "\"minimum\""),
        ("\"average\"", "\"first\""),
        ("\"offset_", "\""),
    ] {
        let mut file = TensorFile::read(SMALL_MODEL);
        file.metadata.insert("input".into(), file.metadata["input"].replace(old, new));
        let model = Model::from_bytes(&file.bytes())?;
        let logits = |device: &str| {
            Segmenter::with_model(&config(&format!("device:={device} precision:=fp32")), &model)?
                .logits(&cloud)
        };
        let expected = logits("cpu")?;
        assert_within(&logits("cuda")?, &expected, 1e-4, new);
        assert!(!seen.contains(&expected), "{new} changes nothing");
        seen.push(expected);
    }
    Ok(())
}

#[test]
fn cuda_fp16_overflow_is_an_error_and_never_labels() -> Outcome {
    if cuda(Precision::Fp16).is_none() {
        return Ok(());
    }
    let mut file = TensorFile::read(SMALL_MODEL);
    // Remove the limit on intensity, so that a bright enough point overflows.
    file.metadata.insert(
        "input".into(),
        file.metadata["input"].replace("\"limit\": 3.0", "\"limit\": null"),
    );
    file.tensors.insert("stem.0.norm.weight".into(), Tensor::new(&[6], &[4.0; 6]));
    let model = Model::from_bytes(&file.bytes())?;
    let with = |precision: &str| {
        Segmenter::with_model(
            &config(&format!("device:=cuda precision:={precision} sensor.intensity_max:=1")),
            &model,
        )
    };
    let (mut half, mut single) = (with("fp16")?, with("fp32")?);

    let usual = yard(400, 2.0);
    let bright = Cloud::from_xyzi(&[&usual[..], &[[1.0, 1.0, 0.0, 20_000.0]]].concat())?;
    assert_refused(half.segment(&bright), "overflowed fp16");
    assert!(!single.segment(&bright)?.classes.contains(&UNLABELLED));
    assert!(
        agreement(&label(&mut half, &usual).classes, &label(&mut single, &usual).classes) > 0.99
    );
    Ok(())
}

/// Only a real GPU runs a graph's kernels at the same time, so only there can a race show.
/// `scripts/gpu-check` names a whole scan for that.
#[test]
fn cuda_gives_the_same_bytes_in_every_run() -> Outcome {
    let Some(_) = cuda(Precision::Fp16) else { return Ok(()) };
    let (cloud, model, runs) = match std::env::var_os("SPARSEG_REPEATED_SCAN") {
        Some(scan) => (read_scan(scan.as_ref())?, "open", 200),
        None => (Cloud::from_xyzi(&yard(500, 2.0))?, SMALL_MODEL, 3),
    };
    let mut gpu = Segmenter::new(&config(&format!(
        "model:={model} device:=cuda sensor.height:=1.73 sensor.intensity_max:=1"
    )))?;
    let bytes =
        |labels: Labels| [labels.classes, cast_slice(&labels.probabilities).into()].concat();
    let first = bytes(gpu.segment(&cloud)?);
    for run in 2..=runs {
        assert!(bytes(gpu.segment(&cloud)?) == first, "run {run} differs from the first");
    }
    note(&format!("{runs} runs of {} points gave the same bytes", cloud.len()));
    Ok(())
}

/// PyTorch needs this when it uses another GPU from the same thread.
#[test]
#[allow(unsafe_code)]
fn cuda_leaves_the_callers_context_current() -> Outcome {
    let Some(_) = cuda(Precision::Fp16) else { return Ok(()) };
    // SAFETY: the driver is loaded already, and has this function with this signature.
    let current = || unsafe {
        let (driver, mut context) = (libloading::Library::new("libcuda.so.1").unwrap(), 1usize);
        let get = driver.get::<extern "C" fn(&mut usize) -> i32>(b"cuCtxGetCurrent").unwrap();
        assert_eq!(get(&mut context), 0);
        context
    };
    // A new thread has no context, so any context found later was left by sparseg.
    assert_eq!(current(), 0);
    let mut gpu = segmenter("device:=cuda");
    label(&mut gpu, &yard(300, 2.0));
    assert_eq!(current(), 0);
    drop(gpu);
    assert_eq!(current(), 0);
    Ok(())
}

/// For each level of MinkUNet18: the sum of inputs times outputs over its 3 x 3 x 3 layers.
const MULTIPLY_ADDS_A_PAIR: [f64; 5] = [41_088.0, 44_032.0, 88_064.0, 352_256.0, 229_376.0];

#[test]
#[allow(unsafe_code)]
fn cuda_issues_at_most_1_9_times_the_useful_multiply_adds() -> Outcome {
    if std::env::var_os("SPARSEG_CUDA_ON_CPU").is_none() {
        skip("it needs scripts/cuda-on-cpu");
        return Ok(());
    }
    let Some(scan) = shared("data/semantickitti/sequences/00/velodyne/000000.bin") else {
        return Ok(());
    };
    // SAFETY: the library is the stand-in, which has this function with this signature.
    let counted = || unsafe {
        let (stand_in, mut count) = (libloading::Library::new("libcuda.so.1").unwrap(), 0u64);
        stand_in.get::<extern "C" fn(&mut u64) -> i32>(b"standInMultiplyAdds").unwrap()(&mut count);
        count as f64
    };
    let backend = Cuda::new(Precision::Fp16)?;
    let (manager, cube) = (CoordinateManager::new(&backend), Kernel::cube(3)?);
    let layer = Convolution::new(&backend, cube.clone(), [16, 16], &[0.0; 27 * 256], None)?;
    let points: Vec<_> =
        read_scan(&scan)?.positions().map(|at| Point::new(0, at.map(|axis| axis / 0.05))).collect();
    let mut x = TensorField::new(&manager, &points, &vec![0.0; 16 * points.len()], 16)?
        .quantize(Reduction::First)?;
    let (mut issued, mut useful) = (0.0, 0.0);
    for weight in MULTIPLY_ADDS_A_PAIR {
        let before = counted();
        x.convolve(&layer)?.features()?;
        issued += weight * (counted() - before) / 256.0;
        useful += weight * manager.kernel_map(x.key(), x.key(), &cube)?.len() as f64;
        x = x.pool(Pooling::Max, &Kernel::cube(2)?.with_stride(2)?)?;
    }
    note(&format!("{:.2} times {:.1} GMAC", issued / useful, useful / 1e9));
    assert!((1.0..=1.9).contains(&(issued / useful)));
    Ok(())
}

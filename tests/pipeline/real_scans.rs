//! The built-in models on real lidars.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sparseg::{
    Cloud, Pipeline,
    cloud::UNLABELLED,
    io::read_scan,
    model::{Class, ClassGroup},
    sparse::Precision,
};

use crate::{
    agreement,
    common::{Outcome, cpu_in_bf16, cuda, note, shared},
    config, process, process_points,
};

const VALIDATION: &str = "data/semantickitti/sequences/08";
const MODELS: [&str; 2] = ["semantickitti", "open"];
const FRAMES: [&str; 3] = ["000000", "000009", "000720"];

fn builtin(assignments: &str) -> Pipeline {
    Pipeline::new(&config(&format!("device:=cpu precision:=fp32 {assignments}"))).unwrap()
}

fn classes_of(assignments: &str, cloud: &Cloud) -> Vec<u8> {
    process(&mut builtin(assignments), std::slice::from_ref(cloud)).unwrap().all_classes()
}

fn points(sequence: &Path, frame: &str) -> Vec<[f32; 4]> {
    bytemuck::pod_collect_to_vec(&fs::read(sequence.join(format!("velodyne/{frame}.bin"))).unwrap())
}

fn raw_labels(sequence: &Path, frame: &str) -> Vec<u32> {
    bytemuck::pod_collect_to_vec(&fs::read(sequence.join(format!("labels/{frame}.label"))).unwrap())
}

/// SemanticKITTI's ids, with moving things folded into their static classes.
fn truth(sequence: &Path, frame: &str) -> Vec<u32> {
    let fold = |label: u32| match label & 0xffff {
        252 => 10,
        258 => 18,
        13 | 16 | 256 | 257 | 259 => 20,
        254 => 30,
        253 => 31,
        255 => 32,
        60 => 40,
        id => id,
    };
    raw_labels(sequence, frame).into_iter().map(fold).collect()
}

/// Returns the accuracy and the mIoU in percent, from pairs of a true and a predicted class. The
/// mIoU counts only the classes with at least 500 true points.
fn measure(pairs: impl IntoIterator<Item = (usize, usize)>) -> (f64, f64) {
    let mut confusion = [[0.0; 256]; 19];
    pairs.into_iter().for_each(|(truth, predicted)| confusion[truth][predicted] += 1.0);
    let right = |class: usize| confusion[class][class];
    let true_points = |class: usize| confusion[class].iter().sum::<f64>();
    let predicted = |class: usize| confusion.iter().map(|row| row[class]).sum::<f64>();
    let iou = |class| right(class) / (true_points(class) + predicted(class) - right(class));
    let ious: Vec<_> = (0..19).filter(|&class| true_points(class) >= 500.0).map(iou).collect();
    let accuracy = (0..19).map(right).sum::<f64>() / (0..19).map(true_points).sum::<f64>();
    (100.0 * accuracy, 100.0 * ious.iter().sum::<f64>() / ious.len() as f64)
}

fn score(sequence: &Path, assignments: &str, remount: impl Fn([f32; 4]) -> [f32; 4]) -> (f64, f64) {
    measure(FRAMES.into_iter().flat_map(|frame| {
        let mut pipeline = builtin(assignments);
        let moved: Vec<_> = points(sequence, frame).into_iter().map(&remount).collect();
        let pairs = truth(sequence, frame)
            .into_iter()
            .zip(process_points(&mut pipeline, &moved).all_classes());
        pairs.filter_map(move |(id, predicted)| {
            let is_scored = |class: &Class| class.id == id && class.group() != ClassGroup::Noise;
            let class = pipeline.classes().iter().position(is_scored)?;
            Some((class, predicted.into()))
        })
    }))
}

#[test]
fn the_builtin_model_reaches_its_scores_on_sequence_08() {
    let Some(sequence) = shared(VALIDATION) else { return };
    for height in ["1.73", "auto"] {
        let (accuracy, miou) = score(&sequence, &format!("sensor.height:={height}"), |point| point);
        note(&format!("sensor.height {height}: accuracy {accuracy:.1}, mIoU {miou:.1}"));
        assert!(accuracy >= 80.0 && miou >= 66.0);
    }
}

#[test]
fn another_mount_costs_at_most_a_point_of_accuracy() {
    let Some(sequence) = shared(VALIDATION) else { return };
    let (sine, cosine) = 0.3f32.sin_cos();
    let lowered = |[x, y, z, i]: [f32; 4]| [x, y, z + 1.25, i];
    let (level, _) = score(&sequence, "sensor.height:=1.73", |point| point);
    for (accuracy, _) in [
        score(&sequence, "sensor.height:=0.48", lowered),
        score(&sequence, "", lowered),
        score(&sequence, "sensor.height:=1.73 sensor.roll:=3.14159265", |[x, y, z, i]| {
            [x, -y, -z, i]
        }),
        score(&sequence, "sensor.height:=1.73 sensor.pitch:=0.3", |[x, y, z, i]| {
            [cosine * x - sine * z, y, sine * x + cosine * z, i]
        }),
    ] {
        assert!(accuracy >= level - 1.0, "{accuracy} against {level}");
    }
}

#[test]
fn two_overlapping_halves_on_different_mounts_get_the_labels_of_the_whole() -> Outcome {
    let Some(sequence) = shared(VALIDATION) else { return Ok(()) };
    let whole = points(&sequence, FRAMES[0]);
    let expected = process_points(&mut builtin("sensor.height:=1.73"), &whole).all_classes();
    let half = |side: f32, seen: &dyn Fn([f32; 4]) -> [f32; 4]| {
        let part = whole.iter().zip(&expected).filter(|(point, _)| point[0] * side > -3.0);
        let (points, classes): (Vec<_>, Vec<_>) =
            part.map(|(&point, &class)| (seen(point), class)).unzip();
        (Cloud::from_xyzi(&points).unwrap(), classes)
    };
    let (sine, cosine) = 0.3f32.sin_cos();
    let front = half(1.0, &|[x, y, z, i]| {
        let (x, z) = (x - 1.0, z - 0.4);
        [cosine * x - sine * z, y, sine * x + cosine * z, i]
    });
    let rear = half(-1.0, &|[x, y, z, i]| [-1.5 - x, 0.3 - y, z + 1.25, i * 255.0]);
    let mut pipeline = builtin(
        "inputs:=front,rear sensors.front.x:=1 sensors.front.height:=2.13 sensors.front.pitch:=0.3 \
         sensors.rear.x:=-1.5 sensors.rear.y:=0.3 sensors.rear.height:=0.48 \
         sensors.rear.yaw:=3.141592653589793 sensors.rear.intensity_max:=255",
    );
    let results = process(&mut pipeline, &[front.0.clone(), rear.0.clone()])?;
    assert_eq!(results.scans.len(), 2);
    for (found, (_, expected)) in results.scans.iter().zip([&front, &rear]) {
        note(&format!("{:.2}% agree", 100.0 * agreement(&found.labels.classes, expected)));
        assert!(agreement(&found.labels.classes, expected) >= 0.99);
    }
    Ok(())
}

#[test]
fn bf16_keeps_the_labels_of_fp32_on_every_real_scan() -> Outcome {
    let (Some(data), Some(_)) = (shared("data"), cpu_in_bf16()) else { return Ok(()) };
    let (mut least, mut all) = (1.0f64, [Vec::new(), Vec::new()]);
    for folder in ["semantickitti", "pandaset", "recordings"] {
        for scan in scan_files(&data.join(folder))? {
            let cloud = read_scan(&scan)?;
            let [exact, rounded] = ["fp32", "bf16"]
                .map(|precision| classes_of(&format!("precision:={precision}"), &cloud));
            least = least.min(agreement(&exact, &rounded));
            all[0].extend(exact);
            all[1].extend(rounded);
        }
    }
    let overall = agreement(&all[0], &all[1]);
    note(&format!(
        "{:.3}% of {} points; the worst scan {:.3}%",
        100.0 * overall,
        all[0].len(),
        100.0 * least
    ));
    assert!(overall >= 0.995);
    Ok(())
}

/// `precision: auto` may choose int8 only as long as this test passes.
#[test]
fn int8_keeps_the_labels_of_fp32_with_each_model_and_lidar() -> Outcome {
    let Some(data) = shared("data") else { return Ok(()) };
    let street = points(&data.join("semantickitti/sequences/08"), FRAMES[2]);
    let mut lidars = Vec::new();
    for every in [1, 2, 4] {
        let rings = street.chunk_by(|a, b| !(a[1] < 0.0 && b[1] >= 0.0 && b[0] > 0.0));
        let thinned: Vec<_> = rings.step_by(every).flatten().copied().collect();
        lidars.push((format!("{} beams", 64 / every), vec![Cloud::from_xyzi(&thinned)?]));
    }
    lidars.push(("other makers".into(), recorded_clouds(&data.join("recordings"))?));
    for (model, (lidar, clouds)) in
        MODELS.iter().flat_map(|model| lidars.iter().map(move |lidar| (model, lidar)))
    {
        let [exact, rounded] = ["fp32", "int8"].map(|precision| {
            let assignments = format!("model:={model} precision:={precision}");
            clouds.iter().map(|cloud| classes_of(&assignments, cloud)).collect::<Vec<_>>()
        });
        let overall = agreement(&exact.concat(), &rounded.concat());
        let each: Vec<_> =
            exact.iter().zip(&rounded).map(|(a, b)| 100.0 * agreement(a, b)).collect();
        note(&format!("{model}, {lidar}: {:.2}%; by scan {each:.2?}", 100.0 * overall));
        assert!(overall >= 0.99);
    }
    Ok(())
}

/// Every `.bin` and `.pcd` file under `folder`, in the order of their paths.
fn scan_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(scan_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "bin" || extension == "pcd")
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn recorded_clouds(folder: &Path) -> Result<Vec<Cloud>, Box<dyn std::error::Error>> {
    let mut paths = scan_files(folder)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "pcd"));
    assert!(!paths.is_empty());
    Ok(paths.iter().map(|path| read_scan(path)).collect::<Result<_, _>>()?)
}

#[test]
fn cuda_and_cpu_agree_on_a_crop() {
    MODELS.into_iter().for_each(check_crop);
}

fn check_crop(model: &str) {
    let builtin = |assignments: &str| builtin(&format!("model:={model} {assignments}"));
    let Some(sequence) = shared(VALIDATION) else { return };
    let in_crop = |[x, y, ..]: &[f32; 4]| (4.0..10.0).contains(x) && (-7.0..-1.0).contains(y);
    let crop: Vec<_> = points(&sequence, FRAMES[2]).into_iter().filter(in_crop).collect();
    let expected = process_points(&mut builtin("sensor.height:=1.73"), &crop).all_classes();
    assert!(crop.len() > 4000 && expected.iter().any(|class| *class != expected[0]));
    for (precision, least) in [(Precision::Fp32, 0.999), (Precision::Fp16, 0.995)] {
        if cuda(precision).is_some() {
            let found = process_points(
                &mut builtin(&format!("sensor.height:=1.73 device:=cuda precision:={precision}")),
                &crop,
            )
            .all_classes();
            note(&format!(
                "{precision}: {:.3}% of {} points",
                100.0 * agreement(&found, &expected),
                crop.len()
            ));
            assert!(agreement(&found, &expected) >= least);
        }
    }
}

#[test]
fn every_recorded_pcd_is_labelled_with_no_parameters() -> Outcome {
    let Some(folder) = shared("data/recordings") else { return Ok(()) };
    for cloud in recorded_clouds(&folder)? {
        for (position, class) in cloud.positions().zip(classes_of("", &cloud)) {
            let range = position.iter().map(|&axis| f64::from(axis).powi(2)).sum::<f64>().sqrt();
            assert_eq!(class != UNLABELLED, (0.5..=200.0).contains(&range));
        }
    }
    Ok(())
}

#[test]
fn the_builtin_weights_are_at_most_five_megabytes() -> Outcome {
    assert!(fs::metadata("weights/semantickitti.safetensors")?.len() <= 5_000_000);
    Ok(())
}

//! The mount and the intensity scale are measured, and then kept until several scans contradict
//! them.

use std::time::Duration;

use sparseg::{
    Cloud, Pipeline,
    cloud::{Header, UNLABELLED},
    pipeline::{Event, Transform},
};

use crate::{
    calibrate,
    common::{Outcome, assert_refused},
    label, pipeline, process, segmenter, warnings, yard,
};

fn changed(points: &[[f32; 4]], change: impl Fn([f32; 4]) -> [f32; 4]) -> Vec<[f32; 4]> {
    points.iter().copied().map(change).collect()
}

#[test]
fn a_scan_that_neither_follows_the_last_nor_fits_its_height_is_measured_afresh() {
    let (mut pipeline, points) = (pipeline(""), yard(5000, 12.0));
    assert_eq!(calibrate(&mut pipeline, &points[..3]).height, None);
    for (rise, height) in [(1.25, 0.48), (1.15, 0.48), (0.0, 1.73)] {
        let found = calibrate(
            &mut pipeline,
            &changed(&points, |[x, y, z, i]| [x, y, z + rise + 0.03 * x, i]),
        );
        assert!((found.height.unwrap() - height).abs() < 0.01);
    }
}

#[test]
fn a_restart_forgets_the_mount() {
    let (mut pipeline, points) = (pipeline(""), yard(5000, 12.0));
    calibrate(&mut pipeline, &changed(&points, |[x, y, z, i]| [x, y, z + 0.2, i]));
    pipeline.push(Duration::ZERO, Event::Restart);
    assert!((calibrate(&mut pipeline, &points).height.unwrap() - 1.73).abs() < 0.01);
}

#[test]
fn many_returns_in_one_spot_are_missing_ones() {
    let points = [yard(5000, 12.0), vec![[-1.0; 4]; 700]].concat();
    let classes = label(&mut segmenter(""), &points).classes;
    assert!(classes[5000..] == [UNLABELLED; 700] && classes[1] != UNLABELLED);
}

#[test]
fn without_ground_the_height_stays_unknown() {
    let found = calibrate(
        &mut pipeline(""),
        &changed(&yard(5000, 12.0), |[x, y, z, i]| [x, y, z + 20.0 * i, i]),
    );
    assert_eq!((found.height, found.extrinsics.mount.translation.z), (None, 1.73));
    assert!(warnings(&found)[0].contains("no grid cell is marked as free"));
}

#[test]
fn a_declared_mount_is_undone() {
    let points = yard(3000, 4.0);
    let expected = label(&mut segmenter("sensor.height:=1.73"), &points).classes;
    // Rolled by a quarter turn and then yawed by one, the sensor's x, y and z lie along y, z and x.
    let seen = changed(&points, |[x, y, z, i]| [y + 0.25, z - 1.0, x - 0.5, i]);
    let quarter = std::f64::consts::FRAC_PI_2;
    let mount = format!(
        "sensor.pitch:=0 sensor.height:=2.73 sensor.x:=0.5 sensor.y:=-0.25 sensor.roll:={quarter} sensor.yaw:={quarter}"
    );
    assert!(crate::agreement(&label(&mut segmenter(&mount), &seen).classes, &expected) > 0.999);
}

#[test]
fn the_scale_of_intensity_is_judged_by_its_values() {
    let points = yard(1000, 3.0);
    let with = |intensity: fn(f32) -> f32| changed(&points, |[x, y, z, i]| [x, y, z, intensity(i)]);
    let first = |assignments: &str, points: &[[f32; 4]]| {
        label(&mut segmenter(assignments), points).probabilities
    };
    let (as_is, without) = (first("", &points), first("", &with(|_| f32::NAN)));
    assert_ne!(as_is, without);
    assert_eq!(first("sensor.intensity_max:=256", &with(|i| i * 256.0)), as_is);
    let bytes = with(|i| (i * 200.0).round());
    assert_eq!(first("", &bytes), first("sensor.intensity_max:=255", &bytes));
    let counts = with(|i| if i > 0.95 { 4096.0 } else { i * 4096.0 });
    assert_eq!(first("", &counts), first("sensor.intensity_max:=4096", &counts));
    let unknown: [fn(f32) -> f32; 3] = [|_| 1.0, |i| i * 4.0, |i| i * 100.0 - 20.0];
    for intensity in unknown {
        assert_eq!(first("", &with(intensity)), without);
    }

    let mut held = segmenter("");
    label(&mut held, &[]);
    label(&mut held, &bytes);
    let later = [(); 3].map(|()| label(&mut held, &points).probabilities);
    assert!(later == [without.clone(), without, as_is]);
}

#[test]
fn a_declared_intensity_field_must_exist() -> Outcome {
    assert_refused(
        segmenter("sensor.intensity_field:=signal").segment(&Cloud::from_xyzi(&yard(9, 3.0))?),
        "\"signal\", but the cloud's fields are",
    );
    Ok(())
}

fn link(pipeline: &mut Pipeline, parent: &str, child: &str, shift: [f64; 3], turn: [f64; 4]) {
    let link =
        Transform::from_message(Header::new(Duration::ZERO, parent), child.into(), shift, turn);
    pipeline.push(Duration::ZERO, Event::StaticTransforms(vec![link]));
}

#[test]
fn a_mount_comes_from_a_chain_of_static_transforms_and_never_from_nothing() -> Outcome {
    let points = yard(3000, 4.0);
    let expected = label(&mut segmenter("sensor.height:=1.73"), &points).classes;
    let seen = Cloud::from_xyzi(&changed(&points, |[x, y, z, i]| [y + 0.25, z - 1.0, x - 0.5, i]))?;
    let (pipeline, half) = (&mut pipeline("ground_frame:=footprint"), 0.5f64.sqrt());
    let scan = [seen.clone()];
    link(pipeline, "base", "footprint", [0.0, 0.0, -0.73], [0.0, 0.0, 0.0, 1.0]);
    link(pipeline, "mast", "lidar", [-0.25, 0.0, 0.5], [half, 0.0, 0.0, half]);
    assert_refused(process(pipeline, &scan), "known: lidar -> mast; footprint -> base");
    link(pipeline, "lidar", "mast", [0.0; 3], [0.0, 0.0, 0.0, 1.0]);
    assert_refused(process(pipeline, &scan), "no chain of static transforms");
    link(pipeline, "base", "mast", [0.5, 0.0, 1.5], [0.0; 4]);
    assert_refused(process(pipeline, &scan), "which is not a valid pose");
    link(pipeline, "base", "mast", [0.5, 0.0, 1.5], [0.0, 0.0, half, half]);
    assert!(crate::agreement(&process(pipeline, &scan)?.all_classes(), &expected) > 0.999);
    assert!(pipeline.calibrations().all(|it| it.findings.is_empty()));
    assert_refused(process(pipeline, &[seen.clone(), seen]), "set inputs");
    Ok(())
}

#[test]
fn a_transform_holds_while_the_robot_stands_and_ground_that_contradicts_it_is_a_warning() {
    let (sine, cosine) = 0.3f32.sin_cos();
    let level = yard(5000, 12.0);
    let tilted =
        changed(&level, |[x, y, z, i]| [cosine * x - sine * z, y, sine * x + cosine * z, i]);
    let ramp = changed(&level, |[x, y, z, i]| [x, y, z + 0.12 * (x + 1.0).max(0.0), i]);
    for (points, is_contradicted) in [(tilted, true), (ramp, false)] {
        let pipeline = &mut pipeline("");
        link(pipeline, "base_link", "lidar", [0.0, 0.0, 1.73], [0.0, 0.0, 0.0, 1.0]);
        let last = (0..31).map(|_| calibrate(pipeline, &points)).last().unwrap();
        assert_eq!(last.extrinsics.mount.rotation.angle(), 0.0);
        assert_eq!(
            warnings(&last).concat().contains("no grid cell is marked as free"),
            is_contradicted
        );
    }
}

#[test]
fn the_body_of_an_old_file_stays_around_the_lidar_when_tf_places_that() -> Outcome {
    let pipeline = &mut pipeline("body:=[0.9,1.1,-0.1,0.1,0,2]");
    link(pipeline, "base_link", "lidar", [-0.5, 0.0, 1.73], [0.0, 0.0, 1.0, 0.0]);
    let points = [&[[1.0, 0.0, -0.5, 0.5], [-1.5, 0.0, -0.5, 0.5]][..], &yard(5000, 12.0)].concat();
    let classes = process(pipeline, &[Cloud::from_xyzi(&points)?])?.all_classes();
    assert_eq!([0, 1].map(|point| classes[point] == UNLABELLED), [true, false]);
    Ok(())
}

//! Height and intensity: decided once, and then held.

use sparseg::Cloud;

use crate::{
    common::{Outcome, assert_refused},
    label, segmenter, yard,
};

fn changed(points: &[[f32; 4]], change: impl Fn([f32; 4]) -> [f32; 4]) -> Vec<[f32; 4]> {
    points.iter().copied().map(change).collect()
}

#[test]
fn height_comes_from_the_first_usable_scan() {
    let (mut segmenter, points) = (segmenter(""), yard(5000, 12.0));
    label(&mut segmenter, &points[..3]);
    assert_eq!(segmenter.sensor_fit().height, None);
    for rise in [1.25, 0.0] {
        label(&mut segmenter, &changed(&points, |[x, y, z, i]| [x, y, z + rise + 0.03 * x, i]));
        assert!((segmenter.sensor_fit().height.unwrap() - 0.48).abs() < 0.01);
    }
}

#[test]
fn without_ground_the_models_height_is_used_with_a_warning() {
    let mut segmenter = segmenter("");
    label(&mut segmenter, &changed(&yard(5000, 12.0), |[x, y, z, i]| [x, y, z + 0.6 * x, i]));
    assert_eq!(segmenter.sensor_fit().height, Some(1.73));
    assert!(segmenter.sensor_fit().warning.as_ref().unwrap().contains("set sensor.height"));
}

#[test]
fn a_declared_mount_is_undone() {
    let points = yard(3000, 4.0);
    let expected = label(&mut segmenter("sensor.height:=1.73"), &points).classes;
    // Rolled by a quarter turn and then yawed by one, the sensor's x, y and z lie along y, z and x.
    let seen = changed(&points, |[x, y, z, i]| [y + 0.25, z - 1.0, x - 0.5, i]);
    let quarter = std::f64::consts::FRAC_PI_2;
    let mount = format!(
        "sensor.height:=2.73 sensor.x:=0.5 sensor.y:=-0.25 sensor.roll:={quarter} sensor.yaw:={quarter}"
    );
    assert!(crate::agreement(&label(&mut segmenter(&mount), &seen).classes, &expected) > 0.999);
}

#[test]
fn the_scale_of_intensity_is_decided_once() {
    let points = yard(1000, 3.0);
    let with = |intensity: fn(f32) -> f32| changed(&points, |[x, y, z, i]| [x, y, z, intensity(i)]);
    let first = |assignments: &str, points: &[[f32; 4]]| {
        label(&mut segmenter(assignments), points).probabilities
    };
    let (as_is, without) = (first("", &points), first("", &with(|_| f32::NAN)));
    assert_ne!(as_is, without);
    assert_eq!(first("sensor.intensity_max:=256", &with(|i| i * 256.0)), as_is);
    assert_eq!(first("", &with(|i| i * 256.0)), without);
    assert_eq!(first("", &with(|_| 1.0)), without);

    let mut held = segmenter("");
    label(&mut held, &[]);
    label(&mut held, &with(|i| i * 256.0));
    assert_eq!(label(&mut held, &points).probabilities, without);
}

#[test]
fn a_declared_intensity_field_must_exist() -> Outcome {
    assert_refused(
        segmenter("sensor.intensity_field:=signal").segment(&Cloud::from_xyzi(&yard(9, 3.0))?),
        "\"signal\", but the cloud's fields are",
    );
    Ok(())
}

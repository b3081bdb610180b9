//! A sensor that does not suit the model is recognised, and one that does is left in peace.

use std::fs;

use sparseg::pipeline::Calibration;

use crate::{calibrate, common::shared, pipeline, warnings, yard};

type Point = [f32; 4];

fn fit(assignments: &str, points: &[Point], seen: fn(Point) -> Point) -> Calibration {
    calibrate(&mut pipeline(assignments), &points.iter().copied().map(seen).collect::<Vec<_>>())
}

fn pitched([x, y, z, i]: Point) -> Point {
    let (sine, cosine) = 0.3f32.sin_cos();
    [cosine * x - sine * z, y, sine * x + cosine * z, i]
}

type Fault = fn(Point) -> Point;

/// Also that each cure works.
fn check_every_fault(points: &[Point], name: &str) {
    let sound = fit("", points, |point| point);
    assert_eq!(warnings(&sound), [""; 0], "{name}");
    let faults: [(&str, &str, Fault); 6] = [
        ("", "upside down", |[x, y, z, i]| [x, -y, -z, i]),
        ("", "millimetres", |[x, y, z, i]| [x * 1e3, y * 1e3, z * 1e3, i]),
        ("", "optical frame", |[x, y, z, i]| [-y, -z, x, i]),
        ("", "tilted by 0.", pitched),
        ("sensor.height:=3", "below the sensor, not 3.000 m", |point| point),
        ("sensor.roll:=3.14", "upside down", |point| point),
    ];
    for (declared, words, seen) in faults {
        let found = fit(declared, points, seen);
        assert!(
            matches!(&warnings(&found)[..], [only] if only.contains(words)),
            "{name}, {words}: {:?}",
            warnings(&found)
        );
        let settings = &found.findings[0].settings;
        let cure: String =
            settings.iter().map(|(name, value)| format!(" sensor.{name}:={value}")).collect();
        let cured = fit(&format!("{declared}{cure}"), points, seen);
        assert_eq!(warnings(&cured), [""; 0], "{name}, {words}");
        assert!((cured.height.unwrap() - sound.height.unwrap()).abs() < 0.15, "{name}, {words}");
    }
    let far = warnings(&fit("", points, |[x, y, z, i]| [x + 81_000.0, y + 49_000.0, z + 40.0, i]));
    assert!(matches!(&far[..], [only] if only.contains("map coordinates")), "{name}: {far:?}");
    assert!(warnings(&fit("range.max:=1", points, |point| point))[0].contains("beyond range.max"));
}

#[test]
fn every_fault_is_recognised_in_a_yard() {
    check_every_fault(&yard(5000, 12.0), "the yard");
}

#[test]
fn every_fault_is_recognised_at_every_real_place() {
    let kitti = (0..=10).map(|sequence| format!("semantickitti/sequences/{sequence:02}"));
    for place in kitti.chain((1..=3).map(|place| format!("pandaset/{place:03}"))) {
        let Some(scan) = shared(&format!("data/{place}/velodyne/000000.bin")) else { return };
        let points: Vec<Point> = bytemuck::pod_collect_to_vec(&fs::read(scan).unwrap());
        check_every_fault(&points.into_iter().step_by(5).collect::<Vec<_>>(), &place);
    }
}

#[test]
#[cfg(feature = "builtin-model")]
fn beams_are_counted_and_too_few_are_a_warning() {
    let spinning = |beams: usize, rise: f32| -> Vec<Point> {
        let point = |index: usize| {
            let (beam, azimuth) =
                ((index / 500) as f32, index as f32 * std::f32::consts::TAU / 500.0);
            let range = 4.0 + 0.5 * beam + rise * azimuth.sin();
            [range * azimuth.cos(), range * azimuth.sin(), -1.73, 0.5]
        };
        (0..beams * 500).map(point).collect()
    };
    for (beams, rise, is_too_few) in
        [(8, 0.0, true), (8, 1.0, true), (16, 0.0, false), (32, 1.0, false)]
    {
        let mut pipeline = sparseg::Pipeline::new(&crate::config("device:=cpu")).unwrap();
        let fit = calibrate(&mut pipeline, &spinning(beams, rise));
        assert_eq!(fit.survey.as_ref().unwrap().beams, Some(beams));
        assert_eq!(warnings(&fit).iter().any(|text| text.contains("fewer than 16")), is_too_few);
    }
}

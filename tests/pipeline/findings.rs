//! The mount is measured and applied, and a parameter that contradicts the scans gives a warning.

use std::fs;

use sparseg::{Cloud, pipeline::Calibration};

use crate::{calibrate, common::shared, pipeline, warnings, yard};

type Point = [f32; 4];
type Remount = fn(Point) -> Point;

const UPSIDE_DOWN: Remount = |[x, y, z, i]| [x, -y, -z, i];
const MILLIMETRES: Remount = |[x, y, z, i]| [x * 1e3, y * 1e3, z * 1e3, i];
const CENTIMETRES: Remount = |[x, y, z, i]| [x * 1e2, y * 1e2, z * 1e2, i];
const OPTICAL: Remount = |[x, y, z, i]| [-y, -z, x, i];

fn pitched([x, y, z, i]: Point) -> Point {
    let (sine, cosine) = 0.43f32.sin_cos();
    [cosine * x - sine * z, y, sine * x + cosine * z, i]
}

fn fit(assignments: &str, points: &[Point], seen: Remount) -> Calibration {
    calibrate(&mut pipeline(assignments), &points.iter().copied().map(seen).collect::<Vec<_>>())
}

fn check_every_mount(points: &[Point], name: &str) {
    let level = fit("", points, |point| point);
    assert_eq!(warnings(&level), [""; 0], "{name}");
    let placed = |calibration: &Calibration, point: Point| {
        calibration.positions(&Cloud::from_xyzi(&[point]).unwrap()).next().unwrap()
    };
    for (number, seen) in
        [UPSIDE_DOWN, MILLIMETRES, CENTIMETRES, OPTICAL, pitched].into_iter().enumerate()
    {
        let found = fit("", points, seen);
        assert_eq!(warnings(&found), [""; 0], "{name}, mount {number}");
        // A tilt of up to 3.5 degrees is left in a level scan as the road's slope, but is removed
        // from a rotated scan.
        for probe in [[3.0, 0.0, -1.5, 0.0], [0.0, 3.0, -1.5, 0.0]] {
            let (expected, found) = (placed(&level, probe), placed(&found, seen(probe)));
            let is_near = (0..3).all(|axis| (expected[axis] - found[axis]).abs() < 0.25);
            assert!(is_near, "{name}, mount {number}: {found:?} for {expected:?}");
        }
    }
    let contradictions: [(&str, &str, Remount); 4] = [
        ("sensor.scale:=1", "millimetres", MILLIMETRES),
        ("sensor.roll:=0 sensor.pitch:=0", "tilted by 0.", pitched),
        ("sensor.roll:=3.14 sensor.pitch:=0", "sensor.roll: auto", |point| point),
        ("sensor.height:=3", "below the sensor, not 3.000 m", |point| point),
    ];
    for (declared, words, seen) in contradictions {
        let found = warnings(&fit(declared, points, seen));
        assert!(matches!(&found[..], [only] if only.contains(words)), "{name}, {words}: {found:?}");
        let cure = found[0].split_once("; set ").unwrap().1.replace(": ", ":=").replace(',', "");
        let cured = fit(&format!("{declared} {cure}"), points, seen);
        assert_eq!(warnings(&cured), [""; 0], "{name}, {cure}");
    }
    let far = warnings(&fit("", points, |[x, y, z, i]| [x + 81_000.0, y + 49_000.0, z + 40.0, i]));
    assert!(matches!(&far[..], [only] if only.contains("map coordinates")), "{name}: {far:?}");
    assert!(warnings(&fit("range.max:=1", points, |point| point))[0].contains("beyond range.max"));
}

#[test]
fn every_mount_is_found_in_a_yard() {
    // The wall is cut down to 0.6 m, and hides the ground behind it.
    let is_seen = |&[x, _, z, _]: &Point| z < -1.13 && (x <= 6.0 || x > 9.2);
    let seen: Vec<_> = yard(8000, 12.0).into_iter().filter(is_seen).collect();
    check_every_mount(&seen, "the yard");
}

#[test]
fn the_lower_floor_at_a_dock_is_not_a_new_height() {
    let floor = Vec::from_iter(yard(8000, 8.0).into_iter().filter(|point| point[2] < -1.7));
    let at_the_edge =
        floor.iter().map(|&[x, y, z, i]| [x, y, if x > -0.5 { z - 0.6 } else { z }, i]);
    let (at_the_edge, pipeline) = (Vec::from_iter(at_the_edge), &mut pipeline(""));
    calibrate(pipeline, &floor);
    for _ in 0..40 {
        assert!((calibrate(pipeline, &at_the_edge).height.unwrap() - 1.73).abs() < 0.02);
    }
}

#[test]
fn every_mount_is_found_at_every_real_place() {
    for sequence in 0..=10 {
        let place = format!("data/semantickitti/sequences/{sequence:02}/velodyne/000000.bin");
        let Some(scan) = shared(&place) else { return };
        let points: Vec<Point> = bytemuck::pod_collect_to_vec(&fs::read(scan).unwrap());
        check_every_mount(&points, &place);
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
    // On open ground, only 8 of 16 beams hit anything.
    for (beams, rise, is_too_few) in
        [(4, 0.0, true), (4, 1.0, true), (8, 0.0, false), (32, 1.0, false)]
    {
        let mut pipeline = sparseg::Pipeline::new(&crate::config("device:=cpu")).unwrap();
        let fit = calibrate(&mut pipeline, &spinning(beams, rise));
        assert_eq!(fit.beams(), Some(beams));
        assert_eq!(warnings(&fit).iter().any(|text| text.contains("fewer than 16")), is_too_few);
    }
}

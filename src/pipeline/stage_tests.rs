//! Tests of single stages, with a few points each.

use std::time::Duration;

use crate::{
    cloud::{Cloud, StampedCloud, UNLABELLED},
    config::{Config, Source},
    frame::{Odometry, Points, Pose, Prediction, Scan},
    model::Model,
    network::{Network, Semantics},
    preprocess::{Expectations, IntensityUse, Preprocessor},
    timing::Timing,
};

const SMALL_MODEL: &str = "tests/fixtures/model-v1.safetensors";

/// The default parameters, changed by `name:=value` words.
fn config(assignments: &str) -> Config {
    let sources = assignments.split_whitespace().map(|word| Source::assignment(word).unwrap());
    Config::from_sources(&sources.collect::<Vec<_>>(), None).unwrap()
}

fn preprocess(assignments: &str, points: &[[f32; 4]], pose: Option<Pose>) -> Points {
    let expected = Expectations {
        intensity: IntensityUse::Optional,
        fewest_beams: None,
        default_height: 1.73,
    };
    let mut stage = Preprocessor::new(&config(assignments), expected);
    let time = Duration::from_secs(7);
    let message = StampedCloud::new(time, "lidar", Cloud::from_xyzi(points).unwrap());
    let mut scan = Scan::new(0, time, message);
    scan.odometry = pose.map(|pose| Odometry::new("odom", pose));
    let scan = stage.calibrate(&scan, &Prediction::default()).unwrap();
    let mut points = Points::default();
    stage.run(&[scan], &Prediction::default(), &mut points).unwrap();
    points
}

#[test]
fn returns_come_out_in_the_vehicles_frame_and_keep_their_places() {
    let cloud = [
        [4.0, 0.0, -0.5, 50.0],
        [f32::NAN; 4],
        [0.0; 4],
        [0.0, 1.0, 0.0, 0.0],
        [0.0, -0.25, 0.0, 0.0],
    ];
    let points = preprocess(
        "sensor.height:=0.5 sensor.x:=1 sensor.yaw:=1.5707963267948966 sensor.intensity_max:=100 \
         body:=[-0.2,0.2,-1,1,0,1]",
        &cloud,
        Some(Pose::translation(10.0, 0.0, 0.5)),
    );
    let rounded = |metres: f32| (metres * 1e3).round() / 1e3;
    let rows = points.rows.iter().map(|it| (it.index, it.position().map(rounded), it.is_in_range));
    assert_eq!(Vec::from_iter(rows), [(0, [1.0, 4.0, 0.0], true), (4, [1.25, 0.0, 0.5], false)]);
    assert_eq!((points.rows[0].intensity, points.sweeps[0].origins[0]), (0.5, [1.0, 0.0, 0.5]));
    let vehicle = points.given_pose.unwrap().translation.vector;
    assert_eq!([vehicle.x, vehicle.y, vehicle.z].map(|it| rounded(it as f32)), [10.0, 1.0, 0.0]);
}

#[test]
fn taking_the_height_off_again_gives_a_level_lidars_points_bit_for_bit() {
    // Every height from -4 m to 4 m, in steps of a millimetre.
    let cloud: Vec<_> =
        (-4000..=4000).map(|z_mm| [3.001, -2.007, z_mm as f32 / 1e3, 0.5]).collect();
    let points = preprocess("sensor.height:=1.73", &cloud, None);
    let restored = points.rows.iter().map(|it| [it.x, it.y, (it.z - 1.73) as f32]);
    let given = cloud.iter().map(|&[x, y, z, _]| [x, y, z]);
    assert!(restored.flatten().map(f32::to_bits).eq(given.flatten().map(f32::to_bits)));
}

#[test]
fn points_of_one_voxel_share_a_label_and_one_out_of_range_has_none() {
    let cloud = [
        [4.01, 0.01, -1.7, 0.0],
        [0.1, 0.0, 0.0, 0.0],
        [9.0, 1.0, 0.0, 0.0],
        [4.02, 0.02, -1.7, 0.0],
    ];
    let model = Model::load(SMALL_MODEL.as_ref()).unwrap();
    let mut network = Network::open(&config("device:=cpu"), &model).unwrap();
    let points = preprocess("", &cloud, None);
    let mut semantics = Semantics::default();
    network.predict(&points, true, &mut semantics, &mut Timing::default()).unwrap();
    assert_eq!((semantics.labels.len(), semantics.label_of(0)), (2, semantics.label_of(3)));
    let is_labelled = [0, 1, 2].map(|row| semantics.label_of(row).class != UNLABELLED);
    assert_eq!(is_labelled, [true, false, true]);
}

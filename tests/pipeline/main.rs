//! From files and clouds to labels, through the library and the command line.

mod cli;
mod clouds;
#[path = "../common/mod.rs"]
mod common;
mod cuda_faults;
mod desk;
mod devices;
mod findings;
mod gpu_check;
mod halves;
mod import;
mod layers;
mod model_file;
mod mounts;
// These need no ROS, so their tests can run here.
#[allow(dead_code)]
#[path = "../../src/node/arguments.rs"]
mod node_arguments;
#[path = "../../src/node/diagnostics/losses.rs"]
mod node_losses;
mod parameters;
mod pcd;
mod poses;
#[cfg(feature = "builtin-model")]
mod real_scans;
mod sensor;

use std::time::Duration;

use common::Random;
use sparseg::{
    Cloud, Config, Error, Labels, Pipeline, Segmenter,
    cloud::StampedCloud,
    config::Source,
    pipeline::{Calibration, Event, Outputs, Results},
};

const SMALL_MODEL: &str = "tests/fixtures/model-v1.safetensors";

/// Builds a configuration from words of the form `name:=value`.
fn config(assignments: &str) -> Config {
    let sources = assignments.split_whitespace().map(|word| Source::assignment(word).unwrap());
    Config::from_sources(&sources.collect::<Vec<_>>(), None).unwrap()
}

/// A configuration with the small model. It uses the CPU unless `assignments` choose another
/// device.
fn small(assignments: &str) -> Config {
    config(&format!("model:={SMALL_MODEL} device:=cpu {assignments}"))
}

fn segmenter(assignments: &str) -> Segmenter {
    Segmenter::new(&small(assignments)).unwrap()
}

fn pipeline(assignments: &str) -> Pipeline {
    Pipeline::new(&small(assignments)).unwrap()
}

fn label(segmenter: &mut Segmenter, points: &[[f32; 4]]) -> Labels {
    segmenter.segment(&Cloud::from_xyzi(points).unwrap()).unwrap()
}

/// Processes one frame that has a cloud for each lidar. All clouds are in the tf frame `/lidar`.
fn process(pipeline: &mut Pipeline, clouds: &[Cloud]) -> Result<Results, Error> {
    for (input, cloud) in clouds.iter().enumerate() {
        let cloud = StampedCloud::new(Duration::ZERO, "/lidar", cloud.clone());
        pipeline.push(Duration::ZERO, Event::Cloud { input, cloud });
    }
    pipeline.flush();
    let frames = Vec::from_iter(std::iter::from_fn(|| pipeline.next_frame()));
    let frames = frames.into_iter().collect::<Result<Vec<_>, _>>().map_err(|it| it.why)?;
    assert_eq!(frames.len(), 1);
    pipeline.process(&frames[0], Outputs::empty())?.remove(0).map_err(|it| it.why)
}

fn process_points(pipeline: &mut Pipeline, points: &[[f32; 4]]) -> Results {
    process(pipeline, &[Cloud::from_xyzi(points).unwrap()]).unwrap()
}

fn calibrate(pipeline: &mut Pipeline, points: &[[f32; 4]]) -> Calibration {
    process_points(pipeline, points).scans.remove(0).calibration
}

fn warnings(calibration: &Calibration) -> Vec<String> {
    calibration.findings.iter().map(|finding| finding.text.clone()).collect()
}

/// Ground 1.73 m below the sensor, out to `reach` metres, with a wall on it.
fn yard(count: usize, reach: f32) -> Vec<[f32; 4]> {
    let mut random = Random(count as u64);
    let mut point = |index: usize| {
        let [a, b, noise, intensity] = [(); 4].map(|()| random.value());
        match index % 4 {
            0 => [reach / 2.0, a * reach, b - 0.73, intensity.abs()],
            _ => [a * reach, b * reach, noise * 0.01 - 1.73, intensity.abs()],
        }
    };
    (0..count).map(&mut point).collect()
}

fn agreement(first: &[u8], second: &[u8]) -> f64 {
    assert_eq!(first.len(), second.len());
    first.iter().zip(second).filter(|(a, b)| a == b).count() as f64 / first.len() as f64
}

//! From files and clouds to labels, through the library and the command line.

mod cli;
mod clouds;
#[path = "../common/mod.rs"]
mod common;
mod cuda_faults;
mod desk;
mod devices;
mod findings;
mod import;
mod model_file;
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
mod released_api;
mod scene;
mod sensor;
mod world;

use common::Random;
use sparseg::{Cloud, Config, Labels, Segmenter, config::Overrides};

const SMALL_MODEL: &str = "tests/fixtures/model-v1.safetensors";

/// From `name:=value` words.
fn config(assignments: &str) -> Config {
    let mut overrides = Overrides::default();
    assignments
        .split_whitespace()
        .for_each(|assignment| overrides.add_assignment(assignment).unwrap());
    overrides.resolve(None).unwrap()
}

/// With the small model, on the CPU unless told otherwise.
fn segmenter(assignments: &str) -> Segmenter {
    Segmenter::new(&config(&format!("model:={SMALL_MODEL} device:=cpu {assignments}"))).unwrap()
}

fn label(segmenter: &mut Segmenter, points: &[[f32; 4]]) -> Labels {
    segmenter.segment(&Cloud::from_xyzi(points).unwrap()).unwrap()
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

//! Checks a GPU's results. At start-up they are compared with the CPU's. After that, each scan's
//! results are checked for impossible values.

use super::labeller::Labeller;
use crate::sparse::{
    Backend, Convolution, CoordinateManager, Cpu, Cuda, Error, Kernel, Reduction, Result,
    SparseTensor,
    encoding::{Encoding, LidarPoint},
    scan::{Outcome, Prediction},
};

const POINTS: usize = 600;
/// Half the length of the test scan, in voxels. The scan spans more than one voxel of the coarsest
/// level of the built-in models.
const REACH: f32 = 20.0;
/// The largest allowed difference between two probabilities, in units of 1/255. Rounding in fp16
/// causes far less, and a faulty kernel far more.
const TOLERANCE: u8 = 12;

/// Labels a small test scan on the GPU and on the CPU, through the same code as a real scan. Fails
/// if more than 2% of the points differ.
pub fn compare(gpu: &mut dyn Labeller, cpu: &mut dyn Labeller, encoding: &Encoding) -> Result<()> {
    let points = test_scan(encoding);
    let reach = [0, 1, 2].map(|axis| points.iter().map(|at| at[axis].abs()).fold(0.0, f32::max));
    let label = |labeller: &mut dyn Labeller| {
        let mut outcome = Outcome { wants_distributions: true, ..Outcome::default() };
        let labelled = labeller.predict(&points, reach, &mut outcome);
        labeller.release_memory();
        labelled.map(|()| outcome)
    };
    let expected = label(cpu)?;
    let found = label(gpu)?;
    if found.voxels_per_level != expected.voxels_per_level {
        return Err(Error::wrong_result(
            "a different number of voxels than the CPU for the built-in test scan",
        ));
    } else if found.predictions.iter().any(|prediction| prediction.probability.is_nan()) {
        return Err(Error::Overflow);
    }

    let pitch = expected.distributions.len() / expected.voxels_per_level[0];
    let agrees = |(found_top, expected_top): (&Prediction, &Prediction)| {
        let [found, expected] = [&found, &expected]
            .map(|all| &all.distributions[expected_top.voxel() * pitch..][..pitch]);
        let is_near = |a: u8, b: u8| a.abs_diff(b) <= TOLERANCE;
        let top_share = expected[usize::from(expected_top.class())];
        found_top.voxel() == expected_top.voxel()
            && found.iter().zip(expected).all(|(&a, &b)| is_near(a, b))
            && expected
                .get(usize::from(found_top.class()))
                .is_some_and(|&it| is_near(it, top_share))
            && is_near((255.0 * found_top.probability) as u8, top_share)
    };
    let wrong = found.predictions.iter().zip(&expected.predictions).filter(|&pair| !agrees(pair));
    match wrong.count() {
        count if 50 * count <= POINTS => Ok(()),
        count => Err(Error::wrong_result(&format!(
            "other results than the CPU for {count} of the {POINTS} points of the built-in test \
             scan"
        ))),
    }
}

/// Compares every inner loop of the GPU's convolution with the CPU.
///
/// A panel is a range of output channels, and there is one loop for each panel width. Which loops a
/// real scan uses depends on the size of the scan and of the GPU, so this test runs them all.
pub fn compare_loops(gpu: &Cuda, cpu: &Cpu) -> Result<()> {
    // Layers with more than 64 outputs use a separate kernel. Five panels always add up to more
    // than 64 outputs, so the cases with five panels test that kernel.
    let single_panels = (16..=128).step_by(16).map(|width| (width, 1));
    for (width, panels) in single_panels.chain((16..=64).step_by(16).map(|width| (width, 5))) {
        let outputs = width * panels;
        if test_layer(&gpu.in_panels(panels), outputs)? != test_layer(cpu, outputs)? {
            return Err(Error::wrong_result(&format!(
                "other results than the CPU for a test layer of {outputs} outputs"
            )));
        }
    }
    Ok(())
}

/// Runs one convolution. Its inputs and weights are small integers, so the sums are exact in every
/// precision.
fn test_layer<B: Backend>(backend: &B, outputs: usize) -> Result<Vec<f32>> {
    const INPUTS: usize = 48;
    let values =
        |count: usize| Vec::from_iter((0..count).map(|at| (at * at % 251 % 5) as f32 - 2.0));
    let cells = Vec::from_iter((0..16).map(|x| [0, x, 0, 0]));
    let input = SparseTensor::new(
        &CoordinateManager::new(backend),
        &cells,
        1,
        &values(cells.len() * INPUTS),
        INPUTS,
        Reduction::First,
    )?;
    let weights = values(3 * INPUTS * outputs);
    input
        .convolve(&Convolution::new(
            backend,
            Kernel::cube([3, 1, 1])?,
            [INPUTS, outputs],
            &weights,
            None,
        )?)?
        .features()
}

/// Checks that a network with `classes` outputs could have produced `outcome`. A NaN probability
/// passes, because it marks an overflow and not a faulty GPU.
pub fn check_plausible(outcome: &Outcome, classes: usize) -> Result<()> {
    let possible = 0.999 / classes as f32..=1.001;
    let is_impossible = |prediction: &Prediction| {
        usize::from(prediction.class()) >= classes
            || prediction.voxel() >= outcome.voxels_per_level[0]
            || !(possible.contains(&prediction.probability) || prediction.probability.is_nan())
    };
    if outcome.predictions.iter().any(is_impossible) {
        return Err(Error::wrong_result("an impossible class or probability"));
    }
    Ok(())
}

/// A strip of ground with a wall across it. A low-discrepancy sequence spreads the points evenly.
fn test_scan(encoding: &Encoding) -> Vec<LidarPoint> {
    let reach = REACH * encoding.voxel_size as f32;
    let ground = -encoding.sensor_height as f32;
    let point = |index: usize| {
        let [a, b, c] = [0.819_173, 0.671_044, 0.549_7].map(|step| (index as f32 * step).fract());
        let intensity = c * encoding.intensity_max as f32;
        match index % 3 {
            0 => [0.7 * reach, (a - 0.5) * reach, ground + b * reach, intensity],
            _ => [(2.0 * a - 1.0) * reach, (b - 0.5) * reach, ground + 0.05 * c * reach, intensity],
        }
    };
    (0..POINTS).map(point).collect()
}

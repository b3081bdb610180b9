//! Compares each of this processor's int8 dot products with plain integer arithmetic.

use std::num::NonZeroUsize;

use sparseg::sparse::*;

use crate::common::{Outcome, Random, assert_within, largest, note};

/// Returns the values in steps of 1/127 of the largest magnitude, and the size of a step.
fn quantized(values: &[f32]) -> (Vec<i32>, f32) {
    let largest = largest(values).max(1e-30);
    let whole = values.iter().map(|value| (value * (127.0 / largest)).round_ties_even() as i32);
    (whole.collect(), largest / 127.0)
}

struct Case {
    coordinates: Vec<Coordinate>,
    features: Vec<f32>,
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl Case {
    fn random(rows: usize, [inputs, outputs]: [usize; 2]) -> Self {
        let mut random = Random(inputs as u64);
        let coordinates = random.coordinates(rows, 2 + rows as u32 / 500);
        // The weights are whole steps, so quantising does not change them. Seven of them and the
        // largest one fit in a 16-bit sum.
        let mut weights = random.values(27 * inputs * outputs);
        weights.iter_mut().for_each(|weight| *weight = (17.0 * *weight).round());
        for (offset, matrix) in weights.chunks_mut(inputs * outputs).enumerate() {
            matrix[..outputs].fill(-127.0);
            matrix.iter_mut().for_each(|weight| *weight *= (1 << (offset % 3)) as f32);
        }
        let features = random.values(rows * inputs);
        Self { coordinates, features, weights, bias: random.values(outputs) }
    }

    fn input(&self, cpu: &Cpu) -> Result<SparseTensor<Cpu>> {
        let width = self.features.len() / self.coordinates.len();
        let manager = CoordinateManager::new(cpu);
        SparseTensor::new(&manager, &self.coordinates, 1, &self.features, width, Reduction::First)
    }

    fn convolve(&self, input: &SparseTensor<Cpu>) -> Result<Vec<f32>> {
        let widths = [input.width(), self.bias.len()];
        let cpu = input.manager().backend();
        let layer =
            Convolution::new(cpu, Kernel::cube(3)?, widths, &self.weights, Some(&self.bias))?;
        input.convolve(&layer)?.features()
    }

    fn by_plain_integers(&self, input: &SparseTensor<Cpu>) -> Result<Vec<f32>> {
        let (inputs, outputs) = (input.width(), self.bias.len());
        let rows: Vec<_> = input.features()?.chunks(inputs).map(quantized).collect();
        let mut sums: Vec<_> = self.bias.repeat(rows.len()).into_iter().map(f64::from).collect();
        for pair in input.manager().kernel_map(input.key(), input.key(), &Kernel::cube(3)?)? {
            let (bytes, scale) = &rows[pair.input];
            for channel in 0..outputs {
                let weights = self.weights[pair.offset * inputs * outputs + channel..].iter();
                let products =
                    bytes.iter().zip(weights.step_by(outputs)).map(|(a, b)| a * *b as i32);
                sums[pair.output * outputs + channel] +=
                    f64::from(products.sum::<i32>()) * f64::from(*scale);
            }
        }
        Ok(sums.into_iter().map(|sum| sum as f32).collect())
    }

    fn check(&self, cpu: &Cpu) -> Outcome {
        let input = self.input(cpu)?.relu()?;
        let expected = self.by_plain_integers(&input)?;
        // An error of one step in one input would be a hundred times this tolerance.
        assert_within(&self.convolve(&input)?, &expected, 2e-6 * largest(&expected), "sums");
        Ok(())
    }
}

fn backends(threads: usize) -> impl Iterator<Item = Cpu> {
    let dots = DotProduct::available().into_iter();
    dots.map(move |dot| Cpu::with_dot_product(NonZeroUsize::new(threads), dot).unwrap())
}

#[test]
fn every_width_gives_the_sums_of_plain_integers() -> Outcome {
    note(&format!("with {:?}", DotProduct::available()));
    for cpu in backends(2) {
        for (inputs, outputs) in (16..).step_by(7).zip((5..=77).step_by(8)) {
            Case::random(40, [inputs, outputs]).check(&cpu)?;
        }
    }
    Ok(())
}

#[test]
fn the_largest_bytes_do_not_saturate() -> Outcome {
    for (cpu, weight) in backends(1).flat_map(|cpu| [(cpu.clone(), 127.0), (cpu, -127.0)]) {
        let mut case = Case::random(20, [512, 16]);
        case.features.fill(1.0);
        case.weights.fill(weight);
        case.check(&cpu)?;
    }
    Ok(())
}

#[test]
fn any_weights_stay_within_half_a_step_for_the_largest_bytes() -> Outcome {
    for (inputs, shift) in (16..=72).step_by(4).zip([0.0, 0.5, -0.5, 3.0].into_iter().cycle()) {
        let mut case = Case::random(1, [inputs, 24]);
        case.features.fill(1.0);
        case.weights = Random(7).values(case.weights.len()).iter().map(|it| it + shift).collect();
        let expected = case.convolve(&case.input(&Cpu::new(None)?)?)?;
        // The rounding errors add up to at most half a step, and the largest weight has at least 29
        // steps.
        let half_step = largest(&case.weights) / 58.0;
        for cpu in backends(1) {
            assert_within(
                &case.convolve(&case.input(&cpu)?.relu()?)?,
                &expected,
                half_step,
                "sums",
            );
        }
    }
    Ok(())
}

#[test]
fn neither_threads_nor_instructions_change_a_bit() -> Outcome {
    let case = Case::random(5000, [32, 32]);
    let two_layers = |cpu: Cpu| -> Result<Vec<f32>> {
        let first = Convolution::new(&cpu, Kernel::cube(1)?, [32; 2], &case.weights[..1024], None)?;
        case.convolve(&case.input(&cpu)?.relu()?.convolve(&first.with_relu())?)
    };
    // The portable code is last in the list. It is left out, because it has no fused multiply-add.
    let fused = DotProduct::available().len().max(2) - 1;
    let expected = two_layers(Cpu::in_int8(NonZeroUsize::new(1))?)?;
    for cpu in [1, 7].into_iter().flat_map(|threads| backends(threads).take(fused)) {
        assert!(two_layers(cpu)? == expected);
    }
    Ok(())
}

#[test]
fn what_may_be_negative_stays_in_fp32_and_a_nan_stays_one() -> Outcome {
    let mut case = Case::random(40, [20, 8]);
    let [exact, int8] = [Cpu::new(None)?, Cpu::in_int8(None)?];
    assert_eq!(case.convolve(&case.input(&int8)?)?, case.convolve(&case.input(&exact)?)?);
    case.features[3] = f32::NAN;
    let nans = |cpu| -> Result<Vec<bool>> {
        Ok(case.convolve(&case.input(cpu)?.relu()?)?.into_iter().map(f32::is_nan).collect())
    };
    assert!(nans(&int8)? == nans(&exact)? && nans(&int8)?.contains(&true));
    Ok(())
}

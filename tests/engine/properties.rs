//! Random tensors and kernels against the dense reference.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use sparseg::sparse::*;

use crate::{
    common::{Outcome, Random, assert_within, tolerance},
    on_every_backend,
    reference::{Grid, floored, moved, sorted},
};

on_every_backend!(
    convolution_is_the_dense_one,
    every_panel_width_convolves,
    transposed_convolution_is_the_dense_one,
    fused_convolution_is_its_parts,
    pooling_is_the_dense_one,
    maps_are_sorted_and_distinct,
    kernel_maps_hold_just_the_neighbours,
    halving_links_each_cell_to_its_parent,
);

#[derive(Debug, Clone)]
struct Scene {
    rows: usize,
    stride: [u32; 3],
    kernel: Kernel,
    widths: [usize; 2],
    seed: u64,
}

fn kernels() -> impl Strategy<Value = Kernel> {
    let cube = [1..=4u32, 1..=3, 1..=4].prop_map(|size| Kernel::cube(size).unwrap());
    let cross = [0..3u32, 0..3, 0..3]
        .prop_map(|radius| Kernel::cross(radius.map(|radius| 2 * radius + 1)).unwrap());
    let custom = prop::collection::btree_set([-2..=2, -2..=2, -3..=3], 1..12)
        .prop_map(Vec::from_iter)
        .prop_shuffle();
    let shape = prop_oneof![
        Just(Kernel::cube(3).unwrap()),
        cube,
        cross,
        custom.prop_map(|offsets| Kernel::custom(offsets).unwrap())
    ];
    let steps = || prop_oneof![Just([1; 3]), [1..=3u32, 1..=2, 1..=2]];
    (shape, steps(), steps()).prop_map(|(kernel, stride, dilation)| {
        kernel.with_stride(stride).unwrap().with_dilation(dilation).unwrap()
    })
}

fn for_all_scenes(check: impl Fn(&Scene, &mut Random) -> Result<()>) -> Outcome {
    // The largest tensors fill more than one tile on either back end.
    let rows = prop_oneof![1 => 0..=1usize, 4 => 2..100usize, 1 => 720..800usize];
    let width = || prop_oneof![2 => 1..20usize, 1 => 20..100usize];
    let scenes = (rows, [1..=2u32, 1..=2, 1..=3], kernels(), [width(), width()], any::<u64>());
    let scenes = scenes.prop_map(|(rows, stride, kernel, widths, seed)| Scene {
        rows,
        stride,
        kernel,
        widths,
        seed,
    });
    let mut runner = TestRunner::new(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    });
    Ok(runner.run(&scenes, |scene| Ok(check(&scene, &mut Random(scene.seed))?))?)
}

impl Scene {
    fn coarse_stride(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.stride[axis] * self.kernel.stride()[axis])
    }

    fn coordinates(&self, stride: [u32; 3], random: &mut Random) -> Vec<Coordinate> {
        let [dx, dy, dz] = stride.map(|step| step as i32);
        sorted(
            random
                .coordinates(self.rows, 4)
                .into_iter()
                .map(|[batch, x, y, z]| [batch, x * dx, y * dy, z * dz]),
        )
    }

    fn input<B: Backend>(
        &self,
        backend: &B,
        stride: [u32; 3],
        random: &mut Random,
    ) -> Result<(SparseTensor<B>, Grid)> {
        let coordinates = self.coordinates(stride, random);
        let features = random.values(coordinates.len() * self.widths[0]);
        let tensor = SparseTensor::new(
            &CoordinateManager::new(backend),
            &coordinates,
            stride,
            &features,
            self.widths[0],
            Reduction::First,
        )?;
        Ok((tensor, Grid::new(&coordinates, &features, self.widths[0])))
    }

    /// `sign` is -1 for a transposed operation.
    fn offsets(&self, sign: i32) -> Vec<[i32; 3]> {
        let step = |axis: usize| sign * (self.stride[axis] * self.kernel.dilation()[axis]) as i32;
        self.kernel
            .offsets()
            .iter()
            .map(|offset| [0, 1, 2].map(|axis| offset[axis] * step(axis)))
            .collect()
    }

    fn layer<B: Backend>(
        &self,
        backend: &B,
        inputs: usize,
        random: &mut Random,
    ) -> Result<(Convolution<B>, Vec<f32>, Vec<f32>)> {
        let outputs = self.widths[1];
        let (weights, bias) =
            (random.values(self.kernel.offsets().len() * inputs * outputs), random.values(outputs));
        Ok((
            Convolution::new(
                backend,
                self.kernel.clone(),
                [inputs, outputs],
                &weights,
                Some(&bias),
            )?,
            weights,
            bias,
        ))
    }
}

#[track_caller]
fn assert_tensor<B: Backend>(
    found: &SparseTensor<B>,
    coordinates: &[Coordinate],
    features: &[f32],
) -> Result<()> {
    assert_eq!(found.coordinates()?, coordinates);
    assert_within(
        &found.features()?,
        features,
        tolerance(found.manager().backend(), features),
        "features",
    );
    Ok(())
}

fn convolution_is_the_dense_one<B: Backend>(backend: &B) -> Outcome {
    for_all_scenes(|scene, random| {
        let (input, grid) = scene.input(backend, scene.stride, random)?;
        let (layer, weights, bias) = scene.layer(backend, input.width(), random)?;
        let strided = sorted(
            input.coordinates()?.into_iter().map(|cell| floored(cell, scene.coarse_stride())),
        );
        assert_tensor(
            &input.convolve(&layer)?,
            &strided,
            &grid.convolve(&strided, &scene.offsets(1), &weights, &bias),
        )?;

        let elsewhere = scene.coordinates(scene.coarse_stride(), random);
        let output = input
            .convolve_onto(&layer, input.manager().insert(&elsewhere, scene.coarse_stride())?)?;
        assert_tensor(
            &output,
            &elsewhere,
            &grid.convolve(&elsewhere, &scene.offsets(1), &weights, &bias),
        )
    })
}

fn every_panel_width_convolves<B: Backend>(backend: &B) -> Outcome {
    let random = &mut Random(3);
    for outputs in (8..=72).step_by(8) {
        let (kernel, widths) = (Kernel::cross(3)?, [21, outputs]);
        let scene = Scene { rows: 60, stride: [1; 3], kernel, widths, seed: 0 };
        let (input, grid) = scene.input(backend, scene.stride, random)?;
        let (layer, weights, bias) = scene.layer(backend, input.width(), random)?;
        let cells = input.coordinates()?;
        let expected = grid.convolve(&cells, &scene.offsets(1), &weights, &bias);
        assert_tensor(&input.convolve(&layer)?, &cells, &expected)?;
    }
    Ok(())
}

fn transposed_convolution_is_the_dense_one<B: Backend>(backend: &B) -> Outcome {
    for_all_scenes(|scene, random| {
        let scene = Scene { rows: scene.rows.min(80), ..scene.clone() };
        let (input, grid) = scene.input(backend, scene.coarse_stride(), random)?;
        let (layer, weights, bias) = scene.layer(backend, input.width(), random)?;
        let fine = scene.coordinates(scene.stride, random);
        let output =
            input.convolve_transposed(&layer, input.manager().insert(&fine, scene.stride)?)?;
        assert_tensor(&output, &fine, &grid.convolve(&fine, &scene.offsets(-1), &weights, &bias))?;

        let reached =
            sorted(input.coordinates()?.into_iter().flat_map(|cell| {
                scene.offsets(1).into_iter().map(move |offset| moved(cell, offset))
            }));
        assert_tensor(
            &input.convolve_generative(&layer)?,
            &reached,
            &grid.convolve(&reached, &scene.offsets(-1), &weights, &bias),
        )
    })
}

fn fused_convolution_is_its_parts<B: Backend>(backend: &B) -> Outcome {
    for_all_scenes(|scene, random| {
        let (input, _) = scene.input(backend, scene.stride, random)?;
        let manager = input.manager();
        let mut on_map = |key, width| {
            SparseTensor::on_map(
                manager,
                key,
                &random.values(manager.coordinates(key)?.len() * width),
                width,
            )
        };
        let more = on_map(input.key(), 1 + scene.seed as usize % 40)?;
        let residual =
            on_map(manager.stride(input.key(), scene.kernel.stride())?, scene.widths[1])?;
        let (layer, ..) = scene.layer(backend, input.width() + more.width(), random)?;

        let stepwise = SparseTensor::concatenate(&[&input, &more])?
            .convolve(&layer)?
            .combine(&residual, Operator::Add)?
            .relu()?;
        let fused = input.convolve_fused(
            &layer.with_relu(),
            Fusion::default().concatenating(&more).adding(&residual),
        )?;
        assert_tensor(&fused, &stepwise.coordinates()?, &stepwise.features()?)
    })
}

fn pooling_is_the_dense_one<B: Backend>(backend: &B) -> Outcome {
    for_all_scenes(|scene, random| {
        let (input, grid) = scene.input(backend, scene.stride, random)?;
        let fine = input.coordinates()?;
        let coarse = sorted(fine.iter().map(|&cell| floored(cell, scene.coarse_stride())));
        for pooling in [Pooling::Max, Pooling::Average, Pooling::Sum] {
            let pooled = input.pool(pooling, &scene.kernel)?;
            assert_tensor(&pooled, &coarse, &grid.pool(&coarse, &scene.offsets(1), pooling))?;
            let expected = Grid::new(&coarse, &pooled.features()?, pooled.width()).pool(
                &fine,
                &scene.offsets(-1),
                pooling,
            );
            assert_tensor(
                &pooled.pool_transposed(pooling, &scene.kernel, input.key())?,
                &fine,
                &expected,
            )?;
        }
        Ok(())
    })
}

fn maps_are_sorted_and_distinct<B: Backend>(backend: &B) -> Outcome {
    let (manager, mut random) = (CoordinateManager::new(backend), Random(1));
    for (rows, reach) in
        [(0, 1), (1, 0), (1025, 0), (256, 3), (5000, 9), (3000, 700), (2500, 60_000)]
    {
        let coordinates = random.coordinates(rows, reach);
        let key = manager.insert(&coordinates, 1)?;
        assert_eq!(manager.coordinates(key)?, sorted(coordinates.clone()));
        let strided = sorted(coordinates.into_iter().map(|cell| floored(cell, [2, 3, 5])));
        assert_eq!(manager.coordinates(manager.stride(key, [2, 3, 5])?)?, strided);
    }
    Ok(())
}

/// The tensors have enough rows for many tiles, and range from crowded to nearly empty.
fn kernel_maps_hold_just_the_neighbours<B: Backend>(backend: &B) -> Outcome {
    let (manager, mut random) = (CoordinateManager::new(backend), Random(2));
    for (input_rows, output_rows, reach) in
        [(3000, 40, 5), (40, 3000, 5), (2000, 2000, 7), (1500, 1500, 30)]
    {
        let keys = [
            manager.insert(&random.coordinates(input_rows, reach), 1)?,
            manager.insert(&random.coordinates(output_rows, reach), 1)?,
        ];
        let mirrored = Kernel::custom(
            Kernel::cube(2)?.offsets().iter().map(|offset| offset.map(|axis| -axis)),
        )?;
        for (from, onto, kernel) in [
            (0, 0, Kernel::cube(3)?),
            (0, 1, Kernel::cube([1, 3, 5])?),
            (0, 1, Kernel::cube(2)?),
            (1, 0, mirrored),
        ] {
            let (inputs, outputs) =
                (manager.coordinates(keys[from])?, manager.coordinates(keys[onto])?);
            let mut expected = Vec::new();
            for (offset, &step) in kernel.offsets().iter().enumerate() {
                let pair = |(output, &cell)| {
                    Some(Pair {
                        offset,
                        output,
                        input: inputs.binary_search(&moved(cell, step)).ok()?,
                    })
                };
                expected.extend(outputs.iter().enumerate().filter_map(pair));
            }
            assert_eq!(manager.kernel_map(keys[from], keys[onto], &kernel)?, expected);
        }
    }
    Ok(())
}

fn halving_links_each_cell_to_its_parent<B: Backend>(backend: &B) -> Outcome {
    let kernel = Kernel::cube(2)?.with_stride(2)?;
    for_all_scenes(|scene, random| {
        let scene = Scene { kernel: kernel.clone(), widths: [3, 3], ..scene.clone() };
        let (input, grid) = scene.input(backend, scene.stride, random)?;
        let (layer, weights, bias) = scene.layer(backend, 3, random)?;
        let fine = input.coordinates()?;
        let coarse = sorted(fine.iter().map(|&cell| floored(cell, scene.coarse_stride())));
        let down = input.convolve(&layer)?;
        assert_tensor(&down, &coarse, &grid.convolve(&coarse, &scene.offsets(1), &weights, &bias))?;
        let grid = Grid::new(&coarse, &down.features()?, 3);
        let up = down.convolve_transposed(&layer, input.key())?;
        assert_tensor(&up, &fine, &grid.convolve(&fine, &scene.offsets(-1), &weights, &bias))
    })
}

//! Small cases of each operation, whose results are worked out in the test.

use std::collections::BTreeSet;

use sparseg::sparse::*;

use crate::{
    common::{Outcome, Random, assert_refused, assert_within, tolerance},
    on_every_backend, tensor,
};

on_every_backend!(
    fields_and_duplicates_reduce_in_every_mode,
    a_random_subsample_picks_whole_rows_by_its_seed,
    a_slice_reads_any_stride,
    union_adds_where_tensors_overlap,
    global_pooling_broadcasts_within_each_batch_item,
    interpolation_reproduces_a_linear_function,
    interpolation_can_ignore_absent_corners,
    every_operation_takes_no_rows_or_one,
    any_width_is_its_channels_side_by_side,
    slices_of_the_wrong_length_are_refused,
);

fn fields_and_duplicates_reduce_in_every_mode<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let points = [(1, 0.5), (0, 0.25), (0, -0.5), (0, 0.75), (0, -1.0)]
        .map(|(batch, x)| Point::new(batch, [x, 0.0, 0.0]));
    let cells = [[1, 0, 0, 0], [0, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 0], [0, -1, 0, 0]];
    let features = [9.0, 1.0, -5.0, 4.0, -7.0];
    let field = TensorField::new(&manager, &points, &features, 1)?;
    for (reduction, [left, middle]) in [
        (Reduction::Average, [-6.0, 2.5]),
        (Reduction::Sum, [-12.0, 5.0]),
        (Reduction::Max, [-5.0, 4.0]),
        (Reduction::First, [-5.0, 1.0]),
    ] {
        for voxels in [
            field.quantize(reduction)?,
            SparseTensor::new(&manager, &cells, 1, &features, 1, reduction)?,
        ] {
            assert_eq!(voxels.coordinates()?, [[0, -1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]]);
            assert_eq!(voxels.features()?, [left, middle, 9.0]);
            assert_eq!(voxels.slice(&field)?.features()?, [9.0, middle, left, middle, left]);
        }
    }
    Ok(())
}

fn a_random_subsample_picks_whole_rows_by_its_seed<B: Backend>(backend: &B) -> Outcome {
    const WIDTH: usize = 20;
    let points: Vec<_> =
        (0..120).map(|point| Point::new(0, [(point % 40) as f32, 0.0, 0.0])).collect();
    let features: Vec<_> = (0..120).flat_map(|point| [point as f32; WIDTH]).collect();
    let cells: Vec<_> = (0..120).map(|point| [0, point % 40, 0, 0]).collect();
    let manager = CoordinateManager::new(backend);
    let field = TensorField::new(&manager, &points, &features, WIDTH)?;
    let picked = |seed| field.quantize(Reduction::Random { seed })?.slice(&field)?.features();

    let sliced = picked(5)?;
    assert!(
        sliced
            .chunks(WIDTH)
            .zip(0..)
            .all(|(row, point)| row == [row[0]; WIDTH] && row[0] as i32 % 40 == point % 40)
    );
    assert_eq!(sliced.iter().map(|point| *point as i32 / 40).collect::<BTreeSet<_>>().len(), 3);
    assert_ne!(sliced, picked(6)?);
    let on_cpu = CoordinateManager::new(&Cpu::new(None)?);
    let from_cells =
        SparseTensor::new(&on_cpu, &cells, 1, &features, WIDTH, Reduction::Random { seed: 5 })?;
    assert_eq!(sliced[..40 * WIDTH], from_cells.features()?);
    Ok(())
}

fn a_slice_reads_any_stride<B: Backend>(backend: &B) -> Outcome {
    let points = [3.5, -0.5, 2.0, -2.0].map(|x| Point::new(0, [x, 0.0, 0.0]));
    let field =
        TensorField::new(&CoordinateManager::new(backend), &points, &[1.0, 2.0, 4.0, 8.0], 1)?;
    let voxels = field.quantize(Reduction::Sum)?;
    let coarse = voxels.pool(Pooling::Sum, &Kernel::cube(2)?.with_stride(2)?)?;
    assert_eq!(coarse.slice(&field)?.features()?, [5.0, 10.0, 5.0, 10.0]);
    assert_eq!(coarse.prune(&[false, true])?.slice(&field)?.features()?, [5.0, 0.0, 5.0, 0.0]);
    assert_eq!(voxels.pool_globally(Pooling::Sum)?.slice(&field)?.features()?, [15.0; 4]);
    assert_eq!(coarse.slice(&field)?.quantize(Reduction::Max)?.key(), voxels.key());
    Ok(())
}

fn union_adds_where_tensors_overlap<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let first = tensor(&manager, &[([0, 1, 0, 0], &[1.0]), ([0, -1, 0, 0], &[2.0])])?;
    let second = tensor(&manager, &[([1, 1, 0, 0], &[4.0]), ([0, 1, 0, 0], &[8.0])])?;
    let all = SparseTensor::union(&[&first, &second, &first])?;
    assert_eq!(all.coordinates()?, [[0, -1, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0]]);
    assert_eq!(all.features()?, [4.0, 10.0, 4.0]);
    assert_eq!(SparseTensor::union(&[&first, &first])?.key(), first.key());
    assert_eq!(
        SparseTensor::union(&[&first, &second])?.key(),
        SparseTensor::union(&[&second, &first])?.key()
    );
    assert_refused(SparseTensor::<B>::union(&[]), "at least one");
    Ok(())
}

fn global_pooling_broadcasts_within_each_batch_item<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let input = tensor(
        &manager,
        &[([0, -3, 0, 0], &[1.0, -2.0]), ([0, 2, 0, 0], &[3.0, -4.0]), ([2, 0, 0, 9], &[5.0, 6.0])],
    )?;
    let means = input.pool_globally(Pooling::Average)?;
    assert_eq!((means.coordinates()?, means.stride()), (vec![[0; 4], [2, 0, 0, 0]], [0; 3]));
    let spread = means.broadcast(input.key())?;
    assert_eq!(spread.features()?, [2.0, -3.0, 2.0, -3.0, 5.0, 6.0]);
    assert_eq!(
        input.combine(&spread, Operator::Multiply)?.features()?,
        [2.0, 6.0, 6.0, 12.0, 25.0, 36.0]
    );

    let both = SparseTensor::concatenate(&[&means, &input.pool_globally(Pooling::Max)?])?;
    assert_eq!(both.features()?, [2.0, -3.0, 3.0, -2.0, 5.0, 6.0, 5.0, 6.0]);
    let linear = Convolution::new(backend, Kernel::cube(1)?, [4, 1], &[1.0; 4], None)?;
    assert_eq!(both.convolve(&linear)?.features()?, [0.0, 22.0]);
    assert_refused(input.broadcast(input.key()), "different strides");
    assert_refused(means.pool(Pooling::Sum, &Kernel::cube(3)?), "no neighbours");
    Ok(())
}

fn interpolation_reproduces_a_linear_function<B: Backend>(backend: &B) -> Outcome {
    let (manager, mut random) = (CoordinateManager::new(backend), Random(3));
    let linear = |batch: i32, [x, y, z]: [f32; 3]| [batch as f32 + x - 2.0 * y, z + 0.5 * x];
    let at_cell = |&[batch, x, y, z]: &Coordinate| linear(batch, [x, y, z].map(|axis| axis as f32));
    let grid = Kernel::cube(7)?;
    let cells: Vec<_> = (0..2)
        .flat_map(|batch| grid.offsets().iter().map(move |&[x, y, z]| [batch, x, 2 * y, 3 * z]))
        .collect();
    let input = SparseTensor::new(
        &manager,
        &cells,
        [1, 2, 3],
        &cells.iter().flat_map(at_cell).collect::<Vec<_>>(),
        2,
        Reduction::First,
    )?;

    let points: Vec<_> = (0..200)
        .map(|point| Point::new(point % 2, [(); 3].map(|()| 2.9 * random.value())))
        .collect();
    let field = TensorField::new(&manager, &points, &[0.0; 200], 1)?;
    let expected: Vec<_> =
        points.iter().flat_map(|point| linear(point.batch, point.position)).collect();
    assert_within(
        &input.interpolate(&field, Absent::Zero)?.features()?,
        &expected,
        tolerance(backend, &expected),
        "at points",
    );

    let at_cells = input.interpolate_onto(field.quantize(Reduction::First)?.key(), Absent::Zero)?;
    let expected: Vec<_> = at_cells.coordinates()?.iter().flat_map(at_cell).collect();
    assert_within(&at_cells.features()?, &expected, tolerance(backend, &expected), "at cells");
    Ok(())
}

fn interpolation_can_ignore_absent_corners<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let input = tensor(&manager, &[([0, -1, 0, 0], &[8.0])])?;
    let field = TensorField::new(
        &manager,
        &[Point::new(0, [-0.75, 0.5, 0.0]), Point::new(1, [-1.0, 0.0, 0.0])],
        &[0.0; 2],
        1,
    )?;
    assert_eq!(input.interpolate(&field, Absent::Zero)?.features()?, [3.0, 0.0]);
    assert_eq!(input.interpolate(&field, Absent::Renormalize)?.features()?, [8.0, 0.0]);
    Ok(())
}

fn every_operation_takes_no_rows_or_one<B: Backend>(backend: &B) -> Outcome {
    let (manager, halving) = (CoordinateManager::new(backend), Kernel::cube(2)?.with_stride(2)?);
    let layer = Convolution::new(backend, halving.clone(), [1, 1], &[1.0; 8], None)?;
    for rows in [0, 1] {
        let values = vec![3.0; rows];
        let field = TensorField::new(&manager, &vec![Point::new(1, [-1.0; 3]); rows], &values, 1)?;
        let input = field.quantize(Reduction::Random { seed: 0 })?;
        let (coarse, global) = (input.convolve(&layer)?, input.pool_globally(Pooling::Max)?);
        let nothing = input.prune(&vec![false; rows])?;
        for output in [
            input.relu()?,
            input.prune(&vec![true; rows])?,
            input.pool(Pooling::Average, &halving)?.pool_transposed(
                Pooling::Max,
                &halving,
                input.key(),
            )?,
            coarse.convolve_transposed(&layer, input.key())?,
            global.broadcast(input.key())?,
            SparseTensor::union(&[&nothing, &input, &nothing])?,
            input.interpolate_onto(input.key(), Absent::Zero)?,
        ] {
            assert_eq!(
                (output.coordinates()?, output.features()?),
                (vec![[1, -1, -1, -1]; rows], values.clone())
            );
        }
        assert_eq!(input.slice(&field)?.features()?, values);
        assert_eq!(input.interpolate(&field, Absent::Zero)?.features()?, values);
        assert_eq!(nothing.slice(&field)?.features()?, vec![0.0; rows]);
        assert_eq!(coarse.convolve_generative(&layer)?.features()?, vec![3.0; 8 * rows]);
        assert_eq!(
            SparseTensor::concatenate(&[&input, &input, &input])?.features()?,
            vec![3.0; 3 * rows]
        );
        assert_eq!(
            input.to_dense_in(&[2, 1, 1, 1, 1], [-1; 3])?.values(),
            [0.0, 3.0 * rows as f32]
        );
    }
    Ok(())
}

fn any_width_is_its_channels_side_by_side<B: Backend>(backend: &B) -> Outcome {
    let mut random = Random(9);
    let points: Vec<_> = (0..60)
        .map(|point| Point::new(point % 3, [(); 3].map(|()| 2.0 * random.value())))
        .collect();
    let results = |features: &[f32], width: usize| {
        let field = TensorField::new(&CoordinateManager::new(backend), &points, features, width)?;
        let (means, most) = (field.quantize(Reduction::Average)?, field.quantize(Reduction::Max)?);
        let keep: Vec<_> = means.coordinates()?.iter().map(|[_, x, ..]| *x < 0).collect();
        let global = most.pool_globally(Pooling::Average)?.broadcast(means.key())?;
        [
            SparseTensor::union(&[&means.prune(&keep)?, &most.relu()?])?.features(),
            means.combine(&global, Operator::Multiply)?.slice(&field)?.features(),
            means.interpolate(&field, Absent::Renormalize)?.features(),
        ]
        .into_iter()
        .collect::<Result<Vec<_>>>()
    };
    for width in [8, 17, 70] {
        let features = random.values(points.len() * width);
        let whole = results(&features, width)?.concat();
        for channel in [0, width / 2, width - 1] {
            let column = |values: &[f32]| {
                values.iter().skip(channel).step_by(width).copied().collect::<Vec<_>>()
            };
            assert_eq!(column(&whole), results(&column(&features), 1)?.concat());
        }
    }
    Ok(())
}

fn slices_of_the_wrong_length_are_refused<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let input = tensor(&manager, &[([0; 4], &[1.0, 2.0])])?;
    assert_refused(
        SparseTensor::on_map(&manager, input.key(), &[0.0; 3], 2),
        "features: expected 2 values, found 3",
    );
    assert_refused(SparseTensor::new(&manager, &[], 1, &[], 0, Reduction::Sum), "channels, not 0");
    assert_refused(TensorField::new(&manager, &[], &[1.0], 1), "expected 0 values");
    assert_refused(input.prune(&[]), "mask");
    assert_refused(
        Convolution::new(backend, Kernel::cube(3)?, [2, 2], &[0.0; 4], None),
        "weights: expected 108",
    );
    assert_refused(
        Convolution::new(backend, Kernel::cube(1)?, [2, 2], &[0.0; 4], Some(&[0.0])),
        "bias",
    );
    assert_refused(Dense::new(&[1, 2, 3], vec![0.0]), "expected 6");
    Ok(())
}

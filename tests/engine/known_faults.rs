//! Faults that users of other engines have met.

use std::num::NonZeroUsize;

use sparseg::sparse::*;

use crate::{
    common::{Outcome, Random, assert_refused, cuda},
    on_every_backend,
    reference::sorted,
    tensor,
};

on_every_backend!(
    precision_is_not_lost_in_silence,
    a_cross_has_just_its_arms,
    a_dense_shape_never_shrinks,
    a_tensor_that_never_was_dense_takes_a_shape_and_an_origin,
    the_maximum_of_negative_values_is_negative,
    twenty_runs_give_the_same_bytes_in_the_same_order,
    a_coordinate_too_large_for_a_key_is_refused,
);

fn precision_is_not_lost_in_silence<B: Backend>(backend: &B) -> Outcome {
    let values = [510.4981, -0.1234567, 3.3333333, 1023.9999, 1e-3, -77.77777];
    let input = tensor(
        &CoordinateManager::new(backend),
        &[([0, 0, 0, 0], &values[..3]), ([0, 0, 0, 1], &values[3..])],
    )?;
    let copies: Vec<_> = (0..36).map(|index| f32::from(index / 6 == index % 6)).collect();
    let layer = Convolution::new(
        backend,
        Kernel::cube([1, 1, 2])?.with_stride([1, 1, 2])?,
        [3, 6],
        &copies,
        None,
    )?;
    // In fp16, the only allowed error is the rounding of the stored value.
    let stored = |value: f32| {
        if backend.precision() != Precision::Fp16 {
            value
        } else {
            half::f16::from_f32(value).into()
        }
    };
    assert_eq!(input.convolve(&layer)?.features()?, values.map(stored));
    Ok(())
}

#[test]
fn cuda_fp16_overflow_is_reported_even_through_relu_and_maximum() -> Outcome {
    let Some(backend) = cuda(Precision::Fp16) else { return Ok(()) };
    let manager = CoordinateManager::new(&backend);
    let input = tensor(&manager, &[([0; 4], &[60_000.0]), ([0, 1, 0, 0], &[1.0])])?;
    let times = |factor| Convolution::new(&backend, Kernel::cube(1)?, [1, 1], &[factor], None);
    for overflowed in [
        input.convolve(&times(2.0)?)?,
        input.convolve(&times(-2.0)?)?,
        input.combine(&input, Operator::Add)?,
    ] {
        let hidden = overflowed
            .convolve(&times(-1.0)?.with_relu())?
            .relu()?
            .pool(Pooling::Max, &Kernel::cube(2)?.with_stride(2)?)?;
        assert_eq!(hidden.features(), Err(Error::Overflow));
    }
    assert_eq!(input.features()?, [60_000.0, 1.0]);
    assert_eq!(tensor(&manager, &[([0; 4], &[70_000.0])]).err(), Some(Error::Overflow));
    Ok(())
}

fn a_cross_has_just_its_arms<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let grid: Vec<_> = (0..1000).map(|cell| [0, cell / 100, cell / 10 % 10, cell % 10]).collect();
    let (input, output) = (manager.insert(&grid, 1)?, manager.insert(&[[0, 5, 5, 5]], 1)?);
    let neighbours = |kernel: Kernel| {
        let offset = |pair: Pair| [1, 2, 3].map(|axis| grid[pair.input][axis] - 5);
        Ok::<_, Error>(
            manager.kernel_map(input, output, &kernel)?.into_iter().map(offset).collect::<Vec<_>>(),
        )
    };
    let faces = [[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]];
    assert_eq!(neighbours(Kernel::cross(3)?)?, faces);
    assert_eq!(
        neighbours(Kernel::cross(3)?.with_dilation([2, 3, 4])?)?,
        faces.map(|[x, y, z]| [2 * x, 3 * y, 4 * z])
    );
    assert_eq!(
        neighbours(Kernel::cross([5, 1, 3])?)?,
        [[0, 0, 0], [1, 0, 0], [2, 0, 0], [-2, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1]]
    );
    let five = neighbours(Kernel::cross(5)?)?;
    assert_eq!(
        (five.len(), [0, 1, 2].map(|axis| five.iter().map(|offset| offset[axis]).sum())),
        (13, [0; 3])
    );
    assert!(five.iter().all(|offset| offset.iter().filter(|&&axis| axis != 0).count() <= 1));
    assert_eq!(
        neighbours(Kernel::custom([[4, -5, 1], [5, 0, 0], [-1, -1, 0]])?)?,
        [[4, -5, 1], [-1, -1, 0]]
    );
    assert_refused(Kernel::cross([3, 4, 3]), "odd sizes");
    assert_refused(Kernel::custom([[1, 0, 0], [1, 0, 0]]), "listed twice");
    assert_refused(Kernel::cube(0), "at least 1");
    assert_refused(Kernel::cube(60_000), "1 to 4096 offsets");
    Ok(())
}

fn a_dense_shape_never_shrinks<B: Backend>(backend: &B) -> Outcome {
    type IsFilled = fn(usize) -> bool;
    let manager = CoordinateManager::new(backend);
    let cases: [(&[usize], IsFilled); 6] = [
        (&[1, 128, 56, 56], |index| index / 56 % 56 < 48),
        (&[1, 3, 56, 56], |index| index / 56 % 56 >= 8),
        (&[3, 2, 4, 4], |index| index / 32 == 1),
        (&[2, 3, 5, 5], |_| false),
        (&[2, 2, 5, 6, 7], |index| index % 7 == 2 && index / 7 % 6 < 3),
        (&[1, 2, 9], |index| index == 13),
    ];
    for (shape, is_filled) in cases {
        let values = (0..shape.iter().product())
            .map(|index| if is_filled(index) { (index % 1000 + 1) as f32 } else { 0.0 });
        let dense = Dense::new(shape, values.collect())?;
        let sparse = SparseTensor::from_dense(&manager, &dense)?;
        assert!(sparse.relu()?.to_dense()? == dense, "{shape:?} came back changed");
        let halved: Vec<_> = shape
            .iter()
            .zip(0..)
            .map(|(side, axis)| if axis < 2 { *side } else { side.div_ceil(2) })
            .collect();
        assert_eq!(
            sparse.pool(Pooling::Max, &Kernel::cube(2)?.with_stride(2)?)?.to_dense()?.shape(),
            halved
        );
    }
    Ok(())
}

fn a_tensor_that_never_was_dense_takes_a_shape_and_an_origin<B: Backend>(backend: &B) -> Outcome {
    let input = SparseTensor::new(
        &CoordinateManager::new(backend),
        &[[1, -2, 4, 0]],
        2,
        &[7.0],
        1,
        Reduction::First,
    )?;
    assert_refused(input.to_dense(), "to_dense_in");
    assert_eq!(
        input.to_dense_in(&[2, 1, 2, 2], [-4, 4, 0])?.values(),
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 7.0, 0.0]
    );
    for (shape, origin) in [
        ([2, 1, 2, 2], [0, 4, 0]),
        ([2, 1, 1, 2], [-4, 4, 0]),
        ([1, 1, 2, 2], [-4, 4, 0]),
        ([2, 1, 2, 2], [-1, 4, 0]),
        ([2, 1, 2, 2], [-4, 4, -2]),
    ] {
        assert_refused(input.to_dense_in(&shape, origin), "[1, -2, 4, 0] is outside");
    }
    assert_refused(input.to_dense_in(&[usize::MAX, 1, 9, 9], [0; 3]), "limit");
    Ok(())
}

fn the_maximum_of_negative_values_is_negative<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let field = TensorField::new(&manager, &[Point::new(0, [0.5; 3]); 2], &[-7.0, -5.0], 1)?;
    let input = tensor(&manager, &[([0; 4], &[-5.0]), ([0, 1, 0, 0], &[-7.0])])?;
    assert_eq!(field.quantize(Reduction::Max)?.features()?, [-5.0]);
    assert_eq!(input.pool(Pooling::Max, &Kernel::cube(2)?.with_stride(2)?)?.features()?, [-5.0]);
    assert_eq!(input.pool_globally(Pooling::Max)?.features()?, [-5.0]);
    Ok(())
}

fn small_network<B: Backend>(backend: &B, rows: usize) -> Result<(Vec<Coordinate>, Vec<u32>)> {
    let mut random = Random(5);
    let input = SparseTensor::new(
        &CoordinateManager::new(backend),
        &random.coordinates(rows, 5),
        1,
        &random.values(rows * 5),
        5,
        Reduction::Average,
    )?;
    let layer = Convolution::new(backend, Kernel::cube(3)?, [5, 20], &random.values(2700), None)?;
    let output =
        input.convolve(&layer)?.pool(Pooling::Average, &Kernel::cube(3)?.with_stride(2)?)?;
    Ok((output.coordinates()?, output.features()?.into_iter().map(f32::to_bits).collect()))
}

fn twenty_runs_give_the_same_bytes_in_the_same_order<B: Backend>(backend: &B) -> Outcome {
    let first = small_network(backend, 600)?;
    for _ in 1..20 {
        assert!(small_network(backend, 600)? == first);
    }
    assert_eq!(first.0, sorted(first.0.clone()));
    assert_eq!(first.0, small_network(&Cpu::new(None)?, 600)?.0);
    Ok(())
}

#[test]
fn neither_threads_nor_vector_width_change_a_bit() -> Outcome {
    let fused =
        InstructionSet::available().into_iter().filter(|&set| set != InstructionSet::Portable);
    let expected = small_network(&Cpu::new(NonZeroUsize::new(1))?, 5000)?;
    for instructions in fused.chain([InstructionSet::available()[0]]) {
        for threads in [2, 3, 7] {
            assert!(
                small_network(
                    &Cpu::with_instruction_set(NonZeroUsize::new(threads), instructions)?,
                    5000
                )? == expected
            );
        }
    }
    Ok(())
}

fn a_coordinate_too_large_for_a_key_is_refused<B: Backend>(backend: &B) -> Outcome {
    let (manager, low, high) =
        (CoordinateManager::new(backend), *COORDINATE_RANGE.start(), *COORDINATE_RANGE.end());
    for outside in [
        [0, high + 1, 0, 0],
        [0, 0, low - 1, 0],
        [0, 0, 0, i32::MAX],
        [0, i32::MIN, 0, 0],
        [-1, 0, 0, 0],
        [BATCH_RANGE.end() + 1, 0, 0, 0],
    ] {
        assert_eq!(
            manager.insert(&[[0; 4], outside], 1),
            Err(Error::OutOfRange(outside.map(i64::from)))
        );
    }
    for (x, words) in [
        (1e9, "out of range"),
        (-1e30, "out of range"),
        (f32::NAN, "not finite"),
        (f32::INFINITY, "not finite"),
    ] {
        assert_refused(
            TensorField::new(&manager, &[Point::new(0, [x, 0.0, 0.0])], &[1.0], 1),
            words,
        );
    }

    // If one axis could overflow into the next, each of these would be a neighbour of the following
    // one.
    let corners = [
        [0, 0, 0, high],
        [0, 0, 1, low],
        [0, 0, high, high],
        [0, 1, low, low],
        [0, high, high, high],
        [1, low, low, low],
        [1022, high, high, high],
    ];
    let key = manager.insert(&corners, 1)?;
    assert_eq!(manager.coordinates(key)?, corners);
    let pairs = manager.kernel_map(key, key, &Kernel::cube(3)?)?;
    assert!(pairs.len() == corners.len() && pairs.iter().all(|pair| pair.input == pair.output));

    assert_refused(manager.stride(key, 3), "out of range");
    assert_refused(
        manager.kernel_map(key, key, &Kernel::cube(5)?.with_dilation(40_000)?),
        "past the limit",
    );
    assert_refused(manager.stride(manager.stride(key, 1 << 16)?, 2), "past the limit");
    let layer = Convolution::new(backend, Kernel::cube(3)?, [1, 1], &[1.0; 27], None)?;
    assert_refused(
        SparseTensor::on_map(&manager, key, &[1.0; 7], 1)?.convolve_generative(&layer),
        "out of range",
    );
    Ok(())
}

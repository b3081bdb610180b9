//! The manager shares maps between layers, and refuses tensors that do not belong together.

use sparseg::{
    model::{Model, UNet},
    sparse::*,
};

use crate::{
    common::{Outcome, Random, assert_refused},
    on_every_backend, tensor,
};

on_every_backend!(
    a_unet_pass_builds_each_map_once,
    one_stride_is_one_map,
    mismatches_say_what_differs,
    clearing_retires_old_keys
);

fn a_unet_pass_builds_each_map_once<B: Backend>(backend: &B) -> Outcome {
    // This model has two stages down and two up, and each stage changes the number of channels.
    let unet = UNet::new(backend, &Model::load("tests/fixtures/model-v1.safetensors".as_ref())?)?;
    let (manager, mut random) = (CoordinateManager::new(backend), Random(4));
    let input = SparseTensor::new(
        &manager,
        &random.coordinates(100, 6),
        1,
        &random.values(800),
        8,
        Reduction::Average,
    )?;
    let counts = |now: Statistics| {
        [
            now.coordinate_maps_built,
            now.coordinate_maps_reused,
            now.kernel_maps_built,
            now.kernel_maps_reused,
        ]
    };

    unet.forward(&input)?;
    // Each of the three levels has a 3 x 3 x 3 map and a 1 x 1 x 1 map. Between two levels there is
    // one map down and one up. The forward pass asks for 1 + 2 x 4 + 2 x 4 + 1 kernel maps.
    assert_eq!(counts(manager.statistics()), [3, 0, 10, 8]);
    unet.forward(&input)?;
    assert_eq!(counts(manager.statistics()), [3, 2, 10, 26]);
    Ok(())
}

fn one_stride_is_one_map<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let key = manager.insert(&[[0, 5, -5, 0], [0, 6, -7, 3]], 1)?;
    let coarse = manager.stride(key, 4)?;
    assert_eq!(manager.stride(manager.stride(key, 2)?, 2)?, coarse);
    assert_eq!(manager.stride(key, 1)?, key);
    assert_eq!((manager.coordinates(coarse)?, coarse.stride()), (vec![[0, 4, -8, 0]], [4; 3]));

    let [left, right] =
        [2.0, 3.0].map(|value| SparseTensor::on_map(&manager.clone(), coarse, &[value], 1));
    assert_eq!(left?.combine(&right?, Operator::Add)?.features()?, [5.0]);
    assert_refused(manager.insert(&[[0, 2, 1, 0]], 2), "not a multiple of the stride");
    Ok(())
}

fn mismatches_say_what_differs<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let single = tensor(&manager, &[([0; 4], &[1.0])])?;
    let foreign = tensor(&CoordinateManager::new(backend), &[([0; 4], &[1.0])])?;
    let coarse = single.pool(Pooling::Sum, &Kernel::cube(2)?.with_stride(2)?)?;
    let wide = SparseTensor::concatenate(&[&single, &single])?;
    let layer = Convolution::new(backend, Kernel::cube(1)?, [1, 1], &[1.0], None)?;
    for (other, words) in [
        (&foreign, "different coordinate managers"),
        (&coarse, "different strides: expected [1, 1, 1], found [2, 2, 2]"),
        (&wide, "different widths: expected 1 channels, found 2"),
    ] {
        assert_refused(SparseTensor::union(&[&single, other]), words);
        assert_refused(single.combine(other, Operator::Add), words);
        assert_refused(single.convolve_fused(&layer, Fusion::default().adding(other)), words);
        assert_refused(other.convolve_onto(&layer, single.key()), words.split(':').next().unwrap());
    }
    assert_refused(
        SparseTensor::concatenate(&[&single, &foreign]),
        "different coordinate managers",
    );
    assert_refused(
        SparseTensor::concatenate(&[&single, &single.prune(&[true])?]),
        "different coordinate maps",
    );
    assert_refused(
        single.convolve_generative(&Convolution::new(
            backend,
            Kernel::cube(1)?.with_stride(2)?,
            [1, 1],
            &[1.0],
            None,
        )?),
        "cannot be made",
    );
    Ok(())
}

#[test]
fn a_layer_runs_only_on_its_own_backend() -> Outcome {
    let layer = Convolution::new(&Cpu::new(None)?, Kernel::cube(1)?, [1, 1], &[1.0], None)?;
    let input = tensor(&CoordinateManager::new(&Cpu::new(None)?), &[([0; 4], &[1.0])])?;
    assert_eq!(input.convolve(&layer).err(), Some(Error::DifferentBackends));
    Ok(())
}

fn clearing_retires_old_keys<B: Backend>(backend: &B) -> Outcome {
    let manager = CoordinateManager::new(backend);
    let old = tensor(&manager, &[([0; 4], &[1.0])])?;
    manager.clear();
    assert_eq!(manager.statistics(), Statistics::default());
    let new = tensor(&manager, &[([0, 1, 1, 1], &[2.0]), ([0, 2, 2, 2], &[3.0])])?;
    assert_refused(old.coordinates(), "cleared");
    assert_refused(old.pool(Pooling::Max, &Kernel::cube(3)?), "cleared");
    assert_refused(new.combine(&old, Operator::Add), "cleared");
    assert_eq!(new.features()?, [2.0, 3.0]);
    Ok(())
}

//! The sparse engine, through its public interface, on every back end.

#[path = "../common/mod.rs"]
mod common;
mod int8;
mod known_faults;
mod manager;
mod operations;
mod properties;
mod reference;

use sparseg::sparse::*;

/// A tensor of stride 1 on its own map.
fn tensor<B: Backend>(
    manager: &CoordinateManager<B>,
    rows: &[(Coordinate, &[f32])],
) -> Result<SparseTensor<B>> {
    let (coordinates, features): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    SparseTensor::new(
        manager,
        &coordinates,
        1,
        &features.concat(),
        features[0].len(),
        Reduction::Sum,
    )
}

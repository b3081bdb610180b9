use std::{fmt, sync::Arc};

use super::{
    Absent, Backend, CoordinateManager, MapKey, Reduction, Result, SparseTensor, backend::Places,
    coordinate::checked, error::invalid, manager::GLOBAL, tensor::check_features,
};

/// A point with continuous coordinates, in one cloud of a batch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Point {
    /// The index of the point's cloud in the batch.
    pub batch: i32,
    /// The position in cells of stride 1, which is metres divided by the voxel size.
    pub position: [f32; 3],
}

impl Point {
    /// The point at `position` in cloud `batch`.
    pub fn new(batch: i32, position: [f32; 3]) -> Self {
        Self { batch, position }
    }
}

struct Geometry<B: Backend> {
    cells: B::Keys,
    fractions: Vec<[f32; 3]>,
    groups: B::Groups,
}

/// A list of points with continuous coordinates, and one row of features for each point. Unlike the
/// rows of a [`SparseTensor`], the points stay in the order in which they were given.
pub struct TensorField<B: Backend> {
    manager: CoordinateManager<B>,
    key: MapKey,
    geometry: Arc<Geometry<B>>,
    features: Arc<B::Features>,
    width: usize,
}

impl<B: Backend> TensorField<B> {
    /// Creates a field. `features` holds `width` values for each point.
    pub fn new(
        manager: &CoordinateManager<B>,
        points: &[Point],
        features: &[f32],
        width: usize,
    ) -> Result<Self> {
        check_features(features, points.len(), width)?;
        let cell = |point: &Point| {
            if !point.position.iter().all(|axis| axis.is_finite()) {
                return invalid(format!("{point:?} is not finite; leave such points out"));
            }
            let [x, y, z] = point.position.map(|axis| axis.floor() as i64);
            checked([point.batch.into(), x, y, z])
        };
        let coordinates = points.iter().map(cell).collect::<Result<Vec<_>>>()?;
        let (key, cells, groups) = manager.insert_rows(&coordinates, [1; 3])?;
        let features = Arc::new(manager.backend().upload_features(&cells, features, width)?);
        let fractions =
            points.iter().map(|point| point.position.map(|axis| axis - axis.floor())).collect();
        let geometry = Arc::new(Geometry { cells, fractions, groups });
        Ok(Self { manager: manager.clone(), key, geometry, features, width })
    }

    /// The number of channels.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The features of all points, one point after another. This can fail in the same way as
    /// [`SparseTensor::features`].
    pub fn features(&self) -> Result<Vec<f32>> {
        self.manager.backend().download_features(&self.features)
    }

    /// Merges the points in each cell into one row, and returns a tensor of stride 1. A point's
    /// cell is `floor(position)`.
    ///
    /// All tensors quantised from this field share one coordinate map. So do tensors quantised from
    /// the results of slicing or interpolating onto this field.
    pub fn quantize(&self, reduction: Reduction) -> Result<SparseTensor<B>> {
        self.manager.map("quantize", self.key)?;
        let features =
            self.manager.backend().reduce(&self.features, &self.geometry.groups, reduction)?;
        Ok(SparseTensor::from_parts(&self.manager, self.key, features, self.width))
    }

    fn with_features(&self, features: B::Features, width: usize) -> Self {
        Self { features: Arc::new(features), width, ..self.clone() }
    }
}

impl<B: Backend> Clone for TensorField<B> {
    fn clone(&self) -> Self {
        Self {
            manager: self.manager.clone(),
            geometry: self.geometry.clone(),
            features: self.features.clone(),
            ..*self
        }
    }
}

impl<B: Backend> fmt::Debug for TensorField<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("TensorField")
            .field("points", &self.geometry.fractions.len())
            .field("width", &self.width)
            .finish_non_exhaustive()
    }
}

impl<B: Backend> SparseTensor<B> {
    /// Gives each point of `field` the features of the cell that contains it. This works at any
    /// stride. A point whose cell is not in the tensor gets zeros.
    pub fn slice(&self, field: &TensorField<B>) -> Result<TensorField<B>> {
        self.manager.map("slice", field.key)?;
        let cells = self.backend().floor_keys(&field.geometry.cells, self.stride())?;
        Ok(field.with_features(self.gather("slice", &cells)?, self.width))
    }

    /// Gives each point of `field` the trilinear interpolation of the eight cells around it. A
    /// cell's value is taken to be at the cell's coordinate, not at its centre.
    pub fn interpolate(&self, field: &TensorField<B>, absent: Absent) -> Result<TensorField<B>> {
        self.manager.map("interpolate", field.key)?;
        let Geometry { cells, fractions, .. } = &*field.geometry;
        let features = self.blend(Places { keys: cells, fractions: Some(fractions) }, absent)?;
        Ok(field.with_features(features, self.width))
    }

    /// Like [`interpolate`](Self::interpolate), but at the coordinates of the map `target`.
    pub fn interpolate_onto(&self, target: MapKey, absent: Absent) -> Result<Self> {
        let map = self.manager.map("interpolate", target)?;
        let features = self.blend(Places { keys: &map.keys, fractions: None }, absent)?;
        Ok(self.derived(target, features, self.width))
    }

    fn blend(&self, places: Places<B>, absent: Absent) -> Result<B::Features> {
        if self.stride() == GLOBAL {
            return invalid(
                "a globally pooled tensor cannot be interpolated; slice or broadcast it",
            );
        }
        let map = self.manager.map("interpolate", self.key)?;
        self.backend().interpolate(&self.features, &map.keys, self.stride(), places, absent)
    }
}

use std::{fmt, sync::Arc};

use super::{
    Backend, Coordinate, CoordinateManager, Error, MapKey, PerAxis, Reduction, Result,
    error::{check_length, check_stride, invalid},
};

const MAX_CHANNELS: usize = 1 << 16;

/// The batch size and the spatial sizes of the dense array that a tensor came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Extent(pub Vec<usize>);

/// A tensor with one row of features for each cell of a coordinate map. A clone shares the
/// features, and does not copy them.
pub struct SparseTensor<B: Backend> {
    pub(super) manager: CoordinateManager<B>,
    pub(super) key: MapKey,
    pub(crate) features: Arc<B::Features>,
    pub(super) width: usize,
    /// Present only if the tensor came from a dense array.
    pub(super) extent: Option<Extent>,
}

impl<B: Backend> SparseTensor<B> {
    /// Creates a tensor on a new map.
    ///
    /// The coordinates may be in any order, and must be multiples of `stride`. `features` holds
    /// `width` values for each coordinate. `reduction` merges rows that have the same coordinate.
    pub fn new(
        manager: &CoordinateManager<B>,
        coordinates: &[Coordinate],
        stride: impl Into<PerAxis>,
        features: &[f32],
        width: usize,
        reduction: Reduction,
    ) -> Result<Self> {
        check_features(features, coordinates.len(), width)?;
        let (key, rows, groups) =
            manager.insert_rows(coordinates, stride.into().positive("stride")?)?;
        let backend = manager.backend();
        let merged = backend.reduce(
            &backend.upload_features(&rows, features, width)?,
            &groups,
            reduction,
        )?;
        Ok(Self::from_parts(manager, key, merged, width))
    }

    /// Creates a tensor on an existing map. `features` holds `width` values for each row of the
    /// map, in the map's sorted order.
    pub fn on_map(
        manager: &CoordinateManager<B>,
        key: MapKey,
        features: &[f32],
        width: usize,
    ) -> Result<Self> {
        let backend = manager.backend();
        let map = manager.map("on_map", key)?;
        check_features(features, backend.download_keys(&map.keys)?.len(), width)?;
        Ok(Self::from_parts(
            manager,
            key,
            backend.upload_features(&map.keys, features, width)?,
            width,
        ))
    }

    /// The manager of the tensor's coordinate map.
    pub fn manager(&self) -> &CoordinateManager<B> {
        &self.manager
    }

    /// The key of the tensor's coordinate map.
    pub fn key(&self) -> MapKey {
        self.key
    }

    /// The distance between the tensor's cells along each axis. It is 0 after global pooling.
    pub fn stride(&self) -> [u32; 3] {
        self.key.stride()
    }

    /// The number of channels.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The coordinate of each row, sorted by (batch, x, y, z). On a GPU, this waits for the device.
    pub fn coordinates(&self) -> Result<Vec<Coordinate>> {
        self.manager.coordinates(self.key)
    }

    /// The features, one row after another. On a GPU, this waits for the device. In fp16, it fails
    /// with [`Error::Overflow`] if the features depend on any value that overflowed.
    pub fn features(&self) -> Result<Vec<f32>> {
        self.backend().download_features(&self.features)
    }

    /// Sets negative values to 0.
    pub fn relu(&self) -> Result<Self> {
        Ok(self.derived(self.key, self.backend().relu(&self.features)?, self.width))
    }

    /// Returns a tensor on a new map, with only the rows for which `keep` is true. `keep` has one
    /// entry for each row, in the order of [`coordinates`](Self::coordinates).
    pub fn prune(&self, keep: &[bool]) -> Result<Self> {
        let coordinates = self.coordinates()?;
        check_length("the mask of prune", coordinates.len(), keep.len())?;
        let kept = coordinates.into_iter().zip(keep).filter_map(|(row, &keep)| keep.then_some(row));
        let (key, ..) = self.manager.insert_rows(&kept.collect::<Vec<_>>(), self.stride())?;
        self.moved_onto("prune", key)
    }

    pub(crate) fn from_parts(
        manager: &CoordinateManager<B>,
        key: MapKey,
        features: B::Features,
        width: usize,
    ) -> Self {
        Self { manager: manager.clone(), key, features: Arc::new(features), width, extent: None }
    }

    pub(super) fn derived(&self, key: MapKey, features: B::Features, width: usize) -> Self {
        Self {
            extent: self.extent.clone(),
            ..Self::from_parts(&self.manager, key, features, width)
        }
    }

    pub(super) fn backend(&self) -> &B {
        self.manager.backend()
    }

    /// The tensor's rows at `keys`. A key that the tensor does not have gets zeros.
    pub(crate) fn gather(&self, operation: &'static str, keys: &B::Keys) -> Result<B::Features> {
        self.backend().gather(&self.features, &self.manager.map(operation, self.key)?.keys, keys)
    }

    pub(super) fn moved_onto(&self, operation: &'static str, key: MapKey) -> Result<Self> {
        if key == self.key {
            return Ok(self.clone());
        }
        let features = self.gather(operation, &self.manager.map(operation, key)?.keys)?;
        Ok(self.derived(key, features, self.width))
    }

    /// Checks that the tensor is on the map `key`. The error says whether the manager, the stride
    /// or only the map differs.
    pub(super) fn check_on(&self, operation: &'static str, key: MapKey) -> Result<()> {
        [key, self.key].iter().try_for_each(|&key| self.manager.map(operation, key).map(drop))?;
        check_stride(operation, key.stride(), self.stride())?;
        if self.key == key { Ok(()) } else { Err(Error::DifferentMaps { operation }) }
    }
}

impl<B: Backend> Clone for SparseTensor<B> {
    fn clone(&self) -> Self {
        Self {
            manager: self.manager.clone(),
            features: self.features.clone(),
            extent: self.extent.clone(),
            ..*self
        }
    }
}

impl<B: Backend> fmt::Debug for SparseTensor<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("SparseTensor")
            .field("key", &self.key)
            .field("width", &self.width)
            .finish_non_exhaustive()
    }
}

pub(super) fn check_channels(width: usize) -> Result<()> {
    if !(1..=MAX_CHANNELS).contains(&width) {
        return invalid(format!("a tensor must have 1 to {MAX_CHANNELS} channels, not {width}"));
    }
    Ok(())
}

pub(super) fn check_features(features: &[f32], rows: usize, width: usize) -> Result<()> {
    check_channels(width)?;
    check_length("features", rows * width, features.len())
}

use super::{
    Backend, Kernel, MapKey, Pooling, Result, SparseTensor, error::check_stride, manager::GLOBAL,
};

impl<B: Backend> SparseTensor<B> {
    /// Pools `in[u + offset]` into `out[u]`. The output's map is this tensor's map, made coarser by
    /// the kernel's stride.
    pub fn pool(&self, pooling: Pooling, kernel: &Kernel) -> Result<Self> {
        let target = self.manager.stride(self.key, kernel.stride())?;
        let map = self.manager.forward_map("pool", self.key, target, kernel)?;
        Ok(self.derived(target, self.backend().pool(&self.features, &map, pooling)?, self.width))
    }

    /// Pools `in[v]` into `out[v + offset]`, at the cells of the finer map `target`. To match
    /// MinkowskiEngine's transposed pooling, use [`Pooling::Sum`].
    pub fn pool_transposed(
        &self,
        pooling: Pooling,
        kernel: &Kernel,
        target: MapKey,
    ) -> Result<Self> {
        let map = self.manager.transposed_map("pool_transposed", self.key, target, kernel)?;
        Ok(self.derived(target, self.backend().pool(&self.features, &map, pooling)?, self.width))
    }

    /// Pools all rows of each batch item into one row. That row is at the origin, and the result
    /// has stride 0. A batch item with no rows gets none.
    pub fn pool_globally(&self, pooling: Pooling) -> Result<Self> {
        let backend = self.backend();
        let map = self.manager.map("pool_globally", self.key)?;
        let items = backend.floor_keys(&map.keys, GLOBAL)?;
        let (_, groups) = backend.group(&items, map.bounds.floored(GLOBAL)?, GLOBAL)?;
        let features = backend.reduce(&self.features, &groups, pooling.into())?;
        Ok(self.derived(self.manager.coarsen(self.key, GLOBAL)?, features, self.width))
    }

    /// Copies each batch item's row of this globally pooled tensor to all of the item's cells in
    /// `target`. If an item has no row, its cells get zeros. To apply the result to another tensor,
    /// use [`combine`](Self::combine) or [`concatenate`](Self::concatenate).
    pub fn broadcast(&self, target: MapKey) -> Result<Self> {
        let map = self.manager.map("broadcast", target)?;
        check_stride("broadcast", GLOBAL, self.stride())?;
        let features = self.gather("broadcast", &self.backend().floor_keys(&map.keys, GLOBAL)?)?;
        Ok(self.derived(target, features, self.width))
    }
}

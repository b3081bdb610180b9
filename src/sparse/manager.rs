use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{
    Backend, Coordinate, Error, Kernel, Pair, PerAxis, Result,
    coordinate::{Bounds, check_rows, checked_reach, floor_to, pack, unpack},
    error::{check_stride, invalid},
};

/// The stride after global pooling, when a map has one row for each batch item.
pub(super) const GLOBAL: [u32; 3] = [0; 3];

/// Identifies one coordinate map of a [`CoordinateManager`]. It is valid until that manager is
/// cleared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MapKey {
    manager: u64,
    generation: u64,
    index: usize,
    stride: [u32; 3],
}

impl MapKey {
    /// The distance between the map's cells along each axis. It is 0 after global pooling.
    pub fn stride(&self) -> [u32; 3] {
        self.stride
    }
}

/// Counts of the maps that a [`CoordinateManager`] has built and reused since it was created or
/// last cleared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Coordinate maps that were inserted or derived.
    pub coordinate_maps_built: usize,
    /// Requests for a derived coordinate map that existed already.
    pub coordinate_maps_reused: usize,
    /// Kernel maps that were built.
    pub kernel_maps_built: usize,
    /// Requests for a kernel map that existed already.
    pub kernel_maps_reused: usize,
}

pub(crate) struct Map<B: Backend> {
    pub keys: B::Keys,
    pub bounds: Bounds,
    /// The index of the finest map that this map was coarsened from, or else its own index. Coarser
    /// maps are cached by root and stride, so striding by 2 twice gives the same map as striding by
    /// 4.
    root: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Derivation {
    Strided { root: usize, stride: [u32; 3] },
    Generated { source: usize, stride: [u32; 3], offsets: Vec<[i32; 3]> },
    Union([usize; 2]),
}

#[derive(PartialEq, Eq, Hash)]
struct Connection {
    input: usize,
    output: usize,
    offsets: Vec<[i32; 3]>,
}

struct State<B: Backend> {
    generation: u64,
    maps: Vec<Arc<Map<B>>>,
    derived: HashMap<Derivation, MapKey>,
    kernel_maps: HashMap<Connection, Arc<B::KernelMap>>,
    statistics: Statistics,
}

impl<B: Backend> State<B> {
    fn new(generation: u64) -> Self {
        Self {
            generation,
            maps: Vec::new(),
            derived: HashMap::new(),
            kernel_maps: HashMap::new(),
            statistics: Statistics::default(),
        }
    }
}

/// Owns coordinate maps and the kernel maps between them, and builds each only once.
///
/// A clone is another handle to the same manager. Maps are kept until [`clear`](Self::clear).
#[derive(Clone)]
pub struct CoordinateManager<B: Backend> {
    id: u64,
    backend: B,
    state: Arc<Mutex<State<B>>>,
}

impl<B: Backend> CoordinateManager<B> {
    /// Creates an empty manager whose maps and tensors are stored on `backend`.
    pub fn new(backend: &B) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            backend: backend.clone(),
            state: Arc::new(Mutex::new(State::new(0))),
        }
    }

    /// The manager's back end.
    pub fn backend(&self) -> &B {
        &self.backend
    }

    /// Creates a map of `coordinates`, which must be multiples of `stride`. Duplicate coordinates
    /// become one row.
    pub fn insert(&self, coordinates: &[Coordinate], stride: impl Into<PerAxis>) -> Result<MapKey> {
        Ok(self.insert_rows(coordinates, stride.into().positive("stride")?)?.0)
    }

    /// Returns the map that is `factor` times coarser than the map `key`.
    pub fn stride(&self, key: MapKey, factor: impl Into<PerAxis>) -> Result<MapKey> {
        self.coarsen(key, scaled(key.stride, factor.into().positive("stride")?)?)
    }

    /// The coordinates of a map's rows, sorted by (batch, x, y, z).
    pub fn coordinates(&self, key: MapKey) -> Result<Vec<Coordinate>> {
        let keys = self.backend.download_keys(&self.map("coordinates", key)?.keys)?;
        Ok(keys.into_iter().map(unpack).collect())
    }

    /// The pairs of rows that a convolution with `kernel` connects, from the map `input` to the map
    /// `output`. The pairs are sorted.
    pub fn kernel_map(&self, input: MapKey, output: MapKey, kernel: &Kernel) -> Result<Vec<Pair>> {
        let map = self.forward_map("kernel_map", input, output, kernel)?;
        let mut pairs = self.backend.download_pairs(&map)?;
        pairs.sort_unstable();
        Ok(pairs)
    }

    /// Counts of the maps that the manager has built and reused.
    pub fn statistics(&self) -> Statistics {
        self.state().statistics
    }

    /// Removes all maps. The back end keeps their memory for the next cloud. Using an old key after
    /// this fails with [`Error::Cleared`].
    pub fn clear(&self) {
        let mut state = self.state();
        *state = State::new(state.generation + 1);
    }

    /// Never hold this lock while the back end works. A CPU thread that waits for its own work may
    /// start another task, and would deadlock if that task needed the lock.
    fn state(&self) -> MutexGuard<'_, State<B>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_of(&self, operation: &'static str, key: MapKey) -> Result<MutexGuard<'_, State<B>>> {
        let state = self.state();
        if key.manager != self.id {
            Err(Error::DifferentManagers { operation })
        } else if key.generation != state.generation {
            Err(Error::Cleared { operation })
        } else {
            Ok(state)
        }
    }

    pub(crate) fn map(&self, operation: &'static str, key: MapKey) -> Result<Arc<Map<B>>> {
        Ok(self.state_of(operation, key)?.maps[key.index].clone())
    }

    /// Inserts a map. Returns its key, the packed coordinates in their given order, and the groups
    /// of coordinates that share a row.
    pub(super) fn insert_rows(
        &self,
        coordinates: &[Coordinate],
        stride: [u32; 3],
    ) -> Result<(MapKey, B::Keys, B::Groups)> {
        check_rows(coordinates.len())?;
        let bounds =
            Bounds::around(coordinates.iter().map(|coordinate| coordinate.map(i64::from)))?;
        if let Some(stray) = coordinates.iter().find(|&&c| floor_to(c, stride) != c) {
            return invalid(format!(
                "coordinate {stray:?} is not a multiple of the stride {stride:?}"
            ));
        }
        let keys =
            self.backend.upload_keys(&coordinates.iter().copied().map(pack).collect::<Vec<_>>())?;
        let (key, groups) = self.insert_keys(&keys, bounds, stride)?;
        Ok((key, keys, groups))
    }

    pub(crate) fn insert_keys(
        &self,
        keys: &B::Keys,
        bounds: Bounds,
        stride: [u32; 3],
    ) -> Result<(MapKey, B::Groups)> {
        let (keys, groups) = self.backend.group(keys, bounds, stride)?;
        Ok((self.register(&mut self.state(), keys, bounds, stride, None), groups))
    }

    fn register(
        &self,
        state: &mut State<B>,
        keys: B::Keys,
        bounds: Bounds,
        stride: [u32; 3],
        root: Option<usize>,
    ) -> MapKey {
        let index = state.maps.len();
        state.maps.push(Arc::new(Map { keys, bounds, root: root.unwrap_or(index) }));
        state.statistics.coordinate_maps_built += 1;
        MapKey { manager: self.id, generation: state.generation, index, stride }
    }

    /// Returns the cached map for `derivation`, or builds it with `make`.
    fn derive(
        &self,
        source: MapKey,
        derivation: Derivation,
        make: impl FnOnce() -> Result<(B::Keys, Bounds)>,
    ) -> Result<MapKey> {
        let (operation, stride, root) = match derivation {
            Derivation::Strided { root, stride } => ("stride", stride, Some(root)),
            Derivation::Generated { stride, .. } => ("generate", stride, None),
            Derivation::Union(_) => ("union", source.stride, None),
        };
        let known = self.state_of(operation, source)?.derived.get(&derivation).copied();
        if let Some(key) = known {
            self.state().statistics.coordinate_maps_reused += 1;
            return Ok(key);
        }
        let (keys, bounds) = make()?;
        let mut state = self.state_of(operation, source)?;
        let key = self.register(&mut state, keys, bounds, stride, root);
        Ok(*state.derived.entry(derivation).or_insert(key))
    }

    pub(super) fn coarsen(&self, key: MapKey, stride: [u32; 3]) -> Result<MapKey> {
        let map = self.map("stride", key)?;
        if stride == key.stride {
            return Ok(key);
        }
        self.derive(key, Derivation::Strided { root: map.root, stride }, || {
            let bounds = map.bounds.floored(stride)?;
            if key.stride.map(|cells| 2 * cells) == stride && key.stride != GLOBAL {
                return Ok((self.backend.halve(&map.keys, bounds, key.stride)?, bounds));
            }
            self.map_of(&self.backend.floor_keys(&map.keys, stride)?, bounds, stride)
        })
    }

    fn map_of(
        &self,
        keys: &B::Keys,
        bounds: Bounds,
        stride: [u32; 3],
    ) -> Result<(B::Keys, Bounds)> {
        Ok((self.backend.group(keys, bounds, stride)?.0, bounds))
    }

    /// Returns the finer map of all cells that `kernel` reaches from the map `key`.
    pub(super) fn generate(&self, key: MapKey, kernel: &Kernel) -> Result<MapKey> {
        let map = self.map("generate", key)?;
        let factor = kernel.stride();
        let stride = [0, 1, 2].map(|axis| key.stride[axis] / factor[axis]);
        if stride.contains(&0) || scaled(stride, factor)? != key.stride {
            return invalid(format!(
                "a tensor of stride {:?} cannot be made {factor:?} times finer; its stride must \
                 be a positive multiple of the kernel's stride",
                key.stride
            ));
        }
        let offsets = kernel.offsets_at(stride)?;
        self.derive(
            key,
            Derivation::Generated { source: key.index, stride, offsets: offsets.clone() },
            || {
                let bounds = map.bounds.spread(&offsets)?;
                self.map_of(&self.backend.spread_keys(&map.keys, &offsets)?, bounds, stride)
            },
        )
    }

    pub(super) fn union(&self, first: MapKey, second: MapKey) -> Result<MapKey> {
        let left = self.map("union", first)?;
        let right = self.map("union", second)?;
        check_stride("union", first.stride, second.stride)?;
        if first == second {
            return Ok(first);
        }
        let members = [first.index.min(second.index), first.index.max(second.index)];
        self.derive(first, Derivation::Union(members), || {
            let keys = self.backend.join_keys(&left.keys, &right.keys)?;
            self.map_of(&keys, left.bounds.union(right.bounds), first.stride)
        })
    }

    pub(crate) fn forward_map(
        &self,
        operation: &'static str,
        input: MapKey,
        output: MapKey,
        kernel: &Kernel,
    ) -> Result<Arc<B::KernelMap>> {
        let offsets = self.offsets_between(operation, input, output, kernel)?;
        self.connect(operation, input, output, offsets)
    }

    pub(crate) fn transposed_map(
        &self,
        operation: &'static str,
        input: MapKey,
        output: MapKey,
        kernel: &Kernel,
    ) -> Result<Arc<B::KernelMap>> {
        let offsets = self.offsets_between(operation, output, input, kernel)?;
        self.connect(operation, input, output, opposite(&offsets))
    }

    fn offsets_between(
        &self,
        operation: &'static str,
        fine: MapKey,
        coarse: MapKey,
        kernel: &Kernel,
    ) -> Result<Vec<[i32; 3]>> {
        [fine, coarse].iter().try_for_each(|&key| self.map(operation, key).map(drop))?;
        check_stride(operation, scaled(fine.stride, kernel.stride())?, coarse.stride)?;
        if fine.stride == GLOBAL && kernel.offsets().len() > 1 {
            return invalid(format!(
                "{operation}: a globally pooled tensor has no neighbours; use a kernel of size 1"
            ));
        }
        kernel.offsets_at(fine.stride)
    }

    fn connect(
        &self,
        operation: &'static str,
        input: MapKey,
        output: MapKey,
        offsets: Vec<[i32; 3]>,
    ) -> Result<Arc<B::KernelMap>> {
        let connection = Connection { input: input.index, output: output.index, offsets };
        let known = self.state_of(operation, input)?.kernel_maps.get(&connection).cloned();
        if let Some(map) = known {
            self.state().statistics.kernel_maps_reused += 1;
            return Ok(map);
        }
        let from = self.map(operation, input)?;
        let onto = self.map(operation, output)?;
        let backwards = Connection {
            input: output.index,
            output: input.index,
            offsets: opposite(&connection.offsets),
        };
        let reverse = self.state_of(operation, input)?.kernel_maps.get(&backwards).cloned();
        let map = Arc::new(self.backend.kernel_map(
            &from.keys,
            &onto.keys,
            &connection.offsets,
            reverse.as_deref(),
        )?);
        let mut state = self.state_of(operation, input)?;
        state.statistics.kernel_maps_built += 1;
        state.kernel_maps.insert(connection, map.clone());
        Ok(map)
    }
}

fn scaled(stride: [u32; 3], factor: [u32; 3]) -> Result<[u32; 3]> {
    let scale = |axis: usize| checked_reach(i64::from(stride[axis]) * i64::from(factor[axis]));
    Ok([scale(0)?, scale(1)?, scale(2)?].map(i32::unsigned_abs))
}

fn opposite(offsets: &[[i32; 3]]) -> Vec<[i32; 3]> {
    offsets.iter().map(|offset| offset.map(|axis| -axis)).collect()
}

//! Runs a model on one back end, from points in the model's frame to predictions.

use super::{Model, UNet, budget::Budget};
use crate::sparse::{
    CoordinateManager, MapKey, Precision, Result, SparseTensor,
    coordinate::Bounds,
    encoding::{Encoding, LidarPoint},
    scan::{Outcome, Pass, ScanBackend, ScanNetwork},
};

/// A model on a back end, with the back end's type hidden.
///
/// In each method, `reach` is the largest absolute coordinate of the points along each axis, in
/// metres.
pub trait Labeller: Send {
    fn predict(
        &mut self,
        points: &[LidarPoint],
        reach: [f32; 3],
        outcome: &mut Outcome,
    ) -> Result<()>;
    fn logits(&mut self, points: &[LidarPoint], reach: [f32; 3]) -> Result<Vec<f32>>;
    /// Frees the memory that is kept between scans.
    fn release_memory(&mut self);
    fn start_profiler(&self) -> Result<()>;
    fn device(&self) -> String;
    fn precision(&self) -> Precision;
}

pub(crate) fn labeller<B: ScanBackend>(backend: &B, model: &Model) -> Result<Box<dyn Labeller>> {
    let network = Network {
        manager: CoordinateManager::new(backend),
        unet: UNet::new(backend, model)?,
        encoding: model.description.input.clone(),
        budget: Budget::new(&model.description.architecture),
        depth: model.description.architecture.encoder.len(),
    };
    Ok(Box::new(OnBackend { session: B::Session::default(), network, bounds: Bounds::default() }))
}

struct OnBackend<B: ScanBackend> {
    session: B::Session,
    network: Network<B>,
    /// The bounds of all scans so far. They never shrink, because a change makes the GPU back end
    /// record its graph again.
    bounds: Bounds,
}

struct Network<B: ScanBackend> {
    manager: CoordinateManager<B>,
    unet: UNet<B>,
    encoding: Encoding,
    budget: Budget,
    depth: usize,
}

struct Voxels<B: ScanBackend> {
    tensor: SparseTensor<B>,
    key_of_point: B::Keys,
    points_of_voxel: B::Groups,
}

impl<B: ScanBackend> ScanNetwork<B> for Network<B> {
    fn count_voxels(&self, scan: &B::ScanState<'_>, bounds: Bounds) -> Result<Vec<usize>> {
        self.manager.clear();
        let keys = self.manager.backend().point_keys(scan, &self.encoding)?;
        let voxels = self.count_within_budget(self.manager.insert_keys(&keys, bounds, [1; 3])?.0);
        self.manager.clear();
        voxels
    }

    fn predict(&self, scan: &mut B::ScanState<'_>, bounds: Bounds) -> Result<()> {
        let backend = self.manager.backend();
        let Voxels { tensor, points_of_voxel, .. } = self.quantize(scan, bounds)?;
        backend.end_stage(scan, "quantize")?;

        let levels = self.unet.build_maps(&tensor)?;
        backend.end_stage(scan, "maps")?;

        let features = self.unet.features(&tensor, |_| ())?;
        backend.end_stage(scan, "network")?;

        let maps = levels
            .iter()
            .map(|&key| self.manager.map("classify", key))
            .collect::<Result<Vec<_>>>()?;
        let levels: Vec<_> = maps.iter().map(|map| &map.keys).collect();
        features.defer(self.unet.classifier(), |classifier| {
            backend.classify(
                scan,
                Pass { classifier, points_of_voxel: &points_of_voxel, levels: &levels },
            )
        })?;
        backend.end_stage(scan, "classify")
    }
}

impl<B: ScanBackend> Network<B> {
    fn quantize(&self, scan: &B::ScanState<'_>, bounds: Bounds) -> Result<Voxels<B>> {
        self.manager.clear();
        let backend = self.manager.backend();
        let key_of_point = backend.point_keys(scan, &self.encoding)?;
        let (key, points_of_voxel) = self.manager.insert_keys(&key_of_point, bounds, [1; 3])?;
        self.count_within_budget(key)?;
        let features = backend.voxel_features(scan, &self.encoding, &points_of_voxel)?;
        let tensor =
            SparseTensor::from_parts(&self.manager, key, features, self.encoding.features.len());
        Ok(Voxels { tensor, key_of_point, points_of_voxel })
    }

    /// Counts the voxels at each level, and fails as soon as they exceed the memory budget. This
    /// runs before any features or kernel maps are allocated.
    fn count_within_budget(&self, mut key: MapKey) -> Result<Vec<usize>> {
        let backend = self.manager.backend();
        let mut voxels = Vec::new();
        while let Some(count) = backend.count_rows(&self.manager.map("quantize", key)?.keys)? {
            voxels.push(count);
            self.budget.check(&voxels)?;
            if voxels.len() > self.depth {
                break;
            }
            key = self.manager.stride(key, 2)?;
        }
        Ok(voxels)
    }
}

impl<B: ScanBackend> Labeller for OnBackend<B> {
    fn predict(
        &mut self,
        points: &[LidarPoint],
        reach: [f32; 3],
        outcome: &mut Outcome,
    ) -> Result<()> {
        self.bounds = self.bounds.union(self.network.encoding.bounds(reach)?);
        let backend = self.network.manager.backend();
        backend.run_scan(&mut self.session, points, self.bounds, outcome, &self.network)
    }

    fn logits(&mut self, points: &[LidarPoint], reach: [f32; 3]) -> Result<Vec<f32>> {
        let network = &self.network;
        let bounds = self.network.encoding.bounds(reach)?;
        let backend = network.manager.backend();
        backend.inspect_scan(points, |scan| {
            let voxels = network.quantize(scan, bounds)?;
            backend.download_features(
                &network.unet.forward(&voxels.tensor)?.gather("slice", &voxels.key_of_point)?,
            )
        })
    }

    fn release_memory(&mut self) {
        self.session = B::Session::default();
        self.bounds = Bounds::default();
        self.network.manager.clear();
        self.network.manager.backend().release_memory();
    }

    fn start_profiler(&self) -> Result<()> {
        self.network.manager.backend().start_profiler()
    }

    fn device(&self) -> String {
        self.network.manager.backend().description()
    }

    fn precision(&self) -> Precision {
        self.network.manager.backend().precision()
    }
}

//! The first and last steps of a scan: from points to voxels, and from voxels to each point's
//! prediction. Launches the kernels of `kernels/scan.cu`.

use super::{
    Cuda,
    arguments::{Feature, Levels, VoxelGrid},
    arrays::{Features, Groups, Keys},
    kernels,
    replay::{Replay, Transfer},
};
use crate::sparse::{
    Error, Result,
    coordinate::Bounds,
    encoding::{Encoding, LidarPoint, Origin, VoxelPoint},
    scan::{Outcome, Pass, ScanBackend, ScanNetwork},
};

impl ScanBackend for Cuda {
    type ScanState<'a> = Transfer;
    type Session = Option<Replay>;

    fn run_scan(
        &self,
        session: &mut Option<Replay>,
        points: &[LidarPoint],
        bounds: Bounds,
        outcome: &mut Outcome,
        network: &impl ScanNetwork<Self>,
    ) -> Result<()> {
        if session.as_mut().map_or(Ok(false), |replay| replay.run(points, bounds, outcome))? {
            return Ok(());
        }
        let capacity = session.take().map(|replay| replay.capacity).unwrap_or_default();
        let voxels = self.inspect_scan(points, |scan| network.count_voxels(scan, bounds));
        self.device.release_free_memory();
        let capacity = capacity.grown(points.len(), &voxels?);
        let replay =
            Replay::record(&self.device, capacity, bounds, |scan| network.predict(scan, bounds));
        match session.insert(replay?).run(points, bounds, outcome)? {
            true => Ok(()),
            false => Err(Error::wrong_result("two different voxel counts for the same scan")),
        }
    }

    fn inspect_scan<T>(
        &self,
        points: &[LidarPoint],
        network: impl FnOnce(&mut Transfer) -> Result<T>,
    ) -> Result<T> {
        network(&mut Transfer::of(&self.device, points)?)
    }

    fn point_keys(&self, scan: &Transfer, encoding: &Encoding) -> Result<Keys> {
        let device = &self.device;
        let grid = VoxelGrid::from(encoding);
        let origin = device.upload(&[[0; 4]])?;
        let keys = Keys::unwritten(device, scan.rows())?;
        let blocks = device.blocks_for(keys.rows.capacity);
        // SAFETY: `origin` holds one cell, and `keys` has room for one key for each point.
        unsafe {
            if encoding.origin == Origin::Minimum {
                kernels::find_lowest_cell(device, 1, &scan.points(), &keys.rows, &grid, &origin)?;
            }
            kernels::locate_points(device, blocks, &scan.points(), &grid, &origin, &keys)?;
        }
        Ok(keys)
    }

    fn voxel_features(
        &self,
        scan: &Transfer,
        encoding: &Encoding,
        voxels: &Groups,
    ) -> Result<Features> {
        let features = encoding.features.iter().map(|feature| Feature {
            source: feature.source as u32,
            scale: feature.scale,
            limit: feature.limit.unwrap_or(f32::INFINITY),
        });
        let features = self.device.upload(&features.collect::<Vec<_>>())?;
        let grid = VoxelGrid::from(encoding);
        let max_points = if encoding.reduction == VoxelPoint::First { 1 } else { u32::MAX };
        // SAFETY: every member of `voxels` is a point of the scan, and `features` has an entry for
        // each output channel.
        self.fill(&voxels.groups, encoding.features.len(), |device, blocks, output| unsafe {
            kernels::encode_voxels(
                device,
                blocks,
                &scan.points(),
                &grid,
                &features,
                voxels,
                &max_points,
                output,
            )
        })
    }

    fn classify(&self, scan: &mut Transfer, pass: Pass<Self>) -> Result<()> {
        let classified = self.launch_classifier(&pass.classifier)?;
        let levels = Levels(pass.levels.iter().map(|level| &level.rows).collect());
        let rows = scan.rows();
        // SAFETY: the download buffer has room for every level and every point, and the classifier
        // has a prediction for every point's voxel.
        unsafe {
            kernels::spread_predictions(
                &self.device,
                self.device.blocks_for(rows.capacity),
                &classified.predictions,
                &pass.points_of_voxel.group_of_row,
                &rows,
                &levels,
                &scan.voxel_counts(),
                &scan.predictions(),
            )
        }?;
        scan.classified = Some(classified);
        Ok(())
    }

    fn count_rows(&self, keys: &Keys) -> Result<Option<usize>> {
        (!self.device.is_recording()).then(|| keys.rows.download()).transpose()
    }

    fn release_memory(&self) {
        self.device.release_free_memory();
    }

    fn start_profiler(&self) -> Result<()> {
        self.device.context.start_profiler()
    }

    fn end_stage(&self, _: &mut Transfer, name: &'static str) -> Result<()> {
        self.device.end_stage(name);
        Ok(())
    }
}

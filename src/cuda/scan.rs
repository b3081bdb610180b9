//! A scan as one upload, one graph launch and one download; launches `kernels/scan.cu`.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::{
    Cuda,
    arrays::{Features, Groups, Keys, Rows},
    context::Pinned,
    convolution::Classified,
    device::{Buffer, Grid},
    graph::Graph,
};
use crate::sparse::{
    Result,
    coordinate::Bounds,
    encoding::{Encoding, LidarPoint, Origin, VoxelPoint},
    scan::{MOST_LEVELS, Outcome, Pass, Prediction, ScanBackend},
};

/// The upload is the number of points, padded to this size, and then the points.
const UPLOAD_HEADER: usize = size_of::<LidarPoint>();
/// The download is the number of voxels at each level, and then the predictions.
const DOWNLOAD_HEADER: usize = MOST_LEVELS * size_of::<u32>();

pub struct Scan {
    /// Its count is the whole upload.
    points: Rows,
    results: Buffer,
    levels: usize,
    classified: Option<Classified>,
}

impl Scan {
    fn new(cuda: &Cuda, capacity: usize) -> Result<Self> {
        let count = Arc::new(cuda.device.buffer::<u8>(upload_bytes(capacity))?);
        Ok(Self {
            points: Rows { count, capacity },
            results: cuda.device.buffer::<u8>(download_bytes(capacity))?,
            levels: 0,
            classified: None,
        })
    }

    fn first_point(&self) -> u64 {
        self.points.count.address() + UPLOAD_HEADER as u64
    }

    /// # Safety
    /// `staging` stays as it is until the stream has been synchronised.
    unsafe fn start_upload(&self, points: &[LidarPoint], staging: &mut [u8]) -> Result<()> {
        let upload = &mut staging[..upload_bytes(points.len())];
        upload[..size_of::<u32>()].copy_from_slice(&(points.len() as u32).to_ne_bytes());
        upload[UPLOAD_HEADER..].copy_from_slice(bytemuck::cast_slice(points));
        // SAFETY: the caller's promise.
        unsafe { self.points.count.start_upload(upload) }
    }
}

fn upload_bytes(points: usize) -> usize {
    UPLOAD_HEADER + points * size_of::<LidarPoint>()
}

fn download_bytes(points: usize) -> usize {
    DOWNLOAD_HEADER + points * size_of::<Prediction>()
}

/// The graph for scans up to a size and within some bounds.
pub struct Replay {
    graph: Graph,
    scan: Scan,
    bounds: Bounds,
    upload: Pinned,
    download: Pinned,
}

impl Replay {
    fn record(
        cuda: &Cuda,
        capacity: usize,
        bounds: Bounds,
        network: impl FnOnce(&mut Scan) -> Result<()>,
    ) -> Result<Self> {
        let context = &cuda.device.context;
        let mut scan = Scan::new(cuda, capacity)?;
        let graph = Graph::new(context, cuda.device.record(|| network(&mut scan))?)?;
        let (upload, download) = (
            Pinned::new(context, upload_bytes(capacity))?,
            Pinned::new(context, download_bytes(capacity))?,
        );
        Ok(Self { graph, scan, bounds, upload, download })
    }

    fn run(&mut self, points: &[LidarPoint], outcome: &mut Outcome) -> Result<()> {
        // SAFETY: the download waits for the upload, as does dropping the pinned memory. The
        // network's weights outlive the session, and it keeps nothing else from scan to scan.
        unsafe {
            self.scan.start_upload(points, self.upload.bytes())?;
            self.graph.launch()?;
        }
        let download = &mut self.download.bytes()[..download_bytes(points.len())];
        self.scan.results.download_into(download)?;

        let (counts, predictions) = download.split_at(DOWNLOAD_HEADER);
        let counts = &bytemuck::cast_slice::<_, u32>(counts)[..self.scan.levels];
        outcome.voxels_per_level = counts.iter().map(|&count| count as usize).collect();
        outcome.predictions.clear();
        outcome.predictions.extend_from_slice(bytemuck::cast_slice(predictions));
        if let (true, Some(classified)) = (outcome.wants_distributions, &self.scan.classified) {
            outcome.distributions.resize(outcome.voxels_per_level[0] * classified.pitch, 0);
            classified.distributions.download_into(&mut outcome.distributions)?;
        }
        outcome.stages = self.graph.stage_times()?;
        Ok(())
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct VoxelGrid {
    voxel_size: f64,
    clamp: [[f64; 3]; 2],
    rounding: u32,
    sensor_height: f32,
}

impl From<&Encoding> for VoxelGrid {
    fn from(encoding: &Encoding) -> Self {
        Self {
            voxel_size: encoding.voxel_size,
            clamp: encoding.clamp.unwrap_or([[f64::NEG_INFINITY; 3], [f64::INFINITY; 3]]),
            rounding: encoding.rounding as u32,
            sensor_height: encoding.sensor_height as f32,
        }
    }
}

impl ScanBackend for Cuda {
    type Scan<'a> = Scan;
    type Session = Option<Replay>;

    fn run_scan(
        &self,
        session: &mut Option<Replay>,
        points: &[LidarPoint],
        bounds: Bounds,
        outcome: &mut Outcome,
        network: impl FnOnce(&mut Scan) -> Result<()>,
    ) -> Result<()> {
        let capacity = session.as_ref().map_or(0, |replay| replay.scan.points.capacity);
        let mut replay = match session
            .take()
            .filter(|replay| replay.bounds == bounds && points.len() <= capacity)
        {
            Some(replay) => replay,
            None => {
                self.device.release_free_memory();
                let grown = if points.len() <= capacity {
                    capacity
                } else {
                    points.len() + points.len() / 4
                };
                Replay::record(self, grown, bounds, network)?
            }
        };
        replay.run(points, outcome)?;
        *session = Some(replay);
        Ok(())
    }

    fn inspect_scan<T>(
        &self,
        points: &[LidarPoint],
        network: impl FnOnce(&mut Scan) -> Result<T>,
    ) -> Result<T> {
        let (mut scan, mut staging) =
            (Scan::new(self, points.len())?, vec![0; upload_bytes(points.len())]);
        // SAFETY: the next line waits for the copy.
        unsafe { scan.start_upload(points, &mut staging) }?;
        self.device.context.synchronize()?;
        network(&mut scan)
    }

    fn point_keys(&self, scan: &Scan, encoding: &Encoding) -> Result<Keys> {
        let (points, grid, origin) =
            (scan.first_point(), VoxelGrid::from(encoding), self.device.upload(&[0i32; 4])?);
        let keys = Keys::unwritten(&self.device, scan.points.clone())?;
        // SAFETY: one cell for the origin, and one key for each point.
        unsafe {
            if encoding.origin == Origin::Minimum {
                self.device.launch(
                    c"find_lowest_cell",
                    Grid::ONE_BLOCK,
                    &[&points, &scan.points, &grid, &origin],
                )?;
            }
            self.device.launch(
                c"locate_points",
                self.device.grid_for(scan.points.capacity),
                &[&points, &grid, &origin, &keys],
            )?;
        }
        Ok(keys)
    }

    fn voxel_features(
        &self,
        scan: &Scan,
        encoding: &Encoding,
        voxels: &Groups,
    ) -> Result<Features> {
        let features = encoding.features.iter().map(|feature| {
            [
                feature.source as u32,
                feature.scale.to_bits(),
                feature.limit.unwrap_or(f32::INFINITY).to_bits(),
            ]
        });
        let features = self.device.upload(&features.collect::<Vec<_>>())?;
        let most_points = if encoding.reduction == VoxelPoint::First { 1 } else { u32::MAX };
        let output = self.output(&voxels.groups, encoding.features.len())?;
        // SAFETY: the groups' members are the scan's points, and each channel has its feature.
        unsafe {
            self.fill(
                c"encode_voxels",
                &[&scan.first_point(), &VoxelGrid::from(encoding), &features, voxels, &most_points],
                output,
            )
        }
    }

    fn classify(&self, scan: &mut Scan, pass: Pass<Self>) -> Result<()> {
        assert!(pass.levels.len() <= MOST_LEVELS);
        scan.levels = pass.levels.len();
        let counts = self.device.upload(
            &pass.levels.iter().map(|level| level.rows.count.address()).collect::<Vec<_>>(),
        )?;
        let of_voxel =
            &scan.classified.insert(self.launch_classifier(&pass.classifier)?).predictions;
        let (grid, predictions) = (
            self.device.grid_for(scan.points.capacity),
            scan.results.address() + DOWNLOAD_HEADER as u64,
        );
        // SAFETY: the results have room for every level and point, and the classifier works on the
        // points' voxels.
        unsafe {
            self.device.launch(
                c"spread_predictions",
                grid,
                &[of_voxel, &pass.points_of_voxel.group_of_row, &scan.points, &predictions],
            )?;
            self.device.launch(
                c"collect_counts",
                Grid::ONE_BLOCK,
                &[&counts, &(scan.levels as u32), &scan.results],
            )
        }
    }

    fn known_rows(_: &Keys) -> Option<usize> {
        None
    }

    fn release_memory(&self) {
        self.device.release_free_memory();
    }

    fn end_stage(&self, _: &mut Scan, name: &'static str) -> Result<()> {
        self.device.end_stage(name);
        Ok(())
    }
}

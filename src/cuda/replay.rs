//! A recorded scan. Replaying it takes one upload, one graph launch and one download, plus a second
//! download if the class distributions are wanted.

use super::{
    arrays::Rows, buffer::Buffer, convolution::Classified, dependencies::Dependencies,
    device::Device, graph::Graph, memory::Pinned, placement::place,
};
use crate::sparse::{
    Result,
    coordinate::Bounds,
    encoding::LidarPoint,
    scan::{MAX_LEVELS, Outcome, Prediction},
};

/// The upload starts with the number of points, padded to this size. The points follow.
const UPLOAD_HEADER: usize = size_of::<LidarPoint>();
/// The download starts with the number of voxels at each level. The predictions follow.
const DOWNLOAD_HEADER: usize = MAX_LEVELS * size_of::<u32>();

fn upload_bytes(points: usize) -> usize {
    UPLOAD_HEADER + points * size_of::<LidarPoint>()
}

fn download_bytes(points: usize) -> usize {
    DOWNLOAD_HEADER + points * size_of::<Prediction>()
}

/// The device buffers for a scan's input and its results.
pub struct Transfer {
    upload: Buffer<u8>,
    download: Buffer<u8>,
    capacity: usize,
    pub classified: Option<Classified>,
}

impl Transfer {
    fn new(device: &Device, capacity: usize) -> Result<Self> {
        Ok(Self {
            upload: device.buffer(upload_bytes(capacity))?,
            download: device.buffer(download_bytes(capacity))?,
            capacity,
            classified: None,
        })
    }

    pub fn of(device: &Device, points: &[LidarPoint]) -> Result<Self> {
        let transfer = Self::new(device, points.len())?;
        let mut staging = vec![0; upload_bytes(points.len())];
        transfer.upload.block.memory()?.upload(stage(points, &mut staging))?;
        Ok(transfer)
    }

    pub fn rows(&self) -> Rows {
        Rows { count: self.upload.view(0), capacity: self.capacity }
    }

    pub fn points(&self) -> Buffer<LidarPoint> {
        self.upload.view(UPLOAD_HEADER)
    }

    pub fn voxel_counts(&self) -> Buffer<u32> {
        self.download.view(0)
    }

    pub fn predictions(&self) -> Buffer<Prediction> {
        self.download.view(DOWNLOAD_HEADER)
    }
}

fn stage<'a>(points: &[LidarPoint], staging: &'a mut [u8]) -> &'a [u8] {
    let upload = &mut staging[..upload_bytes(points.len())];
    upload[..size_of::<u32>()].copy_from_slice(&(points.len() as u32).to_ne_bytes());
    upload[UPLOAD_HEADER..].copy_from_slice(bytemuck::cast_slice(points));
    upload
}

/// The most points and voxels that a recording has room for.
#[derive(Clone, Default)]
pub struct Capacity {
    pub points: usize,
    /// The number of voxels at each level, finest first.
    pub voxels: Vec<usize>,
}

impl Capacity {
    /// Raises each capacity that the scan fills or exceeds to 25% more than the scan needs.
    pub fn grown(self, points: usize, voxels: &[usize]) -> Self {
        let grow = |room: usize, needed: usize| {
            if needed < room { room } else { needed + needed / 4 + 1 }
        };
        let rooms = self.voxels.into_iter().chain(std::iter::repeat(0));
        Self {
            points: grow(self.points, points),
            voxels: rooms.zip(voxels).map(|(room, &needed)| grow(room, needed)).collect(),
        }
    }
}

pub struct Replay {
    pub capacity: Capacity,
    graph: Graph,
    transfer: Transfer,
    bounds: Bounds,
    upload: Pinned,
    download: Pinned,
}

impl Replay {
    pub fn record(
        device: &Device,
        capacity: Capacity,
        bounds: Bounds,
        network: impl FnOnce(&mut Transfer) -> Result<()>,
    ) -> Result<Self> {
        let context = &device.context;
        let mut transfer = Transfer::new(device, capacity.points)?;
        let steps = device.record(&capacity.voxels, || network(&mut transfer))?;
        let results = transfer.classified.iter().map(|classified| &classified.distributions.block);
        let order = Dependencies::of(&steps);
        place(context, &steps, &order, &results.collect::<Vec<_>>())?;
        Ok(Self {
            graph: Graph::new(context, steps, &order)?,
            upload: Pinned::new(context, upload_bytes(capacity.points))?,
            download: Pinned::new(context, download_bytes(capacity.points))?,
            capacity,
            transfer,
            bounds,
        })
    }

    /// Returns whether the scan fitted the recording. If it did not, `outcome` is invalid.
    pub fn run(
        &mut self,
        points: &[LidarPoint],
        bounds: Bounds,
        outcome: &mut Outcome,
    ) -> Result<bool> {
        if bounds != self.bounds || points.len() > self.capacity.points {
            return Ok(false);
        }
        let upload = stage(points, self.upload.bytes());
        // SAFETY: the pinned memory stays unchanged until the upload is done. The download below
        // waits for the upload, and so does dropping the pinned memory.
        unsafe { self.transfer.upload.block.memory()?.start_upload(upload) }?;
        self.graph.launch()?;
        let download = &mut self.download.bytes()[..download_bytes(points.len())];
        self.transfer.download.download_into(download)?;

        let (counts, predictions) = download.split_at(DOWNLOAD_HEADER);
        let counts = &bytemuck::cast_slice::<_, u32>(counts)[..self.capacity.voxels.len()];
        outcome.voxels_per_level = counts.iter().map(|&count| count as usize).collect();
        if outcome
            .voxels_per_level
            .iter()
            .zip(&self.capacity.voxels)
            .any(|(count, room)| count > room)
        {
            return Ok(false);
        }
        outcome.predictions.clear();
        outcome.predictions.extend_from_slice(bytemuck::cast_slice(predictions));
        if let (true, Some(classified)) = (outcome.wants_distributions, &self.transfer.classified) {
            outcome.distributions.resize(outcome.voxels_per_level[0] * classified.pitch, 0);
            classified.distributions.download_into(&mut outcome.distributions)?;
        }
        outcome.stages = self.graph.stage_times();
        Ok(true)
    }
}

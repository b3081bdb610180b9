//! What a back end adds to its primitives in order to label one lidar scan after another.

use std::time::Duration;

use super::{
    Backend, Result,
    backend::ConvolutionJob,
    coordinate::Bounds,
    encoding::{Encoding, LidarPoint},
};

/// The finest map and up to 15 coarser ones.
pub const MAX_LEVELS: usize = 16;

/// The class with the highest logit, and its softmax. The probability is NaN after an overflow.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Prediction {
    /// The class in the lowest byte, and above it the row of the voxel.
    pub class_and_voxel: u32,
    pub probability: f32,
}

impl Prediction {
    pub fn new(class: u8, voxel: usize, probability: f32) -> Self {
        Self { class_and_voxel: u32::from(class) | (voxel as u32) << 8, probability }
    }

    pub fn class(self) -> u8 {
        self.class_and_voxel as u8
    }

    pub fn voxel(self) -> usize {
        (self.class_and_voxel >> 8) as usize
    }
}

/// A voxel's distribution is each class's probability in 255ths, padded with zeros to whole blocks.
pub const CLASS_BLOCK: usize = 8;

/// What a pass over the network leaves on the device.
pub(crate) struct Pass<'a, B: ScanBackend> {
    /// The last layer, still to be run. It has nothing fused into it.
    pub classifier: ConvolutionJob<'a, B>,
    pub points_of_voxel: &'a B::Groups,
    pub levels: &'a [&'a B::Keys],
}

/// The results of a scan. They are kept from scan to scan for the sake of their memory.
#[derive(Default)]
pub struct Outcome {
    pub predictions: Vec<Prediction>,
    /// Set before a scan, to have `distributions` filled.
    pub wants_distributions: bool,
    /// Of one voxel after another.
    pub distributions: Vec<u8>,
    pub voxels_per_level: Vec<usize>,
    pub stages: Vec<(&'static str, Duration)>,
}

/// What a back end does with a scan whose cells lie within `bounds`.
pub(crate) trait ScanNetwork<B: ScanBackend>: Sync {
    /// At each level, with no features made.
    fn count_voxels(&self, scan: &B::ScanState<'_>, bounds: Bounds) -> Result<Vec<usize>>;
    /// The back end may record this and replay it for later scans, so it does the same for all.
    fn predict(&self, scan: &mut B::ScanState<'_>, bounds: Bounds) -> Result<()>;
}

pub(crate) trait ScanBackend: Backend {
    /// The points of a scan on the device, a clock for its stages, and the place for its results.
    type ScanState<'a>;
    /// Whatever the back end keeps from one scan to the next.
    type Session: Default + Send;

    /// Runs `network` on `points`, whose cells lie within `bounds`.
    fn run_scan(
        &self,
        session: &mut Self::Session,
        points: &[LidarPoint],
        bounds: Bounds,
        outcome: &mut Outcome,
        network: &impl ScanNetwork<Self>,
    ) -> Result<()>;

    /// Runs `network` just once, and returns what it returns.
    fn inspect_scan<T: Send>(
        &self,
        points: &[LidarPoint],
        network: impl FnOnce(&mut Self::ScanState<'_>) -> Result<T> + Send,
    ) -> Result<T>;

    /// The key of each point's voxel.
    fn point_keys(&self, scan: &Self::ScanState<'_>, encoding: &Encoding) -> Result<Self::Keys>;

    /// Each voxel's features, straight from its points.
    fn voxel_features(
        &self,
        scan: &Self::ScanState<'_>,
        encoding: &Encoding,
        points_of_voxel: &Self::Groups,
    ) -> Result<Self::Features>;

    /// Gives each point the prediction of its voxel, without ever storing all the logits.
    fn classify(&self, scan: &mut Self::ScanState<'_>, pass: Pass<Self>) -> Result<()>;

    /// How many keys there are, unless a scan is being recorded.
    fn count_rows(&self, keys: &Self::Keys) -> Result<Option<usize>>;

    /// Gives the memory that is kept for reuse back to the system.
    fn release_memory(&self);

    /// Tells a profiler of the device to begin. The CPU has none.
    fn start_profiler(&self) -> Result<()> {
        Ok(())
    }

    /// Ends a stage, which began where the last one ended.
    fn end_stage(&self, scan: &mut Self::ScanState<'_>, name: &'static str) -> Result<()>;
}

//! What a back end must provide, in addition to its primitives, to label a stream of lidar scans.

use std::time::Duration;

use super::{
    Backend, Result,
    backend::ConvolutionJob,
    coordinate::Bounds,
    encoding::{Encoding, LidarPoint},
};

/// The most levels in a network: the finest map and 15 coarser maps.
pub const MAX_LEVELS: usize = 16;

/// The class with the highest logit, and its softmax probability. The probability is NaN after an
/// overflow.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Prediction {
    /// The lowest byte is the class. The upper three bytes are the row of the point's voxel.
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

/// A voxel's distribution has one byte for each class: its probability in units of 1/255. It is
/// padded with zeros to a multiple of this many bytes.
pub const CLASS_BLOCK: usize = 8;

/// The data on the device after all layers except the classifier have run.
pub(crate) struct Pass<'a, B: ScanBackend> {
    /// The last layer, which has not run yet. No other operation is fused into it.
    pub classifier: ConvolutionJob<'a, B>,
    pub points_of_voxel: &'a B::Groups,
    pub levels: &'a [&'a B::Keys],
}

/// The results of a scan. The struct is reused between scans, to avoid allocations.
#[derive(Default)]
pub struct Outcome {
    pub predictions: Vec<Prediction>,
    /// Set this before a scan to have `distributions` filled.
    pub wants_distributions: bool,
    /// The class probabilities of each voxel in turn. See [`CLASS_BLOCK`] for the layout.
    pub distributions: Vec<u8>,
    pub voxels_per_level: Vec<usize>,
    pub stages: Vec<(&'static str, Duration)>,
}

/// A network that a back end runs on a scan. The scan's cells lie within `bounds`.
pub(crate) trait ScanNetwork<B: ScanBackend>: Sync {
    /// Counts the voxels at each level, without computing any features.
    fn count_voxels(&self, scan: &B::ScanState<'_>, bounds: Bounds) -> Result<Vec<usize>>;
    /// Labels the scan. The back end may record this call and replay it for later scans, so the
    /// operations must not depend on the scan's contents.
    fn predict(&self, scan: &mut B::ScanState<'_>, bounds: Bounds) -> Result<()>;
}

pub(crate) trait ScanBackend: Backend {
    /// The state of one scan: its points on the device, a timer for its stages, and its results.
    type ScanState<'a>;
    /// The state that the back end keeps between scans.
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

    /// Runs `network` once on `points` without recording it, and returns its result.
    fn inspect_scan<T: Send>(
        &self,
        points: &[LidarPoint],
        network: impl FnOnce(&mut Self::ScanState<'_>) -> Result<T> + Send,
    ) -> Result<T>;

    /// The key of each point's voxel.
    fn point_keys(&self, scan: &Self::ScanState<'_>, encoding: &Encoding) -> Result<Self::Keys>;

    /// Computes each voxel's features directly from its points.
    fn voxel_features(
        &self,
        scan: &Self::ScanState<'_>,
        encoding: &Encoding,
        points_of_voxel: &Self::Groups,
    ) -> Result<Self::Features>;

    /// Gives each point the prediction of its voxel, without storing the logits of all voxels.
    fn classify(&self, scan: &mut Self::ScanState<'_>, pass: Pass<Self>) -> Result<()>;

    /// The number of keys. It is `None` while a scan is being recorded, since it is not known then.
    fn count_rows(&self, keys: &Self::Keys) -> Result<Option<usize>>;

    /// Returns the memory that is kept for reuse to the system.
    fn release_memory(&self);

    /// Starts the device's profiler. The CPU back end has none.
    fn start_profiler(&self) -> Result<()> {
        Ok(())
    }

    /// Ends a timed stage. The stage began when the previous stage ended.
    fn end_stage(&self, scan: &mut Self::ScanState<'_>, name: &'static str) -> Result<()>;
}

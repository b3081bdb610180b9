//! Limits the number of voxels in a scan, so that the whole process stays within 4 GB of memory.

use super::architecture::Architecture;
use crate::sparse::{Error, Result};

/// The network's share of the 4 GB. The rest is for the largest allowed cloud and its outputs.
const MAX_BYTES: usize = 1_800_000_000;
/// The estimated size of the coordinate and kernel maps, for each voxel.
const MAP_BYTES: usize = 300;
/// How many copies of a level's widest features to allow for. They are not all in use at once, but
/// freed buffers are kept for reuse.
const FEATURE_COPIES: usize = 5;

pub struct Budget {
    /// The estimated memory for one voxel at each level, finest first.
    bytes_per_voxel: Vec<usize>,
}

impl Budget {
    pub fn new(architecture: &Architecture) -> Self {
        let Architecture { stem, encoder, decoder, classifier_taps, .. } = architecture;
        let mut widths = vec![stem.iter().copied().max().unwrap_or(0)];
        widths.extend(encoder.iter().map(|stage| stage.width.max(stage.entry_width)));
        for (width, stage) in widths.iter_mut().zip(decoder.iter().rev()) {
            *width = stage.width.max(stage.entry_width).max(*width);
        }
        let tapped = |&tap: &usize| widths[widths.len() - 1 - tap];
        widths[0] += classifier_taps.iter().map(tapped).sum::<usize>() / 2;
        let bytes = |width: usize| MAP_BYTES + FEATURE_COPIES * width * size_of::<f32>();
        Self { bytes_per_voxel: widths.into_iter().map(bytes).collect() }
    }

    /// `voxels` holds the number of voxels at each level counted so far, finest first.
    pub fn check(&self, voxels: &[usize]) -> Result<()> {
        let bytes: usize =
            voxels.iter().zip(&self.bytes_per_voxel).map(|(count, bytes)| count * bytes).sum();
        if bytes > MAX_BYTES {
            return Err(Error::Invalid(format!(
                "the cloud has {} voxels, and with their spread that is past the limit of what \
                 this model can label in 4 GB of memory; lower range.max, or split the cloud",
                voxels[0]
            )));
        }
        Ok(())
    }
}

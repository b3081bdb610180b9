//! The limit on voxels: as many as a model's network can work on in its share of 4 GB.

use super::architecture::Architecture;
use crate::sparse::{Error, Result};

/// The rest is for the largest cloud, its points and its outputs.
const MAX_BYTES: usize = 1_800_000_000;
/// For the maps of one voxel.
const MAP_BYTES: usize = 300;
/// Of a level's widest features. They are not all alive at once, but freed ones are kept for reuse.
const FEATURE_COPIES: usize = 5;

pub struct Budget {
    /// At each stride.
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

    /// `voxels` are those of the finest strides, as far as they are known.
    pub fn check(&self, voxels: &[usize]) -> Result<()> {
        let bytes: usize =
            voxels.iter().zip(&self.bytes_per_voxel).map(|(count, bytes)| count * bytes).sum();
        if bytes > MAX_BYTES {
            return Err(Error::Invalid(format!(
                "{} voxels, spread as these are, are past the limit of what this model can label in \
                 4 GB; lower range.max, or split the cloud",
                voxels[0]
            )));
        }
        Ok(())
    }
}

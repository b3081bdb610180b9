use super::{
    Model,
    architecture::{Architecture, Block, Downsampling, LayerShape, Layers, Place, Skips},
};
use crate::sparse::{
    Absent, Backend, Convolution, Error, Fusion, Kernel, MapKey, Pooling, Result, SparseTensor,
};

/// A model's network on one back end, built from the operations of [`sparse`](crate::sparse).
pub struct UNet<B: Backend> {
    architecture: Architecture,
    layers: Layers<Convolution<B>>,
    halving: Kernel,
}

impl<B: Backend> UNet<B> {
    /// Packs the model's weights for `backend`.
    pub fn new(backend: &B, model: &Model) -> Result<Self> {
        let halving = Kernel::cube(2)?.with_stride(2)?;
        let make = |LayerShape { place, size, inputs, outputs }| {
            let kernel = if let Place::Resample { .. } = place {
                halving.clone()
            } else {
                Kernel::cube(size)?
            };
            let folded = &model.layers[&place.name()];
            let layer = Convolution::new(
                backend,
                kernel,
                [inputs, outputs],
                &folded.weights,
                Some(&folded.bias),
            )?;
            Ok(if let Place::Shortcut { .. } | Place::Classifier = place {
                layer
            } else {
                layer.with_relu()
            })
        };
        let architecture = model.description.architecture.clone();
        let layers = architecture.build(
            model.description.input.features.len(),
            model.classes().len(),
            Error::Invalid,
            make,
        )?;
        Ok(Self { architecture, layers, halving })
    }

    /// The logits of each voxel, on its map.
    pub fn forward(&self, voxels: &SparseTensor<B>) -> Result<SparseTensor<B>> {
        self.forward_observed(voxels, |_| ())
    }

    /// [`forward`](Self::forward), showing `observe` the result of the stem and then of each
    /// encoder and decoder stage.
    pub fn forward_observed(
        &self,
        voxels: &SparseTensor<B>,
        observe: impl FnMut(&SparseTensor<B>),
    ) -> Result<SparseTensor<B>> {
        self.features(voxels, observe)?.convolve(self.classifier())
    }

    pub(super) fn classifier(&self) -> &Convolution<B> {
        &self.layers.classifier
    }

    /// What the classifier reads.
    pub(super) fn features(
        &self,
        voxels: &SparseTensor<B>,
        mut observe: impl FnMut(&SparseTensor<B>),
    ) -> Result<SparseTensor<B>> {
        let mut x =
            self.layers.stem.iter().try_fold(voxels.clone(), |x, layer| x.convolve(layer))?;
        observe(&x);

        let mut skips = Vec::new();
        for (down, blocks) in &self.layers.encoder {
            let coarse = match (down, self.architecture.downsampling) {
                (Some(layer), _) => x.convolve(layer)?,
                (None, Downsampling::AveragePooling) => x.pool(Pooling::Average, &self.halving)?,
                (None, _) => x.pool(Pooling::Max, &self.halving)?,
            };
            skips.push(x);
            x = run_blocks(blocks, coarse, None)?;
            observe(&x);
        }

        let mut taps = Vec::new();
        for ((stage, (up, blocks)), skip) in
            self.layers.decoder.iter().enumerate().zip(skips.into_iter().rev())
        {
            if self.architecture.classifier_taps.contains(&stage) {
                taps.push(x.interpolate_onto(voxels.key(), Absent::Renormalize)?);
            }
            // Assigned first, which frees the coarser tensor before the blocks need their memory.
            let concatenated;
            (x, concatenated) = match self.architecture.skips {
                Skips::Concatenation => (x.convolve_transposed(up, skip.key())?, Some(skip)),
                Skips::Union => (x.convolve_transposed_plus(up, &skip)?, None),
            };
            x = run_blocks(blocks, x, concatenated)?;
            observe(&x);
        }
        SparseTensor::concatenate(&taps.iter().chain([&x]).collect::<Vec<_>>())
    }

    /// Builds the maps that `forward` would, so that their time can be told from the layers'.
    /// Returns each level's key.
    pub(super) fn build_maps(&self, voxels: &SparseTensor<B>) -> Result<Vec<MapKey>> {
        let manager = voxels.manager();
        let mut fine = voxels.key();
        let cube = Kernel::cube(3)?;
        let mut levels = vec![fine];
        manager.forward_map("maps", fine, fine, self.layers.stem[0].kernel())?;
        for _ in &self.layers.encoder {
            let coarse = manager.stride(fine, 2)?;
            manager.forward_map("maps", fine, coarse, &self.halving)?;
            manager.forward_map("maps", coarse, coarse, &cube)?;
            manager.transposed_map("maps", coarse, fine, &self.halving)?;
            levels.push(coarse);
            fine = coarse;
        }
        Ok(levels)
    }
}

/// The first block reads `x` and `concatenated` side by side.
fn run_blocks<B: Backend>(
    blocks: &[Block<Convolution<B>>],
    x: SparseTensor<B>,
    mut concatenated: Option<SparseTensor<B>>,
) -> Result<SparseTensor<B>> {
    blocks.iter().try_fold(x, |x, block| run_block(block, x, concatenated.take()))
}

fn run_block<B: Backend>(
    block: &Block<Convolution<B>>,
    mut x: SparseTensor<B>,
    mut concatenated: Option<SparseTensor<B>>,
) -> Result<SparseTensor<B>> {
    let residual = match (&block.shortcut, &concatenated) {
        (Some(layer), _) => {
            x.convolve_fused(layer, Fusion::default().concatenating(&concatenated))?
        }
        (None, Some(more)) => SparseTensor::concatenate(&[&x, more])?,
        (None, None) => x.clone(),
    };
    for layer in &block.inner {
        x = x.convolve_fused(layer, Fusion::default().concatenating(&concatenated.take()))?;
    }
    x.convolve_fused(&block.last, Fusion::default().concatenating(&concatenated).adding(&residual))
}

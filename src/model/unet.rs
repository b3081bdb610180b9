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

    /// Runs the network. Returns each voxel's logits, on the same map as `voxels`.
    pub fn forward(&self, voxels: &SparseTensor<B>) -> Result<SparseTensor<B>> {
        self.forward_observed(voxels, |_| ())
    }

    /// Like [`forward`](Self::forward), but also calls `observe` with the output of the stem, and
    /// then with the output of each encoder and decoder stage.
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

    /// Runs every layer except the classifier, and returns the classifier's input.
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
            // Assigning to `x` here frees the coarser tensor before the blocks allocate their
            // memory.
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

    /// Builds the maps that `forward` needs in advance, so that they can be timed separately from
    /// the layers. Returns the key of each level, finest first.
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

/// Runs a stage's blocks. The first block reads the channels of `x`, followed by those of
/// `concatenated`.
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

use super::{
    Backend, Error, Kernel, MapKey, Result, SparseTensor,
    backend::{ConvolutionJob, HostWeights},
    error::{check_length, check_width},
    tensor::check_channels,
};

/// A convolution layer, with its weights packed for one back end.
pub struct Convolution<B: Backend> {
    backend: B,
    kernel: Kernel,
    weights: B::Weights,
    inputs: usize,
    outputs: usize,
    relu: bool,
}

impl<B: Backend> Convolution<B> {
    /// `weights` is \[offset, input channel, output channel\], as in MinkowskiEngine.
    pub fn new(
        backend: &B,
        kernel: Kernel,
        [inputs, outputs]: [usize; 2],
        weights: &[f32],
        bias: Option<&[f32]>,
    ) -> Result<Self> {
        [inputs, outputs].into_iter().try_for_each(check_channels)?;
        check_length("weights", kernel.offsets().len() * inputs * outputs, weights.len())?;
        let zeros = vec![0.0; outputs];
        let bias = bias.unwrap_or(&zeros);
        check_length("bias", outputs, bias.len())?;
        let weights =
            backend.upload_weights(HostWeights { inputs, outputs, values: weights, bias })?;
        Ok(Self { backend: backend.clone(), kernel, weights, inputs, outputs, relu: false })
    }

    /// Ends the layer with a ReLU, after the bias and any residual, at no cost.
    pub fn with_relu(self) -> Self {
        Self { relu: true, ..self }
    }

    /// Its kernel.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }
}

/// Tensors that a convolution takes in on its way, which saves a pass over memory for each.
pub struct Fusion<'a, B: Backend> {
    concatenated: Option<&'a SparseTensor<B>>,
    residual: Option<&'a SparseTensor<B>>,
    skip: Option<&'a SparseTensor<B>>,
}

impl<B: Backend> Default for Fusion<'_, B> {
    fn default() -> Self {
        Self { concatenated: None, residual: None, skip: None }
    }
}

impl<'a, B: Backend> Fusion<'a, B> {
    /// Reads `tensor`, which lies on the input's map, as further input channels.
    pub fn concatenating(self, tensor: impl Into<Option<&'a SparseTensor<B>>>) -> Self {
        Self { concatenated: tensor.into(), ..self }
    }

    /// Adds `tensor`, which lies on the output's map, before the ReLU.
    pub fn adding(self, tensor: impl Into<Option<&'a SparseTensor<B>>>) -> Self {
        Self { residual: tensor.into(), ..self }
    }
}

impl<B: Backend> SparseTensor<B> {
    /// `out[u] = sum of in[u + offset] * weights[offset]`, on this tensor's map made coarser by the
    /// kernel's stride. At stride 1 that is a submanifold convolution.
    pub fn convolve(&self, layer: &Convolution<B>) -> Result<Self> {
        self.convolve_fused(layer, Fusion::default())
    }

    /// [`convolve`](Self::convolve), with a concatenation before it or a residual after it.
    pub fn convolve_fused(&self, layer: &Convolution<B>, fusion: Fusion<B>) -> Result<Self> {
        let target = self.manager.stride(self.key, layer.kernel.stride())?;
        let map = self.manager.forward_map("convolve", self.key, target, &layer.kernel)?;
        self.apply("convolve", layer, &map, target, fusion)
    }

    /// [`convolve`](Self::convolve), at the cells of `target`.
    pub fn convolve_onto(&self, layer: &Convolution<B>, target: MapKey) -> Result<Self> {
        let map = self.manager.forward_map("convolve_onto", self.key, target, &layer.kernel)?;
        self.apply("convolve_onto", layer, &map, target, Fusion::default())
    }

    /// `out[v + offset] += in[v] * weights[offset]`, at the cells of the finer map `target`.
    pub fn convolve_transposed(&self, layer: &Convolution<B>, target: MapKey) -> Result<Self> {
        let map =
            self.manager.transposed_map("convolve_transposed", self.key, target, &layer.kernel)?;
        self.apply("convolve_transposed", layer, &map, target, Fusion::default())
    }

    /// [`convolve_transposed`](Self::convolve_transposed) onto the map of `skip`, plus `skip`.
    pub(crate) fn convolve_transposed_plus(
        &self,
        layer: &Convolution<B>,
        skip: &Self,
    ) -> Result<Self> {
        const OPERATION: &str = "convolve_transposed";
        let map = self.manager.transposed_map(OPERATION, self.key, skip.key, &layer.kernel)?;
        self.apply(
            OPERATION,
            layer,
            &map,
            skip.key,
            Fusion { skip: Some(skip), ..Fusion::default() },
        )
    }

    /// [`convolve_transposed`](Self::convolve_transposed), onto every cell that the kernel reaches.
    pub fn convolve_generative(&self, layer: &Convolution<B>) -> Result<Self> {
        self.convolve_transposed(layer, self.manager.generate(self.key, &layer.kernel)?)
    }

    /// Gives `run` the convolution of a layer of stride 1 that fits, for a back end to fuse.
    pub(crate) fn defer<T>(
        &self,
        layer: &Convolution<B>,
        run: impl FnOnce(ConvolutionJob<B>) -> Result<T>,
    ) -> Result<T> {
        check_width("classify", layer.inputs, self.width)?;
        let map = &*self.manager.forward_map("classify", self.key, self.key, &layer.kernel)?;
        let input = &*self.features;
        let weights = &layer.weights;
        run(ConvolutionJob {
            input,
            concatenated: None,
            weights,
            map,
            residual: None,
            skip: None,
            relu: false,
        })
    }

    fn apply(
        &self,
        operation: &'static str,
        layer: &Convolution<B>,
        map: &B::KernelMap,
        target: MapKey,
        fusion: Fusion<B>,
    ) -> Result<Self> {
        if !layer.backend.is_same(self.backend()) {
            return Err(Error::DifferentBackends);
        }
        let Fusion { concatenated, residual, skip } = fusion;
        if let Some(more) = concatenated {
            more.check_on(operation, self.key)?;
        }
        check_width(operation, layer.inputs, self.width + concatenated.map_or(0, Self::width))?;
        for added in residual.into_iter().chain(skip) {
            added.check_on(operation, target)?;
            check_width(operation, layer.outputs, added.width)?;
        }
        let features = self.backend().convolve(ConvolutionJob {
            input: &*self.features,
            concatenated: concatenated.map(|tensor| &*tensor.features),
            weights: &layer.weights,
            map,
            residual: residual.map(|tensor| &*tensor.features),
            skip: skip.map(|tensor| &*tensor.features),
            relu: layer.relu,
        })?;
        Ok(self.derived(target, features, layer.outputs))
    }
}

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
    /// Creates a layer with the given numbers of input and output channels. `weights` has the
    /// layout \[offset, input channel, output channel\], as in MinkowskiEngine. `bias` has one
    /// value for each output channel.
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

    /// Adds a ReLU after the bias and any residual. It needs no extra pass over the features.
    pub fn with_relu(self) -> Self {
        Self { relu: true, ..self }
    }

    /// The layer's kernel.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }
}

/// Extra tensors for a convolution to concatenate or add while it runs. Each saves one pass over
/// memory, compared with a separate operation.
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
    /// Appends the channels of `tensor` to the input. `tensor` must be on the input's map.
    pub fn concatenating(self, tensor: impl Into<Option<&'a SparseTensor<B>>>) -> Self {
        Self { concatenated: tensor.into(), ..self }
    }

    /// Adds `tensor` to the output, before the ReLU. `tensor` must be on the output's map.
    pub fn adding(self, tensor: impl Into<Option<&'a SparseTensor<B>>>) -> Self {
        Self { residual: tensor.into(), ..self }
    }
}

impl<B: Backend> SparseTensor<B> {
    /// Computes `out[u] = sum of in[u + offset] * weights[offset]`.
    ///
    /// The output's map is this tensor's map, made coarser by the kernel's stride. With stride 1
    /// the cells stay the same, which is known as a submanifold convolution.
    pub fn convolve(&self, layer: &Convolution<B>) -> Result<Self> {
        self.convolve_fused(layer, Fusion::default())
    }

    /// Like [`convolve`](Self::convolve), but with a concatenation before it, a residual after it,
    /// or both.
    pub fn convolve_fused(&self, layer: &Convolution<B>, fusion: Fusion<B>) -> Result<Self> {
        let target = self.manager.stride(self.key, layer.kernel.stride())?;
        let map = self.manager.forward_map("convolve", self.key, target, &layer.kernel)?;
        self.apply("convolve", layer, &map, target, fusion)
    }

    /// Like [`convolve`](Self::convolve), but computes the output at the cells of `target`.
    pub fn convolve_onto(&self, layer: &Convolution<B>, target: MapKey) -> Result<Self> {
        let map = self.manager.forward_map("convolve_onto", self.key, target, &layer.kernel)?;
        self.apply("convolve_onto", layer, &map, target, Fusion::default())
    }

    /// Computes `out[v + offset] += in[v] * weights[offset]`, at the cells of the finer map
    /// `target`.
    pub fn convolve_transposed(&self, layer: &Convolution<B>, target: MapKey) -> Result<Self> {
        let map =
            self.manager.transposed_map("convolve_transposed", self.key, target, &layer.kernel)?;
        self.apply("convolve_transposed", layer, &map, target, Fusion::default())
    }

    /// Runs [`convolve_transposed`](Self::convolve_transposed) onto the map of `skip`, and adds
    /// `skip` after the ReLU.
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

    /// Like [`convolve_transposed`](Self::convolve_transposed), but onto a new map that has every
    /// cell which the kernel reaches.
    pub fn convolve_generative(&self, layer: &Convolution<B>) -> Result<Self> {
        self.convolve_transposed(layer, self.manager.generate(self.key, &layer.kernel)?)
    }

    /// Prepares a convolution and passes it to `run`, so that a back end can fuse it with later
    /// work. `layer` must have stride 1 and belong to this tensor's back end.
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

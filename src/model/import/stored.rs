//! A checkpoint's tensors, in the layout that they have in the file.

use safetensors::Dtype;

use crate::model::file::floats;

pub struct Checkpoint<'a> {
    pub tensors: Vec<(String, StoredTensor<'a>)>,
    /// The text of mmdetection3d's configuration. It is empty for other frameworks.
    pub configuration: String,
}

/// A strided view into a storage. `values` checks that the view stays inside the storage.
pub struct StoredTensor<'a> {
    pub dtype: Dtype,
    pub storage: &'a [u8],
    pub start: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl StoredTensor<'_> {
    /// The tensor's values, with the last axis varying fastest. The caller should check the shape
    /// first.
    pub fn values(&self, name: &str) -> Result<Vec<f32>, String> {
        let size = self.dtype.bitsize().div_ceil(8);
        let count = self.shape.iter().fold(1usize, |count, &side| count.saturating_mul(side));
        let element = |mut index: usize| {
            let place = self.shape.iter().zip(&self.strides).rev().try_fold(
                self.start,
                |place, (side, stride)| {
                    let step = index % side;
                    index /= side;
                    place.checked_add(stride.checked_mul(step)?)
                },
            )?;
            self.storage.chunks_exact(size).nth(place)
        };
        let outside = || {
            format!(
                "tensor {name:?} lies outside its storage, so the checkpoint is damaged; download \
                 it again"
            )
        };
        if count.saturating_mul(size) > self.storage.len() || self.strides.len() != self.shape.len()
        {
            return Err(outside());
        }
        let mut bytes = Vec::with_capacity(count * size);
        for index in 0..count {
            bytes.extend_from_slice(element(index).ok_or_else(outside)?);
        }
        floats(name, self.dtype, &bytes)
    }
}

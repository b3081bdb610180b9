//! A checkpoint's tensors, as they lie in its file.

use safetensors::Dtype;

use crate::model::file::floats;

pub struct Checkpoint<'a> {
    pub tensors: Vec<(String, StoredTensor<'a>)>,
    /// mmdetection3d's, as text; otherwise empty.
    pub configuration: String,
}

/// A view into a storage, not yet checked against it.
pub struct StoredTensor<'a> {
    pub dtype: Dtype,
    pub storage: &'a [u8],
    pub start: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl StoredTensor<'_> {
    /// With the last axis running fastest. The caller has checked the shape.
    pub fn values(&self, name: &str) -> Result<Vec<f32>, String> {
        let size = self.dtype.bitsize().div_ceil(8);
        let count = self.shape.iter().product::<usize>();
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
        if count * size > self.storage.len() || self.strides.len() != self.shape.len() {
            return Err(outside());
        }
        let mut bytes = Vec::with_capacity(count * size);
        for index in 0..count {
            bytes.extend_from_slice(element(index).ok_or_else(outside)?);
        }
        floats(name, self.dtype, &bytes)
    }
}

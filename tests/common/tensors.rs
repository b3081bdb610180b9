//! A safetensors file in memory, to read or to alter.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use safetensors::{Dtype, SafeTensors, tensor::TensorView};

#[derive(Clone)]
pub struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Tensor {
    pub fn new(shape: &[usize], values: &[f32]) -> Self {
        Self { dtype: Dtype::F32, shape: shape.into(), bytes: bytemuck::cast_slice(values).into() }
    }
}

#[derive(Clone, Default)]
pub struct TensorFile {
    pub metadata: HashMap<String, String>,
    pub tensors: BTreeMap<String, Tensor>,
}

impl TensorFile {
    pub fn read(path: impl AsRef<Path>) -> Self {
        let bytes = fs::read(path).unwrap();
        let owned = |(name, view): (String, TensorView)| {
            (
                name,
                Tensor {
                    dtype: view.dtype(),
                    shape: view.shape().into(),
                    bytes: view.data().into(),
                },
            )
        };
        Self {
            metadata: SafeTensors::read_metadata(&bytes)
                .unwrap()
                .1
                .metadata()
                .clone()
                .unwrap_or_default(),
            tensors: SafeTensors::deserialize(&bytes)
                .unwrap()
                .tensors()
                .into_iter()
                .map(owned)
                .collect(),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let views = self.tensors.iter().map(|(name, tensor)| {
            (name, TensorView::new(tensor.dtype, tensor.shape.clone(), &tensor.bytes).unwrap())
        });
        safetensors::serialize(views, Some(self.metadata.clone())).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    #[track_caller]
    pub fn get<T: bytemuck::Pod>(&self, name: &str) -> Vec<T> {
        bytemuck::pod_collect_to_vec(
            &self.tensors.get(name).unwrap_or_else(|| panic!("no tensor {name}")).bytes,
        )
    }

    pub fn width(&self, name: &str) -> usize {
        *self.tensors[name].shape.last().unwrap()
    }
}

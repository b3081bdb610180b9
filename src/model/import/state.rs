//! Reads a state dict layer by layer.
//!
//! The framework and the layers' output widths are each inferred from several tensors. If one
//! tensor is missing or has the wrong shape, the error can therefore name that tensor.

use std::collections::BTreeMap;

use super::{
    NORM_PARTS,
    framework::{Framework, STAGES},
    stored::StoredTensor,
};
use crate::model::{
    MAX_BYTES,
    architecture::{Half, Place},
};

const MAX_BLOCKS: usize = 64;
const POINT_BRANCH: &str = "point_transforms.";

pub struct State<'a> {
    pub framework: Framework,
    /// The tensors that no layer has taken yet.
    tensors: BTreeMap<String, StoredTensor<'a>>,
    values_taken: usize,
}

impl<'a> State<'a> {
    pub fn new(stored: Vec<(String, StoredTensor<'a>)>) -> Result<Self, String> {
        // After training on several GPUs, every name has the prefix `module.`.
        let unwrapped = |(name, tensor): (String, _)| {
            (name.strip_prefix("module.").unwrap_or(&name).to_owned(), tensor)
        };
        let tensors: BTreeMap<_, _> = stored.into_iter().map(unwrapped).collect();
        let matches = |framework: Framework| {
            let places = [Half::Encoder, Half::Decoder].into_iter().flat_map(|half| {
                (0..STAGES).flat_map(move |stage| {
                    [
                        Place::Resample { half, stage },
                        Place::Conv { half, stage, block: 0, conv: 1 },
                    ]
                })
            });
            places
                .flat_map(|place| tensor_names(framework, place))
                .filter(|name| tensors.contains_key(name))
                .count()
        };
        let best = Framework::ALL
            .into_iter()
            .filter(|&framework| matches(framework) > 0)
            .max_by_key(|&framework| matches(framework));
        let Some(framework) = best else {
            let examples: Vec<_> = tensors.keys().take(3).collect();
            return Err(format!(
                "the checkpoint holds no MinkUNet of mmdetection3d, SPVNAS or Pointcept, and \
                 sparseg can import only those; its tensors have names like {examples:?}"
            ));
        };
        Ok(Self { framework, tensors, values_taken: 0 })
    }

    pub fn blocks(&self, half: Half, stage: usize) -> usize {
        let names = |block| {
            (0..2).flat_map(move |conv| {
                tensor_names(self.framework, Place::Conv { half, stage, block, conv })
            })
        };
        (0..MAX_BLOCKS)
            .rfind(|&block| names(block).any(|name| self.tensors.contains_key(&name)))
            .map_or(1, |last| last + 1)
    }

    pub fn outputs(&self, place: Place) -> Result<usize, String> {
        self.length(&tensor_names(self.framework, place)[1..])
    }

    pub fn inputs(&self, place: Place) -> Result<usize, String> {
        let (name, _) = self.framework.names(place);
        match self.get(&name)?.shape[..] {
            [_, inputs, _] | [.., inputs] => Ok(inputs),
            [] => Err(format!("tensor {name:?} is a single number, not a kernel")),
        }
    }

    /// The most common length among the vectors called `names`.
    pub fn length(&self, names: &[String]) -> Result<usize, String> {
        let lengths: Vec<_> =
            names.iter().filter_map(|name| self.tensors.get(name)?.shape.last().copied()).collect();
        let usual = lengths
            .iter()
            .max_by_key(|&length| lengths.iter().filter(|&other| other == length).count());
        usual.copied().ok_or_else(|| self.missing(&names[0]))
    }

    pub fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, String> {
        let tensor = self.tensors.remove(name).ok_or_else(|| self.missing(name))?;
        if tensor.shape != shape {
            return Err(format!(
                "tensor {name:?} has shape {:?}, where the rest of the network needs {shape:?}",
                tensor.shape
            ));
        }
        // The file's size does not limit this total, because many tensors may share one storage.
        self.values_taken += shape.iter().product::<usize>();
        if (self.values_taken * size_of::<f32>()) as u64 > MAX_BYTES {
            return Err("the checkpoint's weights are past the limit of 4 GiB for a model; \
                        import a smaller network"
                .into());
        }
        tensor.values(name)
    }

    pub fn check_nothing_is_left(&self) -> Result<(), String> {
        self.check_point_branch_is_unused()?;
        let is_unused =
            |name: &str| name.ends_with(".num_batches_tracked") || name.starts_with(POINT_BRANCH);
        match self.tensors.keys().find(|name| !is_unused(name)) {
            Some(spare) => Err(format!(
                "tensor {spare:?} is not part of a MinkUNet ({}), so the checkpoint holds a \
                 network that sparseg cannot import",
                self.framework
            )),
            None => Ok(()),
        }
    }

    /// SPVNAS's MinkUNet has the same point branch as SPVCNN, but never runs it. The running means
    /// of that branch's batch norms are therefore still zero.
    fn check_point_branch_is_unused(&self) -> Result<(), String> {
        for (name, tensor) in &self.tensors {
            let is_mean = name.starts_with(POINT_BRANCH) && name.ends_with(".running_mean");
            if is_mean && tensor.values(name)?.iter().any(|mean| *mean != 0.0) {
                return Err(format!(
                    "this is an SPVCNN: tensor {name:?} shows a trained point branch, which \
                     sparseg cannot run; import a MinkUNet"
                ));
            }
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Result<&StoredTensor<'a>, String> {
        self.tensors.get(name).ok_or_else(|| self.missing(name))
    }

    fn missing(&self, name: &str) -> String {
        format!("tensor {name:?} is missing, but a MinkUNet ({}) needs it", self.framework)
    }
}

/// The names of a layer's tensors: first the kernel, and then the parts of the batch norm.
fn tensor_names(framework: Framework, place: Place) -> Vec<String> {
    let (kernel, norm) = framework.names(place);
    [kernel].into_iter().chain(NORM_PARTS.map(|part| format!("{norm}.{part}"))).collect()
}

//! Detects a checkpoint's file format, and finds its tensors.

use safetensors::SafeTensors;

use super::{
    stored::{Checkpoint, StoredTensor},
    torch,
};
use crate::model::file::is_model;

const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

pub fn read(bytes: &[u8]) -> Result<Checkpoint<'_>, String> {
    let opening = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]).to_lowercase();
    let opening =
        opening.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
    let damaged =
        |why: String| format!("the checkpoint is cut short or damaged ({why}); download it again");
    if bytes.starts_with(b"PK") {
        if torch::is_compressed_zip(bytes) {
            return Err("this is a compressed archive, not the checkpoint itself; unpack it".into());
        }
        torch::read_zip(bytes).map_err(damaged)
    } else if bytes.starts_with(b"\x80")
        && bytes.windows(LEGACY_MAGIC.len()).take(12).any(|window| window == LEGACY_MAGIC)
    {
        torch::read_legacy(bytes).map_err(damaged)
    } else if bytes.get(7..9) == Some(b"\0{") {
        if is_model(bytes) {
            return Err("this is a sparseg model already; set the parameter `model` to it".into());
        }
        read_safetensors(bytes).map_err(damaged)
    } else if opening.starts_with("version https://git-lfs") {
        Err("this is a Git LFS pointer, not the checkpoint itself; run `git lfs pull`".into())
    } else if opening.starts_with('<') {
        Err("this is an HTML or XML page, not a checkpoint, so the download probably failed; \
             check the link and download it again"
            .into())
    } else if bytes.is_empty() {
        Err("the file is empty; download it again".into())
    } else {
        Err("this file is neither from torch.save nor in the safetensors format; save the \
             network's state dict in one of those formats"
            .into())
    }
}

fn read_safetensors(bytes: &[u8]) -> Result<Checkpoint<'_>, String> {
    let mut tensors = Vec::new();
    for (name, view) in
        SafeTensors::deserialize(bytes).map_err(|error| error.to_string())?.tensors()
    {
        let shape = view.shape().to_vec();
        let strides = (1..=shape.len())
            .map(|axis| shape[axis..].iter().fold(1, |step, &side| side.saturating_mul(step)))
            .collect();
        tensors.push((
            name,
            StoredTensor { dtype: view.dtype(), storage: view.data(), start: 0, shape, strides },
        ));
    }
    Ok(Checkpoint { tensors, configuration: String::new() })
}

//! Reads the two formats of `torch.save`: a zip archive, and the sequence of pickles that PyTorch
//! wrote before version 1.6.

use std::{collections::HashMap, io::Cursor};

use safetensors::Dtype;
use zip::{CompressionMethod, ZipArchive};

use super::{
    pickle::{Id, Pickle, Value, number, take},
    stored::{Checkpoint, StoredTensor},
};

type Storages<'a> = HashMap<String, &'a [u8]>;

/// The keys under which training scripts store the weights, if the file is not a bare state dict.
const WEIGHTS_KEYS: [&str; 3] = ["state_dict", "model", "model_state_dict"];
const MAX_AXES: usize = 8;

/// Whether this is a compressed zip archive. `torch.save` never compresses, so it is a wrapper that
/// someone has put around the checkpoint.
pub fn is_compressed_zip(bytes: &[u8]) -> bool {
    let Ok(mut archive) = ZipArchive::new(Cursor::new(bytes)) else { return false };
    (0..archive.len()).any(|index| {
        let entry = archive.by_index_raw(index);
        entry.is_ok_and(|entry| entry.compression() != CompressionMethod::STORE)
    })
}

pub fn read_zip(bytes: &[u8]) -> Result<Checkpoint<'_>, String> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| error.to_string())?;
    let mut pickle = None;
    let mut storages = Storages::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|error| error.to_string())?;
        let name = entry.name().map_err(|error| error.to_string())?;
        let data = entry
            .data_start()
            .and_then(|start| bytes.get(start as usize..)?.get(..entry.size() as usize));
        // A checksum of 0 is accepted, because torch.save has an option to skip checksums.
        let data = data.filter(|data| [0, crc32fast::hash(data)].contains(&entry.crc32()));
        let data = data.ok_or_else(|| format!("its entry {name:?} fails its checksum"))?;
        // The top folder is ignored, because its name is the name that the file was first saved
        // under.
        match name.split('/').collect::<Vec<_>>()[..] {
            [_, "data.pkl"] => pickle = Some(Pickle::read(&mut &*data)?),
            [_, "data", key] => drop(storages.insert(key.into(), data)),
            _ => {}
        }
    }
    checkpoint(&pickle.ok_or("the archive has no data.pkl")?, &storages)
}

pub fn read_legacy(mut bytes: &[u8]) -> Result<Checkpoint<'_>, String> {
    for _magic_version_and_system in 0..3 {
        Pickle::read(&mut bytes)?;
    }
    let pickle = Pickle::read(&mut bytes)?;
    let keys = Pickle::read(&mut bytes)?;
    let dtypes: HashMap<_, _> = pickle.ids().filter_map(|id| storage(&pickle, id)).collect();
    let mut storages = Storages::new();
    for &key in keys.items(keys.root) {
        let (key, dtype) = keys
            .text(key)
            .and_then(|key| dtypes.get_key_value(key))
            .ok_or("it has a storage of an unknown type")?;
        let count = number(&mut bytes, 8)?;
        storages
            .insert((*key).into(), take(&mut bytes, count.saturating_mul(dtype.bitsize() / 8))?);
    }
    checkpoint(&pickle, &storages)
}

fn checkpoint<'a>(pickle: &Pickle, storages: &Storages<'a>) -> Result<Checkpoint<'a>, String> {
    let weights =
        WEIGHTS_KEYS.iter().find_map(|key| pickle.entry(pickle.root, key)).unwrap_or(pickle.root);
    let mut tensors = Vec::new();
    for (name, value) in pickle.entries(weights) {
        // `state_dict(keep_vars=True)` wraps each tensor in a parameter.
        let value = pickle
            .call("torch._utils._rebuild_parameter", value)
            .and_then(<[Id]>::first)
            .map_or(value, |&inner| inner);
        if let Some(arguments) = pickle.call("torch._utils._rebuild_tensor_v2", value) {
            tensors.push((
                name.into(),
                tensor(pickle, arguments, storages)
                    .ok_or_else(|| format!("tensor {name:?} has no storage"))?,
            ));
        }
    }
    let configuration =
        pickle.entry(pickle.root, "meta").and_then(|meta| pickle.text(pickle.entry(meta, "cfg")?));
    Ok(Checkpoint { tensors, configuration: configuration.unwrap_or_default().into() })
}

fn tensor<'a>(
    pickle: &Pickle,
    arguments: &[Id],
    storages: &Storages<'a>,
) -> Option<StoredTensor<'a>> {
    let &[stored, start, shape, strides, ..] = arguments else { return None };
    let (key, dtype) = storage(pickle, stored)?;
    let counts = |list| {
        pickle
            .items(list)
            .iter()
            .take(MAX_AXES)
            .map(|&item| pickle.count(item))
            .collect::<Option<_>>()
    };
    Some(StoredTensor {
        dtype,
        storage: storages.get(key)?,
        start: pickle.count(start)?,
        shape: counts(shape)?,
        strides: counts(strides)?,
    })
}

/// The key and the element type of the storage that `id` refers to.
fn storage<'a>(pickle: &Pickle<'a>, id: Id) -> Option<(&'a str, Dtype)> {
    let &Value::Persistent(description) = pickle.value(id) else { return None };
    let &[_, kind, key, ..] = pickle.items(description) else { return None };
    let dtype = match pickle.value(kind) {
        Value::Global(_, "FloatStorage") => Dtype::F32,
        Value::Global(_, "HalfStorage") => Dtype::F16,
        Value::Global(_, "BFloat16Storage") => Dtype::BF16,
        Value::Global(_, "DoubleStorage") => Dtype::F64,
        Value::Global(_, "LongStorage") => Dtype::I64,
        Value::Global(_, "IntStorage") => Dtype::I32,
        Value::Global(_, "ShortStorage") => Dtype::I16,
        Value::Global(_, "ByteStorage" | "CharStorage" | "BoolStorage") => Dtype::U8,
        _ => return None,
    };
    Some((pickle.text(key)?, dtype))
}

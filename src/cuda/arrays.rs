//! Keys, groups, kernel maps and features on the device. As an [`Argument`], each becomes the
//! struct of the same name in `kernels/`, except that `Features` becomes `Matrix`.

use std::sync::{Arc, OnceLock};

use half::f16;

use super::{
    buffer::Buffer,
    device::Device,
    launch::{Argument, Nullable, Word, members},
};
use crate::sparse::{
    Error, Pair, Result,
    coordinate::{Key, check_rows},
};

/// Rows of features are padded with zeros to a multiple of this many channels, which is the size of
/// a tensor-core tile.
pub const CHANNEL_BLOCK: usize = 16;

pub fn pitch(width: usize) -> usize {
    width.next_multiple_of(CHANNEL_BLOCK)
}

/// A number of rows that is stored on the device, as a `Count` of `kernels/keys.cuh`, and the most
/// rows that there is room for.
#[derive(Clone)]
pub struct Rows {
    pub count: Buffer<u32>,
    pub capacity: usize,
}

impl Rows {
    /// Allocates a count that a kernel will set.
    pub fn up_to(device: &Device, capacity: usize) -> Result<Self> {
        check_rows(capacity)?;
        Ok(Self { count: device.buffer(2)?, capacity })
    }

    pub fn download(&self) -> Result<usize> {
        Ok(self.count.download(1)?[0] as usize)
    }
}

pub struct Keys {
    pub keys: Buffer<Key>,
    pub rows: Rows,
    /// Present only in a map that was made by doubling another map's stride.
    pub links: Option<ParentLinks>,
}

pub struct ParentLinks {
    pub children: Buffer<Key>,
    pub child_stride: [u32; 3],
    /// Eight entries for each parent, one for each possible child.
    pub children_of: Buffer<i32>,
    pub parent_of: Buffer<i32>,
}

impl Keys {
    pub fn unwritten(device: &Device, rows: Rows) -> Result<Self> {
        Ok(Self { keys: device.buffer(rows.capacity)?, rows, links: None })
    }

    pub fn upload(device: &Device, keys: &[Key]) -> Result<Self> {
        let rows = Rows { count: device.upload(&[keys.len() as u32; 2])?, capacity: keys.len() };
        Ok(Self { keys: device.upload(keys)?, rows, links: None })
    }

    pub fn is(&self, keys: &Buffer<Key>) -> bool {
        Arc::ptr_eq(&self.keys.block, &keys.block)
    }
}

pub struct Groups {
    pub members: Buffer<u32>,
    pub starts: Buffer<u32>,
    pub group_of_row: Buffer<u32>,
    pub groups: Rows,
}

pub struct KernelMap {
    /// The input row for each output and offset, or a negative number if there is none. It is
    /// `None` for the identity map, where output row n reads only input row n.
    pub inputs: Option<Buffer<i32>>,
    /// The order in which a convolution visits the outputs. Pooling does not need it, so it may be
    /// computed only when a convolution first does.
    pub order: OnceLock<Buffer<u32>>,
    pub offsets: usize,
    pub outputs: Rows,
}

impl KernelMap {
    pub fn download(&self) -> Result<Vec<Pair>> {
        let len = self.outputs.download()? * self.offsets;
        let inputs = match &self.inputs {
            Some(inputs) => inputs.download(len)?,
            None => (0..len as i32).collect(),
        };
        let pair = |(index, input): (usize, i32)| {
            Some(Pair {
                offset: index % self.offsets,
                output: index / self.offsets,
                input: input.try_into().ok()?,
            })
        };
        Ok(inputs.into_iter().enumerate().filter_map(pair).collect())
    }
}

pub struct Features {
    /// The bytes of f16 values if `is_half` is set, and otherwise of f32 values.
    pub values: Buffer<u8>,
    pub rows: Rows,
    pub width: usize,
    pub is_half: bool,
}

impl Features {
    pub fn unwritten(device: &Device, rows: &Rows, width: usize, is_half: bool) -> Result<Self> {
        let bytes = if is_half { size_of::<f16>() } else { size_of::<f32>() };
        let values = device.buffer(rows.capacity * pitch(width) * bytes)?;
        Ok(Self { values, rows: rows.clone(), width, is_half })
    }

    pub fn download(&self) -> Result<Vec<f32>> {
        let len = self.rows.download()? * pitch(self.width);
        let padded = match self.is_half {
            true => self.values.view::<f16>(0).download(len)?.into_iter().map(f32::from).collect(),
            false => self.values.view::<f32>(0).download(len)?,
        };
        let values: Vec<_> =
            padded.chunks(pitch(self.width)).flat_map(|row| &row[..self.width]).copied().collect();
        if self.is_half && values.iter().any(|value| value.is_nan()) {
            Err(Error::Overflow)
        } else {
            Ok(values)
        }
    }
}

/// Uploads rows of `width` values, padded to their pitch.
pub fn upload_rows(
    device: &Device,
    values: &[f32],
    width: usize,
    is_half: bool,
) -> Result<Buffer<u8>> {
    let mut padded = vec![0.0; values.len() / width * pitch(width)];
    for (to, row) in padded.chunks_mut(pitch(width)).zip(values.chunks(width)) {
        to[..width].copy_from_slice(row);
    }
    if !is_half {
        return device.upload(bytemuck::cast_slice(&padded));
    }
    let halves: Vec<_> = padded.into_iter().map(f16::from_f32).collect();
    if halves.iter().all(|half| half.is_finite()) {
        device.upload(bytemuck::cast_slice(&halves))
    } else {
        Err(Error::Overflow)
    }
}

impl Argument for Rows {
    fn words(&self) -> Vec<Word> {
        self.count.words()
    }
}

impl Argument for Keys {
    fn words(&self) -> Vec<Word> {
        members(&[&self.keys, &self.rows])
    }
}

impl Argument for Groups {
    fn words(&self) -> Vec<Word> {
        members(&[&self.members, &self.starts, &self.group_of_row])
    }
}

impl Argument for KernelMap {
    fn words(&self) -> Vec<Word> {
        members(&[
            &Nullable(self.inputs.as_ref()),
            &Nullable(self.order.get()),
            &(self.offsets as u64),
        ])
    }
}

impl Argument for Features {
    /// A kernel writes the values, but only reads the number of rows.
    fn written_words(&self) -> Vec<Word> {
        self.values.written_words().into_iter().chain(self.words().into_iter().skip(1)).collect()
    }

    fn words(&self) -> Vec<Word> {
        members(&[&self.values, &self.rows, &[self.width as u32, self.is_half.into()]])
    }
}

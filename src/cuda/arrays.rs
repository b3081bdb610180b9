//! Keys, groups, kernel maps and features on the device. As an [`Argument`], each is the struct
//! of the same name (for features, `Matrix`) in `kernels/`.

use std::sync::Arc;

use half::f16;

use super::device::{Argument, Buffer, Device};
use crate::sparse::{
    Error, Pair, Result,
    coordinate::{Key, check_rows},
};

/// Rows of features are padded with zeros to whole tensor-core tiles.
pub const CHANNEL_BLOCK: usize = 16;

pub fn pitch(width: usize) -> usize {
    width.next_multiple_of(CHANNEL_BLOCK)
}

/// A count on the device, and the most that it can be.
#[derive(Clone)]
pub struct Rows {
    pub count: Arc<Buffer>,
    pub capacity: usize,
}

impl Rows {
    /// For a kernel to set.
    pub fn up_to(device: &Arc<Device>, capacity: usize) -> Result<Self> {
        check_rows(capacity)?;
        Ok(Self { count: Arc::new(device.buffer::<u32>(1)?), capacity })
    }

    pub fn download(&self) -> Result<usize> {
        Ok(self.count.download::<u32>(1)?[0] as usize)
    }
}

pub struct Keys {
    pub keys: Buffer,
    pub rows: Rows,
}

impl Keys {
    pub fn unwritten(device: &Arc<Device>, rows: Rows) -> Result<Self> {
        Ok(Self { keys: device.buffer::<Key>(rows.capacity)?, rows })
    }

    pub fn upload(device: &Arc<Device>, keys: &[Key]) -> Result<Self> {
        let count = Arc::new(device.upload(&[keys.len() as u32])?);
        Ok(Self { keys: device.upload(keys)?, rows: Rows { count, capacity: keys.len() } })
    }
}

pub struct Groups {
    pub members: Buffer,
    pub starts: Buffer,
    pub group_of_row: Buffer,
    pub groups: Rows,
}

pub struct KernelMap {
    pub inputs: Buffer,
    pub order: Buffer,
    pub offsets: usize,
    pub outputs: Rows,
}

impl KernelMap {
    pub fn download(&self) -> Result<Vec<Pair>> {
        let inputs = self.inputs.download::<i32>(self.outputs.download()? * self.offsets)?;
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
    pub values: Buffer,
    pub rows: Rows,
    pub width: usize,
    pub is_half: bool,
}

impl Features {
    pub fn unwritten(
        device: &Arc<Device>,
        rows: &Rows,
        width: usize,
        is_half: bool,
    ) -> Result<Self> {
        let len = rows.capacity * pitch(width);
        let values = if is_half { device.buffer::<f16>(len) } else { device.buffer::<f32>(len) }?;
        Ok(Self { values, rows: rows.clone(), width, is_half })
    }

    pub fn download(&self) -> Result<Vec<f32>> {
        let len = self.rows.download()? * pitch(self.width);
        let padded = match self.is_half {
            true => self.values.download::<f16>(len)?.into_iter().map(f32::from).collect(),
            false => self.values.download::<f32>(len)?,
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

/// Pads rows of `width` values to their pitch.
pub fn upload_rows(
    device: &Arc<Device>,
    values: &[f32],
    width: usize,
    is_half: bool,
) -> Result<Buffer> {
    let mut padded = vec![0.0; values.len() / width * pitch(width)];
    for (to, row) in padded.chunks_mut(pitch(width)).zip(values.chunks(width)) {
        to[..width].copy_from_slice(row);
    }
    if !is_half {
        return device.upload(&padded);
    }
    let halves: Vec<_> = padded.into_iter().map(f16::from_f32).collect();
    if halves.iter().all(|half| half.is_finite()) {
        device.upload(&halves)
    } else {
        Err(Error::Overflow)
    }
}

impl Argument for Buffer {
    fn words(&self) -> Vec<u64> {
        vec![self.address()]
    }
}

impl Argument for Rows {
    fn words(&self) -> Vec<u64> {
        self.count.words()
    }
}

impl Argument for Keys {
    fn words(&self) -> Vec<u64> {
        vec![self.keys.address(), self.rows.count.address()]
    }
}

impl Argument for Groups {
    fn words(&self) -> Vec<u64> {
        vec![self.members.address(), self.starts.address(), self.group_of_row.address()]
    }
}

impl Argument for KernelMap {
    fn words(&self) -> Vec<u64> {
        vec![self.inputs.address(), self.order.address(), self.offsets as u64]
    }
}

impl Argument for Features {
    fn words(&self) -> Vec<u64> {
        vec![
            self.values.address(),
            self.rows.count.address(),
            self.width as u64 | u64::from(self.is_half) << 32,
        ]
    }
}

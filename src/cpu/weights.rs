//! A layer's weights, packed into panels of output channels.

use std::{array, borrow::Cow, ops::Range};

use super::{
    InstructionSet, bf16,
    buffer::{CacheLine, zeroed_lines},
    features::{Features, pitch},
    int8,
    microkernel::{self, Format},
};
use crate::sparse::backend::HostWeights;

/// A layer with fewer input channels stays in fp32. Rounding would not make it faster, and such a
/// layer is usually the first, which reads coordinates and needs their precision.
pub const MIN_ROUNDED_INPUTS: usize = 16;
/// The channels in one cache line. Panels start at multiples of this, so they are aligned whenever
/// the row is.
const LINE_CHANNELS: usize = size_of::<CacheLine>() / size_of::<f32>();

pub struct Weights {
    /// The packing that works for any input, in fp32 or bf16.
    pub general: Packing,
    /// The int8 packing, for inputs that cannot be negative.
    bytes: Option<Packing>,
    pub bias: Vec<f32>,
    pub offsets: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub instructions: InstructionSet,
}

pub struct Packing {
    pub format: Format,
    pub panels: Vec<Panel>,
}

/// The weights of a range of output channels: \[offset, input lane, channel of the panel\].
pub struct Panel {
    pub channels: Range<usize>,
    pub values: Vec<CacheLine>,
    /// The value of one step, used only in int8. The layout is \[offset, channel of the panel\].
    pub scales: Vec<f32>,
}

impl Weights {
    pub fn pack(host: &HostWeights, instructions: InstructionSet, format: Format) -> Self {
        let HostWeights { inputs, outputs, values, bias } = *host;
        let format = if inputs >= MIN_ROUNDED_INPUTS { format } else { Format::Fp32 };
        let pack = |format| Packing::new(host, instructions, format);
        let is_int8 = matches!(format, Format::Int8(_));
        Self {
            general: pack(if is_int8 { Format::Fp32 } else { format }),
            bytes: is_int8.then(|| pack(format)),
            bias: padded(bias.into()),
            offsets: values.len() / outputs / inputs,
            inputs,
            outputs,
            instructions,
        }
    }

    pub fn packing_for(&self, inputs: &[&Features]) -> &Packing {
        let fits_bytes = inputs.iter().all(|input| input.is_non_negative);
        self.bytes.as_ref().filter(|_| fits_bytes).unwrap_or(&self.general)
    }
}

impl Packing {
    fn new(
        &HostWeights { inputs, outputs, values, .. }: &HostWeights,
        instructions: InstructionSet,
        format: Format,
    ) -> Self {
        let in_a_lane = format.channels_in_a_lane();
        let mut values = Cow::from(values);
        let mut scales = Vec::new();
        if let Format::Int8(_) = format {
            let matrices = values.to_mut().chunks_mut(inputs * outputs);
            scales.extend(matrices.map(|matrix| padded(int8::quantize_weights(matrix, outputs))));
        }
        let lane = |rows: &[f32], channel: usize| {
            let weight = |row: usize| rows.get(row * outputs + channel).copied().unwrap_or(0.0);
            match format {
                Format::Fp32 => weight(0),
                Format::Bf16 => bf16::pair(weight(0), weight(1)),
                Format::Int8(_) => int8::quad(array::from_fn(weight)),
            }
        };
        let pack_panel = |channels: Range<usize>| {
            let lanes = values.len() / outputs / inputs * inputs.div_ceil(in_a_lane);
            let mut lines = zeroed_lines(lanes * channels.len() * size_of::<f32>());
            let packed = bytemuck::cast_slice_mut::<_, f32>(&mut lines).chunks_mut(channels.len());
            let matrices = values.chunks(inputs * outputs);
            for (packed, rows) in
                packed.zip(matrices.flat_map(|all| all.chunks(in_a_lane * outputs)))
            {
                packed
                    .iter_mut()
                    .zip(channels.start..outputs)
                    .for_each(|(to, channel)| *to = lane(rows, channel));
            }
            let scales = scales.iter().flat_map(|of_offset| &of_offset[channels.clone()]);
            Panel { scales: scales.copied().collect(), channels, values: lines }
        };
        let blocks = outputs.div_ceil(LINE_CHANNELS);
        let count = pitch(outputs).div_ceil(microkernel::widest_panel(instructions));
        let edge = |panel: usize| (panel * blocks / count * LINE_CHANNELS).min(pitch(outputs));
        let panels = (0..count).map(|panel| pack_panel(edge(panel)..edge(panel + 1))).collect();
        Self { format, panels }
    }

    /// Whether the first of two concatenated inputs can have `width` channels. A lane must not hold
    /// channels of both inputs, and in int8 neither must a run of lanes.
    pub fn can_split_at(&self, width: usize) -> bool {
        width.is_multiple_of(match self.format {
            Format::Int8(_) => int8::CHANNELS_IN_A_RUN,
            format => format.channels_in_a_lane(),
        })
    }
}

fn padded(mut row: Vec<f32>) -> Vec<f32> {
    row.resize(pitch(row.len()), 0.0);
    row
}

//! The inner loop of a convolution. It computes one panel of output channels for one tile of rows,
//! with a block of sums held in registers.
//!
//! Input values are broadcast directly from their rows, without a gathered copy. They are
//! multiplied with weights that were packed when the model was loaded. The panel's sums are
//! contiguous, and stay in cache for the whole tile.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::float32x4_t;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m256, __m512};
use std::{array, mem::MaybeUninit};

#[cfg(target_arch = "aarch64")]
use super::dots::arm::NeonDots;
#[cfg(target_arch = "x86_64")]
use super::{bf16::Pairs, dots::x86::*};
use super::{
    dots::PortableDots,
    features::TILE_ROWS,
    int8::{self, DotProduct},
    kernel_map::Tile,
    merge::Link,
    prefetch::Prefetch,
    vector::{Both, InstructionSet, Portable, Vector},
};

/// The most links that one register block handles.
pub const MAX_ROWS: usize = 8;

/// The most output channels in a panel. With more, the registers would hold sums for too few rows.
pub fn widest_panel(instructions: InstructionSet) -> usize {
    if instructions == InstructionSet::Avx512 { 64 } else { 16 }
}

/// The number format in the lanes of the inputs and weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Fp32,
    Bf16,
    Int8(DotProduct),
}

impl Format {
    pub fn channels_in_a_lane(self) -> usize {
        match self {
            Self::Fp32 => 1,
            Self::Bf16 => 2,
            Self::Int8(_) => int8::CHANNELS_IN_A_LANE,
        }
    }
}

/// An input matrix, as rows of 32-bit lanes. In int8, the last lane of each padded row is its
/// scale.
#[derive(Clone, Copy, Default)]
pub struct Operand<'a> {
    pub values: &'a [f32],
    pub pitch: usize,
    pub width: usize,
}

pub struct Task<'a> {
    pub tile: &'a Tile,
    pub rows: usize,
    /// The inputs, whose channels are read as if they were concatenated.
    pub inputs: &'a [Operand<'a>],
    /// The layout is \[offset, input lane, channel of the panel\].
    pub weights: &'a [f32],
    /// The weights' scales, used only in int8. The layout is \[offset, channel of the panel\].
    pub scales: &'a [f32],
    /// The bias of each channel. Its length is also the panel's width.
    pub bias: &'a [f32],
    /// Like `skip` and `output`, this starts at the tile's first row and the panel's first channel.
    pub residual: Option<&'a [f32]>,
    pub skip: Option<&'a [f32]>,
    pub output: *mut f32,
    pub pitch: usize,
    pub relu: bool,
    /// The prefetch advances by one step for each block of links.
    pub prefetch: Prefetch,
}

/// # Safety
/// The processor must support `instructions` and `format`. The panel's width must be a multiple of
/// 8, and at most [`widest_panel`]. The tile's links must lie within the inputs and within `rows`.
/// Its offsets must lie within `weights` and `scales`. No other thread may use this tile and panel
/// of `output` during the call.
pub unsafe fn run(instructions: InstructionSet, format: Format, task: &Task) {
    // SAFETY: the caller guarantees the requirements above.
    unsafe {
        match (format, instructions) {
            #[cfg(target_arch = "x86_64")]
            (Format::Int8(DotProduct::Avx512Vnni), _) => int8_avx512_vnni(task),
            #[cfg(target_arch = "x86_64")]
            (Format::Int8(DotProduct::AvxVnni), _) => int8_avx_vnni(task),
            #[cfg(target_arch = "x86_64")]
            (Format::Int8(DotProduct::Avx512), _) => int8_avx512(task),
            #[cfg(target_arch = "x86_64")]
            (Format::Int8(DotProduct::Avx2), _) => int8_avx2(task),
            #[cfg(target_arch = "aarch64")]
            (Format::Int8(DotProduct::Neon), _) => int8_neon(task),
            (Format::Int8(_), _) => run_narrow::<Both<PortableDots>, 2, 1>(task),
            #[cfg(target_arch = "x86_64")]
            (Format::Bf16, _) => bf16_avx512(task),
            #[cfg(target_arch = "x86_64")]
            (_, InstructionSet::Avx512) => fp32_avx512(task),
            #[cfg(target_arch = "x86_64")]
            (_, InstructionSet::Avx2) => fp32_avx2(task),
            #[cfg(target_arch = "aarch64")]
            (_, InstructionSet::Neon) => run_narrow::<Both<float32x4_t>, 5, 2>(task),
            _ => run_narrow::<Both<Portable>, 2, 1>(task),
        }
    }
}

/// Compiles the same kernel once for each instruction set.
macro_rules! variants {
    ($($name:ident: $architecture:literal, $features:literal => $kernel:expr;)*) => {$(
        #[cfg(target_arch = $architecture)]
        #[target_feature(enable = $features)]
        unsafe fn $name(task: &Task) {
            // SAFETY: the caller meets the requirements of `run`.
            unsafe { $kernel(task) }
        }
    )*};
}

variants! {
    fp32_avx512: "x86_64", "avx512vl" => run_wide::<__m512, __m256>;
    fp32_avx2: "x86_64", "avx2,fma" => run_narrow::<__m256, 6, 3>;
    bf16_avx512: "x86_64", "avx512vl,avx512bf16" => run_wide::<Pairs<__m512>, Pairs<__m256>>;
    int8_avx512_vnni: "x86_64", "avx512vl,avx512vnni" => run_wide::<Vnni512, Vnni256>;
    int8_avx_vnni: "x86_64", "avx2,fma,avxvnni" => run_narrow::<AvxVnni, 6, 3>;
    int8_avx512: "x86_64", "avx512vl,avx512bw" => run_wide::<Dots512, Dots256>;
    int8_avx2: "x86_64", "avx2,fma" => run_narrow::<ShortDots256, 5, 2>;
    int8_neon: "aarch64", "dotprod" => run_narrow::<Both<NeonDots>, 5, 2>;
}

// The code below uses plain loops, because a closure would be compiled without the caller's
// instruction set.

/// The variant for AVX-512, which has 32 registers of 16 lanes. `V8` is a vector of 8 lanes.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn run_wide<V16: Vector, V8: Vector>(task: &Task) {
    // SAFETY: the caller meets the requirements of `run`.
    unsafe {
        match task.bias.len() {
            8 => run_tile::<V8, 8, 4>(task),
            16 => run_tile::<V16, 8, 4>(task),
            24 => run_tile::<Both<V16, V8>, 8, 4>(task),
            32 => run_tile::<Both<V16>, 8, 4>(task),
            40 => run_tile::<Both<Both<V16>, V8>, 8, 4>(task),
            48 => run_tile::<Both<Both<V16>, V16>, 8, 4>(task),
            56 => run_tile::<Both<Both<V16>, Both<V16, V8>>, 6, 3>(task),
            _ => run_tile::<Both<Both<V16>>, 6, 3>(task),
        }
    }
}

#[inline(always)]
unsafe fn run_narrow<V8: Vector, const ROWS: usize, const TAIL: usize>(task: &Task) {
    // SAFETY: the caller meets the requirements of `run`.
    unsafe {
        match task.bias.len() {
            8 => run_tile::<V8, 8, 4>(task),
            _ => run_tile::<Both<V8>, ROWS, TAIL>(task),
        }
    }
}

/// `V` has one lane for each channel of the panel.
#[inline(always)]
unsafe fn run_tile<V: Vector, const ROWS: usize, const TAIL: usize>(task: &Task) {
    let channels: usize = task.inputs.iter().map(|input| input.width).sum();
    let prefetch = &mut { task.prefetch };
    let mut sums = [MaybeUninit::<V>::uninit(); TILE_ROWS];
    // SAFETY: the caller meets the requirements of `run`.
    unsafe {
        let bias = V::load(task.bias.as_ptr());
        for (row, sums) in sums[..task.rows].iter_mut().enumerate() {
            sums.write(plus(bias, task.residual, row * task.pitch));
        }
        for (offset, links) in task.tile.offsets() {
            let mut product = Product::<V> {
                input: Operand::default(),
                weights: task.weights[offset * channels * V::LANES..].as_ptr(),
                weight_scales: task.scales.as_ptr().wrapping_add(offset * V::LANES),
                sums: sums.as_mut_ptr().cast(),
            };
            for &input in task.inputs {
                product.input = input;
                // The condition is a constant, so even an unoptimised build drops the unused branch
                // and its stack space.
                if V::HAS_SHORT_SUMS {
                    product.add_by_width::<ROWS, TAIL>(links, prefetch);
                } else {
                    product.add::<ROWS, TAIL>(links, prefetch);
                }
                product.weights = product.weights.add(input.width * V::LANES);
            }
        }
        for (row, sums) in sums[..task.rows].iter().enumerate() {
            let (sums, start) = (sums.assume_init(), row * task.pitch);
            plus(if task.relu { sums.relu() } else { sums }, task.skip, start)
                .store(task.output.add(start));
        }
    }
}

#[inline(always)]
unsafe fn plus<V: Vector>(sums: V, matrix: Option<&[f32]>, start: usize) -> V {
    match matrix {
        // SAFETY: the caller meets the requirements of `run`, and slicing checks the bounds.
        Some(values) => unsafe { sums.add(V::load(values[start..][..V::LANES].as_ptr())) },
        None => sums,
    }
}

/// Fills a block by repeating the last link. The repeat is not counted twice, because all of a
/// block's sums are loaded before any is stored.
#[inline(always)]
fn padded<const ROWS: usize>(links: &[Link]) -> [Link; ROWS] {
    array::from_fn(|row| links[row.min(links.len() - 1)])
}

/// The product of one input matrix and one offset's weights.
#[derive(Clone, Copy)]
struct Product<'a, V> {
    input: Operand<'a>,
    weights: *const f32,
    weight_scales: *const f32,
    /// One vector of sums for each row of the tile.
    sums: *mut V,
}

impl<V: Vector> Product<'_, V> {
    /// Sets the width and pitch to constants. This is valid only for an int8 input of an even
    /// `width`, whose rows have no padding.
    #[inline(always)]
    fn at_width(self, width: usize) -> Self {
        Self { input: Operand { width, pitch: width + 1, ..self.input }, ..self }
    }

    /// With 16-bit sums, the loop is faster if the compiler knows the width. The common widths
    /// therefore each get their own copy.
    #[inline(always)]
    unsafe fn add_by_width<const ROWS: usize, const TAIL: usize>(
        self,
        links: &[Link],
        prefetch: &mut Prefetch,
    ) {
        // SAFETY: the caller meets the requirements of `run`.
        unsafe {
            match self.input.width {
                4 => self.at_width(4).add::<ROWS, TAIL>(links, prefetch),
                6 => self.at_width(6).add::<ROWS, TAIL>(links, prefetch),
                8 => self.at_width(8).add::<ROWS, TAIL>(links, prefetch),
                12 => self.at_width(12).add::<ROWS, TAIL>(links, prefetch),
                16 => self.at_width(16).add::<ROWS, TAIL>(links, prefetch),
                _ => self.add::<ROWS, TAIL>(links, prefetch),
            }
        }
    }

    /// Processes the links in blocks of `ROWS`. A remainder of up to `TAIL` links uses a smaller
    /// block.
    #[inline(always)]
    unsafe fn add<const ROWS: usize, const TAIL: usize>(
        self,
        links: &[Link],
        prefetch: &mut Prefetch,
    ) {
        let (blocks, rest) = links.as_chunks::<ROWS>();
        let last = (rest.len() > TAIL).then(|| padded(rest));
        // SAFETY: the caller meets the requirements of `run`.
        unsafe {
            for block in blocks.iter().chain(&last) {
                accumulate::<V, ROWS>(self, block);
                prefetch.step();
            }
            if (1..=TAIL).contains(&rest.len()) {
                accumulate::<V, TAIL>(self, &padded(rest));
            }
        }
    }
}

/// For each link, multiplies the input row by the weights, and adds the result to the output row.
#[inline(always)]
unsafe fn accumulate<V: Vector, const ROWS: usize>(product: Product<V>, links: &[Link; ROWS]) {
    let Product { input, mut weights, weight_scales, sums: output } = product;
    // SAFETY: the caller meets the requirements of `run`.
    unsafe {
        let mut inputs = [input.values.as_ptr(); ROWS];
        let mut sums = [V::zeros(); ROWS];
        for row in 0..ROWS {
            inputs[row] = inputs[row].add(links[row].input as usize * input.pitch);
            if !V::HAS_INTEGER_SUMS {
                sums[row] = *output.add(links[row].output as usize);
            }
        }
        // This macro unrolls the loop, because the compiler does not do so for some widths.
        macro_rules! take_channels {
            ($($channel:literal)+) => {
                let mut run = if V::HAS_SHORT_SUMS { [V::zeros(); ROWS] } else { sums };
                $(
                    let products = V::load(weights.add($channel * V::LANES));
                    for row in 0..ROWS {
                        run[row] = run[row].add_product(*inputs[row].add($channel), products);
                    }
                )+
                let taken = [$($channel),+].len();
                weights = weights.add(taken * V::LANES);
                for row in 0..ROWS {
                    sums[row] = sums[row].carry(run[row]);
                }
                for pointer in &mut inputs {
                    let next = pointer.add(taken);
                    *pointer = if V::HAS_SHORT_SUMS { next } else { opaque(next) };
                }
            };
        }
        let unrolled = if V::HAS_INTEGER_SUMS { int8::LANES_IN_A_RUN } else { 8 };
        for _ in 0..input.width / unrolled {
            if V::HAS_INTEGER_SUMS {
                take_channels!(0 1 2 3);
            } else {
                take_channels!(0 1 2 3 4 5 6 7);
            }
        }
        for _ in 0..input.width % unrolled / 2 {
            take_channels!(0 1);
        }
        for _ in 0..input.width % 2 {
            take_channels!(0);
        }
        for row in 0..if V::HAS_INTEGER_SUMS { ROWS } else { 0 } {
            let scale = *inputs[row].add(input.pitch - 1 - input.width);
            let so_far = *output.add(links[row].output as usize);
            sums[row] = sums[row].scaled_onto(scale, V::load(weight_scales), so_far);
        }
        for row in 0..ROWS {
            *output.add(links[row].output as usize) = sums[row];
        }
    }
}

/// Hides a pointer's value from the compiler, so that it does not address all rows with one shared
/// index. On Intel cores, indexed addressing would split each multiply-add that reads memory into
/// two micro-operations.
#[inline(always)]
fn opaque(pointer: *const f32) -> *const f32 {
    #[cfg(target_arch = "x86_64")]
    let pointer = pointer.map_addr(|mut address| {
        // SAFETY: the assembly is only a comment, so it does nothing.
        unsafe { std::arch::asm!("/* {0} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags)) };
        address
    });
    pointer
}

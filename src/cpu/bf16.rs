//! Brain floating point, with which AVX-512 multiplies two channels in each 32-bit lane.
#![allow(unsafe_code)]

use half::bf16;
use rayon::prelude::*;

use super::{
    buffer::{Buffer, Memory},
    features::CHANNEL_BLOCK,
};
#[cfg(target_arch = "x86_64")]
pub use x86::Pairs;

const VALUES_PER_TASK: usize = 1 << 14;

pub fn is_available() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// It is measured only on AMD's cores, so Intel's take it only when asked to. Of the processors
/// with bf16, only AMD's have SSE4a.
pub fn is_faster() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_available() && is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The lane that holds two neighbouring channels.
pub fn pair(first: f32, second: f32) -> f32 {
    bytemuck::cast([first, second].map(bf16::from_f32))
}

/// `values` are whole padded rows.
pub fn rounded(memory: &Memory, values: &[f32]) -> Buffer<u16> {
    assert!(is_available() && values.len().is_multiple_of(CHANNEL_BLOCK));
    let mut rounded = memory.buffer(values.len());
    rounded.par_chunks_mut(VALUES_PER_TASK).zip(values.par_chunks(VALUES_PER_TASK)).for_each(
        |(to, from)| {
            // SAFETY: asserted above, and the two are equally long.
            unsafe { round_rows(from.as_ptr(), to.as_mut_ptr(), [1, from.len()], 0) }
        },
    );
    rounded
}

/// # Safety
/// bf16 [`is_available`], `width` is a multiple of 8, and both pointers are good for `rows` of
/// that width, `pitch` values apart.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx512vl,avx512bf16"))]
pub unsafe fn round_rows(from: *const f32, to: *mut u16, [rows, width]: [usize; 2], pitch: usize) {
    for row in 0..rows {
        for block in 0..width / CHANNEL_BLOCK {
            let at = row * pitch + block * CHANNEL_BLOCK;
            // SAFETY: the caller's promise.
            unsafe {
                let values = from.add(at).cast::<[f32; CHANNEL_BLOCK]>().read();
                #[cfg(target_arch = "x86_64")]
                let rounded = x86::round(values);
                #[cfg(not(target_arch = "x86_64"))]
                let rounded = values.map(|value| bf16::from_f32(value).to_bits());
                to.add(at).cast::<[u16; CHANNEL_BLOCK]>().write(rounded);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::{arch::x86_64::*, mem::transmute};

    use crate::cpu::vector::Vector;

    /// Sums in fp32, of products whose factors are pairs of bf16.
    #[derive(Clone, Copy)]
    pub struct Pairs<V>(V);

    #[inline(always)]
    pub unsafe fn round(values: [f32; 8]) -> [u16; 8] {
        // SAFETY: as for `round_rows`, and any bits are integers.
        unsafe { transmute(_mm256_cvtneps_pbh(_mm256_loadu_ps(values.as_ptr()))) }
    }

    macro_rules! implement_pairs {
        ($sums:ty, $pairs:ty, $splat:expr, $add_products:expr) => {
            // SAFETY, for all: `Vector`'s contract, and any bits are a vector of bf16.
            #[allow(clippy::undocumented_unsafe_blocks)]
            impl Vector for Pairs<$sums> {
                const LANES: usize = <$sums>::LANES;

                #[inline(always)]
                unsafe fn load(from: *const f32) -> Self {
                    Self(unsafe { Vector::load(from) })
                }

                #[inline(always)]
                unsafe fn store(self, to: *mut f32) {
                    unsafe { self.0.store(to) }
                }

                #[inline(always)]
                unsafe fn add(self, other: Self) -> Self {
                    Self(unsafe { self.0.add(other.0) })
                }

                #[inline(always)]
                unsafe fn add_product(self, factor: f32, weights: Self) -> Self {
                    let pairs = transmute::<$sums, $pairs>;
                    Self(unsafe { $add_products(self.0, pairs($splat(factor)), pairs(weights.0)) })
                }

                #[inline(always)]
                unsafe fn relu(self) -> Self {
                    Self(unsafe { self.0.relu() })
                }
            }
        };
    }

    implement_pairs!(__m512, __m512bh, _mm512_set1_ps, _mm512_dpbf16_ps);
    implement_pairs!(__m256, __m256bh, _mm256_set1_ps, _mm256_dpbf16_ps);
}

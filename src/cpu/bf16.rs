//! The bfloat16 format, in which AVX-512 multiplies two channels in each 32-bit lane.
#![allow(unsafe_code)]

use half::bf16;
use rayon::prelude::*;

use super::{
    buffer::{Buffer, Memory},
    features::Features,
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

/// Packs two neighbouring channels into one 32-bit lane.
pub fn pair(first: f32, second: f32) -> f32 {
    bytemuck::cast([first, second].map(bf16::from_f32))
}

pub fn rounded(memory: &Memory, Features { values, .. }: &Features) -> Buffer<f32> {
    let mut rounded = memory.buffer(values.len() / 2);
    let tasks = values.par_chunks(VALUES_PER_TASK).zip(rounded.par_chunks_mut(VALUES_PER_TASK / 2));
    tasks.for_each(|(rows, to)| round_rows(rows, to));
    rounded
}

/// Rounds padded `rows` to bf16. Each lane of `to` gets two values.
pub fn round_rows(rows: &[f32], to: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if is_available() {
        // SAFETY: `is_available` has checked that the processor has the instructions.
        return unsafe { x86::round_rows(rows, to) };
    }
    rows.as_chunks()
        .0
        .iter()
        .zip(to)
        .for_each(|(&[first, second], lane)| *lane = pair(first, second));
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::{arch::x86_64::*, mem::transmute};

    use crate::cpu::vector::{Vector, delegate_to_floats};

    /// A vector that multiplies pairs of bf16 values, and sums the products in fp32.
    #[derive(Clone, Copy)]
    pub struct Pairs<V>(V);

    #[target_feature(enable = "avx512vl,avx512bf16")]
    pub fn round_rows(rows: &[f32], to: &mut [f32]) {
        for (&block, lanes) in rows.as_chunks::<8>().0.iter().zip(to.as_chunks_mut().0) {
            // SAFETY: both types have the same size, and every bit pattern is a valid f32.
            *lanes = unsafe {
                transmute::<__m128bh, [f32; 4]>(_mm256_cvtneps_pbh(bytemuck::cast(block)))
            };
        }
    }

    macro_rules! implement_pairs {
        ($sums:ty, $pairs:ty, $splat:expr, $add_products:expr) => {
            // SAFETY, for all methods: the caller meets `Vector`'s requirements, and every bit
            // pattern is a valid vector of bf16.
            #[allow(clippy::undocumented_unsafe_blocks)]
            impl Vector for Pairs<$sums> {
                const LANES: usize = <$sums>::LANES;

                delegate_to_floats!();

                #[inline(always)]
                unsafe fn add_product(self, factor: f32, weights: Self) -> Self {
                    let pairs = transmute::<$sums, $pairs>;
                    Self(unsafe { $add_products(self.0, pairs($splat(factor)), pairs(weights.0)) })
                }
            }
        };
    }

    implement_pairs!(__m512, __m512bh, _mm512_set1_ps, _mm512_dpbf16_ps);
    implement_pairs!(__m256, __m256bh, _mm256_set1_ps, _mm256_dpbf16_ps);
}

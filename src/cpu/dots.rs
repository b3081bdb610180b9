//! A vector type for each [`DotProduct`](super::DotProduct). Its `add_product` multiplies four
//! bytes in each lane.
#![allow(unsafe_code)]

use std::{array, mem::transmute};

use super::vector::{Portable, Vector};

/// Defines such a vector type. `$dot` takes the sums, the four input bytes repeated in every lane,
/// and the weights. If `$dot` sums in 16 bits, `$carry` adds those sums to the 32-bit sums.
macro_rules! dot_vector {
    ($name:ident($floats:ty), $integers:ty, $splat:expr, $to_floats:expr, $dot:expr $(, $carry:expr)?) => {
        /// The lanes hold integers from `zeros` until `scaled_onto`, and floats at all other times.
        #[derive(Clone, Copy)]
        pub struct $name($floats);

        // SAFETY, for all methods: the caller meets `Vector`'s requirements, and every bit pattern
        // is valid both as integers and as floats.
        #[allow(clippy::undocumented_unsafe_blocks, clippy::redundant_closure_call, unused_unsafe)]
        impl Vector for $name {
            const LANES: usize = <$floats>::LANES;
            const HAS_INTEGER_SUMS: bool = true;

            $crate::cpu::vector::delegate_to_floats!();

            $(
                const HAS_SHORT_SUMS: bool = true;

                #[inline(always)]
                unsafe fn carry(self, short: Self) -> Self {
                    let integers = transmute::<$floats, $integers>;
                    unsafe {
                        Self(transmute::<$integers, $floats>($carry(integers(self.0), integers(short.0))))
                    }
                }
            )?

            #[inline(always)]
            unsafe fn add_product(self, bytes: f32, weights: Self) -> Self {
                let integers = transmute::<$floats, $integers>;
                unsafe {
                    let sums = $dot(integers(self.0), integers($splat(bytes)), integers(weights.0));
                    Self(transmute::<$integers, $floats>(sums))
                }
            }

            #[inline(always)]
            unsafe fn scaled_onto(self, scale: f32, weight_scales: Self, sums: Self) -> Self {
                unsafe {
                    let floats: $floats = $to_floats(transmute::<$floats, $integers>(self.0));
                    Self(sums.0.add_product(scale, floats.multiply(weight_scales.0)))
                }
            }
        }
    };
}

#[inline(always)]
fn portable_dot(sums: [i32; 4], inputs: [i32; 4], weights: [i32; 4]) -> [i32; 4] {
    array::from_fn(|lane| {
        let pairs = inputs[lane].to_le_bytes().into_iter().zip(weights[lane].to_le_bytes());
        sums[lane] + pairs.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum::<i32>()
    })
}

dot_vector!(
    PortableDots(Portable),
    [i32; 4],
    |bytes| [bytes; 4],
    |sums: [i32; 4]| sums.map(|sum| sum as f32),
    portable_dot
);

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use super::*;

    #[inline(always)]
    unsafe fn dot_512(sums: __m512i, inputs: __m512i, weights: __m512i) -> __m512i {
        // SAFETY: only `Vector` methods call this, and their caller has checked for AVX-512 BW.
        unsafe {
            let pairs = _mm512_maddubs_epi16(inputs, weights);
            settled_512(_mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1))))
        }
    }

    #[inline(always)]
    unsafe fn dot_256(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i {
        // SAFETY: only `Vector` methods call this, and their caller has checked for AVX2.
        unsafe { settled_256(carry_256(sums, _mm256_maddubs_epi16(inputs, weights))) }
    }

    #[inline(always)]
    unsafe fn short_dot_256(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i {
        // SAFETY: only `Vector` methods call this, and their caller has checked for AVX2.
        unsafe { settled_256(_mm256_add_epi16(sums, _mm256_maddubs_epi16(inputs, weights))) }
    }

    #[inline(always)]
    unsafe fn carry_256(sums: __m256i, short: __m256i) -> __m256i {
        // SAFETY: only `Vector` methods call this, and their caller has checked for AVX2.
        unsafe { _mm256_add_epi32(sums, _mm256_madd_epi16(short, _mm256_set1_epi16(1))) }
    }

    /// Keeps the compiler from regrouping integer sums, which would spill registers.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn settled_512(mut sums: __m512i) -> __m512i {
        // SAFETY: the assembly is only a comment, so it does nothing.
        unsafe {
            std::arch::asm!("/* {0} */", inout(zmm_reg) sums, options(pure, nomem, nostack, preserves_flags))
        };
        sums
    }

    #[inline]
    #[target_feature(enable = "avx")]
    fn settled_256(mut sums: __m256i) -> __m256i {
        // SAFETY: the assembly is only a comment, so it does nothing.
        unsafe {
            std::arch::asm!("/* {0} */", inout(ymm_reg) sums, options(pure, nomem, nostack, preserves_flags))
        };
        sums
    }

    dot_vector!(Vnni512(__m512), __m512i, _mm512_set1_ps, _mm512_cvtepi32_ps, _mm512_dpbusd_epi32);
    dot_vector!(Vnni256(__m256), __m256i, _mm256_set1_ps, _mm256_cvtepi32_ps, _mm256_dpbusd_epi32);
    dot_vector!(
        AvxVnni(__m256),
        __m256i,
        _mm256_set1_ps,
        _mm256_cvtepi32_ps,
        _mm256_dpbusd_avx_epi32
    );
    dot_vector!(Dots512(__m512), __m512i, _mm512_set1_ps, _mm512_cvtepi32_ps, dot_512);
    dot_vector!(Dots256(__m256), __m256i, _mm256_set1_ps, _mm256_cvtepi32_ps, dot_256);
    dot_vector!(
        ShortDots256(__m256),
        __m256i,
        _mm256_set1_ps,
        _mm256_cvtepi32_ps,
        short_dot_256,
        carry_256
    );
}

#[cfg(target_arch = "aarch64")]
pub mod arm {
    use std::arch::{aarch64::*, asm};

    use super::*;

    /// Inline assembly is needed because stable Rust has no intrinsic for `sdot`.
    #[inline]
    #[target_feature(enable = "dotprod")]
    fn sdot(mut sums: int32x4_t, inputs: int32x4_t, weights: int32x4_t) -> int32x4_t {
        // SAFETY: the instruction uses only these registers, and does not access memory.
        unsafe {
            asm!(
                "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                inout(vreg) sums, in(vreg) inputs, in(vreg) weights,
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        sums
    }

    dot_vector!(NeonDots(float32x4_t), int32x4_t, vdupq_n_f32, vcvtq_f32_s32, sdot);
}

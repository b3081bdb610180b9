//! The few vector instructions that the micro-kernel needs, for each instruction set.
#![allow(unsafe_code)]

use std::{array, fmt};

/// Adding this to a small number rounds it to an integer, which is then in the lowest bits of the
/// sum.
pub const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// The vector instructions that the CPU back end uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionSet {
    /// AVX-512, with the F and VL extensions.
    Avx512,
    /// AVX2 with FMA. Its results are the same as those of AVX-512, bit for bit.
    Avx2,
    /// Arm's NEON. Its results are the same as those of AVX-512, bit for bit.
    Neon,
    /// Plain Rust, for any processor.
    Portable,
}

impl InstructionSet {
    /// The instruction sets that this processor supports, fastest first. To see how a processor
    /// with only AVX2 would perform, set the environment variable `SPARSEG_NO_AVX512`.
    pub fn available() -> Vec<Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512, is_x86_feature_detected!("avx512vl") && !is_held_to_avx2()),
            #[cfg(target_arch = "x86_64")]
            (Self::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            (Self::Neon, cfg!(target_arch = "aarch64")),
            (Self::Portable, true),
        ];
        detected.into_iter().filter_map(|(set, present)| present.then_some(set)).collect()
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) fn is_held_to_avx2() -> bool {
    std::env::var_os("SPARSEG_NO_AVX512").is_some()
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Avx512 => "AVX-512",
            Self::Avx2 => "AVX2",
            Self::Neon => "NEON",
            Self::Portable => "portable",
        })
    }
}

/// Runs a copy of `work` that is compiled for AVX2, if the processor has AVX2. The results are the
/// same either way. Only inlined code is compiled for AVX2, so mark the closure
/// `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// A SIMD vector of 32-bit lanes.
///
/// For every method, the caller must make sure that the processor has this type's instructions, and
/// that each pointer points to `LANES` values.
pub trait Vector: Copy {
    const LANES: usize;
    /// Whether `add_product` sums integers. If so, `scaled_onto` converts them to floats.
    const HAS_INTEGER_SUMS: bool = false;
    /// Whether those integer sums have 16 bits. If so, they can hold only one run of lanes, and
    /// `carry` must then add them to the 32-bit sums.
    const HAS_SHORT_SUMS: bool = false;

    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn multiply(self, other: Self) -> Self;
    /// `self + factor * weights`
    unsafe fn add_product(self, factor: f32, weights: Self) -> Self;
    /// ReLU that passes a NaN on.
    unsafe fn relu(self) -> Self;

    #[inline(always)]
    unsafe fn zeros() -> Self {
        // SAFETY: the caller meets the trait's requirements, and no vector has more than 64 lanes.
        unsafe { Self::load([0.0; 64].as_ptr()) }
    }

    /// Returns the total after a `run` of products. A 16-bit run starts from zero, and is added to
    /// `self`. Any other run starts from `self`, so it already is the total.
    #[inline(always)]
    unsafe fn carry(self, run: Self) -> Self {
        run
    }

    /// `sums + scale * (self * weight_scales)`
    #[inline(always)]
    unsafe fn scaled_onto(self, scale: f32, weight_scales: Self, sums: Self) -> Self {
        // SAFETY: the caller meets the trait's requirements.
        unsafe { sums.add_product(scale, self.multiply(weight_scales)) }
    }
}

/// Implements the methods of [`Vector`] that a wrapper can pass on to its vector of floats.
macro_rules! delegate_to_floats {
    () => {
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
        unsafe fn multiply(self, other: Self) -> Self {
            Self(unsafe { self.0.multiply(other.0) })
        }

        #[inline(always)]
        unsafe fn relu(self) -> Self {
            Self(unsafe { self.0.relu() })
        }
    };
}
pub(super) use delegate_to_floats;

/// Two vectors that act as one. This is how a panel can be wider than a register.
#[derive(Clone, Copy)]
pub struct Both<A, B = A>(A, B);

// SAFETY, for all methods: the caller meets the requirements of `Vector`.
#[allow(clippy::undocumented_unsafe_blocks)]
impl<A: Vector, B: Vector> Vector for Both<A, B> {
    const LANES: usize = A::LANES + B::LANES;
    const HAS_INTEGER_SUMS: bool = A::HAS_INTEGER_SUMS;
    const HAS_SHORT_SUMS: bool = A::HAS_SHORT_SUMS;

    #[inline(always)]
    unsafe fn carry(self, run: Self) -> Self {
        unsafe { Self(self.0.carry(run.0), self.1.carry(run.1)) }
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        unsafe { Self(A::load(from), B::load(from.add(A::LANES))) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        unsafe {
            self.0.store(to);
            self.1.store(to.add(A::LANES));
        }
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        unsafe { Self(self.0.add(other.0), self.1.add(other.1)) }
    }

    #[inline(always)]
    unsafe fn add_product(self, factor: f32, weights: Self) -> Self {
        unsafe {
            Self(self.0.add_product(factor, weights.0), self.1.add_product(factor, weights.1))
        }
    }

    #[inline(always)]
    unsafe fn relu(self) -> Self {
        unsafe { Self(self.0.relu(), self.1.relu()) }
    }

    #[inline(always)]
    unsafe fn multiply(self, other: Self) -> Self {
        unsafe { Self(self.0.multiply(other.0), self.1.multiply(other.1)) }
    }

    #[inline(always)]
    unsafe fn scaled_onto(self, scale: f32, weight_scales: Self, sums: Self) -> Self {
        unsafe {
            Self(
                self.0.scaled_onto(scale, weight_scales.0, sums.0),
                self.1.scaled_onto(scale, weight_scales.1, sums.1),
            )
        }
    }
}

macro_rules! implement_vector {
    ($type:ty, $splat:expr, $add:expr, $multiply:expr, $multiply_add:expr, $maximum:expr) => {
        // SAFETY, for all methods: the caller meets the requirements of `Vector`.
        #[allow(clippy::undocumented_unsafe_blocks, unused_unsafe)]
        impl Vector for $type {
            const LANES: usize = size_of::<Self>() / size_of::<f32>();

            #[inline(always)]
            unsafe fn load(from: *const f32) -> Self {
                unsafe { from.cast::<Self>().read_unaligned() }
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut f32) {
                unsafe { to.cast::<Self>().write_unaligned(self) }
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                unsafe { $add(self, other) }
            }

            #[inline(always)]
            unsafe fn multiply(self, other: Self) -> Self {
                unsafe { $multiply(self, other) }
            }

            #[inline(always)]
            unsafe fn add_product(self, factor: f32, weights: Self) -> Self {
                unsafe { $multiply_add($splat(factor), weights, self) }
            }

            #[inline(always)]
            unsafe fn relu(self) -> Self {
                unsafe { $maximum($splat(0.0), self) }
            }
        }
    };
}

pub type Portable = [f32; 4];

#[inline(always)]
fn multiply_add(a: Portable, b: Portable, c: Portable) -> Portable {
    // Without an FMA instruction, `mul_add` is a slow library call.
    let fused = cfg!(any(target_arch = "aarch64", target_feature = "fma"));
    array::from_fn(|lane| {
        if fused { a[lane].mul_add(b[lane], c[lane]) } else { a[lane] * b[lane] + c[lane] }
    })
}

/// Like the x86 instruction, this returns `b` if either value is a NaN.
#[inline(always)]
fn maximum(a: Portable, b: Portable) -> Portable {
    array::from_fn(|lane| if a[lane] > b[lane] { a[lane] } else { b[lane] })
}

implement_vector!(
    Portable,
    |value| [value; 4],
    |a: Self, b: Self| array::from_fn(|lane| a[lane] + b[lane]),
    |a: Self, b: Self| array::from_fn(|lane| a[lane] * b[lane]),
    multiply_add,
    maximum
);

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Vector;

    implement_vector!(
        __m512,
        _mm512_set1_ps,
        _mm512_add_ps,
        _mm512_mul_ps,
        _mm512_fmadd_ps,
        _mm512_max_ps
    );
    implement_vector!(
        __m256,
        _mm256_set1_ps,
        _mm256_add_ps,
        _mm256_mul_ps,
        _mm256_fmadd_ps,
        _mm256_max_ps
    );
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;

    use super::Vector;

    implement_vector!(
        float32x4_t,
        vdupq_n_f32,
        vaddq_f32,
        vmulq_f32,
        |a, b, sum| vfmaq_f32(sum, a, b),
        vmaxq_f32
    );
}

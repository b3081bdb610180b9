//! What the test programs share. Paths are relative to the checkout, where tests are started.
#![allow(dead_code)]

pub mod tensors;

use std::{
    env,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    thread,
};

use sparseg::sparse::{Backend, Cpu, Cuda, InstructionSet, Precision};

/// Runs each generic function as one test for each instruction set and CUDA precision.
#[macro_export]
macro_rules! on_every_backend {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            use sparseg::sparse::{InstructionSet, Precision};
            use $crate::common::{cpu, cuda};

            #[cfg(target_arch = "x86_64")]
            $crate::on_every_backend!(@test $body, avx512, cpu(InstructionSet::Avx512));
            #[cfg(target_arch = "x86_64")]
            $crate::on_every_backend!(@test $body, avx2, cpu(InstructionSet::Avx2));
            #[cfg(target_arch = "x86_64")]
            $crate::on_every_backend!(@test $body, bf16, $crate::common::cpu_in_bf16());
            #[cfg(target_arch = "aarch64")]
            $crate::on_every_backend!(@test $body, neon, cpu(InstructionSet::Neon));
            $crate::on_every_backend!(@test $body, portable, cpu(InstructionSet::Portable));
            $crate::on_every_backend!(@test $body, cuda_fp32, cuda(Precision::Fp32));
            $crate::on_every_backend!(@test $body, cuda_fp16, cuda(Precision::Fp16));
        }
    )+};
    (@test $body:ident, $name:ident, $backend:expr) => {
        #[test]
        fn $name() {
            if let Some(backend) = $backend {
                super::$body(&backend).unwrap();
            }
        }
    };
}

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Writes directly to standard error, because the test runner hides what a passing test prints.
pub fn note(text: &str) {
    let line = format!("{}: {text}\n", thread::current().name().unwrap_or("test"));
    io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Records that a test was skipped, for `scripts/test`. Rust itself counts such a test as passed.
pub fn skip(why: &str) {
    note(&format!("SKIPPED, {why}"));
    if let Some(list) = env::var_os("SPARSEG_SKIPPED") {
        let line = format!("{}: {why}\n", thread::current().name().unwrap_or("test"));
        File::options().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
    }
}

fn or_skip<T>(wanted: Result<T, impl ToString>) -> Option<T> {
    wanted.inspect_err(|why| skip(&why.to_string())).ok()
}

pub fn cpu(instructions: InstructionSet) -> Option<Cpu> {
    or_skip(Cpu::with_instruction_set(3.try_into().ok(), instructions))
}

pub fn cpu_in_bf16() -> Option<Cpu> {
    or_skip(Cpu::in_bf16(3.try_into().ok()))
}

pub fn cuda(precision: Precision) -> Option<Cuda> {
    let backend = Cuda::new(precision);
    if env::var_os("SPARSEG_REQUIRE_CUDA").is_some() {
        Some(backend.unwrap())
    } else {
        or_skip(backend)
    }
}

/// Finds a file of the data whose licence keeps it out of this repository.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path =
        PathBuf::from(env::var_os("SPARSEG_SHARED").unwrap_or("../shared".into())).join(path);
    assert!(path.exists() || env::var_os("SPARSEG_NO_SKIPS").is_none(), "{path:?} is absent");
    or_skip(if path.exists() { Ok(path) } else { Err(format!("{} is absent", path.display())) })
}

/// The tolerance is 1e-4 in fp32. Otherwise it is four rounding errors of the largest value, which
/// has 11 bits in fp16 and 8 bits in bf16.
pub fn tolerance(backend: &impl Backend, expected: &[f32]) -> f32 {
    match backend.precision() {
        Precision::Fp32 => 1e-4,
        Precision::Bf16 => largest(expected).max(1.0) * 4.0 / 256.0,
        _ => largest(expected).max(1.0) * 4.0 / 2048.0,
    }
}

pub fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |most, value| most.max(value.abs()))
}

/// Returns the largest difference.
#[track_caller]
pub fn assert_within(found: &[f32], expected: &[f32], tolerance: f32, what: &str) -> f32 {
    assert_eq!(found.len(), expected.len(), "{what}: the number of values");
    let difference = |(index, (found, expected)): (usize, (&f32, &f32))| {
        assert!(
            (found - expected).abs() <= tolerance,
            "{what}: value {index} is {found}, not {expected} within {tolerance}"
        );
        (found - expected).abs()
    };
    found.iter().zip(expected).enumerate().map(difference).fold(0.0, f32::max)
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, impl ToString>, words: &str) {
    let Err(error) = result else { panic!("accepted, where {words:?} was expected") };
    let message = error.to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

/// A seeded linear congruential generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, end: u32) -> u32 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (((self.0 >> 32) * u64::from(end)) >> 32) as u32
    }

    /// Returns a value from -1 to 1.
    pub fn value(&mut self) -> f32 {
        self.below(1 << 24) as f32 / (1 << 23) as f32 - 1.0
    }

    pub fn values(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.value()).collect()
    }

    /// Returns coordinates in two batch items, from `-reach` to `reach` on each axis. Some may be
    /// equal.
    pub fn coordinates(&mut self, count: usize, reach: u32) -> Vec<[i32; 4]> {
        let mut coordinate = || {
            let [x, y, z] = [(); 3].map(|()| self.below(2 * reach + 1) as i32 - reach as i32);
            [self.below(2) as i32, x, y, z]
        };
        (0..count).map(|_| coordinate()).collect()
    }
}

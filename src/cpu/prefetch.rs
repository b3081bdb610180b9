//! Loads the next tile's rows into cache while the current tile is multiplied.
//!
//! Without this, narrow layers wait for memory. The links jump between rows too much for the
//! hardware prefetcher to see a pattern.
#![allow(unsafe_code)]

use std::ops::Range;

use super::buffer::CacheLine;

/// One stream each for two inputs, the residual, the output and the rounded output.
const MAX_STREAMS: usize = 5;

#[derive(Clone, Copy, Default)]
struct Stream {
    next: *const CacheLine,
    lines_a_step: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Prefetch {
    streams: [Stream; MAX_STREAMS],
    count: usize,
    steps: usize,
}

impl Prefetch {
    pub fn in_steps(steps: usize) -> Self {
        Self { steps: steps.max(1), ..Self::default() }
    }

    /// Adds `rows` of `matrix` to the prefetch. The rows need not exist, because the pointer is
    /// never dereferenced.
    pub fn add<T>(&mut self, matrix: *const T, pitch: usize, rows: Range<usize>) {
        let bytes = rows.len() * pitch * size_of::<T>();
        self.streams[self.count] = Stream {
            next: matrix.wrapping_add(rows.start * pitch).cast(),
            lines_a_step: bytes.div_ceil(size_of::<CacheLine>() * self.steps),
        };
        self.count += 1;
    }

    #[inline(always)]
    pub fn step(&mut self) {
        let Some(steps) = self.steps.checked_sub(1) else { return };
        self.steps = steps;
        for stream in &mut self.streams {
            for _ in 0..stream.lines_a_step {
                fetch(stream.next);
                stream.next = stream.next.wrapping_add(1);
            }
        }
    }
}

/// Prefetches values that will be read soon.
#[inline(always)]
pub fn fetch_all<T>(values: &[T]) {
    let (first, lines) =
        (values.as_ptr().cast::<CacheLine>(), size_of_val(values).div_ceil(size_of::<CacheLine>()));
    (0..lines).for_each(|line| fetch(first.wrapping_add(line)));
}

#[inline(always)]
fn fetch(line: *const CacheLine) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it is a hint that accepts any
    // address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast())
    };
    let _ = line;
}

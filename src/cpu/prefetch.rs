//! Brings the next tile's rows into cache while this one's are multiplied.
//!
//! Narrow layers would otherwise wait for memory: links jump about too much for the processor to
//! see that the rows come in order.
#![allow(unsafe_code)]

use std::ops::Range;

use super::buffer::CacheLine;

/// Two inputs, the residual, and the output in two precisions.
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

    /// The rows need not exist: nothing is read through the pointer.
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

/// Asks for values that are about to be read.
#[inline(always)]
pub fn fetch_all<T>(values: &[T]) {
    let (first, lines) =
        (values.as_ptr().cast::<CacheLine>(), size_of_val(values).div_ceil(size_of::<CacheLine>()));
    (0..lines).for_each(|line| fetch(first.wrapping_add(line)));
}

#[inline(always)]
fn fetch(line: *const CacheLine) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it is a hint that accepts any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast())
    };
    let _ = line;
}

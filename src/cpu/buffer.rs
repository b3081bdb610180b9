//! Cache-aligned arrays whose memory is reused.
#![allow(unsafe_code)]

use std::{
    marker::PhantomData,
    mem,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use bytemuck::{Pod, Zeroable};

use crate::sparse::recycler::Recycler;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct CacheLine([u8; 64]);

pub fn zeroed_lines(bytes: usize) -> Vec<CacheLine> {
    let count = bytes.div_ceil(size_of::<CacheLine>());
    let mut lines = Vec::with_capacity(count);
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(lines.spare_capacity_mut());
    lines.resize(count, CacheLine::zeroed());
    lines
}

/// Rows are read from all over a matrix. With small pages, that causes many TLB misses.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    const MADV_HUGEPAGE: std::ffi::c_int = 14;
    unsafe extern "C" {
        fn madvise(start: *mut u8, bytes: usize, advice: std::ffi::c_int) -> std::ffi::c_int;
    }
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the pages lie within `memory`, and the advice does not change their contents.
        unsafe { madvise(start.add(skipped), bytes, MADV_HUGEPAGE) };
    }
}

#[derive(Clone, Default)]
pub struct Memory(Arc<Recycler<Vec<CacheLine>>>);

impl Memory {
    /// Allocates room for `len` values. The contents are left over from the memory's previous use.
    pub fn buffer<T: Pod>(&self, len: usize) -> Buffer<T> {
        let lines = self.0.take(len * size_of::<T>()).map_or_else(zeroed_lines, |(_, lines)| lines);
        Buffer { lines, len, memory: self.clone(), element: PhantomData }
    }

    pub fn release(&self) {
        self.0.release_all();
        // Without this call, glibc keeps any freed memory that lies below a block still in use.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        {
            unsafe extern "C" {
                safe fn malloc_trim(padding: usize) -> std::ffi::c_int;
            }
            malloc_trim(0);
        }
    }
}

pub struct Buffer<T> {
    lines: Vec<CacheLine>,
    len: usize,
    memory: Memory,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        self.memory.0.give_back(size_of_val(&*self.lines), mem::take(&mut self.lines));
    }
}

/// An array that several threads write to. Each thread has its own elements, but they are too
/// scattered to be split into slices.
pub struct Shared<T>(*mut T);

// SAFETY: `Shared` only hands out raw pointers. Code that writes through one must make sure that no
// other thread uses that element.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn new(values: &mut [T]) -> Self {
        Self(values.as_mut_ptr())
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

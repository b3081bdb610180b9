// Sharing work among threads. Counts live on the device, so the host sizes a grid by capacity
// and every kernel loops over however much there really is.
#pragma once
#include "hardware.cuh"

constexpr u32 THREADS = 256;
constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = ~0u;

DEVICE u32 lane() { return threadIdx.x % WARP; }
DEVICE u32 warp() { return threadIdx.x / WARP; }
DEVICE u32 divide_up(u32 count, u32 unit) { return (count + unit - 1) / unit; }
DEVICE bool is_first_thread() { return blockIdx.x == 0 && threadIdx.x == 0; }

// `for (u64 index : GridRange{count})` visits this thread's share of 0 to count.
struct GridRange {
  struct Iterator {
    u64 index;
    DEVICE u64 operator*() const { return index; }
    DEVICE void operator++() { index += gridDim.x * THREADS; }
    DEVICE bool operator!=(u64 count) const { return index < count; }
  };
  u64 count;
  DEVICE Iterator begin() const { return {blockIdx.x * THREADS + threadIdx.x}; }
  DEVICE u64 end() const { return count; }
};

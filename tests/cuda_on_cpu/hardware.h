// CUDA's built-ins and the functions of kernels/hardware.cuh, for a CPU.
#pragma once

#include <immintrin.h>
#include <math.h>

#include <algorithm>
#include <cstring>

#include "warp.h"

#define CUDA_ON_CPU
#define DEVICE inline
#define KERNEL(threads) static void

inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
inline unsigned max(unsigned a, unsigned b) { return a > b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline void __syncthreads() { stand_in::wait_for_block(); }
inline void atomicAdd(unsigned* sum, unsigned value) { *sum += value; }

inline unsigned exchange(stand_in::WarpInstruction instruction, unsigned lanes, unsigned value,
                         unsigned source_lane = 0) {
  if (lanes != ~0u) stand_in::fail("partial warp masks are not modelled");
  stand_in::Exchange operand{value, source_lane, 0};
  stand_in::execute_as_warp(instruction, &operand);
  return operand.result;
}

inline unsigned __ballot_sync(unsigned lanes, bool vote) {
  return exchange(stand_in::ballot, lanes, vote);
}
inline unsigned __match_any_sync(unsigned lanes, unsigned value) {
  return exchange(stand_in::match_any, lanes, value);
}

inline unsigned __shfl_up_sync(unsigned lanes, unsigned value, unsigned distance) {
  const unsigned lane = threadIdx.x % stand_in::LANES;
  return exchange(stand_in::shuffle, lanes, value, lane < distance ? lane : lane - distance);
}

template <class T>
T& shared_memory() {
  return *static_cast<T*>(stand_in::block_memory(sizeof(T)));
}

using SharedAddress = unsigned;
inline SharedAddress shared_address(const void* pointer) { return stand_in::shared_offset(pointer); }

inline void mark_loop(unsigned outputs) {
  if (threadIdx.x == 0) stand_in::loops_run.insert(outputs);
}

template <class... Values>
void keep_in_registers(Values&...) {}

inline float to_float(unsigned short half) { return _cvtsh_ss(half); }
inline unsigned short round_to_half(float value) {
  return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT);
}

// The destination turns to NaN at once and gets its data only at the wait that covers it, so that
// both reading it too early and overwriting it too early give wrong results.
inline void copy_async(SharedAddress address, const void* from, bool present) {
  if (reinterpret_cast<std::uintptr_t>(from) % 16 != 0) stand_in::fail("cp.async is misaligned");
  void* to = stand_in::shared_pointer(address, 16);
  std::memset(to, 0xff, 16);
  stand_in::CopyQueue& queue = stand_in::own_copies();
  queue.pending.push_back({to, present ? from : nullptr, queue.committed_groups});
}

inline void commit_copies() { stand_in::own_copies().committed_groups++; }

template <int PENDING>
void await_copies() {
  static constexpr char ZEROS[16] = {};
  stand_in::CopyQueue& queue = stand_in::own_copies();
  auto copy = queue.pending.begin();
  for (; copy != queue.pending.end() && copy->group + PENDING < queue.committed_groups; ++copy) {
    std::memcpy(copy->to, copy->from ? copy->from : ZEROS, 16);
  }
  queue.pending.erase(queue.pending.begin(), copy);
}

inline void load_matrices(unsigned (&fragment)[4], SharedAddress row) {
  stand_in::MatrixLoad operand{fragment, stand_in::shared_pointer(row, 16)};
  stand_in::execute_as_warp(stand_in::load_matrices, &operand);
}

inline void load_matrices_transposed(unsigned (&fragment)[4], SharedAddress row) {
  stand_in::MatrixLoad operand{fragment, stand_in::shared_pointer(row, 16)};
  stand_in::execute_as_warp(stand_in::load_matrices_transposed, &operand);
}

inline void multiply_matrices(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  stand_in::MatrixProduct operand{sums, a, {b0, b1}};
  stand_in::execute_as_warp(stand_in::multiply_matrices, &operand);
}

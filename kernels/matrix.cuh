// Features in device memory, in fp32 or fp16, with rows padded by zeros to a multiple of 16.
//
// A value too large for fp16 is stored as NaN, and every operation keeps a NaN. So an overflow
// reaches exactly the results that depend on it, where infinity could vanish in a ReLU.
#pragma once
#include "grid.cuh"

constexpr u32 CHANNEL_BLOCK = 16;
constexpr u32 CHUNK = 8;

DEVICE Half to_half(float value) {
  return fabsf(value) <= 65504.f ? round_to_half(value) : Half(0x7fff);
}
DEVICE float relu(float value) { return value < 0.f ? 0.f : value; }
DEVICE float maximum(float most, float value) {
  return value > most || value != value ? value : most;
}

// N values that move in one access.
template <class T, u32 N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packed {
  T at[N];
};

using Chunk = Packed<float, CHUNK>;

struct Matrix {
  void* values;
  const u32* rows;
  u32 width;
  u32 is_half;

  DEVICE u32 pitch() const { return divide_up(width, CHANNEL_BLOCK) * CHANNEL_BLOCK; }

  template <u32 N>
  DEVICE Packed<float, N> load(u64 row, u32 channel) const {
    const u64 index = (row * pitch() + channel) / N;
    if (!is_half) return static_cast<const Packed<float, N>*>(values)[index];
    const Packed<Half, N> halves = static_cast<const Packed<Half, N>*>(values)[index];
    Packed<float, N> floats;
    for (u32 i = 0; i < N; i++) floats.at[i] = to_float(halves.at[i]);
    return floats;
  }

  template <u32 N>
  DEVICE void store(u64 row, u32 channel, Packed<float, N> floats) const {
    const u64 index = (row * pitch() + channel) / N;
    if (is_half) {
      Packed<Half, N> halves;
      for (u32 i = 0; i < N; i++) halves.at[i] = to_half(floats.at[i]);
      static_cast<Packed<Half, N>*>(values)[index] = halves;
    } else {
      static_cast<Packed<float, N>*>(values)[index] = floats;
    }
  }

  // Writes all of it, padding too: `chunk_at(row, channel)` gives CHUNK values at a time.
  template <class ChunkAt>
  DEVICE void fill(ChunkAt chunk_at) const {
    const u32 chunks = pitch() / CHUNK;
    for (u64 index : GridRange{u64(*rows) * chunks}) {
      const u32 row = index / chunks, channel = index % chunks * CHUNK;
      store<CHUNK>(row, channel, chunk_at(row, channel));
    }
  }
};

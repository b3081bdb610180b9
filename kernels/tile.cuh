// What a convolution's block keeps in shared memory for its tile of output rows.
#pragma once
#include "keys.cuh"
#include "matrix.cuh"

constexpr u32 CONVOLUTION_THREADS = 128;
constexpr u32 TILE_WARPS = CONVOLUTION_THREADS / WARP;
constexpr u32 WARP_ROWS = 16;
constexpr u32 TILE_ROWS = TILE_WARPS * WARP_ROWS;
constexpr u32 STAGES = 3;
// It is odd, which keeps a column of neighbours free of bank conflicts.
constexpr u32 OFFSETS_A_ROUND = 27;

// The unit of copying. A slice of an input row is 4 of them.
using Piece = Packed<u32, 4>;
constexpr u32 SLICE_PIECES = 4;
constexpr u32 BANK_GROUPS = 8;

// Pieces are swizzled so that the same piece of eight successive rows lies in eight bank groups.
// The pattern repeats every eight rows.
template <class ElementType, u32 WIDEST_PANEL>
struct Stage {
  using Element = ElementType;
  static constexpr u32 PIECE = sizeof(Piece) / sizeof(Element);
  static constexpr u32 SLICE = SLICE_PIECES * PIECE;
  static constexpr u32 PANEL = WIDEST_PANEL;
  static constexpr u32 PANEL_PIECES = PANEL / PIECE;

  Piece inputs[TILE_ROWS][SLICE_PIECES];
  Piece weights[SLICE][PANEL_PIECES];

  DEVICE Piece* input(u32 row, u32 piece) { return &inputs[row][piece ^ (row / 2 % SLICE_PIECES)]; }
  DEVICE Piece* weight(u32 channel, u32 piece) {
    return &weights[channel][piece ^ (channel % BANK_GROUPS)];
  }
};

// The tile's part of the kernel map, for one round of offsets.
struct Neighbours {
  int outputs[TILE_ROWS];
  int inputs[TILE_ROWS][OFFSETS_A_ROUND];
  u32 offsets_of_warp[TILE_WARPS];

  // Returns one bit for each offset that the tile uses.
  DEVICE u32 load(const KernelMap& map, u32 rows, u32 first_row, u32 first_offset) {
    __syncthreads();
    if (threadIdx.x < TILE_ROWS) {
      const u32 row = first_row + threadIdx.x;
      outputs[threadIdx.x] = row < rows ? int(map.output_at(row)) : ABSENT;
    }
    __syncthreads();
    const u32 offset = first_offset + lane(), first = warp() * WARP_ROWS;
    const bool has_offset = lane() < OFFSETS_A_ROUND && offset < map.offsets;
    // All loads come before the first store, so that they are in flight together.
    int found[WARP_ROWS];
#pragma unroll
    for (u32 row = 0; row < WARP_ROWS; row++) {
      const int output = outputs[first + row];
      found[row] = has_offset && output != ABSENT ? map.input_of(output, offset) : ABSENT;
    }
    bool is_used = false;
#pragma unroll
    for (u32 row = 0; row < WARP_ROWS; row++) {
      if (lane() < OFFSETS_A_ROUND) inputs[first + row][lane()] = found[row];
      is_used |= found[row] != ABSENT;
    }
    const u32 used = __ballot_sync(ALL_LANES, is_used);
    if (lane() == 0) offsets_of_warp[warp()] = used;
    __syncthreads();
    u32 all = 0;
    for (u32 offsets : offsets_of_warp) all |= offsets;
    return all;
  }
};

template <class Stage>
struct alignas(128) TileMemory {
  Stage stages[STAGES];
  Neighbours neighbours;
};

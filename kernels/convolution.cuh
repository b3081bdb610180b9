// Sparse convolution as an output-stationary implicit matrix product, for either precision.
//
// A block takes a tile of 64 output rows and a panel of output channels. For each offset that any
// of those rows uses, it copies slices of the input rows and of the weights into shared memory,
// two slices ahead of the arithmetic. Bias, residual and ReLU are applied on the way out.
// A row's sum runs over offsets and channels in one order, whichever tile the row falls into.
#pragma once
#include "keys.cuh"
#include "matrix.cuh"

constexpr u32 CONVOLUTION_THREADS = 128;
constexpr u32 TILE_WARPS = CONVOLUTION_THREADS / WARP;
constexpr u32 WARP_ROWS = 16;
constexpr u32 TILE_ROWS = TILE_WARPS * WARP_ROWS;
constexpr u32 STAGES = 3;

// The unit of copying. A slice of an input row is 4 of them.
using Piece = Packed<u32, 4>;
constexpr u32 SLICE_PIECES = 4;
constexpr u32 BANK_GROUPS = 8;

// `concatenated` and `residual` have width 0 where there is none. `weights` is
// [offset, input channel, output pitch] in the features' precision.
struct ConvolutionJob {
  Matrix input, concatenated, residual, output;
  KernelMap map;
  const void* weights;
  const float* bias;
  u32 relu;
  u32 blocks_to_fill;  // Fewer would leave some of the GPU idle.
};

// Pieces are swizzled so that the same piece of eight successive rows lies in eight bank groups.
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

// The tile's part of the kernel map, for up to 32 offsets at a time.
struct Neighbours {
  int outputs[TILE_ROWS];
  int inputs[TILE_ROWS][WARP + 1];  // Padded against bank conflicts.
  u32 offsets_of_warp[TILE_WARPS];

  // Returns one bit for each offset that the tile uses.
  DEVICE u32 load(const ConvolutionJob& job, u32 first_row, u32 first_offset) {
    const u32 rows = *job.output.rows, offset = first_offset + lane();
    __syncthreads();
    if (threadIdx.x < TILE_ROWS) {
      const u32 row = first_row + threadIdx.x;
      outputs[threadIdx.x] = row < rows ? int(job.map.order[row]) : ABSENT;
    }
    __syncthreads();
    bool used = false;
#pragma unroll
    for (u32 step = 0; step < WARP_ROWS; step++) {
      const u32 row = warp() * WARP_ROWS + step;
      const bool exists = outputs[row] != ABSENT && offset < job.map.offsets;
      const int input = exists ? job.map.inputs[outputs[row] * job.map.offsets + offset] : ABSENT;
      inputs[row][lane()] = input;
      used |= input != ABSENT;
    }
    const u32 own = __ballot_sync(ALL_LANES, used);
    if (lane() == 0) offsets_of_warp[warp()] = own;
    __syncthreads();
    u32 all = 0;
    for (u32 offsets : offsets_of_warp) all |= offsets;
    return all;
  }
};

// Walks the slices of the input and then of the concatenated input, for each offset in use.
template <u32 SLICE>
struct Cursor {
  u32 offsets_left;
  bool in_concatenated = false;
  u32 channel = 0;

  DEVICE u32 offset() const { return __ffs(offsets_left) - 1; }
  DEVICE u32 width(const ConvolutionJob& job) const {
    return in_concatenated ? job.concatenated.width : job.input.width;
  }
  DEVICE u32 channels(const ConvolutionJob& job) const { return min(SLICE, width(job) - channel); }

  DEVICE void advance(const ConvolutionJob& job) {
    channel += SLICE;
    if (channel < width(job)) return;
    channel = 0;
    in_concatenated = !in_concatenated && job.concatenated.width > 0;
    if (!in_concatenated) offsets_left &= offsets_left - 1;
  }
};

struct Panel {
  u32 first, channels;
};

// Starts copying the cursor's slice into `stage`, with zeros for absent rows and for the rest of a
// block of channels. A narrow layer leaves the remainder of the stage alone, and never reads it.
template <class Stage>
DEVICE void start_copies(const ConvolutionJob& job, const Neighbours& neighbours, u32 first_offset,
                         Panel panel, const Cursor<Stage::SLICE>& cursor, Stage& stage) {
  using Element = typename Stage::Element;
  constexpr u32 PIECE = Stage::PIECE, PANEL_PIECES = Stage::PANEL_PIECES;
  const u32 channels = cursor.channels(job), offset = cursor.offset();
  const u32 read = divide_up(channels, CHANNEL_BLOCK) * CHANNEL_BLOCK;

  const auto* inputs = static_cast<const Element*>(cursor.in_concatenated ? job.concatenated.values
                                                                          : job.input.values);
  const u64 pitch = divide_up(cursor.width(job), CHANNEL_BLOCK) * CHANNEL_BLOCK;
#pragma unroll
  for (u32 first = 0; first < TILE_ROWS * SLICE_PIECES; first += CONVOLUTION_THREADS) {
    const u32 row = (first + threadIdx.x) / SLICE_PIECES, piece = threadIdx.x % SLICE_PIECES;
    if (piece * PIECE >= read) continue;
    const int source = neighbours.inputs[row][offset];
    const bool present = source != ABSENT && piece * PIECE < channels;
    copy_async(stage.input(row, piece),
               present ? inputs + source * pitch + cursor.channel + piece * PIECE : inputs,
               present);
  }

  const auto* weights = static_cast<const Element*>(job.weights);
  const u64 first_channel =
      u64(first_offset + offset) * (job.input.width + job.concatenated.width) +
      (cursor.in_concatenated ? job.input.width : 0) + cursor.channel;
#pragma unroll
  for (u32 first = 0; first < Stage::SLICE * PANEL_PIECES; first += CONVOLUTION_THREADS) {
    const u32 channel = (first + threadIdx.x) / PANEL_PIECES, piece = threadIdx.x % PANEL_PIECES;
    if (channel >= read || piece * PIECE >= panel.channels) continue;
    const bool present = channel < channels;
    const u64 index = (first_channel + channel) * job.output.pitch() + panel.first + piece * PIECE;
    copy_async(stage.weight(channel, piece), present ? weights + index : weights, present);
  }
}

template <class Stage>
struct alignas(128) TileMemory {
  Stage stages[STAGES];
  Neighbours neighbours;
};

// `Sums` holds a thread's share of a tile, and has `Stage` and `multiply`. Its `each` hands out
// the sums, a `Run` of neighbouring channels at a time.
template <class Sums>
DEVICE Sums sum_tile(const ConvolutionJob& job, TileMemory<typename Sums::Stage>& memory,
                     u32 first_row, Panel panel) {
  using Slices = Cursor<Sums::Stage::SLICE>;
  Sums sums{};
  for (u32 first_offset = 0; first_offset < job.map.offsets; first_offset += WARP) {
    Slices copying{memory.neighbours.load(job, first_row, first_offset)};
    Slices multiplying = copying;
    const u32 own_offsets = memory.neighbours.offsets_of_warp[warp()];
    const auto copy_next_into = [&](u32 stage) {
      if (copying.offsets_left) {
        start_copies(job, memory.neighbours, first_offset, panel, copying, memory.stages[stage]);
        copying.advance(job);
      }
      commit_copies();
    };

    for (u32 stage = 0; stage < STAGES - 1; stage++) copy_next_into(stage);
    for (u32 stage = 0; multiplying.offsets_left; stage = (stage + 1) % STAGES) {
      await_copies<STAGES - 2>();
      __syncthreads();
      copy_next_into((stage + STAGES - 1) % STAGES);
      if (own_offsets >> multiplying.offset() & 1)
        sums.multiply(memory.stages[stage], multiplying.channels(job), panel.channels);
      multiplying.advance(job);
    }
  }
  return sums;
}

// Stores N sums of one row, with the epilogue.
template <u32 N>
DEVICE void finish(const ConvolutionJob& job, int row, u32 channel, Packed<float, N> sums) {
  if (row == ABSENT) return;
  const Packed<float, N> residual =
      job.residual.width > 0 ? job.residual.load<N>(row, channel) : Packed<float, N>{};
  for (u32 i = 0; i < N; i++) {
    const float value = sums.at[i] + job.bias[channel + i] + residual.at[i];
    sums.at[i] = job.relu ? relu(value) : value;
  }
  job.output.store<N>(row, channel, sums);
}

template <class Sums>
DEVICE void convolve_tiles(const ConvolutionJob& job) {
  auto& memory = shared_memory<TileMemory<typename Sums::Stage>>();
  // A coarse level has too few tiles to fill a large GPU, and so gets more, narrower panels.
  const u32 pitch = job.output.pitch(), tiles = divide_up(*job.output.rows, TILE_ROWS);
  const u32 wanted =
      max(divide_up(pitch, Sums::Stage::PANEL), divide_up(job.blocks_to_fill, max(tiles, 1u)));
  const u32 width = divide_up(pitch / CHANNEL_BLOCK, wanted) * CHANNEL_BLOCK,
            panels = divide_up(pitch, width);

  for (u32 task = blockIdx.x; task < tiles * panels; task += gridDim.x) {
    const u32 first_channel = task % panels * width;
    const Panel panel{first_channel, min(width, pitch - first_channel)};
    sum_tile<Sums>(job, memory, task / panels * TILE_ROWS, panel)
        .each(panel.channels, [&](u32 row, u32 channel, typename Sums::Run sums) {
          finish(job, memory.neighbours.outputs[row], panel.first + channel, sums);
        });
  }
}

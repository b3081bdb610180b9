// Sparse convolution as an output-stationary implicit matrix product, for either precision.
//
// A block takes a tile of 64 output rows and a panel of output channels. For each offset that any
// of those rows uses, it copies slices of the input rows and of the weights into shared memory,
// two slices ahead of the arithmetic. Bias, residual and ReLU are applied on the way out.
// A row's sum runs over offsets and channels in one order, whichever tile the row falls into.
#pragma once
#include "tile.cuh"

// `concatenated`, `residual` and `skip` have width 0 where there is none. `weights` is [offset,
// input channel, output pitch] in the features' precision, and then CHANNEL_BLOCK rows of zeros.
struct ConvolutionJob {
  Matrix input, concatenated;
  Matrix residual, skip;  // Added before and after the ReLU.
  Matrix output;
  KernelMap map;
  const void* weights;
  const float* bias;
  u32 relu;
  u32 blocks_to_fill;  // Fewer would leave some of the GPU idle.
};

struct Panel {
  u32 first, channels;
};

// Walks the slices of an input's row, for each offset in use.
template <u32 SLICE>
struct Cursor {
  u32 offsets_left;
  u32 channel = 0;

  DEVICE u32 offset() const { return __ffs(offsets_left) - 1; }

  DEVICE void advance(u32 pitch) {
    channel += SLICE;
    if (channel < pitch) return;
    channel = 0;
    offsets_left &= offsets_left - 1;
  }
};

// One thread's part in copying slices. All that stays the same from slice to slice is worked out
// here, because the main loop would otherwise spend more on addresses than on arithmetic.
template <class Stage>
struct Copier {
  using Element = typename Stage::Element;
  static constexpr u32 INPUT_ROWS = CONVOLUTION_THREADS / SLICE_PIECES;
  static constexpr u32 WEIGHT_ROWS = CONVOLUTION_THREADS / Stage::PANEL_PIECES;

  const char *inputs, *weights;
  const int* neighbours;
  SharedAddress to_inputs, to_weights;
  // A slice that begins at or after these channels has nothing for this thread to copy.
  int inputs_end, weights_end;
  u32 input_row_bytes, weight_row_bytes, weight_rows_an_offset;

  // `first_weight_row` belongs to the round's first offset and the input's first channel.
  DEVICE Copier(const ConvolutionJob& job, const Matrix& input, u64 first_weight_row, Panel panel,
                TileMemory<Stage>& memory) {
    const u32 row = threadIdx.x / SLICE_PIECES, piece = threadIdx.x % SLICE_PIECES;
    inputs = static_cast<const char*>(input.values) + piece * sizeof(Piece);
    neighbours = memory.neighbours.inputs[row];
    to_inputs = shared_address(memory.stages[0].input(row, piece));
    inputs_end = input.pitch() - piece * Stage::PIECE;
    input_row_bytes = input.pitch() * sizeof(Element);

    const u32 channel = threadIdx.x / Stage::PANEL_PIECES;
    const u32 column = threadIdx.x % Stage::PANEL_PIECES;
    weight_row_bytes = job.output.pitch() * sizeof(Element);
    weight_rows_an_offset = job.input.width + job.concatenated.width;
    weights = static_cast<const char*>(job.weights) +
              (first_weight_row + channel) * weight_row_bytes + panel.first * sizeof(Element) +
              column * sizeof(Piece);
    to_weights = shared_address(memory.stages[0].weight(channel, column));
    weights_end = column * Stage::PIECE < panel.channels ? input.pitch() - channel : 0;

    keep_in_registers(inputs, weights, to_inputs, to_weights, inputs_end, weights_end,
                      input_row_bytes, weight_row_bytes, weight_rows_an_offset);
  }

  // Absent rows become zeros. A row's padding is zeros too, so it does not matter that it meets
  // the next rows of weights.
  DEVICE void start(Cursor<Stage::SLICE> cursor, u32 stage_offset) const {
    const u32 offset = cursor.offset();
    int sources[TILE_ROWS / INPUT_ROWS];
#pragma unroll
    for (u32 turn = 0; turn < TILE_ROWS / INPUT_ROWS; turn++)
      sources[turn] = neighbours[turn * INPUT_ROWS * OFFSETS_A_ROUND + offset];
    if (int(cursor.channel) < inputs_end) {
      const char* slice = inputs + cursor.channel * u32(sizeof(Element));
      SharedAddress to = to_inputs + stage_offset;
#pragma unroll
      for (const int source : sources) {
        copy_async(to, slice + u64(u32(max(source, 0))) * input_row_bytes, source != ABSENT);
        to += INPUT_ROWS * SLICE_PIECES * sizeof(Piece);
      }
    }
    const u32 first_row = offset * weight_rows_an_offset + cursor.channel;
#pragma unroll
    for (u32 row = 0; row < Stage::SLICE; row += WEIGHT_ROWS) {
      if (int(cursor.channel + row) < weights_end)
        copy_async(to_weights + stage_offset + row * Stage::PANEL_PIECES * sizeof(Piece),
                   weights + u64(first_row + row) * weight_row_bytes, true);
    }
  }
};

// Adds one input's products with the weights of `offsets`, which has a bit for each of the round's.
// There is one loop for each width of panel, so that its arithmetic has no branch in it.
template <u32 OUTPUTS, class Sums, class Stage>
DEVICE void sum_slices(Sums& sums, TileMemory<Stage>& memory, const Copier<Stage>& copier,
                       u32 pitch, u32 offsets, u32 outputs) {
  if constexpr (OUTPUTS > CHANNEL_BLOCK) {
    if (outputs < OUTPUTS)
      return sum_slices<OUTPUTS - CHANNEL_BLOCK>(sums, memory, copier, pitch, offsets, outputs);
  }
  mark_loop(OUTPUTS);
  constexpr u32 LAST_STAGE = (STAGES - 1) * sizeof(Stage);
  Cursor<Stage::SLICE> copying{offsets}, multiplying{offsets};
  const auto copy_next_into = [&](u32 stage_offset) {
    if (copying.offsets_left) copier.start(copying, stage_offset);
    copying.advance(pitch);
    commit_copies();
  };
  const typename Sums::Reader reader(memory.stages[0]);
  const u32 offsets_of_warp = memory.neighbours.offsets_of_warp[warp()];

  for (u32 stage = 0; stage < STAGES - 1; stage++) copy_next_into(stage * sizeof(Stage));
  for (u32 stage_offset = 0, free_stage = LAST_STAGE; multiplying.offsets_left;) {
    await_copies<STAGES - 2>();
    __syncthreads();
    copy_next_into(free_stage);
    if (offsets_of_warp & multiplying.offsets_left & -multiplying.offsets_left)
      sums.template multiply<OUTPUTS>(reader, stage_offset, pitch - multiplying.channel);
    multiplying.advance(pitch);
    free_stage = stage_offset;
    stage_offset = stage_offset == LAST_STAGE ? 0 : stage_offset + sizeof(Stage);
  }
}

// `Sums` holds a thread's share of a tile, and has `Stage`, `Reader` and `multiply`. Its `each`
// hands out the sums, a `Run` of neighbouring channels at a time.
template <class Sums>
DEVICE Sums sum_tile(const ConvolutionJob& job, TileMemory<typename Sums::Stage>& memory,
                     u32 first_row, Panel panel) {
  Sums sums{};
  for (u32 first_offset = 0; first_offset < job.map.offsets; first_offset += OFFSETS_A_ROUND) {
    const u32 offsets = memory.neighbours.load(job.map, *job.output.rows, first_row, first_offset);
    u64 weight_row = u64(first_offset) * (job.input.width + job.concatenated.width);
#pragma unroll 1
    for (u32 part = 0; part < (job.concatenated.width ? 2 : 1); part++) {
      if (part > 0) __syncthreads();
      const Matrix input = part == 0 ? job.input : job.concatenated;
      const Copier<typename Sums::Stage> copier(job, input, weight_row, panel, memory);
      sum_slices<Sums::Stage::PANEL>(sums, memory, copier, input.pitch(), offsets, panel.channels);
      weight_row += input.width;
    }
  }
  return sums;
}

// Stores N sums of one row, with the epilogue.
template <u32 N>
DEVICE void finish(const ConvolutionJob& job, int row, u32 channel, Packed<float, N> sums) {
  if (row == ABSENT) return;
  const auto load = [&](const Matrix& optional) {
    return optional.width > 0 ? optional.load<N>(row, channel) : Packed<float, N>{};
  };
  const Packed<float, N> residual = load(job.residual), skip = load(job.skip);
  for (u32 i = 0; i < N; i++) {
    const float value = sums.at[i] + job.bias[channel + i] + residual.at[i];
    sums.at[i] = (job.relu ? relu(value) : value) + skip.at[i];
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

// True fp32 on the ordinary cores: tensor cores would round the inputs to TF32.
// A warp holds 16 rows by 32 channels, and a thread 4 by 4 of those.
#include "classifier.cuh"

struct ScalarSums {
  using Run = Packed<float, 4>;
  using Stage = ::Stage<float, 32>;
  static constexpr u32 ROWS = 4, PANEL_PIECES = Stage::PANEL_PIECES;
  Run rows[ROWS];

  DEVICE static u32 row_in_warp(u32 row) { return lane() / PANEL_PIECES + ROWS * row; }
  DEVICE static u32 lane_piece() { return lane() % PANEL_PIECES; }

  struct Reader {
    Stage* stages;
    DEVICE explicit Reader(Stage& first) : stages(&first) {}
  };

  template <u32 OUTPUTS>
  DEVICE void multiply(const Reader& reader, u32 stage_offset, u32) {
    Stage& stage = reader.stages[stage_offset / sizeof(Stage)];
    if (lane_piece() * 4 >= OUTPUTS) return;
    for (u32 piece = 0; piece < SLICE_PIECES; piece++) {
      Run weights[4];
#pragma unroll
      for (u32 channel = 0; channel < 4; channel++)
        weights[channel] = *reinterpret_cast<Run*>(stage.weight(piece * 4 + channel, lane_piece()));
#pragma unroll
      for (u32 row = 0; row < ROWS; row++) {
        const Run input =
            *reinterpret_cast<Run*>(stage.input(warp() * WARP_ROWS + row_in_warp(row), piece));
#pragma unroll
        for (u32 channel = 0; channel < 4; channel++) {
#pragma unroll
          for (u32 i = 0; i < 4; i++)
            rows[row].at[i] = fmaf(input.at[channel], weights[channel].at[i], rows[row].at[i]);
        }
      }
    }
  }

  template <class Take>
  DEVICE void each(u32 channels, Take take) const {
    if (lane_piece() * 4 >= channels) return;
#pragma unroll
    for (u32 row = 0; row < ROWS; row++)
      take(warp() * WARP_ROWS + row_in_warp(row), lane_piece() * 4, rows[row]);
  }
};

KERNEL(CONVOLUTION_THREADS)
convolve_fp32(ConvolutionJob job) { convolve_tiles<ScalarSums>(job); }

KERNEL(CONVOLUTION_THREADS)
classify_fp32(ConvolutionJob job, Prediction* of_voxel, u32* distributions) {
  classify_tiles<ScalarSums>(job, of_voxel, distributions);
}

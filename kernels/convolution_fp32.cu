// True fp32 on the ordinary cores: tensor cores would round the inputs to TF32.
// A warp holds 16 rows by 32 channels, and a thread 4 by 4 of those.
#include "convolution.cuh"

struct ScalarSums {
  using Quad = Packed<float, 4>;
  static constexpr u32 ROWS = 4;
  Quad rows[ROWS];

  DEVICE static u32 row_in_warp(u32 row) { return lane() / PANEL_PIECES + ROWS * row; }
  DEVICE static u32 own_piece() { return lane() % PANEL_PIECES; }

  DEVICE void multiply(Stage<float>& stage, u32 inputs, u32 outputs) {
    if (own_piece() * 4 >= outputs) return;
    for (u32 piece = 0; piece * 4 < inputs; piece++) {
      Quad weights[4];
#pragma unroll
      for (u32 channel = 0; channel < 4; channel++)
        weights[channel] = *reinterpret_cast<Quad*>(stage.weight(piece * 4 + channel, own_piece()));
#pragma unroll
      for (u32 row = 0; row < ROWS; row++) {
        const Quad input =
            *reinterpret_cast<Quad*>(stage.input(warp() * WARP_ROWS + row_in_warp(row), piece));
#pragma unroll
        for (u32 channel = 0; channel < 4; channel++) {
#pragma unroll
          for (u32 i = 0; i < 4; i++)
            rows[row].at[i] = fmaf(input.at[channel], weights[channel].at[i], rows[row].at[i]);
        }
      }
    }
  }

  DEVICE void store(const ConvolutionJob& job, const int* outputs, u32 first_channel) const {
#pragma unroll
    for (u32 row = 0; row < ROWS; row++)
      finish<4>(job, outputs[row_in_warp(row)], first_channel + own_piece() * 4, rows[row]);
  }
};

KERNEL(CONVOLUTION_THREADS)
convolve_fp32(ConvolutionJob job) { convolve_tiles<float, ScalarSums>(job); }

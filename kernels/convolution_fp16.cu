// fp16 on tensor cores, with fp32 sums. A warp holds 16 rows by 64 channels.
#include "convolution.cuh"

struct TensorCoreSums {
  static constexpr u32 FRAGMENTS = Stage<Half>::PANEL / 8;
  float fragments[FRAGMENTS][4];

  DEVICE void multiply(Stage<Half>& stage, u32 inputs, u32 outputs) {
    const u32 row = lane() % 16, half = lane() / 16;
#pragma unroll
    for (u32 block = 0; block < Stage<Half>::SLICE / 16; block++) {
      if (block * 16 >= inputs) break;
      u32 a[4];
      load_matrices(a, stage.input(warp() * WARP_ROWS + row, 2 * block + half));
#pragma unroll
      for (u32 fragment = 0; fragment < FRAGMENTS; fragment += 2) {
        if (fragment * 8 >= outputs) break;
        u32 b[4];
        load_matrices_transposed(b, stage.weight(16 * block + row, fragment + half));
        multiply_matrices(fragments[fragment], a, b[0], b[1]);
        multiply_matrices(fragments[fragment + 1], a, b[2], b[3]);
      }
    }
  }

  // Of each fragment a lane holds two neighbouring channels, in two rows eight apart.
  DEVICE void store(const ConvolutionJob& job, const int* rows, u32 first_channel) const {
    const int upper = rows[lane() / 4], lower = rows[lane() / 4 + 8];
#pragma unroll
    for (u32 fragment = 0; fragment < FRAGMENTS; fragment++) {
      const u32 channel = first_channel + fragment * 8 + lane() % 4 * 2;
      finish<2>(job, upper, channel, {fragments[fragment][0], fragments[fragment][1]});
      finish<2>(job, lower, channel, {fragments[fragment][2], fragments[fragment][3]});
    }
  }
};

KERNEL(CONVOLUTION_THREADS)
convolve_fp16(ConvolutionJob job) { convolve_tiles<Half, TensorCoreSums>(job); }

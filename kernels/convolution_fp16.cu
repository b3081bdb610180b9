// fp16 on tensor cores, with fp32 sums. A warp holds 16 rows by up to PANEL channels.
#include "classifier.cuh"

template <u32 PANEL>
struct TensorCoreSums {
  using Stage = ::Stage<Half, PANEL>;
  using Run = Packed<float, 2>;
  static constexpr u32 FRAGMENTS = PANEL / 8, BLOCKS = Stage::SLICE / 16;
  float fragments[FRAGMENTS][4];

  // The rows that a lane names to ldmatrix, in the first stage.
  struct Reader {
    SharedAddress inputs[BLOCKS], weights[BANK_GROUPS / 2];

    DEVICE explicit Reader(Stage& stage) {
      const u32 row = lane() % 16, half = lane() / 16;
#pragma unroll
      for (u32 block = 0; block < BLOCKS; block++)
        inputs[block] = shared_address(stage.input(warp() * WARP_ROWS + row, 2 * block + half));
#pragma unroll
      for (u32 pair = 0; pair < BANK_GROUPS / 2; pair++)
        weights[pair] = shared_address(stage.weight(row, 2 * pair + half));
    }

    DEVICE SharedAddress weight(u32 block, u32 fragment) const {
      const u32 pieces = 16 * block * Stage::PANEL_PIECES + fragment / BANK_GROUPS * BANK_GROUPS;
      return weights[fragment % BANK_GROUPS / 2] + pieces * sizeof(Piece);
    }
  };

  template <u32 OUTPUTS>
  DEVICE void multiply(const Reader& reader, u32 stage_offset, u32 inputs) {
#pragma unroll
    for (u32 block = 0; block < BLOCKS; block++) {
      if (block > 0 && block * 16 >= inputs) break;
      u32 a[4];
      load_matrices(a, reader.inputs[block] + stage_offset);
#pragma unroll
      for (u32 fragment = 0; fragment < OUTPUTS / 8; fragment += 2) {
        u32 b[4];
        load_matrices_transposed(b, reader.weight(block, fragment) + stage_offset);
        multiply_matrices(fragments[fragment], a, b[0], b[1]);
        multiply_matrices(fragments[fragment + 1], a, b[2], b[3]);
      }
    }
  }

  // Of each fragment a lane holds two neighbouring channels, in two rows eight apart.
  template <class Take>
  DEVICE void each(u32 channels, Take take) const {
    const u32 row = warp() * WARP_ROWS + lane() / 4;
#pragma unroll
    for (u32 fragment = 0; fragment < FRAGMENTS; fragment++) {
      if (fragment * 8 >= channels) break;
      const u32 channel = fragment * 8 + lane() % 4 * 2;
      take(row, channel, Run{fragments[fragment][0], fragments[fragment][1]});
      take(row + 8, channel, Run{fragments[fragment][2], fragments[fragment][3]});
    }
  }
};

KERNEL(CONVOLUTION_THREADS)
convolve_fp16(ConvolutionJob job) { convolve_tiles<TensorCoreSums<64>>(job); }

// It gathers a wide layer's inputs half as often, and needs more registers and shared memory.
KERNEL(CONVOLUTION_THREADS)
convolve_wide_fp16(ConvolutionJob job) { convolve_tiles<TensorCoreSums<128>>(job); }

KERNEL(CONVOLUTION_THREADS)
classify_fp16(ConvolutionJob job, Prediction* of_voxel, u32* distributions) {
  classify_tiles<TensorCoreSums<64>>(job, of_voxel, distributions);
}

// The last convolution, with softmax and argmax as its epilogue: logits never leave the block.
#pragma once
#include "convolution.cuh"

// The classes of one pass over a tile.
constexpr u32 CLASS_PANEL = 32;
// A voxel's distribution is padded with zeros to a multiple of this many bytes.
constexpr u32 CLASS_BLOCK = 8;

struct alignas(8) Prediction {
  u32 class_and_voxel;  // The class in the lowest byte.
  float probability;
};

// Takes logits one by one. Any that is NaN or infinite leaves a probability of NaN.
struct Softmax {
  u32 best = 0;
  float highest = -3.4e38f, total = 0.f;

  DEVICE void take(u32 index, float logit) {
    if (logit > highest) {
      total *= expf(highest - logit);
      best = index;
      highest = logit;
    }
    total += expf(logit - highest);
  }

  DEVICE u32 in_255ths(float logit) const { return u32(255.f * expf(logit - highest) / total + .5f); }
};

template <class Stage>
struct ClassifierMemory {
  TileMemory<Stage> tile;
  float logits[TILE_ROWS][CLASS_PANEL + 1];  // Padded against bank conflicts.
};

// Leaves a panel's logits, less their bias, in `memory`.
template <class Sums>
DEVICE void compute_logits(const ConvolutionJob& job, ClassifierMemory<typename Sums::Stage>& memory,
                           u32 tile, u32 first) {
  const Panel panel{first, min(CLASS_PANEL, job.output.pitch() - first)};
  sum_tile<Sums>(job, memory.tile, tile * TILE_ROWS, panel)
      .each(panel.channels, [&](u32 row, u32 channel, typename Sums::Run sums) {
        for (const float sum : sums.at) memory.logits[row][channel++] = sum;
      });
  __syncthreads();
}

// `job.output` has rows and a width, and no values. `distributions` holds four bytes a word.
template <class Sums>
DEVICE void classify_tiles(const ConvolutionJob& job, Prediction* of_voxel, u32* distributions) {
  auto& memory = shared_memory<ClassifierMemory<typename Sums::Stage>>();
  const u32 classes = job.output.width, panels = (classes + CLASS_PANEL - 1) / CLASS_PANEL;
  const u32 pitch = (classes + CLASS_BLOCK - 1) / CLASS_BLOCK * CLASS_BLOCK;
  for (u32 tile = blockIdx.x; tile * TILE_ROWS < *job.output.rows; tile += gridDim.x) {
    Softmax softmax;
    // Each panel comes up twice: for the softmax's total, and then to be divided by it.
    for (u32 pass = 0; pass < 2 * panels; pass++) {
      const u32 first = pass % panels * CLASS_PANEL, end = min(first + CLASS_PANEL, pitch);
      if (pass == 0 || panels > 1) compute_logits<Sums>(job, memory, tile, first);
      const int voxel =
          threadIdx.x < TILE_ROWS ? memory.tile.neighbours.outputs[threadIdx.x] : ABSENT;
      if (voxel == ABSENT) continue;
      const auto logit = [&](u32 index) {
        return memory.logits[threadIdx.x][index - first] + job.bias[index];
      };
      if (pass < panels) {
        for (u32 index = first; index < min(end, classes); index++) softmax.take(index, logit(index));
        of_voxel[voxel] = {softmax.best | u32(voxel) << 8, 1.f / softmax.total};
        continue;
      }
      for (u32 index = first; index < end; index += 4) {
        u32 word = 0;
        for (u32 byte = 0; byte < 4 && index + byte < classes; byte++)
          word |= softmax.in_255ths(logit(index + byte)) << 8 * byte;
        distributions[(u64(voxel) * pitch + index) / 4] = word;
      }
    }
  }
}

// The last convolution, with softmax and argmax as its epilogue: logits never leave the block.
#pragma once
#include "convolution.cuh"

// The classes of one pass over a tile.
constexpr u32 CLASS_PANEL = 32;

struct alignas(8) Prediction {
  u32 best;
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
};

template <class Stage>
struct ClassifierMemory {
  TileMemory<Stage> tile;
  float logits[TILE_ROWS][CLASS_PANEL + 1];  // Padded against bank conflicts.
};

// `job.output` has rows and a width, and no values.
template <class Sums>
DEVICE void classify_tiles(const ConvolutionJob& job, Prediction* of_voxel) {
  auto& memory = shared_memory<ClassifierMemory<typename Sums::Stage>>();
  for (u32 tile = blockIdx.x; tile * TILE_ROWS < *job.output.rows; tile += gridDim.x) {
    Softmax softmax;
    for (u32 first = 0; first < job.output.width; first += CLASS_PANEL) {
      const Panel panel{first, min(CLASS_PANEL, job.output.pitch() - first)};
      sum_tile<Sums>(job, memory.tile, tile * TILE_ROWS, panel)
          .each(panel.channels, [&](u32 row, u32 channel, typename Sums::Run sums) {
            for (const float sum : sums.at) memory.logits[row][channel++] = sum;
          });
      __syncthreads();
      if (threadIdx.x >= TILE_ROWS) continue;
      for (u32 index = first; index < min(first + CLASS_PANEL, job.output.width); index++)
        softmax.take(index, memory.logits[threadIdx.x][index - first] + job.bias[index]);
    }
    const int voxel =
        threadIdx.x < TILE_ROWS ? memory.tile.neighbours.outputs[threadIdx.x] : ABSENT;
    if (voxel != ABSENT) of_voxel[voxel] = {softmax.best, 1.f / softmax.total};
  }
}

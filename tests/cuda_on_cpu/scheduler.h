// Runs a CUDA grid on one CPU thread: one block at a time, with a fiber for each CUDA thread.
// A warp runs until it meets a block barrier, so warps drift as far apart as CUDA allows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

struct Index {
  unsigned x;
};

extern Index threadIdx, blockIdx, gridDim;

namespace stand_in {

constexpr unsigned LANES = 32;

// An instruction that a whole warp executes at once, on one operand from each lane.
using WarpInstruction = void (*)(void* const (&operands)[LANES]);

struct PendingCopy {
  void* to;
  const void* from;  // Null for zeros.
  unsigned group;
};

struct CopyQueue {
  std::vector<PendingCopy> pending;
  unsigned committed_groups = 0;
};

// Fills it with 0, 1, 2 and so on, in the order that CUDA_ON_CPU_ORDER names. A graph's nodes,
// blocks, warps and lanes all run in that order.
void arrange(std::vector<unsigned>& turns);

void run_grid(const char* kernel, unsigned blocks, unsigned threads,
              const std::function<void()>& body);

// The rest is for code that runs in a kernel.
void execute_as_warp(WarpInstruction instruction, void* operand);
void wait_for_block();
CopyQueue& own_copies();
// Allocated on its own for each block and filled with NaN, to expose overruns and stale reads.
void* block_memory(std::size_t bytes);
// As on a GPU, an address in shared memory has 32 bits.
std::uint32_t shared_offset(const void* pointer);
// It fails unless `bytes` there are aligned and within the block's memory.
void* shared_pointer(std::uint32_t address, std::size_t bytes);
[[noreturn]] void fail(const char* why);

}  // namespace stand_in

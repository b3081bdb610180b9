// Warp-wide instructions, with the fragment layouts of the PTX manual.
#pragma once

#include <set>

#include "scheduler.h"

namespace stand_in {

struct Exchange {
  unsigned value, source_lane, result;
};

struct MatrixLoad {
  unsigned* fragment;
  const void* row;
};

struct MatrixProduct {
  float* sums;
  const unsigned* a;
  unsigned b[2];
};

void ballot(void* const (&exchanges)[LANES]);
void match_any(void* const (&exchanges)[LANES]);
void shuffle(void* const (&exchanges)[LANES]);
void load_matrices(void* const (&loads)[LANES]);
void load_matrices_transposed(void* const (&loads)[LANES]);
void multiply_matrices(void* const (&products)[LANES]);

// Of all tensor-core instructions so far.
extern thread_local std::uint64_t multiply_adds;
// The widths of the convolution's loops that the last kernel ran.
extern thread_local std::set<unsigned> loops_run;

}  // namespace stand_in

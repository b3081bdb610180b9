// Work on a list in which each block has one span. One kernel counts within the spans, and the
// next adds up the counts before its own, so no block waits for another and results always repeat.
#pragma once
#include "grid.cuh"

constexpr u32 DIGITS = THREADS;
constexpr u32 WARPS = THREADS / WARP;

struct Span {
  u32 begin, end;
};

DEVICE u32 span_length(u32 count) { return divide_up(count, gridDim.x * THREADS) * THREADS; }

DEVICE Span block_span(u32 count) {
  const u32 length = span_length(count);
  return {min(count, blockIdx.x * length), min(count, (blockIdx.x + 1) * length)};
}

struct PrefixSum {
  u32 before, total;
};

struct WarpTotals {
  u32 of[WARPS];
};

// Every thread of the block must call it.
DEVICE PrefixSum prefix_sum(u32 value, WarpTotals& totals) {
  u32 inclusive = value;
  for (u32 distance = 1; distance < WARP; distance *= 2) {
    const u32 earlier = __shfl_up_sync(ALL_LANES, inclusive, distance);
    if (lane() >= distance) inclusive += earlier;
  }
  __syncthreads();
  if (lane() == WARP - 1) totals.of[warp()] = inclusive;
  __syncthreads();
  PrefixSum sum{inclusive - value, 0};
  for (u32 other = 0; other < WARPS; other++) {
    if (other < warp()) sum.before += totals.of[other];
    sum.total += totals.of[other];
  }
  return sum;
}

// What is sorted: rows by their ranks.
struct SortItems {
  u64* ranks;
  u32* rows;
};

struct Histogram {
  u32 of[DIGITS];
};

// Counts the digits that `digit_of(item)` gives in the block's span, for scatter_digits.
template <class DigitOf>
DEVICE void count_digits_of(u32 count, Histogram* histograms, DigitOf digit_of) {
  Histogram& histogram = shared_memory<Histogram>();
  histogram.of[threadIdx.x] = 0;
  __syncthreads();
  const Span span = block_span(count);
  for (u32 item = span.begin + threadIdx.x; item < span.end; item += THREADS)
    atomicAdd(&histogram.of[digit_of(item)], 1u);
  __syncthreads();
  histograms[blockIdx.x].of[threadIdx.x] = histogram.of[threadIdx.x];
}

// Makes an item of each row, with the rank `rank_of(row)`, and counts their lowest digits.
template <class RankOf>
DEVICE void begin_sort(u32 count, SortItems items, Histogram* histograms, RankOf rank_of) {
  count_digits_of(count, histograms, [&](u32 row) {
    const u64 rank = rank_of(row);
    items.ranks[row] = rank;
    items.rows[row] = row;
    return u32(rank % DIGITS);
  });
}

// A stable radix sort, and the grouping of equal keys that turns a list into a map.
//
// Each block owns one span of the list. One kernel counts within the spans and the next adds up
// the counts before its own, so no block ever waits for another and the order is always the same.
#include "keys.cuh"

constexpr u32 DIGITS = THREADS;
constexpr u32 WARPS = THREADS / WARP;

struct SortItems {
  u64* ranks;
  u32* rows;
};

struct Span {
  u32 begin, end;
};

DEVICE Span own_span(u32 count) {
  const u32 length = divide_up(count, gridDim.x * THREADS) * THREADS;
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

// Numbers the cells of a box in key order, which takes far fewer bits than a key has.
KERNEL(THREADS)
rank_keys(Keys input, Cell lowest, Cell sides, Stride stride, SortItems items) {
  for (u32 row : GridRange{*input.count}) {
    const Cell cell = unpack(input.keys[row]);
    u64 rank = cell.batch - lowest.batch;
    rank = rank * sides.x + (cell.x - lowest.x) / stride.x;
    rank = rank * sides.y + (cell.y - lowest.y) / stride.y;
    items.ranks[row] = rank * sides.z + (cell.z - lowest.z) / stride.z;
    items.rows[row] = row;
  }
}

struct Histogram {
  u32 of[DIGITS];
};

KERNEL(THREADS)
count_digits(SortItems items, const u32* count, u32 shift, Histogram* histograms) {
  Histogram& histogram = shared_memory<Histogram>();
  histogram.of[threadIdx.x] = 0;
  __syncthreads();
  const Span span = own_span(*count);
  for (u32 item = span.begin + threadIdx.x; item < span.end; item += THREADS) {
    atomicAdd(&histogram.of[(items.ranks[item] >> shift) % DIGITS], 1u);
  }
  __syncthreads();
  histograms[blockIdx.x].of[threadIdx.x] = histogram.of[threadIdx.x];
}

struct ScatterMemory {
  WarpTotals totals;
  Histogram counts[WARPS];
  Histogram places[WARPS];
};

KERNEL(THREADS)
scatter_digits(SortItems items, const u32* count, u32 shift, const Histogram* histograms,
               SortItems sorted) {
  ScatterMemory& memory = shared_memory<ScatterMemory>();
  const Span span = own_span(*count);
  if (span.begin == span.end) return;

  // Each thread keeps the books of one digit: where its next item goes.
  const u32 own_digit = threadIdx.x;
  u32 total = 0, next_place = 0;
  for (u32 block = 0; block < gridDim.x; block++) {
    if (block == blockIdx.x) next_place = total;
    total += histograms[block].of[own_digit];
  }
  for (Histogram& counts : memory.counts) counts.of[own_digit] = 0;
  next_place += prefix_sum(total, memory.totals).before;

  for (u32 first = span.begin; first < span.end; first += THREADS) {
    const u32 item = first + threadIdx.x;
    const bool present = item < span.end;
    const u64 rank = present ? items.ranks[item] : 0;
    const u32 digit = present ? (rank >> shift) % DIGITS : DIGITS;
    const u32 peers = __match_any_sync(ALL_LANES, digit);
    const u32 peers_before = __popc(peers & ((1u << lane()) - 1));
    if (present && peers_before == 0) memory.counts[warp()].of[digit] = __popc(peers);
    __syncthreads();
    for (u32 other = 0; other < WARPS; other++) {
      memory.places[other].of[own_digit] = next_place;
      next_place += memory.counts[other].of[own_digit];
      memory.counts[other].of[own_digit] = 0;
    }
    __syncthreads();
    if (present) {
      const u32 place = memory.places[warp()].of[digit] + peers_before;
      sorted.ranks[place] = rank;
      sorted.rows[place] = items.rows[item];
    }
  }
}

DEVICE bool begins_group(const u64* ranks, u32 item) {
  return item == 0 || ranks[item] != ranks[item - 1];
}

KERNEL(THREADS)
count_groups(const u64* ranks, const u32* count, u32* groups_in_span) {
  const Span span = own_span(*count);
  u32 groups = 0;
  for (u32 item = span.begin + threadIdx.x; item < span.end; item += THREADS)
    groups += begins_group(ranks, item);
  groups = prefix_sum(groups, shared_memory<WarpTotals>()).total;
  if (threadIdx.x == 0) groups_in_span[blockIdx.x] = groups;
}

// `groups.members` holds the sorted rows already. The grid has at most THREADS blocks.
KERNEL(THREADS)
write_groups(Keys input, const u64* ranks, const u32* groups_in_span, Groups groups, Keys map) {
  WarpTotals& totals = shared_memory<WarpTotals>();
  const u32 count = *input.count;
  const Span span = own_span(count);
  u32 groups_so_far =
      prefix_sum(threadIdx.x < blockIdx.x ? groups_in_span[threadIdx.x] : 0, totals).total;
  for (u32 first = span.begin; first < span.end; first += THREADS) {
    const u32 item = first + threadIdx.x;
    const bool begins = item < span.end && begins_group(ranks, item);
    const PrefixSum begun = prefix_sum(begins, totals);
    const u32 group = groups_so_far + begun.before + begins - 1;
    if (item < span.end) groups.group_of_row[groups.members[item]] = group;
    if (begins) {
      groups.starts[group] = item;
      map.keys[group] = input.keys[groups.members[item]];
    }
    groups_so_far += begun.total;
  }
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) {
    *map.count = groups_so_far;
    groups.starts[groups_so_far] = count;
  }
}

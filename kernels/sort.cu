// A stable radix sort, and the grouping of equal keys that turns a list into a map.
#include "keys.cuh"
#include "spans.cuh"

// Numbers the cells of a box in key order, which takes far fewer bits than a key has.
KERNEL(THREADS)
rank_keys(Keys input, Cell lowest, Cell sides, Stride stride, SortItems items,
          Histogram* histograms) {
  begin_sort(input.count->rows, items, histograms, [&](u32 row) {
    const Cell cell = unpack(input.keys[row]);
    u64 rank = cell.batch - lowest.batch;
    rank = rank * sides.x + (cell.x - lowest.x) / stride.x;
    rank = rank * sides.y + (cell.y - lowest.y) / stride.y;
    return rank * sides.z + (cell.z - lowest.z) / stride.z;
  });
}

KERNEL(THREADS)
count_digits(SortItems items, const u32* count, u32 shift, Histogram* histograms) {
  count_digits_of(*count, histograms,
                  [&](u32 item) { return u32((items.ranks[item] >> shift) % DIGITS); });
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
  const Span span = block_span(*count);
  if (span.begin == span.end) return;

  // Each thread keeps the books of one digit: where its next item goes.
  const u32 thread_digit = threadIdx.x;
  u32 total = 0, next_place = 0;
  for (u32 block = 0; block < gridDim.x; block++) {
    if (block == blockIdx.x) next_place = total;
    total += histograms[block].of[thread_digit];
  }
  for (Histogram& counts : memory.counts) counts.of[thread_digit] = 0;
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
      memory.places[other].of[thread_digit] = next_place;
      next_place += memory.counts[other].of[thread_digit];
      memory.counts[other].of[thread_digit] = 0;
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
  const Span span = block_span(*count);
  u32 groups = 0;
  for (u32 item = span.begin + threadIdx.x; item < span.end; item += THREADS)
    groups += begins_group(ranks, item);
  groups = prefix_sum(groups, shared_memory<WarpTotals>()).total;
  if (threadIdx.x == 0) groups_in_span[blockIdx.x] = groups;
}

// `groups.members` holds the sorted rows already. The grid has at most THREADS blocks.
KERNEL(THREADS)
write_groups(Keys input, const u64* ranks, const u32* groups_in_span, Groups groups, Keys map,
             u32 capacity) {
  WarpTotals& totals = shared_memory<WarpTotals>();
  const u32 count = input.count->rows;
  const Span span = block_span(count);
  u32 groups_so_far =
      prefix_sum(threadIdx.x < blockIdx.x ? groups_in_span[threadIdx.x] : 0, totals).total;
  for (u32 first = span.begin; first < span.end; first += THREADS) {
    const u32 item = first + threadIdx.x;
    const bool begins = item < span.end && begins_group(ranks, item);
    const PrefixSum begun = prefix_sum(begins, totals);
    const u32 group = groups_so_far + begun.before + begins - 1;
    if (item < span.end) groups.group_of_row[groups.members[item]] = min(group, capacity - 1);
    if (begins) groups.starts[group] = item;
    if (begins && group < capacity) map.keys[group] = input.keys[groups.members[item]];
    groups_so_far += begun.total;
  }
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) {
    map.count->set(groups_so_far, capacity);
    groups.starts[groups_so_far] = count;
  }
}

// The map of twice a map's stride, and the links between the two, with no sort.
//
// Each parent is represented by its first child. Its row is the number of first children whose
// parents come before it, and in a sorted map those lie in four runs that searches can find.
#include "keys.cuh"
#include "spans.cuh"

// A parent's children lie in four columns along z, which are numbered in the order of their keys.
constexpr u32 COLUMNS = 4;
// Below every coordinate.
constexpr int LOWEST = -AXIS_BIAS;

struct Family {
  Cell parent;
  Stride stride;  // The children's.

  DEVICE Family(u64 child, Stride stride)
      : parent(floor_to(unpack(child), {2 * stride.x, 2 * stride.y, 2 * stride.z})),
        stride(stride) {}

  DEVICE Cell bottom_of(u32 column) const {
    return {parent.batch, parent.x + int(column / 2) * stride.x,
            parent.y + int(column % 2) * stride.y, parent.z};
  }
};

DEVICE bool is_first_child(Keys children, Stride stride, u32 row) {
  const u64 key = children.keys[row];
  const Family family(key, stride);
  for (u32 column = 0; column < COLUMNS; column++) {
    const u64 bottom = pack(family.bottom_of(column));
    const u64 found = children.keys[lower_bound(children.keys, row, bottom)];
    if (found <= bottom + stride.z) return found == key;
  }
  return false;
}

// For each row: twice the number of first children before it in its span, plus 1 if it is one.
KERNEL(THREADS)
count_parents(Keys children, Stride stride, u32* tallies, u32* parents_in_span) {
  WarpTotals& totals = shared_memory<WarpTotals>();
  const Span span = block_span(children.count->rows);
  u32 so_far = 0;
  for (u32 first = span.begin; first < span.end; first += THREADS) {
    const u32 row = first + threadIdx.x;
    const bool is_first = row < span.end && is_first_child(children, stride, row);
    const PrefixSum firsts = prefix_sum(is_first, totals);
    if (row < span.end) tallies[row] = 2 * (so_far + firsts.before) + is_first;
    so_far += firsts.total;
  }
  if (threadIdx.x == 0) parents_in_span[blockIdx.x] = so_far;
}

struct ParentsMemory {
  WarpTotals totals;
  u32 before_span[THREADS];
};

// `children_of` is a kernel map of a 2 x 2 x 2 cube. The grid is that of count_parents, and has
// at most THREADS blocks.
KERNEL(THREADS)
write_parents(Keys children, Stride stride, const u32* tallies, const u32* parents_in_span,
              Keys parents, u32 capacity, int* children_of, int* parent_of) {
  ParentsMemory& memory = shared_memory<ParentsMemory>();
  const PrefixSum spans =
      prefix_sum(threadIdx.x < gridDim.x ? parents_in_span[threadIdx.x] : 0, memory.totals);
  memory.before_span[threadIdx.x] = spans.before;
  __syncthreads();
  if (is_first_thread()) parents.count->set(spans.total, capacity);

  const u32 count = children.count->rows, length = span_length(count);
  const auto first_row_from = [&](Cell cell) {
    return lower_bound(children.keys, count, pack(cell));
  };
  const auto firsts_before = [&](u32 row) {
    return row < count ? memory.before_span[row / length] + tallies[row] / 2 : spans.total;
  };
  for (u32 row : GridRange{count}) {
    if (tallies[row] % 2 == 0) continue;
    const Family family(children.keys[row], stride);
    u32 parent = 0, bottoms[COLUMNS];
#pragma unroll
    for (u32 column = 0; column < COLUMNS; column++) {
      const Cell bottom = family.bottom_of(column);
      bottoms[column] = first_row_from(bottom);
      parent += firsts_before(bottoms[column]);
      // The first column's run begins with the map, the third's with its x, the others' with y.
      const Cell run{bottom.batch, bottom.x, column == 2 ? LOWEST : bottom.y, LOWEST};
      if (column > 0) parent -= firsts_before(first_row_from(run));
    }
    const bool fits = parent < capacity;
    if (fits) parents.keys[parent] = pack(family.parent);
#pragma unroll
    for (u32 column = 0; column < COLUMNS; column++) {
      u32 next = bottoms[column];
      for (u32 z = 0; z < 2; z++) {
        const u64 key = pack(family.bottom_of(column)) + z * stride.z;
        const bool exists = next < count && children.keys[next] == key;
        const u32 corner = column / 2 + column % 2 * 2 + z * 4;
        if (fits) children_of[u64(parent) * CORNERS + corner] = exists ? int(next) : ABSENT;
        if (exists) parent_of[next++] = fits ? int(parent) : ABSENT;
      }
    }
  }
}

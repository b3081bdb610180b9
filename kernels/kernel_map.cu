// Kernel maps. Each kernel also ranks the outputs by a signature of one digit, which says where
// they have inputs; one scatter_digits then gives the map's order.
#include "keys.cuh"
#include "spans.cuh"

// One offset of a kernel. They come in ascending order of `delta`.
struct Probe {
  i64 delta;
  u32 offset;
  // Offsets that differ only in z have their inputs side by side, so they share one search.
  u16 begins_column;
  // The bits that an input here adds to its output's signature.
  u16 signature;
};

// By searching the sorted input map.
KERNEL(THREADS)
find_neighbours(Keys inputs, Keys outputs, const Probe* probes, u32 offsets, int* neighbours,
                SortItems items, Histogram* histograms) {
  const u32 count = inputs.count->rows;
  begin_sort(outputs.count->rows, items, histograms, [&](u64 output) {
    const u64 key = outputs.keys[output];
    u32 position = 0, signature = 0;
    for (u32 index = 0; index < offsets; index++) {
      const Probe probe = probes[index];
      const u64 wanted = key + probe.delta;
      if (probe.begins_column)
        position += lower_bound(inputs.keys + position, count - position, wanted);
      while (position < count && inputs.keys[position] < wanted) position++;
      const bool found = position < count && inputs.keys[position] == wanted;
      neighbours[output * offsets + probe.offset] = found ? int(position) : ABSENT;
      if (found) signature |= probe.signature;
    }
    return signature;
  });
}

// The transposed map of a 2 x 2 x 2 cube, from the links of write_parents.
KERNEL(THREADS)
link_to_parents(const u32* children, const int* parent_of, const int* children_of, int* neighbours,
                SortItems items, Histogram* histograms) {
  begin_sort(*children, items, histograms, [&](u64 child) {
    const int parent = parent_of[child];
    u32 signature = 0;
    for (u32 corner = 0; corner < CORNERS; corner++) {
      const bool is_here =
          parent != ABSENT && children_of[u64(parent) * CORNERS + corner] == int(child);
      neighbours[child * CORNERS + corner] = is_here ? parent : ABSENT;
      signature |= u32(is_here) << corner;
    }
    return signature;
  });
}

// For a map of up to 8 offsets that exists already.
KERNEL(THREADS)
rank_outputs(KernelMap map, const u32* outputs, SortItems items, Histogram* histograms) {
  begin_sort(*outputs, items, histograms, [&](u32 output) {
    u32 signature = 0;
    for (u32 offset = 0; offset < map.offsets; offset++)
      signature |= u32(map.input_of(output, offset) != ABSENT) << offset;
    return signature;
  });
}

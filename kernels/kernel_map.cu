// Finds each output's inputs by searching the sorted input map.
#include "keys.cuh"

// One offset of a kernel. They come in ascending order of `delta`.
struct Probe {
  i64 delta;
  u32 offset;
  // Offsets that differ only in z have their inputs side by side, so they share one search.
  u16 begins_column;
  // The bits that an input here adds to its output's signature.
  u16 signature;
};

// Sorting `rows` by `signatures` then gives the map's order.
KERNEL(THREADS)
find_neighbours(Keys inputs, Keys outputs, const Probe* probes, u32 offsets, int* neighbours,
                u64* signatures, u32* rows) {
  const u32 count = *inputs.count;
  for (u64 output : GridRange{*outputs.count}) {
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
    signatures[output] = signature;
    rows[output] = output;
  }
}

// Lists of keys made from other lists, to be sorted into maps by sort.cu.
#include "keys.cuh"

KERNEL(THREADS)
floor_keys(Keys input, Stride stride, u64* output) {
  for (u64 row : GridRange{input.count->rows})
    output[row] = pack(floor_to(unpack(input.keys[row]), stride));
}

KERNEL(THREADS)
spread_keys(Keys input, const i64* deltas, u32 offsets, Keys output) {
  const u32 count = input.count->rows * offsets;
  if (is_first_thread()) *output.count = {count, count};
  for (u32 row : GridRange{count})
    output.keys[row] = input.keys[row / offsets] + deltas[row % offsets];
}

KERNEL(THREADS)
join_keys(Keys first, Keys second, Keys output) {
  const u32 split = first.count->rows, count = split + second.count->rows;
  if (is_first_thread()) *output.count = {count, count};
  for (u32 row : GridRange{count})
    output.keys[row] = row < split ? first.keys[row] : second.keys[row - split];
}

// Coordinates packed into keys, as src/sparse/coordinate.rs lays them out.
#pragma once
#include "grid.cuh"

constexpr int AXIS_BITS = 18;
constexpr int AXIS_BIAS = 1 << (AXIS_BITS - 1);
constexpr int ABSENT = -1;
// Of a 2 x 2 x 2 cube.
constexpr u32 CORNERS = 8;

struct Cell {
  int batch, x, y, z;
};

struct Stride {
  int x, y, z;
};

// A map that outgrows its capacity is cut short, and the host runs the scan again with more room.
struct Count {
  u32 rows, wanted;

  DEVICE void set(u32 count, u32 capacity) { *this = {min(count, capacity), count}; }
};

struct Keys {
  u64* keys;
  Count* count;
};

// The rows of group g are members[starts[g]] up to members[starts[g + 1]], ascending.
struct Groups {
  u32* members;
  u32* starts;
  u32* group_of_row;
};

// inputs[output * offsets + offset] is an input row, or ABSENT. `order` lists the outputs so that
// those with like neighbours are together. Each is null where it would only count from 0.
struct KernelMap {
  const int* inputs;
  const u32* order;
  u64 offsets;

  DEVICE u32 output_at(u32 place) const { return order ? order[place] : place; }
  DEVICE int input_of(u32 output, u32 offset) const {
    return inputs ? inputs[output * offsets + offset] : int(output);
  }
};

DEVICE i64 key_delta(int x, int y, int z) {
  constexpr i64 STEP = 1ll << AXIS_BITS;
  return (x * STEP + y) * STEP + z;
}

DEVICE u64 pack(Cell cell) {
  return (u64(cell.batch) << 3 * AXIS_BITS) +
         key_delta(cell.x + AXIS_BIAS, cell.y + AXIS_BIAS, cell.z + AXIS_BIAS);
}

DEVICE int unpack_axis(u64 key, int place) {
  return int(key >> place * AXIS_BITS & ((1 << AXIS_BITS) - 1)) - AXIS_BIAS;
}

DEVICE Cell unpack(u64 key) {
  return {int(key >> 3 * AXIS_BITS), unpack_axis(key, 2), unpack_axis(key, 1), unpack_axis(key, 0)};
}

DEVICE int floor_to(int value, int stride) {
  return stride == 0 ? 0 : value - (value % stride + stride) % stride;
}

DEVICE Cell floor_to(Cell cell, Stride stride) {
  return {cell.batch, floor_to(cell.x, stride.x), floor_to(cell.y, stride.y),
          floor_to(cell.z, stride.z)};
}

// The first of `count` sorted keys that is not below `wanted`.
DEVICE u32 lower_bound(const u64* keys, u32 count, u64 wanted) {
  u32 low = 0, high = count;
  while (low < high) {
    const u32 middle = (low + high) / 2;
    if (keys[middle] < wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

DEVICE int find_row(Keys map, u64 wanted) {
  const u32 count = map.count->rows, row = lower_bound(map.keys, count, wanted);
  return row < count && map.keys[row] == wanted ? int(row) : ABSENT;
}

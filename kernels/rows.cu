// Operations that make each output row from a few whole input rows. One thread sums each value,
// in a fixed order, so there are no floating-point atomics.
#include "keys.cuh"
#include "matrix.cuh"

enum class Reduction : u32 { AVERAGE, SUM, MAX, FIRST, RANDOM };

struct Reducer {
  Reduction reduction;
  Chunk result{};
  u32 count = 0;

  DEVICE void take_in(Chunk chunk) {
    for (u32 i = 0; i < CHUNK; i++) {
      const float merged = reduction == Reduction::MAX ? maximum(result.at[i], chunk.at[i])
                                                       : result.at[i] + chunk.at[i];
      result.at[i] = count == 0 ? chunk.at[i] : merged;
    }
    count++;
  }

  DEVICE Chunk finish() {
    if (reduction == Reduction::AVERAGE && count > 0) {
      for (float& value : result.at) value /= float(count);
    }
    return result;
  }
};

KERNEL(THREADS)
pool_rows(Matrix input, KernelMap map, Reduction reduction, Matrix output) {
  output.fill([&](u32 row, u32 channel) {
    Reducer reducer{reduction};
    for (u32 offset = 0; offset < map.offsets; offset++) {
      const int source = map.input_of(row, offset);
      if (source != ABSENT) reducer.take_in(input.load<CHUNK>(source, channel));
    }
    return reducer.finish();
  });
}

// The `group`th number of SplitMix64, below `count`. src/cpu/rows.rs picks the same one.
DEVICE u32 pick(u64 seed, u32 group, u32 count) {
  u64 bits = seed + (group + 1ull) * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
  return ((bits ^ bits >> 31) >> 32) * count >> 32;
}

KERNEL(THREADS)
reduce_groups(Matrix input, Groups groups, Reduction reduction, u64 seed, Matrix output) {
  output.fill([&](u32 group, u32 channel) {
    u32 begin = groups.starts[group], end = groups.starts[group + 1];
    if (reduction == Reduction::RANDOM) begin += pick(seed, group, end - begin);
    if (reduction == Reduction::RANDOM || reduction == Reduction::FIRST) end = begin + 1;
    Reducer reducer{reduction};
    for (u32 member = begin; member < end; member++)
      reducer.take_in(input.load<CHUNK>(groups.members[member], channel));
    return reducer.finish();
  });
}

KERNEL(THREADS)
gather_rows(Matrix input, Keys map, const u64* keys, Matrix output) {
  output.fill([&](u32 row, u32 channel) {
    const int source = find_row(map, keys[row]);
    return source == ABSENT ? Chunk{} : input.load<CHUNK>(source, channel);
  });
}

struct Fraction {
  float x, y, z;
};

// `fractions` may be null.
KERNEL(THREADS)
interpolate_rows(Matrix input, Keys map, Stride stride, const u64* keys, const Fraction* fractions,
                 u32 renormalize, Matrix output) {
  output.fill([&](u32 row, u32 channel) {
    const Cell cell = unpack(keys[row]), base = floor_to(cell, stride);
    const Fraction fraction = fractions ? fractions[row] : Fraction{};
    const Fraction along{(float(cell.x - base.x) + fraction.x) / float(stride.x),
                         (float(cell.y - base.y) + fraction.y) / float(stride.y),
                         (float(cell.z - base.z) + fraction.z) / float(stride.z)};
    Chunk sum{};
    float total = 0.f;
    for (int corner = 0; corner < 8; corner++) {
      const int x = corner & 1, y = corner >> 1 & 1, z = corner >> 2;
      const int source =
          find_row(map, pack(base) + key_delta(x * stride.x, y * stride.y, z * stride.z));
      if (source == ABSENT) continue;
      const float weight = (x ? along.x : 1.f - along.x) * (y ? along.y : 1.f - along.y) *
                           (z ? along.z : 1.f - along.z);
      const Chunk chunk = input.load<CHUNK>(source, channel);
      for (u32 i = 0; i < CHUNK; i++) sum.at[i] += weight * chunk.at[i];
      total += weight;
    }
    if (renormalize) {
      for (float& value : sum.at) value /= total + 1e-8f;
    }
    return sum;
  });
}

KERNEL(THREADS)
combine_rows(Matrix left, Matrix right, u32 multiply, Matrix output) {
  output.fill([&](u32 row, u32 channel) {
    Chunk result = left.load<CHUNK>(row, channel);
    const Chunk other = right.load<CHUNK>(row, channel);
    for (u32 i = 0; i < CHUNK; i++)
      result.at[i] = multiply ? result.at[i] * other.at[i] : result.at[i] + other.at[i];
    return result;
  });
}

KERNEL(THREADS)
concatenate_rows(Matrix left, Matrix right, Matrix output) {
  output.fill([&](u32 row, u32 first) {
    Chunk result{};
#pragma unroll
    for (u32 i = 0; i < CHUNK; i++) {
      const u32 channel = first + i;
      if (channel < left.width) {
        result.at[i] = left.load<1>(row, channel).at[0];
      } else if (channel < output.width) {
        result.at[i] = right.load<1>(row, channel - left.width).at[0];
      }
    }
    return result;
  });
}

KERNEL(THREADS)
relu_rows(Matrix input, Matrix output) {
  output.fill([&](u32 row, u32 channel) {
    Chunk result = input.load<CHUNK>(row, channel);
    for (float& value : result.at) value = relu(value);
    return result;
  });
}

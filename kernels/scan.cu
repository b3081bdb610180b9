// The two ends of a scan: from points to keys and features, and from logits to predictions.
// The enums follow src/sparse/encoding.rs.
#include "classifier.cuh"
#include "keys.cuh"
#include "matrix.cuh"

enum class Rounding : u32 { FLOOR, HALF_EVEN, FLOOR_F64 };
enum class Source : u32 {
  X,
  Y,
  Z,
  OFFSET_X,
  OFFSET_Y,
  OFFSET_Z,
  HEIGHT,
  RANGE,
  INTENSITY,
  HAS_INTENSITY,
  ONE
};

using LidarPoint = Packed<float, 4>;

struct Feature {
  Source source;
  float scale, limit;
};

struct VoxelGrid {
  double voxel_size;
  double clamp_low[3], clamp_high[3];
  Rounding rounding;
  float sensor_height;
};

// Where a point lies along one axis. `offset` is from the cell's centre, in cells.
struct Location {
  float metres;
  int cell;
  float offset;
};

DEVICE Location locate(const VoxelGrid& grid, LidarPoint point, int axis) {
  const double exact =
      fmin(fmax(double(point.at[axis]), grid.clamp_low[axis]), grid.clamp_high[axis]);
  const float metres = float(exact);
  if (grid.rounding == Rounding::FLOOR_F64) {
    const double scaled = exact / grid.voxel_size, cell = floor(scaled);
    return {metres, int(cell), float(scaled - cell) - 0.5f};
  }
  const float scaled = metres / float(grid.voxel_size);
  if (grid.rounding == Rounding::HALF_EVEN)
    return {metres, int(rintf(scaled)), scaled - rintf(scaled)};
  return {metres, int(floorf(scaled)), scaled - floorf(scaled) - 0.5f};
}

struct LowestPoints {
  LidarPoint of[THREADS];
};

DEVICE LidarPoint lower_of(LidarPoint a, LidarPoint b) {
  return {fminf(a.at[0], b.at[0]), fminf(a.at[1], b.at[1]), fminf(a.at[2], b.at[2]), 0.f};
}

// One block.
KERNEL(THREADS)
find_lowest_cell(const LidarPoint* points, const u32* count, VoxelGrid grid, Cell* lowest) {
  if (*count == 0) return;
  LowestPoints& memory = shared_memory<LowestPoints>();
  LidarPoint least = points[0];
  for (u64 point : GridRange{*count}) least = lower_of(least, points[point]);
  memory.of[threadIdx.x] = least;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (const LidarPoint& other : memory.of) least = lower_of(least, other);
  *lowest = {0, locate(grid, least, 0).cell, locate(grid, least, 1).cell, locate(grid, least, 2).cell};
}

DEVICE float source_value(Source source, Location x, Location y, Location z, float intensity,
                          float sensor_height) {
  const bool has_intensity = intensity == intensity;
  switch (source) {
    case Source::X: return x.metres;
    case Source::Y: return y.metres;
    case Source::Z: return z.metres;
    case Source::OFFSET_X: return x.offset;
    case Source::OFFSET_Y: return y.offset;
    case Source::OFFSET_Z: return z.offset;
    case Source::HEIGHT: return z.metres + sensor_height;
    case Source::RANGE: return sqrtf(x.metres * x.metres + y.metres * y.metres);
    case Source::INTENSITY: return has_intensity ? intensity : 0.f;
    case Source::HAS_INTENSITY: return has_intensity;
    default: return 1.f;
  }
}

KERNEL(THREADS)
locate_points(const LidarPoint* points, VoxelGrid grid, const Cell* origin, Keys keys) {
  for (u64 row : GridRange{keys.count->rows}) {
    const auto cell = [&](int axis) { return locate(grid, points[row], axis).cell; };
    keys.keys[row] = pack({0, cell(0) - origin->x, cell(1) - origin->y, cell(2) - origin->z});
  }
}

// A voxel's features are the mean over its first `most_points` points.
KERNEL(THREADS)
encode_voxels(const LidarPoint* points, VoxelGrid grid, const Feature* features, Groups voxels,
              u32 most_points, Matrix output) {
  output.fill([&](u32 voxel, u32 first) {
    Chunk sums{};
    if (first >= output.width) return sums;
    const u32 begin = voxels.starts[voxel],
              count = min(most_points, voxels.starts[voxel + 1] - begin);
    for (u32 member = begin; member < begin + count; member++) {
      const LidarPoint point = points[voxels.members[member]];
      const Location x = locate(grid, point, 0), y = locate(grid, point, 1),
                     z = locate(grid, point, 2);
#pragma unroll
      for (u32 i = 0; i < CHUNK; i++) {
        if (first + i >= output.width) break;
        const Feature feature = features[first + i];
        const float value =
            source_value(feature.source, x, y, z, point.at[3], grid.sensor_height) * feature.scale;
        sums.at[i] += fminf(fmaxf(value, -feature.limit), feature.limit);
      }
    }
    for (float& sum : sums.at) sum /= float(count);
    return sums;
  });
}

// The counts of each level's map; null past the last.
struct Levels {
  const Count* counts[16];
};

// Also puts the levels' voxels beside the predictions, so that one download brings both.
KERNEL(THREADS)
spread_predictions(const Prediction* of_voxel, const u32* voxel_of_point, const u32* count,
                   Levels levels, u32* voxels, Prediction* of_point) {
  for (u64 point : GridRange{*count}) of_point[point] = of_voxel[voxel_of_point[point]];
  if (!is_first_thread()) return;
#pragma unroll
  for (const Count* level : levels.counts) *voxels++ = level ? level->wanted : 0;
}

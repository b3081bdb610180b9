#include "warp.h"

#include <immintrin.h>

namespace stand_in {
namespace {

using Operands = void* const (&)[LANES];

template <class T>
T& of(Operands operands, unsigned lane) {
  return *static_cast<T*>(operands[lane]);
}

template <class Predicate>
unsigned lanes_where(Operands exchanges, Predicate holds) {
  unsigned mask = 0;
  for (unsigned lane = 0; lane < LANES; lane++)
    mask |= unsigned(holds(of<Exchange>(exchanges, lane).value)) << lane;
  return mask;
}

// Lane l gets row l / 4, columns 2 (l % 4) and the next, of each matrix or of its transpose.
template <bool TRANSPOSED>
void load(Operands loads) {
  for (unsigned matrix = 0; matrix < 4; matrix++) {
    const std::uint16_t* rows[8];
    unsigned bank_groups = 0;
    for (unsigned row = 0; row < 8; row++) {
      rows[row] = static_cast<const std::uint16_t*>(of<MatrixLoad>(loads, 8 * matrix + row).row);
      const auto address = reinterpret_cast<std::uintptr_t>(rows[row]);
      bank_groups |= 1u << (address / 16 % 8);
    }
    if (bank_groups != 0xff) fail("ldmatrix has a bank conflict");
    const auto at = [&](unsigned row, unsigned column) -> unsigned {
      return TRANSPOSED ? rows[column][row] : rows[row][column];
    };
    for (unsigned lane = 0; lane < LANES; lane++) {
      const unsigned row = lane / 4, column = lane % 4 * 2;
      of<MatrixLoad>(loads, lane).fragment[matrix] = at(row, column) | at(row, column + 1) << 16;
    }
  }
}

__m256 widen(const void* eight_halves) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(eight_halves)));
}

}  // namespace

thread_local std::uint64_t multiply_adds;
thread_local std::set<unsigned> loops_run;

void ballot(Operands exchanges) {
  const unsigned mask = lanes_where(exchanges, [](unsigned value) { return value != 0; });
  for (unsigned lane = 0; lane < LANES; lane++) of<Exchange>(exchanges, lane).result = mask;
}

void match_any(Operands exchanges) {
  for (unsigned lane = 0; lane < LANES; lane++) {
    Exchange& own = of<Exchange>(exchanges, lane);
    own.result = lanes_where(exchanges, [&](unsigned value) { return value == own.value; });
  }
}

void shuffle(Operands exchanges) {
  for (unsigned lane = 0; lane < LANES; lane++) {
    Exchange& own = of<Exchange>(exchanges, lane);
    own.result = of<Exchange>(exchanges, own.source_lane).value;
  }
}

void load_matrices(Operands loads) { load<false>(loads); }
void load_matrices_transposed(Operands loads) { load<true>(loads); }

// Exact products, summed in fp32 in order. The hardware rounds its sums a little differently.
void multiply_matrices(Operands products) {
  multiply_adds += 16 * 8 * 16;
  unsigned a_pairs[16][8];
  std::uint16_t b_halves[16][8];
  alignas(32) float a[16], sums[16][8];
  for (unsigned lane = 0; lane < LANES; lane++) {
    const MatrixProduct& own = of<MatrixProduct>(products, lane);
    const unsigned group = lane / 4, member = lane % 4;
    for (unsigned i = 0; i < 4; i++) {
      a_pairs[group + i % 2 * 8][member + i / 2 * 4] = own.a[i];
      b_halves[2 * member + i % 2 + i / 2 * 8][group] = own.b[i / 2] >> (i % 2 * 16);
      sums[group + i / 2 * 8][2 * member + i % 2] = own.sums[i];
    }
  }
  __m256 b[16];
  for (unsigned k = 0; k < 16; k++) b[k] = widen(b_halves[k]);
  for (unsigned row = 0; row < 16; row++) {
    _mm256_store_ps(a, widen(a_pairs[row]));
    _mm256_store_ps(a + 8, widen(a_pairs[row] + 4));
    __m256 sum = _mm256_load_ps(sums[row]);
    for (unsigned k = 0; k < 16; k++) sum = _mm256_fmadd_ps(_mm256_set1_ps(a[k]), b[k], sum);
    _mm256_store_ps(sums[row], sum);
  }
  for (unsigned lane = 0; lane < LANES; lane++) {
    for (unsigned i = 0; i < 4; i++)
      of<MatrixProduct>(products, lane).sums[i] = sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  }
}

}  // namespace stand_in

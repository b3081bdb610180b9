// What the output of translate_ptx.py calls: PTX's meaning, where that is not C++'s.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "hardware.h"
#include "kernels.h"

using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;
using Parameters = std::vector<std::vector<char>>;

template <void (*TRANSLATED)(const Parameters&), std::size_t... BYTES>
std::function<void()> bind_translated(void** arguments) {
  Parameters parameters;
  for (std::size_t bytes : {BYTES...}) {
    const char* argument = static_cast<const char*>(*arguments++);
    parameters.emplace_back(argument, argument + bytes);
  }
  return [parameters] { TRANSLATED(parameters); };
}

template <class To, class From>
To same_bits(From from) {
  To to;
  static_assert(sizeof to <= sizeof from);
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, u32 COUNT>
T* global_at(u64 address) {
  if (address % (COUNT * sizeof(T)) != 0) stand_in::fail("an access is misaligned");
  return reinterpret_cast<T*>(address);
}

template <class T, u32 COUNT>
T* param_at(u64 address) {
  return global_at<T, COUNT>(address);
}

template <class T, u32 COUNT>
T* shared_at(u64 address) {
  return static_cast<T*>(stand_in::shared_pointer(address, COUNT * sizeof(T)));
}

inline void copy_piece(u64 to, u64 from, u32 bytes, u32 present) {
  if (bytes != 16 || present % 16 != 0) stand_in::fail("only copies of all or none are modelled");
  copy_async(to, reinterpret_cast<const void*>(from), present);
}

template <class T>
auto widened(T value) {
  return std::conditional_t<std::is_signed_v<T>, s64, u64>(value);
}

template <class T>
bool is_ordered(T a, T b) {
  return a == a && b == b;
}

// Of a number and a NaN, both give the number.
template <class T>
T smaller(T a, T b) {
  return b < a || a != a ? b : a;
}
template <class T>
T larger(T a, T b) {
  return b > a || a != a ? b : a;
}

// Towards zero and into the range, with 0 for a NaN.
template <class To>
To truncated(double value) {
  using Limits = std::numeric_limits<To>;
  return value != value ? 0 : To(std::clamp<double>(value, Limits::min(), Limits::max()));
}

// Right as long as the exact result fits a double, as it does in expf.
inline float fma_rounding_down(float a, float b, float c) {
  const double exact = std::fma(double(a), double(b), double(c));
  const float nearest = exact;
  return nearest > exact ? std::nextafter(nearest, -INFINITY) : nearest;
}

template <class T>
T inverted(T bits) {
  return ~bits;
}
inline bool inverted(bool truth) { return !truth; }

template <class T>
T shifted_left(T bits, T count) {
  return count < T(8 * sizeof bits) ? bits << count : 0;
}
template <class T>
T shifted_right(T bits, T count) {
  return count < T(8 * sizeof bits) ? bits >> count : bits < 0 ? -1 : 0;
}

inline u32 leading_zeros(u32 bits) { return bits ? __builtin_clz(bits) : ~0u; }

inline u32 reversed_bits(u32 bits) {
  u32 reversed = 0;
  for (; bits; bits &= bits - 1) reversed |= 1u << (31 - __builtin_ctz(bits));
  return reversed;
}

inline u32 with_bit_field(u32 field, u32 rest, u32 start, u32 length) {
  const u32 mask = ((1ull << length) - 1) << start;
  return (field << start & mask) | (rest & ~mask);
}

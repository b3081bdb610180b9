// All inline PTX. No CUDA header is needed, so NVRTC compiles the kernels with nothing installed.
// tests/cuda_on_cpu/hardware.h gives the same functions to a CPU.
#pragma once

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;
using Half = u16;  // The bits of an IEEE binary16.

#ifndef CUDA_ON_CPU
#define DEVICE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)

// The block's shared memory: one object of a type that the kernel names.
template <class T>
DEVICE T& shared_memory() {
  __shared__ T memory;
  return memory;
}

DEVICE float to_float(Half half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

DEVICE Half round_to_half(float value) {
  Half half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

using SharedAddress = u32;

DEVICE SharedAddress shared_address(const void* pointer) {
  return u32(__cvta_generic_to_shared(pointer));
}

DEVICE void keep_in_register(u32& value) { asm volatile("" : "+r"(value)); }
DEVICE void keep_in_register(int& value) { asm volatile("" : "+r"(value)); }
DEVICE void keep_in_register(const char*& value) { asm volatile("" : "+l"(value)); }

// Stops the compiler from working these values out again inside a loop.
template <class... Values>
DEVICE void keep_in_registers(Values&... values) {
  (keep_in_register(values), ...);
}

// Names the loop that is about to run, for the stand-in to count.
DEVICE void mark_loop(u32) {}

// Four 8 x 8 matrices of halves; lanes 8m to 8m + 7 point at the rows of matrix m.
DEVICE void load_matrices(u32 (&fragment)[4], SharedAddress row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(row)
               : "memory");
}

DEVICE void load_matrices_transposed(u32 (&fragment)[4], SharedAddress row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(row)
               : "memory");
}

#if __CUDA_ARCH__ >= 800
// Starts a copy of 16 bytes into shared memory, or of zeros unless `present`.
DEVICE void copy_async(SharedAddress to, const void* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(to), "l"(__cvta_generic_to_global(from)), "r"(present ? 16 : 0)
               : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's committed groups but the newest PENDING.
template <int PENDING>
DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// sums (16 x 8, fp32) += a (16 x 16, fp16) * b (16 x 8, fp16), by the whole warp.
DEVICE void multiply_matrices(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#else
// Turing has no asynchronous copy, so its copies go through registers and are done at once.
DEVICE void copy_async(SharedAddress to, const void* from, bool present) {
  uint4 piece{};
  if (present) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(piece.x), "=r"(piece.y), "=r"(piece.z), "=r"(piece.w)
                 : "l"(__cvta_generic_to_global(from)));
  }
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};"
               :
               : "r"(to), "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w)
               : "memory");
}

DEVICE void commit_copies() {}

template <int PENDING>
DEVICE void await_copies() {}

// Its tensor cores take 8 of the 16 inputs at a time.
DEVICE void multiply_matrices(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#pragma unroll
  for (u32 half = 0; half < 2; half++) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
  }
}
#endif
#endif

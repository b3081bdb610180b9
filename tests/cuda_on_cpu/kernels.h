// The product's kernels, compiled for the CPU.
#pragma once

#include <functional>
#include <vector>

namespace stand_in {

struct Kernel {
  const char* name;
  unsigned threads;
  // Copies the arguments, as a launch does, and returns the call that each thread makes.
  std::function<void()> (*bind)(void** arguments);
};

// From the source, and from PTX.
extern const std::vector<Kernel> kernels, translated;

}  // namespace stand_in

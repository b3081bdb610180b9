#include "kernels.h"

#include <tuple>
#include <utility>

#include "hardware.h"
// After hardware.h, which stands in for CUDA.
#include "all.cu"

namespace {

template <class T>
T read_argument(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class... Parameters, std::size_t... INDICES>
std::function<void()> bind_each(void (*kernel)(Parameters...), void** arguments,
                                std::index_sequence<INDICES...>) {
  return [kernel, values = std::make_tuple(read_argument<Parameters>(arguments[INDICES])...)] {
    std::apply(kernel, values);
  };
}

template <class... Parameters>
std::function<void()> bind_all(void (*kernel)(Parameters...), void** arguments) {
  return bind_each(kernel, arguments, std::index_sequence_for<Parameters...>{});
}

}  // namespace

#define LIST_KERNEL(threads, name) \
  {#name, threads, [](void** arguments) { return bind_all(name, arguments); }},

const std::vector<stand_in::Kernel> stand_in::kernels = {
#include "kernel_list.inc"  // The Makefile collects it from the sources.
};

// A stand-in libcuda.so: the driver calls that sparseg makes, on host memory, done at once.
//
// It is given the real cubin or PTX, checks that each kernel is in there, and runs the CPU build of
// the same source. docs/development.md lists the variables that it reads.
#include <elf.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "kernels.h"
#include "warp.h"

#define DRIVER_CALL extern "C" __attribute__((visibility("default"))) Status

enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NO_DEVICE = 100,
  INVALID_CONTEXT = 201,
  NOT_FOUND = 500,
  LAUNCH_FAILED = 719,
  CAPTURE_UNSUPPORTED = 900,
};

using Work = std::function<void()>;
using Graph = std::vector<Work>;
using Event = std::chrono::steady_clock::time_point;
using Module = std::string;  // Text in which each kernel's name appears.

struct Stream {
  Graph* capture = nullptr;
};

namespace {

std::mutex device;
std::map<char*, std::size_t> allocations;
std::atomic<long> graph_launches;
std::atomic<bool> has_failed;
thread_local void* current_context;
thread_local bool capturing;

long setting(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atol(text) : otherwise;
}

void trace(const char* call) {
  static const bool enabled = setting("CUDA_ON_CPU_TRACE", 0);
  if (enabled)
    std::fprintf(stderr, "cuda-on-cpu: %s after %lu multiply-adds\n", call,
                 stand_in::multiply_adds);
}

// For calls that need a context, and cannot be part of a graph.
Status immediate(const char* call) {
  trace(call);
  return !current_context ? INVALID_CONTEXT : capturing ? CAPTURE_UNSUPPORTED : SUCCESS;
}

Status enqueue(const char* call, Stream* stream, Work work) {
  trace(call);
  if (!current_context) return INVALID_CONTEXT;
  if (stream->capture) {
    stream->capture->push_back(std::move(work));
  } else {
    std::lock_guard lock(device);
    work();
  }
  return SUCCESS;
}

Status copy(const char* call, Stream* stream, void* to, const void* from, const void* on_device,
            std::size_t bytes) {
  {
    std::lock_guard lock(device);
    char* begin = static_cast<char*>(const_cast<void*>(on_device));
    auto after = allocations.upper_bound(begin);
    if (after == allocations.begin() ||
        begin + bytes > std::prev(after)->first + std::prev(after)->second)
      return INVALID_VALUE;
  }
  return enqueue(call, stream, [=] { std::memcpy(to, from, bytes); });
}

Module section_names(const char* image) {
  Elf64_Ehdr header;
  Elf64_Shdr names;
  std::memcpy(&header, image, sizeof header);
  std::memcpy(&names, image + header.e_shoff + header.e_shstrndx * sizeof names, sizeof names);
  return Module(image + names.sh_offset, names.sh_size);
}

template <class T>
Status answer(T* to, T value) {
  *to = value;
  return SUCCESS;
}

template <class T>
Status destroy(T* object) {
  delete object;
  return SUCCESS;
}

}  // namespace

// The device: an Orin unless told otherwise.

DRIVER_CALL cuInit(unsigned) { return setting("CUDA_ON_CPU_DEVICES", 1) ? SUCCESS : NO_DEVICE; }
DRIVER_CALL cuDriverGetVersion(int* version) {
  return answer<int>(version, setting("CUDA_ON_CPU_VERSION", 12020));
}
DRIVER_CALL cuDeviceGet(int* handle, int) { return answer(handle, 0); }
DRIVER_CALL cuDevicePrimaryCtxRetain(void** context, int) {
  return answer<void*>(context, &device);
}
DRIVER_CALL cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
DRIVER_CALL cuCtxSetCurrent(void* context) { return answer(&current_context, context); }
DRIVER_CALL cuGetErrorString(int, const char** text) {
  return answer(text, "an error of the CPU stand-in");
}

DRIVER_CALL cuDeviceGetName(char* name, int length, int) {
  std::snprintf(name, length, "CPU stand-in");
  return SUCCESS;
}

DRIVER_CALL cuDeviceGetAttribute(int* value, int attribute, int) {
  enum { MULTIPROCESSORS = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
  const int capability = setting("CUDA_ON_CPU_CAPABILITY", 87);
  switch (attribute) {
    case MULTIPROCESSORS: return answer(value, 1);  // So that even small tests make grids loop.
    case CAPABILITY_MAJOR: return answer(value, capability / 10);
    case CAPABILITY_MINOR: return answer(value, capability % 10);
    default: return INVALID_VALUE;
  }
}

// Memory. Each allocation is its own, and starts as NaN.

DRIVER_CALL cuMemAlloc_v2(char** address, std::size_t bytes) {
  if (Status status = immediate(__func__)) return status;
  if (bytes == 0) return INVALID_VALUE;
  std::lock_guard lock(device);
  std::size_t total = bytes;
  for (const auto& allocation : allocations) total += allocation.second;
  if (total >> 20 >= std::size_t(setting("CUDA_ON_CPU_MEGABYTES", 8192))) return OUT_OF_MEMORY;
  if (posix_memalign(reinterpret_cast<void**>(address), 256, bytes) != 0) return OUT_OF_MEMORY;
  std::memset(*address, 0xff, bytes);
  allocations[*address] = bytes;
  return SUCCESS;
}

DRIVER_CALL cuMemFree_v2(char* address) {
  if (Status status = immediate(__func__)) return status;
  std::lock_guard lock(device);
  if (!allocations.erase(address)) return INVALID_VALUE;
  std::free(address);
  return SUCCESS;
}

DRIVER_CALL cuMemHostAlloc(void** address, std::size_t bytes, unsigned) {
  if (Status status = immediate(__func__)) return status;
  return posix_memalign(address, 4096, bytes) == 0 ? SUCCESS : OUT_OF_MEMORY;
}

DRIVER_CALL cuMemFreeHost(void* address) {
  std::free(address);
  return immediate(__func__);
}

DRIVER_CALL cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes, Stream* stream) {
  return copy(__func__, stream, to, from, to, bytes);
}
DRIVER_CALL cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes, Stream* stream) {
  return copy(__func__, stream, to, from, from, bytes);
}

// Kernels.

DRIVER_CALL cuModuleLoadData(Module** module, const char* image) {
  if (Status status = immediate(__func__)) return status;
  return answer(module, new Module(std::memcmp(image, ELFMAG, SELFMAG) == 0 ? section_names(image)
                                                                            : Module(image)));
}

DRIVER_CALL cuModuleUnload(Module* module) { return destroy(module); }

DRIVER_CALL cuModuleGetFunction(const stand_in::Kernel** function, Module* module,
                                const char* wanted) {
  const std::string name = wanted;
  const bool in_image = module->find(".text." + name + '\0') != Module::npos ||
                        module->find(".entry " + name + '(') != Module::npos;
  for (const stand_in::Kernel& kernel : stand_in::kernels) {
    if (in_image && name == kernel.name) return answer(function, &kernel);
  }
  return NOT_FOUND;
}

DRIVER_CALL cuLaunchKernel(const stand_in::Kernel* kernel, unsigned blocks, unsigned blocks_y,
                           unsigned blocks_z, unsigned threads, unsigned threads_y,
                           unsigned threads_z, unsigned dynamic_shared_bytes, Stream* stream,
                           void** arguments, void**) {
  const bool modelled = blocks_y == 1 && blocks_z == 1 && threads_y == 1 && threads_z == 1 &&
                        dynamic_shared_bytes == 0;
  if (!modelled || blocks == 0 || threads != kernel->threads) return INVALID_VALUE;
  return enqueue(__func__, stream, [=, body = kernel->bind(arguments)] {
    stand_in::run_grid(kernel->name, blocks, threads, body);
  });
}

// Streams, events and graphs.

DRIVER_CALL cuStreamCreate(Stream** stream, unsigned) { return answer(stream, new Stream); }
DRIVER_CALL cuStreamDestroy_v2(Stream* stream) { return destroy(stream); }
DRIVER_CALL cuStreamSynchronize(Stream*) {
  return has_failed ? LAUNCH_FAILED : immediate(__func__);
}
DRIVER_CALL cuEventCreate(Event** event, unsigned) { return answer(event, new Event); }
DRIVER_CALL cuEventDestroy_v2(Event* event) { return destroy(event); }
DRIVER_CALL cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  return answer(executable, new Graph(*graph));
}
DRIVER_CALL cuGraphDestroy(Graph* graph) { return destroy(graph); }
DRIVER_CALL cuGraphExecDestroy(Graph* executable) { return destroy(executable); }

DRIVER_CALL cuEventRecordWithFlags(Event* event, Stream* stream, unsigned external) {
  // In a graph only an external event is timed, and outside one the flag is an error.
  if (bool(external) != bool(stream->capture)) return INVALID_VALUE;
  return enqueue(__func__, stream, [=] { *event = Event::clock::now(); });
}

DRIVER_CALL cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  if (*start == Event{} || *end == Event{}) return INVALID_VALUE;
  return answer(milliseconds, std::chrono::duration<float, std::milli>(*end - *start).count());
}

DRIVER_CALL cuStreamBeginCapture_v2(Stream* stream, int) {
  if (Status status = immediate(__func__)) return status;
  capturing = true;
  return answer(&stream->capture, new Graph);
}

DRIVER_CALL cuStreamEndCapture(Stream* stream, Graph** graph) {
  capturing = false;
  return answer(graph, std::exchange(stream->capture, nullptr));
}

DRIVER_CALL cuGraphLaunch(Graph* executable, Stream* stream) {
  // As on a GPU, the launch itself succeeds, the last results stay, and the failure is for good.
  if (++graph_launches == setting("CUDA_ON_CPU_FAILING_LAUNCH", 0)) has_failed = true;
  if (has_failed) return SUCCESS;
  return enqueue(__func__, stream, [=] {
    for (const Work& work : *executable) work();
  });
}

// Not CUDA's: the tensor cores' multiply-adds in the kernels that this thread has launched.
DRIVER_CALL standInMultiplyAdds(std::uint64_t* count) {
  return answer(count, stand_in::multiply_adds);
}

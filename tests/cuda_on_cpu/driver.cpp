// A stand-in libcuda.so.1: the driver calls that sparseg makes, on host memory, done at once.
//
// It is given the real cubin or PTX, checks that each kernel is in there, and runs the CPU build of
// the same source or PTX. docs/development.md lists the variables that it reads.
#include <elf.h>

#include <algorithm>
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

enum Status : int {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NO_DEVICE = 100,
  INVALID_CONTEXT = 201,
  NO_BINARY_FOR_GPU = 209,
  NOT_FOUND = 500,
  LAUNCH_FAILED = 719,
};

using Work = std::function<void()>;
struct Node {
  Work work;
  std::vector<std::size_t> after;
};
using Graph = std::vector<Node>;
using Event = std::chrono::steady_clock::time_point;
using Module = std::string;  // Text in which each kernel's name appears.

struct Stream {};

// CUDA_KERNEL_NODE_PARAMS_v2.
struct Launch {
  const stand_in::Kernel* kernel;
  unsigned blocks[3], threads[3], dynamic_shared_bytes;
  void **arguments, **extra, *other_kernel, *other_context;
};

namespace {

std::mutex device;
std::map<char*, std::size_t> allocations;
std::atomic<long> graph_launches;
std::atomic<bool> has_failed;
// Each thread's stack of contexts. Ours is the address of `device`.
thread_local std::vector<void*> contexts;

long setting(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atol(text) : otherwise;
}

std::size_t allocated_bytes() {
  std::size_t total = 0;
  for (const auto& allocation : allocations) total += allocation.second;
  return total;
}

void trace(const char* call, const std::string& detail = "") {
  static const bool enabled = setting("CUDA_ON_CPU_TRACE", 0);
  if (enabled) std::fprintf(stderr, "cuda-on-cpu: %s %s\n", call, detail.c_str());
}

std::string name_of(const Event* event) {
  return std::to_string(reinterpret_cast<std::uintptr_t>(event));
}

// For calls that need a context.
Status immediate(const char* call, const std::string& detail = "") {
  trace(call, detail);
  return !contexts.empty() && contexts.back() == &device ? SUCCESS : INVALID_CONTEXT;
}

Status enqueue(const char* call, const Work& work, const std::string& detail = "") {
  if (Status status = immediate(call, detail)) return status;
  std::lock_guard lock(device);
  work();
  return SUCCESS;
}

// Empty unless the launch is one that is modelled.
Work bind(const Launch& launch) {
  const auto& [kernel, blocks, threads, shared_bytes, arguments, extra, other, context] = launch;
  const bool is_flat = blocks[1] == 1 && blocks[2] == 1 && threads[1] == 1 && threads[2] == 1;
  if (!is_flat || shared_bytes || extra || other || context) return {};
  if (blocks[0] == 0 || threads[0] != kernel->threads) return {};
  return [launch, body = kernel->bind(arguments)] {
    stand_in::run_grid(launch.kernel->name, launch.blocks[0], launch.threads[0], body);
    for (unsigned width : std::exchange(stand_in::loops_run, {}))
      trace("loop", std::string(launch.kernel->name) + " " + std::to_string(width));
  };
}

// A node's handle is its number, from 1.
Status add_node(std::size_t* node, Graph* graph, const std::size_t* after, std::size_t count,
                Work work) {
  const std::set<std::size_t> earlier(after, after + count);
  const bool are_known = count == 0 || (*earlier.begin() > 0 && *earlier.rbegin() <= graph->size());
  if (!are_known || earlier.size() < count || !work) return INVALID_VALUE;
  graph->push_back({std::move(work), {after, after + count}});
  *node = graph->size();
  return SUCCESS;
}

// Of the nodes that wait for nothing, it takes the one that CUDA_ON_CPU_ORDER puts first.
void run(const Graph& graph) {
  std::vector<unsigned> turns(graph.size());
  stand_in::arrange(turns);
  std::vector<bool> is_done(graph.size());
  const auto is_ready = [&](unsigned index) {
    const auto& after = graph[index].after;
    return std::all_of(after.begin(), after.end(), [&](auto node) { return is_done[node - 1]; });
  };
  while (!turns.empty()) {
    const auto next = std::find_if(turns.begin(), turns.end(), is_ready);
    trace("node", std::to_string(*next));
    graph[*next].work();
    is_done[*next] = true;
    turns.erase(next);
  }
}

Status copy(const char* call, void* to, const void* from, const void* on_device,
            std::size_t bytes) {
  {
    std::lock_guard lock(device);
    char* begin = static_cast<char*>(const_cast<void*>(on_device));
    auto after = allocations.upper_bound(begin);
    if (after == allocations.begin() ||
        begin + bytes > std::prev(after)->first + std::prev(after)->second)
      return INVALID_VALUE;
  }
  return enqueue(call, [=] { std::memcpy(to, from, bytes); });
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
DRIVER_CALL cuCtxPushCurrent_v2(void* context) {
  contexts.push_back(context);
  return SUCCESS;
}
DRIVER_CALL cuCtxPopCurrent_v2(void** context) {
  if (contexts.empty()) return INVALID_CONTEXT;
  *context = contexts.back();
  contexts.pop_back();
  return SUCCESS;
}
DRIVER_CALL cuCtxGetCurrent(void** context) {
  return answer(context, contexts.empty() ? nullptr : contexts.back());
}
DRIVER_CALL cuProfilerStart() { return immediate(__func__); }
DRIVER_CALL cuGetErrorName(int code, const char** name) {
  *name = code == LAUNCH_FAILED ? "CUDA_ERROR_LAUNCH_FAILED" : nullptr;
  return *name ? SUCCESS : INVALID_VALUE;
}

DRIVER_CALL cuDeviceGetName(char* name, int length, int) {
  std::snprintf(name, length, "CPU stand-in");
  return SUCCESS;
}

DRIVER_CALL cuDeviceGetAttribute(int* value, int attribute, int) {
  enum { MULTIPROCESSORS = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
  const int capability = setting("CUDA_ON_CPU_CAPABILITY", 87);
  switch (attribute) {
    // One, so that even small tests make grids loop.
    case MULTIPROCESSORS: return answer<int>(value, setting("CUDA_ON_CPU_MULTIPROCESSORS", 1));
    case CAPABILITY_MAJOR: return answer(value, capability / 10);
    case CAPABILITY_MINOR: return answer(value, capability % 10);
    default: return INVALID_VALUE;
  }
}

// Memory. Each allocation is its own, and starts as NaN.

DRIVER_CALL cuMemAlloc_v2(char** address, std::size_t bytes) {
  std::lock_guard lock(device);
  const std::size_t total = allocated_bytes() + bytes;
  if (Status status = immediate(__func__, std::to_string(total) + " bytes in all")) return status;
  if (bytes == 0) return INVALID_VALUE;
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

DRIVER_CALL cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes, Stream*) {
  return copy(__func__, to, from, to, bytes);
}
DRIVER_CALL cuMemcpyDtoHAsync_v2(char* to, const void* from, std::size_t bytes, Stream*) {
  const Status status = copy(__func__, to, from, from, bytes);
  // A scan's download ends with a probability.
  if (graph_launches == setting("CUDA_ON_CPU_GARBLED_LAUNCH", -1)) to[bytes - 1] ^= 0x80;
  return status;
}

// Kernels.

DRIVER_CALL cuModuleLoadData(Module** module, const char* image) {
  const bool is_cubin = std::memcmp(image, ELFMAG, SELFMAG) == 0;
  if (Status status = immediate(__func__, is_cubin ? "cubin" : "PTX")) return status;
  if (setting("CUDA_ON_CPU_REFUSED_IMAGES", 0) >= (is_cubin ? 1 : 2)) return NO_BINARY_FOR_GPU;
  if (is_cubin) return answer(module, new Module(section_names(image)));
  const long target = std::atol(std::strstr(image, ".target sm_") + std::strlen(".target sm_"));
  if (target > setting("CUDA_ON_CPU_CAPABILITY", 87)) return NO_BINARY_FOR_GPU;
  return answer(module, new Module(image));
}

DRIVER_CALL cuModuleUnload(Module* module) { return destroy(module); }

DRIVER_CALL cuModuleGetFunction(const stand_in::Kernel** function, Module* module,
                                const char* wanted) {
  const std::string name = wanted;
  const bool in_image = module->find(".text." + name + '\0') != Module::npos ||
                        module->find(".entry " + name + '(') != Module::npos;
  for (const auto* kernels : {&stand_in::translated, &stand_in::kernels}) {
    for (const stand_in::Kernel& kernel : *kernels) {
      if (in_image && name == kernel.name) return answer(function, &kernel);
    }
  }
  return NOT_FOUND;
}

DRIVER_CALL cuLaunchKernel(const stand_in::Kernel* kernel, unsigned blocks, unsigned blocks_y,
                           unsigned blocks_z, unsigned threads, unsigned threads_y,
                           unsigned threads_z, unsigned dynamic_shared_bytes, Stream*,
                           void** arguments, void** extra) {
  const Work work = bind({kernel, {blocks, blocks_y, blocks_z}, {threads, threads_y, threads_z},
                          dynamic_shared_bytes, arguments, extra, nullptr, nullptr});
  return work ? enqueue(__func__, work, kernel->name) : INVALID_VALUE;
}

// Streams, events and graphs.

DRIVER_CALL cuStreamCreate(Stream** stream, unsigned) {
  if (Status status = immediate(__func__)) return status;
  return answer(stream, new Stream);
}
DRIVER_CALL cuStreamDestroy_v2(Stream* stream) { return destroy(stream); }
DRIVER_CALL cuStreamSynchronize(Stream*) {
  return has_failed ? Status(setting("CUDA_ON_CPU_ERROR", LAUNCH_FAILED)) : immediate(__func__);
}
DRIVER_CALL cuEventCreate(Event** event, unsigned) {
  if (Status status = immediate(__func__)) return status;
  return answer(event, new Event);
}
DRIVER_CALL cuEventDestroy_v2(Event* event) { return destroy(event); }
DRIVER_CALL cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  return answer(executable, new Graph(*graph));
}
DRIVER_CALL cuGraphDestroy(Graph* graph) { return destroy(graph); }
DRIVER_CALL cuGraphExecDestroy(Graph* executable) { return destroy(executable); }

DRIVER_CALL cuGraphCreate(Graph** graph, unsigned) { return answer(graph, new Graph); }

DRIVER_CALL cuGraphAddKernelNode_v2(std::size_t* node, Graph* graph, const std::size_t* after,
                                    std::size_t count, const Launch* launch) {
  if (Status status = immediate(__func__, launch->kernel->name)) return status;
  return add_node(node, graph, after, count, bind(*launch));
}

DRIVER_CALL cuGraphAddEventRecordNode(std::size_t* node, Graph* graph, const std::size_t* after,
                                      std::size_t count, Event* event) {
  return add_node(node, graph, after, count, [=] {
    trace("event", name_of(event));
    *event = Event::clock::now();
  });
}

DRIVER_CALL cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  trace("timed", name_of(start) + " " + name_of(end));
  if (*start == Event{} || *end == Event{} || setting("CUDA_ON_CPU_BROKEN_TIMERS", 0))
    return INVALID_VALUE;
  return answer(milliseconds, std::chrono::duration<float, std::milli>(*end - *start).count());
}

DRIVER_CALL cuGraphLaunch(Graph* executable, Stream*) {
  // As on a GPU, the launch itself succeeds, the last results stay, and the failure is for good.
  if (++graph_launches == setting("CUDA_ON_CPU_FAILING_LAUNCH", 0)) has_failed = true;
  if (has_failed) return SUCCESS;
  return enqueue(__func__, [=] { run(*executable); });
}

// Not CUDA's: the tensor cores' multiply-adds in the kernels that this thread has launched.
DRIVER_CALL standInMultiplyAdds(std::uint64_t* count) {
  return answer(count, stand_in::multiply_adds);
}

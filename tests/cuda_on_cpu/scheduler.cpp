#include "scheduler.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <string_view>

#ifdef WITH_SANITIZER
#include <sanitizer/common_interface_defs.h>
#endif

Index threadIdx, blockIdx, gridDim;

// swapcontext would make a system call at every switch. This saves only what the x86-64 ABI asks.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(
  .text
  .hidden switch_stack
switch_stack:
  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
  ret
)");

namespace stand_in {
namespace {

constexpr std::size_t STACK_BYTES = 256 << 10;
constexpr unsigned MAX_THREADS = 1024;
constexpr unsigned SAVED_REGISTERS = 6;

enum class State { RUNNABLE, WAITS_FOR_WARP, WAITS_FOR_BLOCK, FINISHED };

struct Context {
  void* stack_pointer = nullptr;
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
};

struct Fiber : Context {
  State state;
  WarpInstruction instruction;
  void* operand;
  CopyQueue copies;
};

Fiber fibers[MAX_THREADS];
Context scheduler, *previous_context;
const char* kernel_name;
const std::function<void()>* kernel_body;
char* shared;
std::size_t shared_bytes;

// The lanes of the running warp that have yet to take their turn.
Fiber* running_warp;
std::vector<unsigned> lane_order(LANES);
unsigned lanes_done;

Fiber& own_fiber() { return fibers[threadIdx.x]; }

void announce_arrival() {
#ifdef WITH_SANITIZER
  __sanitizer_finish_switch_fiber(nullptr, &previous_context->stack,
                                  &previous_context->stack_bytes);
#endif
}

void switch_context(Context& from, Context& to) {
  previous_context = &from;
#ifdef WITH_SANITIZER
  __sanitizer_start_switch_fiber(nullptr, to.stack, to.stack_bytes);
#endif
  switch_stack(&from.stack_pointer, to.stack_pointer);
  announce_arrival();
}

// Hands over to the warp's next runnable lane, or to the scheduler after the last.
void pass_on(Context& from) {
  while (lanes_done < LANES) {
    Fiber& next = running_warp[lane_order[lanes_done++]];
    if (next.state == State::RUNNABLE) {
      threadIdx.x = &next - fibers;
      return switch_context(from, next);
    }
  }
  if (&from != &scheduler) switch_context(from, scheduler);
}

void suspend(State state) {
  own_fiber().state = state;
  pass_on(own_fiber());
}

void fiber_main() {
  announce_arrival();
  (*kernel_body)();
  if (!own_copies().pending.empty()) fail("a thread ended with copies in flight");
  suspend(State::FINISHED);
}

void restart(Fiber& fiber) {
  if (!fiber.stack) {
    void* stack =
        mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, 4096, PROT_NONE);
    fiber.stack = stack;
    fiber.stack_bytes = STACK_BYTES;
  }
  // Stacks that all began at one offset would compete for the same cache sets.
  const std::size_t stagger = (&fiber - fibers) % 64 * 448;
  void** top = reinterpret_cast<void**>(reinterpret_cast<std::uintptr_t>(fiber.stack) +
                                        STACK_BYTES - stagger);
  *--top = nullptr;
  *--top = reinterpret_cast<void*>(fiber_main);
  fiber.stack_pointer = top - SAVED_REGISTERS;
  fiber.state = State::RUNNABLE;
  fiber.copies.committed_groups = 0;
}

// Until each lane has finished or waits for the block.
void run_warp(Fiber* lanes) {
  running_warp = lanes;
  while (true) {
    lanes_done = 0;
    pass_on(scheduler);
    const auto waits = [](const Fiber& lane) { return lane.state == State::WAITS_FOR_WARP; };
    if (std::none_of(lanes, lanes + LANES, waits)) return;
    void* operands[LANES];
    for (unsigned lane = 0; lane < LANES; lane++) {
      if (!waits(lanes[lane]) || lanes[lane].instruction != lanes[0].instruction)
        fail("not every lane reached a warp-wide instruction");
      operands[lane] = lanes[lane].operand;
      lanes[lane].state = State::RUNNABLE;
    }
    lanes[0].instruction(operands);
  }
}

void run_block(unsigned threads) {
  std::for_each(fibers, fibers + threads, restart);
  std::vector<unsigned> warps(threads / LANES);
  const auto finished = [](const Fiber& fiber) { return fiber.state == State::FINISHED; };
  while (true) {
    arrange(warps);
    arrange(lane_order);
    for (unsigned warp : warps) run_warp(fibers + warp * LANES);
    if (std::all_of(fibers, fibers + threads, finished)) break;
    if (std::any_of(fibers, fibers + threads, finished)) fail("not every thread reached a barrier");
    for (unsigned thread = 0; thread < threads; thread++) fibers[thread].state = State::RUNNABLE;
  }
  std::free(shared);
  shared = nullptr;
}

}  // namespace

void arrange(std::vector<unsigned>& turns) {
  static const std::string_view order = std::getenv("CUDA_ON_CPU_ORDER") ?: "ascending";
  static std::mt19937 random(1);
  std::iota(turns.begin(), turns.end(), 0);
  if (order == "descending") std::reverse(turns.begin(), turns.end());
  if (order == "shuffled") std::shuffle(turns.begin(), turns.end(), random);
}

void run_grid(const char* kernel, unsigned blocks, unsigned threads,
              const std::function<void()>& body) {
  kernel_name = kernel;
  kernel_body = &body;
  gridDim.x = blocks;
  if (threads % LANES != 0 || threads > MAX_THREADS)
    fail("only blocks of whole warps are modelled");
  std::vector<unsigned> order(blocks);
  arrange(order);
  for (unsigned block : order) {
    blockIdx.x = block;
    run_block(threads);
  }
}

void execute_as_warp(WarpInstruction instruction, void* operand) {
  own_fiber().instruction = instruction;
  own_fiber().operand = operand;
  suspend(State::WAITS_FOR_WARP);
}

void wait_for_block() { suspend(State::WAITS_FOR_BLOCK); }

CopyQueue& own_copies() { return own_fiber().copies; }

void* block_memory(std::size_t bytes) {
  if (!shared) {
    if (posix_memalign(reinterpret_cast<void**>(&shared), 128, bytes) != 0) fail("out of memory");
    std::memset(shared, 0xff, shared_bytes = bytes);
  }
  if (bytes != shared_bytes) fail("a kernel may have only one shared object");
  return shared;
}

std::uint32_t shared_offset(const void* pointer) {
  return static_cast<const char*>(pointer) - shared;
}

void* shared_pointer(std::uint32_t address, std::size_t bytes) {
  if (!shared || address % bytes != 0 || address + bytes > shared_bytes)
    fail("an access to shared memory is misaligned or out of bounds");
  return shared + address;
}

void fail(const char* why) {
  std::fprintf(stderr, "cuda-on-cpu: %s, in %s, block %u, thread %u\n", why, kernel_name,
               blockIdx.x, threadIdx.x);
  std::abort();
}

}  // namespace stand_in

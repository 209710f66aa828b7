// Runs a kernel on the CPU with real blocks and waves, and stops it where a GPU's behaviour would be undefined.
//
// Each lane is a fiber. A wave runs as far as it can before the next one starts, and so does each lane within a wave,
// which is the schedule most likely to expose a missing barrier.

#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "cpu_launch.h"

using namespace any3d;

namespace {

constexpr int MAX_BLOCK = 1024;
constexpr size_t STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10;
constexpr i64 FORWARD = -1, REVERSE = -2;

typedef void* (*Entry)(void** arguments, Lane* lane);

enum class State { Fresh, Resumable, Waiting, Returned };

struct Fiber : Lane {
  jmp_buf start, resume;
  State state;
  Meeting meeting;
  Site site;
  u32 value;
  int source;
  u64 result;
};

// A permutation of 0..count-1 that needs no table.
struct Order {
  i64 count, first, stride;
  i64 operator[](i64 i) const { return (first + (__int128)i * stride) % count; }
};

i64 gcd(i64 a, i64 b) { return b ? gcd(b, a % b) : a; }

const char* describe(Meeting meeting) {
  const char* names[] = {"vote", "shuffle", "wave_sync", "barrier"};
  return names[(int)meeting];
}

bool same_meeting(const Fiber& a, const Fiber& b) {
  return a.meeting == b.meeting && a.site.line == b.site.line && !strcmp(a.site.file, b.site.file);
}

struct Segment {
  char* start;
  size_t bytes;
};

// The calling thread's copy of the thread-local segment that holds `address`.
Segment segment_around(void* address) {
  Segment found = {(char*)address, 0};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* data) {
        Segment* found = (Segment*)data;
        char* start = (char*)module->dlpi_tls_data;
        for (int i = 0; start && i < module->dlpi_phnum; i++) {
          const ElfW(Phdr) & header = module->dlpi_phdr[i];
          if (header.p_type == PT_TLS && start <= found->start && found->start < start + header.p_memsz) {
            *found = {start, header.p_memsz};
            return 1;
          }
        }
        return 0;
      },
      &found);
  return found;
}

class Scheduler;
Scheduler& this_threads_scheduler();

class Scheduler {
 public:
  Entry entry;
  void** arguments;
  int block, wave;
  i64 order;
  char* fault;
  int fault_bytes;

  bool run_grid(Index grid, Segment dynamic) {
    if (!grow()) return fail("there is no memory for the lanes' stacks");
    const Segment shared = segment_around(entry(arguments, nullptr));
    random = order;
    const Order blocks = next_order((i64)grid.x * grid.y * grid.z);
    if (dynamic.start) memset(dynamic.start, 0xff, DYNAMIC_SHARED_ROOM);
    for (i64 i = 0; i < blocks.count; i++) {
      memset(shared.start, 0xff, shared.bytes);
      if (dynamic.start) memset(dynamic.start, 0xff, dynamic.bytes);
      block_number = blocks[i];
      const i64 row = block_number / grid.x;
      const Index place = {(u32)(block_number % grid.x), (u32)(row % grid.y), (u32)(row / grid.y)};
      for (int thread = 0; thread < block; thread++) {
        static_cast<Lane&>(fibers[thread]) = {{(u32)thread, 0, 0}, place, grid, meet};
        fibers[thread].state = State::Fresh;
      }
      if (!run_block()) return false;
    }
    for (size_t byte = dynamic.bytes; dynamic.start && byte < DYNAMIC_SHARED_ROOM; byte++)
      if (dynamic.start[byte] != (char)0xff)
        return fail("a block wrote byte %zu of its extern __shared__ memory, and shared_bytes is %zu", byte,
                    dynamic.bytes);
    return true;
  }

  void release() {
    if (fibers) munmap(fibers, MAPPED_BYTES);
  }

 private:
  static constexpr size_t FIBERS_BYTES = (MAX_BLOCK * sizeof(Fiber) / GUARD_BYTES + 1) * GUARD_BYTES;
  static constexpr size_t MAPPED_BYTES = FIBERS_BYTES + MAX_BLOCK * STACK_BYTES;

  Fiber* fibers = nullptr;
  int started = 0;
  jmp_buf home;
  u64 random;
  i64 block_number;

  bool run_block() {
    for (;;) {
      const Order waves = next_order((block + wave - 1) / wave);
      for (int i = 0; i < waves.count; i++) {
        const int first = waves[i] * wave;
        if (!run_wave(fibers + first, block - first < wave ? block - first : wave)) return false;
      }
      const Fiber* waiting = first_waiting(fibers, block);
      if (!waiting) return true;
      if (!all_present(*waiting, fibers, block)) return false;
      for (int thread = 0; thread < block; thread++) fibers[thread].state = State::Resumable;
    }
  }

  // Runs until each lane has returned or waits at a barrier. A block's last wave may lack lanes, which read as poison.
  bool run_wave(Fiber* lanes, int count) {
    for (;;) {
      const Order turns = next_order(count);
      for (int i = 0; i < count; i++) enter(lanes[turns[i]]);
      const Fiber* waiting = first_waiting(lanes, count);
      if (!waiting) return true;
      if (!all_present(*waiting, lanes, count)) return false;
      if (waiting->meeting == Meeting::Barrier) return true;
      u64 votes = 0;
      for (int lane = 0; lane < count; lane++) votes |= (u64)(lanes[lane].value != 0) << lane;
      for (int lane = 0; lane < count; lane++) {
        const int source = lanes[lane].source;
        lanes[lane].result = waiting->meeting == Meeting::Vote ? votes : source < count ? lanes[source].value : ~0u;
        lanes[lane].state = State::Resumable;
      }
    }
  }

  static const Fiber* first_waiting(const Fiber* group, int count) {
    for (int i = 0; i < count; i++)
      if (group[i].state == State::Waiting) return group + i;
    return nullptr;
  }

  bool all_present(const Fiber& waiting, const Fiber* group, int count) {
    for (const Fiber* other = group; other < group + count; other++) {
      if (other->state == State::Returned)
        return fail("thread %u of block %lld has returned, but thread %u needs it for the %s at %s:%d", other->thread.x,
                    block_number, waiting.thread.x, describe(waiting.meeting), waiting.site.file, waiting.site.line);
      if (!same_meeting(waiting, *other))
        return fail("block %lld diverged: thread %u waits at the %s at %s:%d, and thread %u at the %s at %s:%d",
                    block_number, waiting.thread.x, describe(waiting.meeting), waiting.site.file, waiting.site.line,
                    other->thread.x, describe(other->meeting), other->site.file, other->site.line);
    }
    return true;
  }

  bool fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(fault, fault_bytes, format, values);
    va_end(values);
    return false;
  }

  Order next_order(i64 count) {
    if (order == FORWARD) return {count, 0, 1};
    if (order == REVERSE) return {count, count - 1, count - 1};
    Order shuffled = {count, next_random() % count, next_random() % count};
    while (gcd(shuffled.stride, count) != 1) shuffled.stride++;
    return shuffled;
  }

  i64 next_random() {
    random = random * 6364136223846793005ull + 1442695040888963407ull;
    return random >> 33;
  }

  // Switches use _setjmp and _longjmp, because swapcontext makes a system call each time.
  __attribute__((noinline)) void enter(Fiber& fiber) {
    if (fiber.state == State::Returned) return;
    if (!_setjmp(home)) _longjmp(fiber.state == State::Fresh ? fiber.start : fiber.resume, 1);
  }

  static u64 meet(Lane* lane, Meeting meeting, u32 value, int source, Site site) {
    Fiber* fiber = static_cast<Fiber*>(lane);
    fiber->state = State::Waiting;
    fiber->meeting = meeting, fiber->value = value, fiber->source = source, fiber->site = site;
    if (!_setjmp(fiber->resume)) _longjmp(this_threads_scheduler().home, 1);
    return fiber->result;
  }

  // This frame is never left, so a fiber can start afresh from it even after a fault abandoned it in mid-kernel.
  static void fiber_main() {
    Scheduler& scheduler = this_threads_scheduler();
    Fiber* volatile fiber = scheduler.fibers + scheduler.started;
    if (_setjmp(fiber->start)) {
      scheduler.entry(scheduler.arguments, fiber);
      fiber->state = State::Returned;
    }
    _longjmp(scheduler.home, 1);
  }

  bool grow() {
    if (!fibers) {
      void* memory =
          mmap(nullptr, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (memory == MAP_FAILED) return false;
      fibers = (Fiber*)memory;
    }
    for (; started < block; started++) start_fiber((char*)fibers + FIBERS_BYTES + started * STACK_BYTES);
    return true;
  }

  __attribute__((noinline)) void start_fiber(char* stack) {
    mprotect(stack, GUARD_BYTES, PROT_NONE);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_link = nullptr;
    makecontext(&context, fiber_main, 0);
    if (!_setjmp(home)) setcontext(&context);
  }
};

Scheduler& this_threads_scheduler() {
  // A destructor would need the C++ library, which not every compiler links. A thread's key does the same work.
  static thread_local Scheduler scheduler;
  static thread_local bool is_registered;
  static pthread_key_t key;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!is_registered) {
    pthread_once(&once, [] { pthread_key_create(&key, [](void* ending) { ((Scheduler*)ending)->release(); }); });
    pthread_setspecific(key, &scheduler);
    is_registered = true;
  }
  return scheduler;
}

}  // namespace

// `order` is FORWARD, REVERSE or a seed. Returns nonzero, with the reason in `fault`, if the kernel broke a rule.
ANY3D_EXPORT int any3d_run_waves(Entry entry, void** arguments, u32 width, u32 height, u32 depth, int block, int wave,
                                 i64 order, char* shared, int shared_bytes, char* fault, int fault_bytes) {
  Scheduler& scheduler = this_threads_scheduler();
  scheduler.entry = entry, scheduler.arguments = arguments;
  scheduler.block = block, scheduler.wave = wave, scheduler.order = order;
  scheduler.fault = fault, scheduler.fault_bytes = fault_bytes;
  return !scheduler.run_grid({width, height, depth}, {shared, (size_t)shared_bytes});
}

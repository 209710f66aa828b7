// The platform's primitives when a block is one thread and a launch is a loop. prelude.h documents them.
#include "cpu.h"

constexpr any3d::Index threadIdx = {0, 0, 0};
static thread_local any3d::Index blockIdx, gridDim;

DEVICE void __syncthreads() {}

namespace any3d {
DEVICE u64 ballot(bool vote, Site) { return vote; }
DEVICE u32 shuffle(u32 bits, int, Site) { return bits; }
DEVICE void sync_wave(Site) {}

template <class Body> DEVICE void run_chunks(Grid* grid, int chunks, Body body) {
  const i64 width = grid->width, blocks = width * grid->height, chunk = grid->chunk;
  gridDim = {(u32)width, (u32)grid->height, 1};
  while (chunks--) {
    const i64 first = atomicAdd(&grid->next, chunk), end = min(first + chunk, blocks);
    if (first >= blocks) return;
    u32 x = first % width, y = first / width;
    for (i64 block = first; block < end; block++) {
      blockIdx = {x, y, 0};
      body();
      if (++x == width) x = 0, y++;
    }
  }
}
}  // namespace any3d

#define ANY3D_ENTRY(name, ...)                                                                               \
  ANY3D_EXPORT __attribute__((flatten)) void any3d_##name(void** arguments, any3d::Grid* grid, int chunks) { \
    any3d::run_chunks(grid, chunks, __VA_ARGS__);                                                            \
  }

// The platform's primitives when a wave is one thread and a launch is a loop. prelude.h documents them.
// A block has more than one thread only for a kernel whose threads never work together.
#include "cpu.h"

#if BLOCK == 1
constexpr any3d::Index threadIdx = {0, 0, 0};
#else
static thread_local any3d::Index threadIdx;
#endif
static thread_local any3d::Index blockIdx, gridDim;

DEVICE void __syncthreads() {}

namespace any3d {
DEVICE u64 ballot(bool vote, Site) { return vote; }
DEVICE u32 shuffle(u32 bits, int, Site) { return bits; }
DEVICE void sync_wave(Site) {}

template <class Body> DEVICE void run_block(Body body) {
#if BLOCK == 1
  body();
#else
  for (u32 thread = 0; thread < BLOCK; thread++) {
    threadIdx.x = thread;
    body();
  }
#endif
}

template <class Body> DEVICE void run_chunks(Grid* grid, int chunks, Body body) {
  const i64 width = grid->width, height = grid->height, blocks = width * height * grid->depth, chunk = grid->chunk;
  gridDim = {(u32)width, (u32)height, (u32)grid->depth};
  while (chunks--) {
    const i64 first = atomicAdd(&grid->next, chunk), end = min(first + chunk, blocks);
    if (first >= blocks) return;
    u32 x = first % width, y = first / width % height, z = first / width / height;
    for (i64 block = first; block < end; block++) {
      blockIdx = {x, y, z};
      run_block(body);
      if (++x < width) continue;
      x = 0;
      if (++y == height) y = 0, z++;
    }
  }
}
}  // namespace any3d

// A user's compile-time parameter may be a macro called grid.
#define ANY3D_ENTRY(name, ...)                                                                                 \
  ANY3D_EXPORT __attribute__((flatten)) void any3d_##name(void** arguments, any3d::Grid* grid_, int chunks_) { \
    any3d::run_chunks(grid_, chunks_, __VA_ARGS__);                                                            \
  }

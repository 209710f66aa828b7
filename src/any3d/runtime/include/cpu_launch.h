// What passes between Python, compiled kernels and the wave scheduler on the CPU.
#include "types.h"

#ifdef _WIN32
#define ANY3D_EXPORT extern "C" __declspec(dllexport)
#else
#define ANY3D_EXPORT extern "C" __attribute__((visibility("default")))
#endif

struct Site {
  const char* file;
  int line;
  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
};

namespace any3d {

struct Index {
  u32 x, y, z;
};

// A launch as plain loops. Threads claim `chunk` blocks at a time by advancing `next`.
struct Grid {
  i64 width, height, depth, chunk, next;
};

// Twice what a launch may ask for, so that the scheduler can see a write past the end.
constexpr int DYNAMIC_SHARED_ROOM = 128 << 10;

enum class Meeting { Vote, Shuffle, WaveSync, Barrier };

// One thread of a block, when it runs as a fiber.
struct Lane {
  Index thread, block, grid;
  // Waits for the rest of the wave, or of the block. Returns the votes, or the value of lane `source`.
  u64 (*meet)(Lane* self, Meeting meeting, u32 value, int source, Site site);
};

}  // namespace any3d

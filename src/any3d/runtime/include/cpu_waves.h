// The platform's primitives when each lane is a fiber of wave_scheduler.cpp. prelude.h documents them.
#include "cpu.h"

namespace any3d {
// The only thread-local variable besides the kernel's __shared__ ones, so the scheduler poisons shared memory by
// filling the whole thread-local segment that holds it.
static thread_local Lane* running;

inline u64 meet(Meeting meeting, u32 value, int source, Site site) {
  Lane* self = running;
  const u64 result = self->meet(self, meeting, value, source, site);
  running = self;
  return result;
}

DEVICE u64 ballot(bool vote, Site site) { return meet(Meeting::Vote, vote, 0, site); }
DEVICE u32 shuffle(u32 bits, int lane, Site site) { return meet(Meeting::Shuffle, bits, lane & (WAVE - 1), site); }
DEVICE void sync_wave(Site site) { meet(Meeting::WaveSync, 0, 0, site); }
}  // namespace any3d

#define threadIdx (any3d::running->thread)
#define blockIdx (any3d::running->block)
#define gridDim (any3d::running->grid)

DEVICE void __syncthreads(Site site = Site::here()) { any3d::meet(any3d::Meeting::Barrier, 0, 0, site); }

// Runs one lane. Without a lane it only tells the scheduler where this module's thread-local segment is.
#define ANY3D_ENTRY(name, ...)                                           \
  ANY3D_EXPORT void* any3d_##name(void** arguments, any3d::Lane* lane) { \
    any3d::running = lane;                                               \
    if (lane) __VA_ARGS__();                                             \
    return &any3d::running;                                              \
  }

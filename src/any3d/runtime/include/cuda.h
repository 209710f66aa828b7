// The platform's primitives on NVIDIA. prelude.h documents them.
#include "gpu.h"

namespace any3d {
constexpr u32 ALL_LANES = 0xffffffffu;
DEVICE u64 ballot(bool vote, Site) { return __ballot_sync(ALL_LANES, vote); }
DEVICE u32 shuffle(u32 bits, int lane, Site) { return __shfl_sync(ALL_LANES, bits, lane); }
DEVICE void sync_wave(Site) { __syncwarp(); }
}  // namespace any3d

DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

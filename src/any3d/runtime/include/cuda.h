// The platform's primitives on NVIDIA. prelude.h documents them.
#include "gpu.h"

namespace any3d {
constexpr u32 ALL_LANES = 0xffffffffu;
DEVICE u64 ballot(bool vote, Site) { return __ballot_sync(ALL_LANES, vote); }
DEVICE u32 shuffle(u32 bits, int lane, Site) { return __shfl_sync(ALL_LANES, bits, lane); }
DEVICE void sync_wave(Site) { __syncwarp(); }

template <class T> DEVICE T load_fresh(T* cell) { return *(volatile T*)cell; }
template <class T> DEVICE void store_fresh(T* cell, T value) { *(volatile T*)cell = value; }

DEVICE float widen_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

DEVICE u16 narrow_to_f16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
}  // namespace any3d

DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

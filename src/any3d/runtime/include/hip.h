// The platform's primitives on AMD. prelude.h documents them.
#include "gpu.h"

namespace any3d {
DEVICE u64 ballot(bool vote, Site) { return __ballot(vote); }
DEVICE u32 shuffle(u32 bits, int lane, Site) { return __builtin_amdgcn_ds_bpermute((lane & (WAVE - 1)) << 2, bits); }

// Lanes run in step, so only the order of memory operations needs holding. hipRTC 6 has no __syncwarp.
DEVICE void sync_wave(Site) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// A volatile access would be a flat one, which is slower and has the scope of the whole system.
template <class T> DEVICE T load_fresh(T* cell) {
  return __hip_atomic_load(cell, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
template <class T> DEVICE void store_fresh(T* cell, T value) {
  __hip_atomic_store(cell, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

DEVICE float widen_f16(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
DEVICE u16 narrow_to_f16(float value) { return __builtin_bit_cast(u16, (_Float16)value); }
}  // namespace any3d

DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
DEVICE float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DEVICE float fast_log2(float x) { return __builtin_amdgcn_logf(x); }

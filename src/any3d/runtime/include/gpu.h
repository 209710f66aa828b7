// What NVIDIA and AMD have in common.
#include "types.h"

#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK)
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

DEVICE float fused(float a, float b, float c) { return fmaf(a, b, c); }

// Where a wave operation was called. Only the CPU's checking mode keeps it.
struct Site {
  static DEVICE Site here() { return {}; }
};

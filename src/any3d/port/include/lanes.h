// Added by `any3d port`: CUDA's warp of 32 lanes on any GPU. A wave of 64 lanes runs as two such warps, which see
// nothing of each other and may take different branches.
#ifndef ANY3D_PORT_LANES_H
#define ANY3D_PORT_LANES_H

// This file comes before the runtime's header, and so uses only what the compiler itself provides. hipify rewrites
// some of the macros that tell compilers apart, but none of these.
#if defined(__HIP__)
#define ANY3D_PORT_LANE __attribute__((device, always_inline)) inline
#define ANY3D_PORT_LANE_OR_HOST __attribute__((host, device))
#define ANY3D_PORT_LANE_COPY __builtin_memcpy
#elif defined(__NVCC__) || defined(__CUDACC_RTC__) || defined(__CUDA__)
#define ANY3D_PORT_LANE __device__ __forceinline__
#define ANY3D_PORT_LANE_OR_HOST __host__ __device__
#define ANY3D_PORT_LANE_COPY memcpy
#else
#define ANY3D_PORT_LANE inline
#define ANY3D_PORT_LANE_OR_HOST
#define ANY3D_PORT_LANE_COPY memcpy
#include <string.h>
#endif

namespace any3d_port {

// Applies `change` to each 32 bits of a value, since lanes exchange no more at a time.
template <class T, class Change> ANY3D_PORT_LANE T by_words(T value, Change change) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  ANY3D_PORT_LANE_COPY(words, &value, sizeof(T));
  for (unsigned& word : words) word = change(word);
  ANY3D_PORT_LANE_COPY(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

}  // namespace any3d_port

#if defined(__HIP__)
#include "lanes_amd.h"
#elif defined(__NVCC__) || defined(__CUDACC_RTC__) || defined(__CUDA__)
#include "lanes_nvidia.h"
#else
#include "lanes_host.h"
#endif

namespace any3d_port {

ANY3D_PORT_LANE_OR_HOST constexpr int warp_size() { return 32; }

// Stands between statements of which one reads what other lanes wrote in the other, with no __syncwarp. AMD's compiler
// would otherwise copy a statement into both arms of a branch nearby, and so run it for some lanes before the others.
ANY3D_PORT_LANE_OR_HOST inline void keep_in_step() {
#if defined(__HIP_DEVICE_COMPILE__)
  syncwarp();
#endif
}

ANY3D_PORT_LANE unsigned lanemask_eq() { return 1u << lane_id(); }
ANY3D_PORT_LANE unsigned lanemask_lt() { return lanemask_eq() - 1; }
ANY3D_PORT_LANE unsigned lanemask_le() { return lanemask_lt() | lanemask_eq(); }
ANY3D_PORT_LANE unsigned lanemask_gt() { return ~lanemask_le(); }
ANY3D_PORT_LANE unsigned lanemask_ge() { return ~lanemask_lt(); }

// The forms from before CUDA 9, among whichever lanes are active.
ANY3D_PORT_LANE unsigned ballot(int predicate) { return ballot_sync(activemask(), predicate); }
ANY3D_PORT_LANE int any(int predicate) { return any_sync(activemask(), predicate); }
ANY3D_PORT_LANE int all(int predicate) { return all_sync(activemask(), predicate); }

// PyTorch's WARP_BALLOT and WARP_SHFL family, which take the mask last.
ANY3D_PORT_LANE unsigned warp_ballot(int predicate, unsigned mask = ~0u) { return ballot_sync(mask, predicate); }

#define ANY3D_PORT_OTHER_SHUFFLES(name)                                                                      \
  template <class T> ANY3D_PORT_LANE auto name(T value, int lane, int width = 32) {                          \
    return any3d_port::name##_sync(activemask(), value, lane, width);                                        \
  }                                                                                                          \
  template <class T> ANY3D_PORT_LANE T warp_##name(T value, int lane, int width = 32, unsigned mask = ~0u) { \
    return by_words(value, [=](unsigned word) { return any3d_port::name##_sync(mask, word, lane, width); }); \
  }
ANY3D_PORT_OTHER_SHUFFLES(shfl)
ANY3D_PORT_OTHER_SHUFFLES(shfl_up)
ANY3D_PORT_OTHER_SHUFFLES(shfl_down)
ANY3D_PORT_OTHER_SHUFFLES(shfl_xor)
#undef ANY3D_PORT_OTHER_SHUFFLES

}  // namespace any3d_port

#endif

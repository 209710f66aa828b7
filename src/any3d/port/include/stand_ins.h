// Added by `any3d port`: functions of CUDA that ROCm 7.2 lacks, under their own names. They are templates, so that an
// overload which ROCm has, or gains, is chosen before them.
#pragma once

#ifdef __HIP__
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include <type_traits>

template <class = void> __device__ void __trap() { __builtin_trap(); }

// CUDA promises any time from nothing to twice the one asked for.
template <class = void> __device__ void __nanosleep(unsigned) {}

// Code may count on these to see what other blocks wrote. A volatile load passes the same caches.
template <class T> __device__ T __ldcv(const T* address) {
  using Piece = std::conditional_t<sizeof(T) == 1, char, std::conditional_t<sizeof(T) == 2, short, int>>;
  using Widest = std::conditional_t<sizeof(T) % 8 == 0, long long, Piece>;
  Widest pieces[sizeof(T) / sizeof(Widest)];
  auto source = (const volatile __attribute__((address_space(1))) Widest*)address;  // always global memory
  for (Widest& piece : pieces) piece = *source++;
  return __builtin_bit_cast(T, pieces);
}
template <class T> __device__ T __ldcg(const T* address) { return __ldcv(address); }

// The others are only hints, since AMD's stores always go through to the cache that all blocks share.
#define ANY3D_PORT_LOAD(name) \
  template <class T> __device__ T name(const T* address) { return *address; }
#define ANY3D_PORT_STORE(name) \
  template <class T, class Value> __device__ void name(T* address, Value value) { *address = value; }
ANY3D_PORT_LOAD(__ldca)
ANY3D_PORT_LOAD(__ldcs)
ANY3D_PORT_LOAD(__ldlu)
ANY3D_PORT_STORE(__stcg)
ANY3D_PORT_STORE(__stcs)
ANY3D_PORT_STORE(__stwb)
ANY3D_PORT_STORE(__stwt)
#undef ANY3D_PORT_STORE
#undef ANY3D_PORT_LOAD

// ROCm has only unsafeAtomicAdd for these, which may do nothing in memory that is shared with the host.
#define ANY3D_PORT_ATOMIC_ADD(Halves, Word, add)                                                         \
  template <class = void> __device__ Halves atomicAdd(Halves* address, Halves value) {                   \
    Word* const word = reinterpret_cast<Word*>(address);                                                 \
    Word seen = *word, sum;                                                                              \
    Halves old;                                                                                          \
    do {                                                                                                 \
      __builtin_memcpy((void*)&old, &seen, sizeof old);                                                  \
      const Halves added = add(old, value);                                                              \
      __builtin_memcpy(&sum, &added, sizeof sum);                                                        \
    } while (!__atomic_compare_exchange_n(word, &seen, sum, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
    return old;                                                                                          \
  }
ANY3D_PORT_ATOMIC_ADD(__half, unsigned short, __hadd)
ANY3D_PORT_ATOMIC_ADD(__half2, unsigned, __hadd2)
#undef ANY3D_PORT_ATOMIC_ADD

// What is atomic on the whole device is so within a block.
#define ANY3D_PORT_IN_BLOCK(name) \
  template <class... Given> __device__ auto name##_block(Given... given) { return name(given...); }
ANY3D_PORT_IN_BLOCK(atomicAdd)
ANY3D_PORT_IN_BLOCK(atomicSub)
ANY3D_PORT_IN_BLOCK(atomicMin)
ANY3D_PORT_IN_BLOCK(atomicMax)
ANY3D_PORT_IN_BLOCK(atomicInc)
ANY3D_PORT_IN_BLOCK(atomicDec)
ANY3D_PORT_IN_BLOCK(atomicAnd)
ANY3D_PORT_IN_BLOCK(atomicOr)
ANY3D_PORT_IN_BLOCK(atomicXor)
ANY3D_PORT_IN_BLOCK(atomicExch)
ANY3D_PORT_IN_BLOCK(atomicCAS)
#undef ANY3D_PORT_IN_BLOCK
#endif

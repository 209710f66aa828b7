// The part of HIP that kernels use, for GCC and Clang, with no system header.
#include "cpu_launch.h"

#define ANY3D_ON_CPU
#define KERNEL static inline void
#define DEVICE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define NO_UNROLL _Pragma("GCC unroll 1")
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
// A block never leaves the thread that started it.
#define __shared__ static thread_local

constexpr any3d::Index blockDim = {BLOCK, 1, 1};

struct alignas(8) float2 {
  float x, y;
};
struct float3 {
  float x, y, z;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) int2 {
  int x, y;
};
struct int3 {
  int x, y, z;
};
struct alignas(16) int4 {
  int x, y, z, w;
};
DEVICE float2 make_float2(float x, float y) { return {x, y}; }
DEVICE float3 make_float3(float x, float y, float z) { return {x, y, z}; }
DEVICE float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
DEVICE int2 make_int2(int x, int y) { return {x, y}; }
DEVICE int3 make_int3(int x, int y, int z) { return {x, y, z}; }
DEVICE int4 make_int4(int x, int y, int z, int w) { return {x, y, z, w}; }

// The compiler knows these by name, and inlines what it can.
extern "C" {
float ceilf(float), floorf(float), rintf(float), truncf(float), fabsf(float), sqrtf(float);
float expf(float), exp2f(float), logf(float), log2f(float), powf(float, float);
float sinf(float), cosf(float), atan2f(float, float), copysignf(float, float), fmaf(float, float, float);
float tanf(float), asinf(float), acosf(float), atanf(float), sinhf(float), coshf(float), tanhf(float), erff(float);
float expm1f(float), log1pf(float), log10f(float), cbrtf(float), roundf(float), fmodf(float, float),
    hypotf(float, float);
double ceil(double), floor(double), rint(double), fabs(double), sqrt(double), exp(double), log(double), tanh(double);
double sin(double), cos(double), atan2(double, double), pow(double, double), fmin(double, double), fmax(double, double);
}

namespace any3d {
// As on a GPU, a NaN loses to a number. The C library's versions agree, but are never inlined.
DEVICE float smaller(float a, float b) { return a < b || b != b ? a : b; }
DEVICE float larger(float a, float b) { return a > b || b != b ? a : b; }

template <class To, class From> DEVICE To bits_as(From value) {
  To result;
  __builtin_memcpy(&result, &value, sizeof result);
  return result;
}

template <class T> DEVICE T load_fresh(T* cell) { return __atomic_load_n(cell, __ATOMIC_RELAXED); }
template <class T> DEVICE void store_fresh(T* cell, T value) { __atomic_store_n(cell, value, __ATOMIC_RELAXED); }

// Multiplying by a power of two moves between the two exponent ranges, and takes subnormal numbers along.
DEVICE float widen_f16(u16 bits) {
  const u32 magnitude = (bits & 0x7fffu) << 13;
  const float value =
      (bits & 0x7c00) == 0x7c00 ? bits_as<float>(magnitude | 0x7f800000u) : bits_as<float>(magnitude) * 0x1p112f;
  return bits & 0x8000 ? -value : value;
}

DEVICE u16 narrow_to_f16(float value) {
  const u32 sign = bits_as<u32>(value) >> 16 & 0x8000, bits = bits_as<u32>(value) & 0x7fffffff;
  if (value != value) return sign | 0x7e00;
  if (fabsf(value) >= 65520.f) return sign | 0x7c00;
  if (fabsf(value) < 0x1p-14f) return sign | (u32)rintf(fabsf(value) * 0x1p24f);
  return sign | (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13;  // to the nearest, and ties to even
}

// Replaces *cell with change(*cell) atomically, and returns the old value.
template <class T, class Change> DEVICE T update(T* cell, Change change) {
  T old, wanted;
  __atomic_load(cell, &old, __ATOMIC_RELAXED);
  do wanted = change(old);
  while (wanted != old && !__atomic_compare_exchange(cell, &old, &wanted, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return old;
}
}  // namespace any3d

#define fminf any3d::smaller
#define fmaxf any3d::larger
template <class A, class B> DEVICE auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> DEVICE auto max(A a, B b) { return a > b ? a : b; }
template <class T> DEVICE T abs(T a) { return a < 0 ? -a : a; }
DEVICE float rsqrtf(float x) { return 1.f / sqrtf(x); }
DEVICE bool isnan(double x) { return __builtin_isnan(x); }
DEVICE bool isinf(double x) { return __builtin_isinf(x); }
DEVICE bool isfinite(double x) { return __builtin_isfinite(x); }
DEVICE int __clz(u32 bits) { return bits ? __builtin_clz(bits) : 32; }
DEVICE float __int_as_float(int bits) { return any3d::bits_as<float>(bits); }
DEVICE float __uint_as_float(u32 bits) { return any3d::bits_as<float>(bits); }
DEVICE int __float_as_int(float value) { return any3d::bits_as<int>(value); }
DEVICE u32 __float_as_uint(float value) { return any3d::bits_as<u32>(value); }
DEVICE int __popc(u32 bits) { return __builtin_popcount(bits); }
DEVICE int __popcll(u64 bits) { return __builtin_popcountll(bits); }
DEVICE int __ffs(u32 bits) { return __builtin_ffs(bits); }
DEVICE int __ffsll(u64 bits) { return __builtin_ffsll(bits); }

// A power of two times a Taylor series around it. Unlike a call into the C library, a loop over it can be vectorised.
DEVICE float fast_exp2(float x) {
  const float whole = rintf(x < -126.f ? -126.f : x > 127.f ? 127.f : x), y = (x - whole) * 0.69314718f;
  const float series =
      1.f + y * (1.f + y * (1.f / 2 + y * (1.f / 6 + y * (1.f / 24 + y * (1.f / 120 + y * (1.f / 720))))));
  return x < -126.f ? 0.f : series * __uint_as_float(__float_as_uint(whole + (0x1.8p23f + 127.f)) << 23);
}

// Without the instruction, fmaf would be a slow library call, and the compiler cannot fuse anything by itself.
#if defined(__FMA__) || defined(__aarch64__)
DEVICE float fused(float a, float b, float c) { return fmaf(a, b, c); }
#else
DEVICE float fused(float a, float b, float c) { return a * b + c; }
#endif

DEVICE float fast_reciprocal(float x) { return 1.f / x; }
DEVICE void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
DEVICE float fast_log2(float x) { return log2f(x); }

template <class T, class V> DEVICE T atomicAdd(T* cell, V value) {
  return __atomic_fetch_add(cell, (T)value, __ATOMIC_RELAXED);
}
template <class T, class V> DEVICE T atomicSub(T* cell, V value) {
  return __atomic_fetch_sub(cell, (T)value, __ATOMIC_RELAXED);
}
template <class T, class V> DEVICE T atomicAnd(T* cell, V value) {
  return __atomic_fetch_and(cell, (T)value, __ATOMIC_RELAXED);
}
template <class T, class V> DEVICE T atomicOr(T* cell, V value) {
  return __atomic_fetch_or(cell, (T)value, __ATOMIC_RELAXED);
}
template <class T, class V> DEVICE T atomicExch(T* cell, V value) {
  return __atomic_exchange_n(cell, (T)value, __ATOMIC_RELAXED);
}
template <class V> DEVICE float atomicAdd(float* cell, V value) {
  return any3d::update(cell, [=](float old) { return old + (float)value; });
}
template <class V> DEVICE double atomicAdd(double* cell, V value) {
  return any3d::update(cell, [=](double old) { return old + (double)value; });
}
template <class T, class V> DEVICE T atomicMin(T* cell, V value) {
  return any3d::update(cell, [=](T old) { return min(old, (T)value); });
}
template <class T, class V> DEVICE T atomicMax(T* cell, V value) {
  return any3d::update(cell, [=](T old) { return max(old, (T)value); });
}
template <class T, class E, class V> DEVICE T atomicCAS(T* cell, E expected, V value) {
  return any3d::update(cell, [=](T old) { return old == (T)expected ? (T)value : old; });
}

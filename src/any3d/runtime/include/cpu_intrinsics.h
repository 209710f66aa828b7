// The GPUs' fast-math and integer intrinsics, for users' kernels on the CPU. Here they are as exact as the C library.

#define __align__(bytes) __attribute__((aligned(bytes)))

DEVICE float __expf(float x) { return expf(x); }
DEVICE float __exp10f(float x) { return powf(10.f, x); }
DEVICE float __logf(float x) { return logf(x); }
DEVICE float __log2f(float x) { return log2f(x); }
DEVICE float __log10f(float x) { return log10f(x); }
DEVICE float __powf(float x, float y) { return powf(x, y); }
DEVICE float __sinf(float x) { return sinf(x); }
DEVICE float __cosf(float x) { return cosf(x); }
DEVICE float __tanf(float x) { return tanf(x); }
DEVICE void __sincosf(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }
DEVICE float __fdividef(float x, float y) { return x / y; }
DEVICE float __saturatef(float x) { return clamp(x, 0.f, 1.f); }
#define sincosf __sincosf
#define exp10f __exp10f
#define fdividef __fdividef

namespace any3d {
// The compiler cannot fuse what has passed through here with the next operation.
DEVICE float rounded(float x) {
  volatile float kept = x;
  return kept;
}

// As on a GPU, a NaN becomes 0, and a number out of range the nearest that fits.
template <class T> DEVICE T saturated(float x, double low, double high) {
  return x != x ? 0 : (T)(x < low ? low : x > high ? high : x);
}
DEVICE int to_int(float x) { return saturated<int>(x, -2147483648., 2147483647.); }
DEVICE u32 to_u32(float x) { return saturated<u32>(x, 0., 4294967295.); }
}  // namespace any3d

DEVICE float __fadd_rn(float x, float y) { return any3d::rounded(x) + any3d::rounded(y); }
DEVICE float __fsub_rn(float x, float y) { return any3d::rounded(x) - any3d::rounded(y); }
DEVICE float __fmul_rn(float x, float y) { return any3d::rounded(x * y); }
DEVICE float __fdiv_rn(float x, float y) { return x / y; }
DEVICE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
DEVICE float __frcp_rn(float x) { return 1.f / x; }
DEVICE float __fsqrt_rn(float x) { return sqrtf(x); }
DEVICE float __frsqrt_rn(float x) { return 1. / sqrt((double)x); }

DEVICE int __float2int_rn(float x) { return any3d::to_int(rintf(x)); }
DEVICE int __float2int_rz(float x) { return any3d::to_int(x); }
DEVICE int __float2int_rd(float x) { return any3d::to_int(floorf(x)); }
DEVICE int __float2int_ru(float x) { return any3d::to_int(ceilf(x)); }
DEVICE u32 __float2uint_rn(float x) { return any3d::to_u32(rintf(x)); }
DEVICE u32 __float2uint_rz(float x) { return any3d::to_u32(x); }
DEVICE u32 __float2uint_rd(float x) { return any3d::to_u32(floorf(x)); }
DEVICE u32 __float2uint_ru(float x) { return any3d::to_u32(ceilf(x)); }
DEVICE float __int2float_rn(int x) { return x; }
DEVICE float __uint2float_rn(u32 x) { return x; }

DEVICE u32 __umul24(u32 x, u32 y) { return (x & 0xffffff) * (y & 0xffffff); }
DEVICE int __mul24(int x, int y) { return (i64)((int)((u32)x << 8) >> 8) * ((int)((u32)y << 8) >> 8); }
DEVICE u32 __umulhi(u32 x, u32 y) { return (u64)x * y >> 32; }
DEVICE int __mulhi(int x, int y) { return (i64)x * y >> 32; }
DEVICE int __clzll(u64 bits) { return bits ? __builtin_clzll(bits) : 64; }
DEVICE u32 __brev(u32 bits) {
  u32 reversed = 0;
  for (int bit = 0; bit < 32; bit++) reversed |= (bits >> bit & 1) << (31 - bit);
  return reversed;
}

template <class T> DEVICE T __ldg(const T* cell) { return *cell; }
DEVICE void __threadfence_block() {}

// Registers, and the choice between NVIDIA's own instructions and portable code with the same bits.
#pragma once

// hipify rewrites none of these macros. If it did, its copy of this file could meet the original in one build.
#if defined(__NVCC__) || defined(__CUDACC_RTC__) || defined(__CUDA__)
#define ANY3D_PTX_FUNCTION __device__ __forceinline__
#define ANY3D_PTX_MATH(name) ::name
#ifndef ANY3D_PORT_FORCE
#define ANY3D_PTX_IS_NATIVE
#endif
#elif defined(__HIP__)
#define ANY3D_PTX_FUNCTION __attribute__((device, always_inline)) inline
#define ANY3D_PTX_MATH(name) __builtin_##name
#else
#define ANY3D_PTX_FUNCTION inline
#define ANY3D_PTX_MATH(name) __builtin_##name
#endif

namespace any3d_port {
namespace ptx {

using Bits = unsigned long long;

template <class T> constexpr int width_of = 8 * int(sizeof(T));
template <class T> constexpr bool has_sign = T(-1) < T(1);
template <class T> constexpr Bits highest = ~0ull >> (64 - width_of<T> + has_sign<T>);
template <class T> constexpr long long lowest = has_sign<T> ? -(long long)(highest<T> / 2 * 2) - 2 : 0;

template <class To, class From> ANY3D_PTX_FUNCTION To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From), "");
  To to;
  ANY3D_PTX_MATH(memcpy)(&to, &from, sizeof to);
  return to;
}

// Like PTX's registers it has no type: an instruction reads as many low bits as it needs. A signed integer is held with
// its sign extended, which is what a destination that is wider than the instruction gets.
struct Reg {
  Bits bits = 0;

  Reg() = default;
  template <class T> ANY3D_PTX_FUNCTION Reg(T value) : bits((Bits)value) {}
  ANY3D_PTX_FUNCTION Reg(float value) : bits(same_bits<unsigned>(value)) {}
  ANY3D_PTX_FUNCTION Reg(double value) : bits(same_bits<Bits>(value)) {}

  template <class T> ANY3D_PTX_FUNCTION T as() const { return read((T*)nullptr); }
  template <class T> ANY3D_PTX_FUNCTION operator T() const { return as<T>(); }

 private:
  template <class T> ANY3D_PTX_FUNCTION T read(T*) const { return (T)bits; }
  ANY3D_PTX_FUNCTION float read(float*) const { return same_bits<float>(unsigned(bits)); }
  ANY3D_PTX_FUNCTION double read(double*) const { return same_bits<double>(bits); }
};

ANY3D_PTX_FUNCTION Bits low_ones(unsigned count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

ANY3D_PTX_FUNCTION int bit_length(Bits x) {
#if defined(__NVCC__) || defined(__CUDACC_RTC__)
  return 64 - __clzll(x);
#else
  return x ? 64 - __builtin_clzll(x) : 0;
#endif
}

}  // namespace ptx
}  // namespace any3d_port

// CUDA's intrinsics that ROCm lacks, or has with other bits. ANY3D_INTRINSIC(frcp_rz) stands for __frcp_rz.
#pragma once

#include "ptx_floats.h"

#ifdef ANY3D_PTX_IS_NATIVE
#define ANY3D_INTRINSIC(name) __##name
#else
#define ANY3D_INTRINSIC(name) any3d_port::intrinsics::name

namespace any3d_port {
namespace intrinsics {

using namespace ptx;

// ROCm has no directed rounding. It fuses its __fadd_rn with its __fmul_rn, only estimates __fsqrt_rn, and leaves a
// conversion undefined where CUDA saturates.
#define ANY3D_TO_INTEGERS(Float, suffix, mode)                                                                      \
  ANY3D_PTX_FUNCTION int Float##2int_##suffix(Float a) { return float_to_integer<int, Float, mode>(a); }            \
  ANY3D_PTX_FUNCTION unsigned Float##2uint_##suffix(Float a) { return float_to_integer<unsigned, Float, mode>(a); } \
  ANY3D_PTX_FUNCTION long long Float##2ll_##suffix(Float a) { return float_to_integer<long long, Float, mode>(a); } \
  ANY3D_PTX_FUNCTION Bits Float##2ull_##suffix(Float a) { return float_to_integer<Bits, Float, mode>(a); }
#define ANY3D_ROUNDED(suffix, mode)                                                                         \
  ANY3D_PTX_FUNCTION float fadd_##suffix(float a, float b) { return add_f32<mode>(a, b); }                  \
  ANY3D_PTX_FUNCTION float fsub_##suffix(float a, float b) { return sub_f32<mode>(a, b); }                  \
  ANY3D_PTX_FUNCTION float fmul_##suffix(float a, float b) { return mul_f32<mode>(a, b); }                  \
  ANY3D_PTX_FUNCTION float fdiv_##suffix(float a, float b) { return div_f32<mode>(a, b); }                  \
  ANY3D_PTX_FUNCTION float frcp_##suffix(float a) { return rcp_f32<mode>(a); }                              \
  ANY3D_PTX_FUNCTION float fsqrt_##suffix(float a) { return sqrt_f32<mode>(a); }                            \
  ANY3D_PTX_FUNCTION float fmaf_##suffix(float a, float b, float c) { return fma_f32<mode>(a, b, c); }      \
  ANY3D_PTX_FUNCTION float fmaf_ieee_##suffix(float a, float b, float c) { return fma_f32<mode>(a, b, c); } \
  ANY3D_TO_INTEGERS(float, suffix, mode)                                                                    \
  ANY3D_TO_INTEGERS(double, suffix, mode)
ANY3D_ROUNDED(rn, rn)
ANY3D_ROUNDED(rz, rz)
ANY3D_ROUNDED(rd, rm)
ANY3D_ROUNDED(ru, rp)
#undef ANY3D_ROUNDED
#undef ANY3D_TO_INTEGERS

ANY3D_PTX_FUNCTION double dadd_rn(double a, double b) { return add_f64(a, b); }
ANY3D_PTX_FUNCTION double dsub_rn(double a, double b) { return sub_f64(a, b); }
ANY3D_PTX_FUNCTION double dmul_rn(double a, double b) { return mul_f64(a, b); }
ANY3D_PTX_FUNCTION float frsqrt_rn(float a) { return narrow<rn>(rcp_f64(sqrt_f64(wide(a)))); }
ANY3D_PTX_FUNCTION float saturatef(float a) { return sat<F32>(a); }  // ROCm's keeps a NaN

// `value` is computed from each pair of elements x and y, which are of type T.
#define ANY3D_FOR_ELEMENTS(T, statement)                  \
  unsigned result = 0;                                    \
  for (int shift = 0; shift < 32; shift += width_of<T>) { \
    const int x = (T)(a >> shift), y = (T)(b >> shift);   \
    statement;                                            \
  }                                                       \
  return result;
#define ANY3D_PACKED(name, T, value)                               \
  ANY3D_PTX_FUNCTION unsigned name(unsigned a, unsigned b) {       \
    ANY3D_FOR_ELEMENTS(T, result |= unextended<T>(value) << shift) \
  }
#define ANY3D_COMPARISON(name, T, relation)       \
  ANY3D_PACKED(vcmp##name, T, -int(x relation y)) \
  ANY3D_PACKED(vset##name, T, x relation y)
#define ANY3D_WITH_SIGN(suffix, T)                                   \
  ANY3D_PACKED(vabsdiff##suffix, T, absdiff<int>(x, y))              \
  ANY3D_PACKED(vavg##suffix, T, (x + y + (x + y >= 0)) >> 1)         \
  ANY3D_PACKED(vmin##suffix, T, minimum<int>(x, y))                  \
  ANY3D_PACKED(vmax##suffix, T, maximum<int>(x, y))                  \
  ANY3D_COMPARISON(lt##suffix, T, <)                                 \
  ANY3D_COMPARISON(le##suffix, T, <=)                                \
  ANY3D_COMPARISON(gt##suffix, T, >)                                 \
  ANY3D_COMPARISON(ge##suffix, T, >=)                                \
  ANY3D_PTX_FUNCTION unsigned vsad##suffix(unsigned a, unsigned b) { \
    ANY3D_FOR_ELEMENTS(T, result += x < y ? y - x : x - y)           \
  }
#define ANY3D_SIMD(count, Signed, Unsigned)                                              \
  ANY3D_WITH_SIGN(s##count, Signed)                                                      \
  ANY3D_WITH_SIGN(u##count, Unsigned)                                                    \
  ANY3D_COMPARISON(eq##count, Unsigned, ==)                                              \
  ANY3D_COMPARISON(ne##count, Unsigned, !=)                                              \
  ANY3D_PACKED(vadd##count, Unsigned, x + y)                                             \
  ANY3D_PACKED(vsub##count, Unsigned, x - y)                                             \
  ANY3D_PACKED(vhaddu##count, Unsigned, (x + y) >> 1)                                    \
  ANY3D_PACKED(vaddss##count, Signed, saturate<Signed>(x + y))                           \
  ANY3D_PACKED(vsubss##count, Signed, saturate<Signed>(x - y))                           \
  ANY3D_PACKED(vaddus##count, Unsigned, saturate<Unsigned>(x + y))                       \
  ANY3D_PACKED(vsubus##count, Unsigned, saturate<Unsigned>(x - y))                       \
  ANY3D_PTX_FUNCTION unsigned vneg##count(unsigned a) { return vsub##count(0, a); }      \
  ANY3D_PTX_FUNCTION unsigned vnegss##count(unsigned a) { return vsubss##count(0, a); }  \
  ANY3D_PTX_FUNCTION unsigned vabs##count(unsigned a) { return vabsdiffs##count(a, 0); } \
  ANY3D_PTX_FUNCTION unsigned vabsss##count(unsigned a) { return vmaxs##count(a, vnegss##count(a)); }
ANY3D_SIMD(2, short, unsigned short)
ANY3D_SIMD(4, signed char, unsigned char)
#undef ANY3D_SIMD
#undef ANY3D_WITH_SIGN
#undef ANY3D_COMPARISON
#undef ANY3D_PACKED
#undef ANY3D_FOR_ELEMENTS

// The templates take char4, short2 and their unsigned twins, which are not declared yet.
#define ANY3D_DOT(name, Element, first)                                                                           \
  ANY3D_PTX_FUNCTION int name(int a, int b, int c) { return dot<signed Element, signed char, first>(a, b, c); }   \
  ANY3D_PTX_FUNCTION unsigned name(unsigned a, unsigned b, unsigned c) {                                          \
    return dot<unsigned Element, unsigned char, first>(a, b, c);                                                  \
  }                                                                                                               \
  template <class A, class B, class C, class Byte = decltype(B::w)> ANY3D_PTX_FUNCTION auto name(A a, B b, C c) { \
    using Word = typename WordOf<Byte>::type;                                                                     \
    return name(same_bits<Word>(a), same_bits<Word>(b), Word(c));                                                 \
  }
template <class Byte> struct WordOf {
  using type = int;
};
template <> struct WordOf<unsigned char> {
  using type = unsigned;
};
ANY3D_DOT(dp4a, char, 0)
ANY3D_DOT(dp2a_lo, short, 0)
ANY3D_DOT(dp2a_hi, short, 2)
#undef ANY3D_DOT

}  // namespace intrinsics
}  // namespace any3d_port

#endif

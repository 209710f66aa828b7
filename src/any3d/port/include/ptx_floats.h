// PTX's arithmetic on floats, and its conversions. No rounding mode of the machine is used but the default one.
#pragma once

#include "ptx_integers.h"

// An instruction rounds by itself, and is never fused with its neighbours.
#ifdef __clang__
#define ANY3D_PTX_AS_WRITTEN _Pragma("clang fp contract(off) reassociate(off)")
#else
#define ANY3D_PTX_AS_WRITTEN
#endif

namespace any3d_port {
namespace ptx {

// To the nearest even, toward zero, toward minus infinity and toward plus infinity.
enum Rounding { rn, rz, rm, rp };

template <int ExponentBits, int FractionBits, bool Flushes = false> struct Format {
  static constexpr bool flushes = Flushes;
  static constexpr int fraction_bits = FractionBits, bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr Bits sign = 1ull << (ExponentBits + FractionBits), hidden_bit = 1ull << FractionBits;
  static constexpr Bits infinity = sign - hidden_bit, one = Bits(bias) << FractionBits;
  static constexpr Bits canonical_nan = sign - 1;
};
using F16 = Format<5, 10>;
using BF16 = Format<8, 7>;
using F32 = Format<8, 23>;
using F32Ftz = Format<8, 23, true>;  // a result that is subnormal after rounding to 24 bits becomes zero
using F64 = Format<11, 52>;

template <class F> ANY3D_PTX_FUNCTION Bits magnitude(Reg a) { return a.bits & (F::sign - 1); }
template <class F> ANY3D_PTX_FUNCTION bool is_nan(Reg a) { return magnitude<F>(a) > F::infinity; }
template <class F> ANY3D_PTX_FUNCTION bool is_finite(Reg a) { return magnitude<F>(a) < F::infinity; }

// NVIDIA has one NaN for all results but those in double precision.
template <class F> ANY3D_PTX_FUNCTION Reg canonical(Reg a) {
  return F::fraction_bits < 52 && is_nan<F>(a) ? Bits(F::canonical_nan) : a.bits;
}
ANY3D_PTX_FUNCTION Reg ftz(Reg a) { return a.bits & F32::infinity ? a.bits : a.bits & F32::sign; }
template <class F> ANY3D_PTX_FUNCTION Reg sat(Reg a) {
  if (a.bits & F::sign || is_nan<F>(a)) return 0;
  return minimum<Bits>(magnitude<F>(a), Bits(F::one));
}

template <class F> ANY3D_PTX_FUNCTION Reg float_neg(Reg a) { return canonical<F>(a.bits ^ F::sign); }
template <class F> ANY3D_PTX_FUNCTION Reg float_abs(Reg a) { return canonical<F>(magnitude<F>(a)); }
template <class F> ANY3D_PTX_FUNCTION Reg float_copysign(Reg a, Reg b) { return (a.bits & F::sign) | magnitude<F>(b); }

// An integer in the order of the floats, in which -0 is below +0.
template <class F> ANY3D_PTX_FUNCTION long long rank(Reg a) {
  return a.bits & F::sign ? ~magnitude<F>(a) : magnitude<F>(a);
}
template <class F> ANY3D_PTX_FUNCTION Reg float_min(Reg a, Reg b) {
  return canonical<F>(selp(b, a, is_nan<F>(a) || (!is_nan<F>(b) && rank<F>(b) < rank<F>(a))));
}
template <class F> ANY3D_PTX_FUNCTION Reg float_max(Reg a, Reg b) {
  return canonical<F>(selp(b, a, is_nan<F>(a) || (!is_nan<F>(b) && rank<F>(b) > rank<F>(a))));
}

// The float for `digits` times 2 to the `exponent`.
template <class F, Rounding Mode> ANY3D_PTX_FUNCTION Reg rounded(bool negative, Bits digits, int exponent) {
  const Bits sign = negative ? Bits(F::sign) : 0;
  if (!digits) return sign;
  const int length = bit_length(digits), field = exponent + length - 1 + F::bias;
  const unsigned dropped = 63 - F::fraction_bits + (field < 1 && !F::flushes ? 1 - field : 0);
  digits <<= 64 - length;
  const Bits kept = shr<Bits>(digits, dropped), rest = dropped > 64 ? 1 : digits << (64 - dropped);
  const bool outward = Mode == (negative ? rm : rp);
  const bool goes_up = Mode == rn ? (rest | (kept & 1)) > 1ull << 63 : outward && rest;
  if (F::flushes && field < 1)
    return sign | (field == 0 && kept + goes_up == 2 * F::hidden_bit ? Bits(F::hidden_bit) : 0);
  const Bits result = (Bits(field < 1 ? 0 : field - 1) << F::fraction_bits) + kept + goes_up;
  return sign | minimum<Bits>(result, F::infinity - (Mode != rn && !outward)).bits;
}

// To or from a double, a NaN keeps its sign and the top of its payload.
template <class To, class From> ANY3D_PTX_FUNCTION Reg converted_nan(Reg a) {
  if (To::fraction_bits < 52 && From::fraction_bits < 52) return Bits(To::canonical_nan);
  const Bits payload = a.bits << (64 - From::fraction_bits) >> (64 - To::fraction_bits);
  return (a.bits & From::sign ? Bits(To::sign) : 0) | To::infinity | To::hidden_bit / 2 | payload;
}

template <class To, class From, Rounding Mode = rn> ANY3D_PTX_FUNCTION Reg float_to_float(Reg a) {
  const bool negative = a.bits & From::sign;
  if (is_nan<From>(a)) return converted_nan<To, From>(a);
  if (!is_finite<From>(a)) return To::infinity | (negative ? Bits(To::sign) : 0);
  const int field = int(magnitude<From>(a) >> From::fraction_bits);
  const Bits digits = (a.bits & (From::hidden_bit - 1)) | (field ? Bits(From::hidden_bit) : 0);
  return rounded<To, Mode>(negative, digits, (field ? field : 1) - From::bias - From::fraction_bits);
}

template <class F, class T, Rounding Mode> ANY3D_PTX_FUNCTION Reg integer_to_float(Reg a) {
  return rounded<F, Mode>(is_negative<T>(a), unextended<T>(absolute<T>(a)), 0);
}

template <Rounding Mode> ANY3D_PTX_FUNCTION float whole(float x) {
  if (Mode == rn) return ANY3D_PTX_MATH(rintf)(x);
  if (Mode == rz) return ANY3D_PTX_MATH(truncf)(x);
  return Mode == rm ? ANY3D_PTX_MATH(floorf)(x) : ANY3D_PTX_MATH(ceilf)(x);
}
template <Rounding Mode> ANY3D_PTX_FUNCTION double whole(double x) {
  if (Mode == rn) return ANY3D_PTX_MATH(rint)(x);
  if (Mode == rz) return ANY3D_PTX_MATH(trunc)(x);
  return Mode == rm ? ANY3D_PTX_MATH(floor)(x) : ANY3D_PTX_MATH(ceil)(x);
}

template <class Float> struct FormatOf : F32 {};
template <> struct FormatOf<double> : F64 {};

template <class Float, Rounding Mode> ANY3D_PTX_FUNCTION Reg float_to_whole(Reg a) {
  return canonical<FormatOf<Float>>(whole<Mode>(a.as<Float>()));
}

// It always saturates. A NaN gives the top bit alone if either type has 64 bits, and otherwise zero.
template <class T, class Float, Rounding Mode> ANY3D_PTX_FUNCTION Reg float_to_integer(Reg a) {
  if (is_nan<FormatOf<Float>>(a)) return T(sizeof(T) == 8 || sizeof(Float) == 8 ? 1ull << (width_of<T> - 1) : 0);
  const Float x = whole<Mode>(a.as<Float>());
  return x <= Float(lowest<T>) ? T(lowest<T>) : x >= Float(highest<T>) ? T(highest<T>) : T(x);
}

// Doubles hold the products of floats exactly, and are far too fine for an inexact quotient or root to pass for a
// float.
ANY3D_PTX_FUNCTION double wide(Reg a) { return a.as<float>(); }
template <Rounding Mode, class F = F32> ANY3D_PTX_FUNCTION Reg narrow(Reg a) {
  return canonical<F>(float_to_float<F, F64, Mode>(a));
}

// Rounds the exact sum once. An inexact double is first moved to its odd neighbour, which is no float and no tie.
template <Rounding Mode, class F> ANY3D_PTX_FUNCTION Reg rounded_sum(double x, double y) {
  ANY3D_PTX_AS_WRITTEN
  const double sum = x + y, y_part = sum - x, error = (x - (sum - y_part)) + (y - y_part);
  Bits bits = Reg(sum).bits;
  if (Mode == rm && sum == 0) bits = (Reg(x).bits | Reg(y).bits) & F64::sign;
  if (is_finite<F64>(bits) && error != 0) bits = (bits - ((error < 0) != (sum < 0))) | 1;
  return narrow<Mode, F>(bits);
}

template <Rounding Mode, class F = F32> ANY3D_PTX_FUNCTION Reg add_f32(Reg a, Reg b) {
  ANY3D_PTX_AS_WRITTEN
  if (Mode == rn && !F::flushes) return canonical<F>(a.as<float>() + b.as<float>());
  return rounded_sum<Mode, F>(wide(a), wide(b));
}
template <Rounding Mode, class F = F32> ANY3D_PTX_FUNCTION Reg sub_f32(Reg a, Reg b) {
  return add_f32<Mode, F>(a, b.bits ^ F::sign);
}
template <Rounding Mode, class F = F32> ANY3D_PTX_FUNCTION Reg mul_f32(Reg a, Reg b) {
  ANY3D_PTX_AS_WRITTEN
  if (Mode == rn && !F::flushes) return canonical<F>(a.as<float>() * b.as<float>());
  return narrow<Mode, F>(wide(a) * wide(b));
}
template <Rounding Mode, class F = F32> ANY3D_PTX_FUNCTION Reg fma_f32(Reg a, Reg b, Reg c) {
  ANY3D_PTX_AS_WRITTEN
  if (Mode == rn && !F::flushes) return canonical<F>(ANY3D_PTX_MATH(fmaf)(a.as<float>(), b.as<float>(), c.as<float>()));
  return rounded_sum<Mode, F>(wide(a) * wide(b), wide(c));
}
template <Rounding Mode, class F = F32> ANY3D_PTX_FUNCTION Reg div_f32(Reg a, Reg b) {
  return narrow<Mode, F>(wide(a) / wide(b));
}
template <Rounding Mode, class F = F32> ANY3D_PTX_FUNCTION Reg rcp_f32(Reg a) { return div_f32<Mode, F>(1.0f, a); }
template <Rounding Mode, class F = F32> ANY3D_PTX_FUNCTION Reg sqrt_f32(Reg a) {
  return narrow<Mode, F>(ANY3D_PTX_MATH(sqrt)(wide(a)));
}

// The sum is written as a fused one, and the product as one that adds -0, so that nvcc fuses them no further.
ANY3D_PTX_FUNCTION Reg fma_f64(Reg a, Reg b, Reg c) {
  ANY3D_PTX_AS_WRITTEN
  return ANY3D_PTX_MATH(fma)(a.as<double>(), b.as<double>(), c.as<double>());
}
ANY3D_PTX_FUNCTION Reg add_f64(Reg a, Reg b) { return fma_f64(a, 1.0, b); }
ANY3D_PTX_FUNCTION Reg sub_f64(Reg a, Reg b) { return fma_f64(b, -1.0, a); }
ANY3D_PTX_FUNCTION Reg mul_f64(Reg a, Reg b) { return fma_f64(a, b, -0.0); }
ANY3D_PTX_FUNCTION Reg div_f64(Reg a, Reg b) { return a.as<double>() / b.as<double>(); }
ANY3D_PTX_FUNCTION Reg rcp_f64(Reg a) { return div_f64(1.0, a); }
ANY3D_PTX_FUNCTION Reg sqrt_f64(Reg a) { return ANY3D_PTX_MATH(sqrt)(a.as<double>()); }

}  // namespace ptx
}  // namespace any3d_port

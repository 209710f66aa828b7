// PTX's instructions on integers and bits. T is the instruction's type.
#pragma once

#include "ptx_base.h"

namespace any3d_port {
namespace ptx {

// The element at `Index`, where the register is taken as an array of T.
template <class T, int Index = 0> ANY3D_PTX_FUNCTION Reg part(Reg a) { return T(a.bits >> Index * width_of<T>); }
template <class T> ANY3D_PTX_FUNCTION Bits extended(Reg a) { return Bits(T(a.bits)); }
template <class T> ANY3D_PTX_FUNCTION Bits unextended(Reg a) { return a.bits & low_ones(width_of<T>); }
template <class T> ANY3D_PTX_FUNCTION bool is_negative(Reg a) { return has_sign<T> && extended<T>(a) >> 63; }

// nvcc writes an "n" operand into the PTX as a signed number, even if its type is unsigned.
template <class T> ANY3D_PTX_FUNCTION Reg constant(T value) {
  return (long long)(Bits(value) << (64 - width_of<T>)) >> (64 - width_of<T>);
}

template <class T> ANY3D_PTX_FUNCTION Reg pack(Reg a, Reg b) { return unextended<T>(a) | b.bits << width_of<T>; }
template <class T> ANY3D_PTX_FUNCTION Reg pack(Reg a, Reg b, Reg c, Reg d) {
  return pack<T>(a, pack<T>(b, pack<T>(c, d)));
}

template <class To, class From = long long> ANY3D_PTX_FUNCTION Reg saturate(Reg a) {
  const Bits x = extended<From>(a);
  if (is_negative<From>(a)) return To((long long)x < lowest<To> ? Bits(lowest<To>) : x);
  return To(x > highest<To> ? Bits(highest<To>) : x);
}

template <class T> ANY3D_PTX_FUNCTION Reg add(Reg a, Reg b) { return T(a.bits + b.bits); }
template <class T> ANY3D_PTX_FUNCTION Reg sub(Reg a, Reg b) { return T(a.bits - b.bits); }
template <class T> ANY3D_PTX_FUNCTION Reg neg(Reg a) { return T(0 - a.bits); }
template <class T> ANY3D_PTX_FUNCTION Reg absolute(Reg a) { return T(is_negative<T>(a) ? 0 - a.bits : a.bits); }
template <class T> ANY3D_PTX_FUNCTION Reg minimum(Reg a, Reg b) { return T(T(a.bits) < T(b.bits) ? a.bits : b.bits); }
template <class T> ANY3D_PTX_FUNCTION Reg maximum(Reg a, Reg b) { return T(T(a.bits) > T(b.bits) ? a.bits : b.bits); }
template <class T> ANY3D_PTX_FUNCTION Reg absdiff(Reg a, Reg b) { return sub<T>(maximum<T>(a, b), minimum<T>(a, b)); }
template <class T> ANY3D_PTX_FUNCTION Reg mul_lo(Reg a, Reg b) { return T(a.bits * b.bits); }
template <class T> ANY3D_PTX_FUNCTION Reg mul_wide(Reg a, Reg b) { return extended<T>(a) * extended<T>(b); }

template <class T> ANY3D_PTX_FUNCTION Reg mul_hi(Reg a, Reg b) {
  if (sizeof(T) < 8) return T(mul_wide<T>(a, b).bits >> width_of<T> % 64);
  const Bits a0 = unsigned(a.bits), a1 = a.bits >> 32, b0 = unsigned(b.bits), b1 = b.bits >> 32;
  const Bits middle = a1 * b0 + (a0 * b0 >> 32);
  const Bits high = a1 * b1 + (middle >> 32) + ((a0 * b1 + unsigned(middle)) >> 32);
  return high - (is_negative<T>(a) ? b.bits : 0) - (is_negative<T>(b) ? a.bits : 0);
}

template <class T> ANY3D_PTX_FUNCTION Bits product24(Reg a, Reg b) {
  return Bits(T(a.bits << 8) >> 8) * Bits(T(b.bits << 8) >> 8);
}
template <class T> ANY3D_PTX_FUNCTION Reg mul24_lo(Reg a, Reg b) { return T(product24<T>(a, b)); }
template <class T> ANY3D_PTX_FUNCTION Reg mul24_hi(Reg a, Reg b) { return T(product24<T>(a, b) >> 16); }

// PTX leaves division by zero to the machine, which gives all ones.
template <class T> ANY3D_PTX_FUNCTION Reg quotient(Reg a, Reg b) {
  if (has_sign<T> && T(b.bits) == T(-1)) return neg<T>(a);
  return T(T(b.bits) ? T(a.bits) / T(b.bits) : T(-1));
}
template <class T> ANY3D_PTX_FUNCTION Reg rem(Reg a, Reg b) {
  return T(b.bits) ? sub<T>(a, mul_lo<T>(quotient<T>(a, b), b)) : Reg(T(-1));
}

// c plus the products of a's elements with those of b from `First` on.
template <class A, class B, int First = 0> ANY3D_PTX_FUNCTION Reg dot(Reg a, Reg b, Reg c) {
  for (int i = 0; i < 32 / width_of<A>; ++i)
    c.bits += extended<A>(a.bits >> i * width_of<A>) * extended<B>(b.bits >> (First + i) * 8);
  return c;
}

ANY3D_PTX_FUNCTION Reg and_bits(Reg a, Reg b) { return a.bits & b.bits; }
ANY3D_PTX_FUNCTION Reg or_bits(Reg a, Reg b) { return a.bits | b.bits; }
ANY3D_PTX_FUNCTION Reg xor_bits(Reg a, Reg b) { return a.bits ^ b.bits; }
ANY3D_PTX_FUNCTION Reg not_bits(Reg a) { return ~a.bits; }
template <class T> ANY3D_PTX_FUNCTION Reg cnot(Reg a) { return !T(a.bits); }

ANY3D_PTX_FUNCTION Reg lop3(Reg a, Reg b, Reg c, Reg table) {
  Bits result = 0;
  for (int i = 0; i < 8; ++i)
    if (table.bits >> i & 1)
      result |= (i & 4 ? a.bits : ~a.bits) & (i & 2 ? b.bits : ~b.bits) & (i & 1 ? c.bits : ~c.bits);
  return result;
}

template <class T> ANY3D_PTX_FUNCTION Reg shl(Reg a, Reg b) {
  return T(unsigned(b.bits) < unsigned(width_of<T>) ? a.bits << unsigned(b.bits) : 0);
}
template <class T> ANY3D_PTX_FUNCTION Reg shr(Reg a, Reg b) {
  return T(unsigned(b.bits) < unsigned(width_of<T>) ? T(a.bits) >> unsigned(b.bits) : T(-int(is_negative<T>(a))));
}

ANY3D_PTX_FUNCTION Reg clamp_shift(Reg count) { return minimum<unsigned>(count, 32); }
ANY3D_PTX_FUNCTION Reg wrap_shift(Reg count) { return count.bits & 31; }
ANY3D_PTX_FUNCTION Reg shf_l(Reg a, Reg b, Reg count) { return pack<unsigned>(a, b).bits << count.bits >> 32; }
ANY3D_PTX_FUNCTION Reg shf_r(Reg a, Reg b, Reg count) { return pack<unsigned>(a, b).bits >> count.bits; }

template <class T> ANY3D_PTX_FUNCTION Reg popc(Reg a) {
  Bits x = unextended<T>(a);
  x -= x >> 1 & 0x5555555555555555;
  x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
  return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

template <class T> ANY3D_PTX_FUNCTION Reg brev(Reg a) {
  Bits x = a.bits, mask = ~0ull;
  for (int step = 32; step; step /= 2) {
    mask ^= mask << step;
    x = (x >> step & mask) | (x & mask) << step;
  }
  return x >> (64 - width_of<T>);
}

template <class T> ANY3D_PTX_FUNCTION Reg clz(Reg a) { return width_of<T> - bit_length(unextended<T>(a)); }
template <class T> ANY3D_PTX_FUNCTION Reg bfind(Reg a) {
  return bit_length(unextended<T>(is_negative<T>(a) ? ~a.bits : a.bits)) - 1;
}
template <class T> ANY3D_PTX_FUNCTION Reg bfind_shiftamt(Reg a) {
  const int place = bfind<T>(a);
  return place < 0 ? -1 : width_of<T> - 1 - place;
}

// The manual takes a field's start and length from their low bytes. With 64 bits, the machine takes whole words.
template <class T> ANY3D_PTX_FUNCTION unsigned field_size(Reg a) { return a.bits & (sizeof(T) == 8 ? ~0u : 255); }

template <class T> ANY3D_PTX_FUNCTION Reg bfe(Reg a, Reg start, Reg length) {
  const unsigned count = field_size<T>(length);
  const Bits field = shr<T>(a, field_size<T>(start)).bits, mask = low_ones(count);
  return T(has_sign<T> && field & (mask ^ mask >> 1) ? field | ~mask : field & mask);
}
template <class T> ANY3D_PTX_FUNCTION Reg bfi(Reg field, Reg base, Reg start, Reg length) {
  const Bits mask = shl<T>(low_ones(field_size<T>(length)), field_size<T>(start)).bits;
  return T((shl<T>(field, field_size<T>(start)).bits & mask) | (base.bits & ~mask));
}

// Each nibble of `selectors` picks one of the eight bytes of a and b, or with its top bit set spreads that byte's sign.
ANY3D_PTX_FUNCTION Reg prmt(Reg a, Reg b, Reg selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    const unsigned selector = unsigned(selectors.bits) >> 4 * i;
    const unsigned byte = unsigned(selector & 4 ? b.bits : a.bits) >> 8 * (selector & 3) & 255;
    result |= (selector & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
  }
  return result;
}

// A mode of prmt is a table of four sets of selectors.
template <Bits Mode> ANY3D_PTX_FUNCTION Reg prmt_mode(Reg a, Reg b, Reg c) {
  return prmt(a, b, Mode >> 16 * (c.bits & 3));
}

// A comparison holds for a set of these outcomes.
enum Outcomes { lt = 1, eq = 2, le = 3, gt = 4, ne = 5, ge = 6, num = 7, unordered = 8 };

template <class T, int Holds> ANY3D_PTX_FUNCTION Reg compare(Reg a, Reg b) {
  const T x = a.as<T>(), y = b.as<T>();
  return (Holds & (x < y ? lt : x == y ? eq : x > y ? gt : unordered)) != 0;
}

ANY3D_PTX_FUNCTION Reg selp(Reg a, Reg b, Reg predicate) { return predicate.bits ? a.bits : b.bits; }
template <class T> ANY3D_PTX_FUNCTION Reg slct(Reg a, Reg b, Reg c) { return selp(a, b, compare<T, ge>(c, 0)); }

}  // namespace ptx
}  // namespace any3d_port

// The last steps of PTX's scalar video instructions, whose first is ordinary arithmetic on 64 bits. NVIDIA's assembler
// replaces these instructions with others, which stray from its manual as noted. This follows CUDA 13.0 on an H100.
#pragma once

#include "ptx_integers.h"

namespace any3d_port {
namespace ptx {

// Nothing holds an unsigned word from above, and a negative value becomes the highest of a byte or a half.
template <class T> ANY3D_PTX_FUNCTION Reg video_sat(Reg value) {
  if (sizeof(T) < 4) return minimum<Bits>(value, Bits(highest<T>));
  return has_sign<T> ? saturate<T>(value) : maximum<long long>(value, 0);
}

// A shift saturates from 34 bits, and to a word even if a smaller part is merged.
template <class T> ANY3D_PTX_FUNCTION Reg shift_sat(Reg value) {
  return part<int>(saturate<T>(bfe<long long>(value, 0, 34)));
}

// c with its element at `Index` replaced. An upper half is taken from the value's upper half, and not its lower.
template <class T, int Index> ANY3D_PTX_FUNCTION Reg merge(Reg value, Reg c) {
  return bfi<unsigned>(value.bits >> (sizeof(T) == 2 ? 16 * Index : 0), c, Index * width_of<T>, int(width_of<T>));
}

// Words are multiplied and added as signed, whatever their types.
ANY3D_PTX_FUNCTION Reg video_product(Reg a, Reg b) { return mul_wide<int>(a, b); }

}  // namespace ptx
}  // namespace any3d_port

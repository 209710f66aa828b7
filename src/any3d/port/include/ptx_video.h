// The steps of PTX's scalar video instructions that differ from ordinary arithmetic on 64 bits.
#pragma once

#include "ptx_integers.h"

namespace any3d_port {
namespace ptx {

// c, with its element at `Index` replaced.
template <class T, int Index> ANY3D_PTX_FUNCTION Reg merge(Reg value, Reg c) {
  return bfi<unsigned>(value, c, Index * width_of<T>, int(width_of<T>));
}

}  // namespace ptx
}  // namespace any3d_port

// Added by `any3d port`: the reductions and scans of cooperative groups, which ROCm 7.2 lacks. They combine values in
// the order that NVIDIA's do, so that floats round alike.
#pragma once

#include <hip/hip_cooperative_groups.h>

#include "lanes.h"

#ifdef __HIP__
namespace cooperative_groups {

#define ANY3D_PORT_OPERATOR(name, result)                             \
  template <class T> struct name {                                    \
    ANY3D_PORT_LANE T operator()(T a, T b) const { return (result); } \
  };
ANY3D_PORT_OPERATOR(plus, a + b)
ANY3D_PORT_OPERATOR(less, b < a ? b : a)
ANY3D_PORT_OPERATOR(greater, a < b ? b : a)
ANY3D_PORT_OPERATOR(bit_and, (a & b))
ANY3D_PORT_OPERATOR(bit_or, a | b)
ANY3D_PORT_OPERATOR(bit_xor, a ^ b)
#undef ANY3D_PORT_OPERATOR

template <class Group, class T, class Combine = plus<T>>
ANY3D_PORT_LANE T inclusive_scan(const Group& group, T value, Combine combine = {}) {
  for (unsigned step = 1; step < group.size(); step *= 2) {
    const T other = any3d_port::by_words(value, [&](unsigned word) { return group.shfl_up(word, step); });
    if (group.thread_rank() >= step) value = combine(value, other);
  }
  return value;
}

template <class Group, class T, class Combine = plus<T>>
ANY3D_PORT_LANE T exclusive_scan(const Group& group, T value, Combine combine = {}) {
  value = cooperative_groups::inclusive_scan(group, value, combine);
  value = any3d_port::by_words(value, [&](unsigned word) { return group.shfl_up(word, 1); });
  return group.thread_rank() ? value : T{};
}

template <unsigned Size, class Parent, class T, class Combine>
ANY3D_PORT_LANE T reduce(const thread_block_tile<Size, Parent>& tile, T value, Combine combine) {
  for (unsigned step = Size / 2; step; step /= 2)
    value = combine(value, any3d_port::by_words(value, [&](unsigned word) { return tile.shfl_xor(word, step); }));
  return value;
}

template <class T, class Combine> ANY3D_PORT_LANE T reduce(const coalesced_group& group, T value, Combine combine) {
  value = cooperative_groups::inclusive_scan(group, value, combine);
  return any3d_port::by_words(value, [&](unsigned word) { return group.shfl(word, group.size() - 1); });
}

}  // namespace cooperative_groups
#endif

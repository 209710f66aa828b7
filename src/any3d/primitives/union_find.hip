#pragma any3d generic

#include "union_find.h"

KERNEL union_find_roots(u32* links, int* __restrict__ roots, int count) {
  const i64 node = thread_index();
  if (node < count) roots[node] = Forest{links}.root_of(node);
}

#pragma any3d generic

#include "union_find.h"

KERNEL union_find_join(u32* links, const i64* __restrict__ firsts, const i64* __restrict__ seconds, i64 count) {
  const i64 i = thread_index();
  if (i < count) Forest{links}.join(firsts[i], seconds[i]);
}

KERNEL union_find_roots(u32* links, int* __restrict__ roots, int count) {
  const i64 node = thread_index();
  if (node < count) roots[node] = Forest{links}.root_of(node);
}

#pragma any3d generic

#include "edge_table.h"

// One thread per half-edge. The order within a chain varies from run to run, and no reader depends on it.
KERNEL edge_table_insert(const int* __restrict__ tri, u32* table, int triangles, u32 buckets) {
  constexpr int ANY_VERTEX = 0x7fffffff;
  const i64 index = thread_index();
  Corners corners;
  if (index >= (i64)triangles * 3 || !Mesh{tri, triangles, ANY_VERTEX}.find((u32)index / 3, corners)) return;
  // A triangle that repeats a vertex hides nothing, and the padding of a fixed-size mesh would make one long chain.
  if (corners.a == corners.b || corners.b == corners.c || corners.c == corners.a) return;
  const Corners edge = half_edge(corners, (u32)index % 3);
  table[buckets + index] = atomicExch(table + edge_bucket(edge.a, edge.b, buckets), (u32)index + 1);
}

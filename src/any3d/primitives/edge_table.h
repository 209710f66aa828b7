// A hash table from an edge to the triangles that have it. Half-edge 3t + i is the edge of triangle t that faces its
// corner i. The table is `buckets` heads followed by one link per half-edge; each holds a half-edge plus 1, or 0.

#include "triangles.h"

DEVICE u32 edge_bucket(int a, int b, u32 buckets) {
  u32 hash = (u32)min(a, b) * 0x9e3779b1u + (u32)max(a, b);
  hash = (hash ^ hash >> 15) * 0x85ebca6bu;
  return (u64)hash * buckets >> 32;
}

// An edge's two ends, and the corner that faces it.
DEVICE Corners half_edge(Corners c, int facing) {
  return {facing == 0   ? c.b
          : facing == 1 ? c.c
                        : c.a,
          facing == 0   ? c.c
          : facing == 1 ? c.a
                        : c.b,
          facing == 0   ? c.a
          : facing == 1 ? c.b
                        : c.c};
}

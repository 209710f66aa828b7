#pragma any3d generic

#include "../primitives/edge_table.h"
#include "geometry.h"

// One thread per half-edge. It stops at the second match, so an edge with a million faces costs no more than another.
KERNEL pair_edges(const int* __restrict__ faces, const u32* __restrict__ table, int* __restrict__ partners, int count,
                  u32 buckets) {
  if (thread_index() >= count) return;
  const int own = thread_index(), a = faces[start_of(own)], b = faces[end_of(own)];
  int partner = repeats_a_vertex({a, b, faces[own]}) ? NO_EDGE : OPEN_EDGE;
  for (u32 link = table[edge_bucket(a, b, buckets)]; link && partner >= OPEN_EDGE; link = table[buckets + link - 1]) {
    const int other = link - 1;
    if (other == own) continue;
    const int c = faces[start_of(other)], d = faces[end_of(other)];
    if ((a == c && b == d) || (a == d && b == c)) partner = partner == OPEN_EDGE ? other : CROWDED_EDGE;
  }
  partners[own] = partner;
}

// Joining faces, or their corners, across the edges that have exactly two faces. A thread serves a half-edge.
#pragma any3d generic

#include "../primitives/union_find.h"
#include "geometry.h"

KERNEL components(const int* __restrict__ partners, u32* links, int count) {
  const i64 own = thread_index();
  if (own < count && partners[own] > own) Forest{links}.join((int)own / 3, partners[own] / 3);
}

KERNEL split_non_manifold(const int* __restrict__ faces, const int* __restrict__ partners, u32* links, int count) {
  if (thread_index() >= count) return;
  const int own = thread_index(), other = partners[own];
  if (other < own) return;
  const bool same_way = faces[start_of(own)] == faces[start_of(other)];
  Forest{links}.join(start_of(own), same_way ? start_of(other) : end_of(other));
  Forest{links}.join(end_of(own), same_way ? end_of(other) : start_of(other));
}

// Borůvka's rounds. Each group of faces that already agree picks the first edge that leads out of it, and joins the
// group beyond. The picked edges form no cycle, so even a one-sided surface gets the same result in any order of
// threads.
#pragma any3d generic

#include "../primitives/union_find.h"
#include "geometry.h"

// A pick is ~half-edge, so that the maximum is the first, and 0 is none. An edge inside a group is struck out of
// `partners`, which spares the later rounds its search. A thread serves a half-edge.
KERNEL unify_winding_pick(int* __restrict__ partners, u32* links, u32* picks, int count) {
  if (thread_index() >= count) return;
  const int own = thread_index(), other = partners[own];
  if (other < own) return;
  const u32 first = Forest{links}.root_of(own / 3), second = Forest{links}.root_of(other / 3), pick = ~(u32)own;
  if (first == second) {
    partners[own] = NO_EDGE;
    return;
  }
  if (picks[first] < pick) atomicMax(picks + first, pick);
  if (picks[second] < pick) atomicMax(picks + second, pick);
}

// Two faces agree if they run along their common edge in opposite directions. A thread serves a face.
KERNEL unify_winding_join(const int* __restrict__ faces, const int* __restrict__ partners, u32* links,
                          u32* __restrict__ picks, int* last_busy_round, int round, int count) {
  const i64 face = thread_index();
  if (face >= count || !picks[face]) return;
  const int own = ~picks[face], other = partners[own];
  Forest{links}.join(own / 3, other / 3, faces[start_of(own)] == faces[start_of(other)]);
  picks[face] = 0;
  if (*last_busy_round != round) atomicMax(last_busy_round, round);
}

KERNEL unify_winding_turn(const int* __restrict__ faces, u32* links, int* __restrict__ out, int count) {
  const i64 face = thread_index();
  if (face >= count) return;
  const Corners c = load_corners(faces, face);
  const bool turned = Forest{links}.find(face) & 1;
  store_corners(out, face, {c.a, turned ? c.c : c.b, turned ? c.b : c.c});
}

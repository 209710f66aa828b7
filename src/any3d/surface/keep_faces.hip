// Dropping faces, and the vertices that only they used. A thread serves a face that stays.
#pragma any3d generic

#include "geometry.h"

KERNEL keep_faces_mark(const int* __restrict__ faces, const i64* __restrict__ kept, bool* is_used, int count) {
  if (thread_index() >= count) return;
  const Corners c = load_corners(faces, kept[thread_index()]);
  is_used[c.a] = is_used[c.b] = is_used[c.c] = true;
}

// `ranks` has the number of used vertices up to and including each.
KERNEL keep_faces_renumber(const int* __restrict__ faces, const i64* __restrict__ kept, const int* __restrict__ ranks,
                           int* __restrict__ out, int count) {
  if (thread_index() >= count) return;
  const Corners c = load_corners(faces, kept[thread_index()]);
  store_corners(out, thread_index(), {ranks[c.a] - 1, ranks[c.b] - 1, ranks[c.c] - 1});
}

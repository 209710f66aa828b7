// Finding the faces that a clean surface should not have. A thread serves a face.
#pragma any3d generic

#include "geometry.h"

DEVICE Corners sorted(Corners c) {
  const int low = min(min(c.a, c.b), c.c), high = max(max(c.a, c.b), c.c);
  return {low, c.a ^ c.b ^ c.c ^ low ^ high, high};
}

// Open addressing, in more slots than there are faces. A slot holds ~face, or 0, and stands for that face's three
// vertices. The maximum leaves it to the first face that has them.
KERNEL remove_duplicate_faces(const int* __restrict__ faces, u32* slots, int* __restrict__ slot_of, int count,
                              u32 slot_count) {
  if (thread_index() >= count) return;
  const u32 face = thread_index();
  const Corners own = sorted(load_corners(faces, face));
  u64 hash = ((u64)own.a << 32 | own.b) * 0x9e3779b97f4a7c15ull;
  hash = (hash ^ hash >> 32 ^ own.c) * 0xd6e8feb86659fd93ull;
  for (u32 slot = (hash >> 32) * slot_count >> 32;; slot = slot + 1 == slot_count ? 0 : slot + 1) {
    if (const u32 found = atomicCAS(slots + slot, 0u, ~face)) {
      const Corners other = sorted(load_corners(faces, ~found));
      if (own.a != other.a || own.b != other.b || own.c != other.c) continue;
      atomicMax(slots + slot, ~face);
    }
    slot_of[face] = slot;
    return;
  }
}

KERNEL remove_degenerate_faces(const float* __restrict__ vertices, const int* __restrict__ faces,
                               bool* __restrict__ keep, int count, float min_area, float min_ratio) {
  if (thread_index() >= count) return;
  const Corners corners = load_corners(faces, thread_index());
  const Triangle t = Triangle::of(vertices, corners);
  const Vec3 ab = t.b - t.a, bc = t.c - t.b, ca = t.a - t.c;
  const float longest2 = fmaxf(fmaxf(dot(ab, ab), dot(bc, bc)), dot(ca, ca));
  keep[thread_index()] =
      t.is_real() && !repeats_a_vertex(corners) && !(t.area() < fminf(min_area, min_ratio * longest2));
}

// Areas are counted in whole units of min_area / ENOUGH, so that the order of the threads cannot tip a sum. A part that
// has enough is left alone, or all the faces of a large one would queue at one address.
KERNEL remove_small_parts(const float* __restrict__ vertices, const int* __restrict__ faces,
                          const int* __restrict__ parts, u64* areas, int count, float min_area, u64 enough) {
  const i64 face = thread_index();
  if (face >= count || any3d::load_fresh(areas + parts[face]) >= enough) return;
  const float share = clamp(Triangle::of(vertices, load_corners(faces, face)).area() / min_area, 0.f, 1.f);
  atomicAdd(areas + parts[face], (u64)rintf(share * (float)enough));
}

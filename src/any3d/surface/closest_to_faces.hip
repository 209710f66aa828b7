#pragma any3d generic
#pragma any3d block 64

#include "../primitives/point_tree.h"
#include "closest.h"

// The tree is searched from the face's middle. No point of the face is farther from that than `spread`, which makes a
// distance from the middle a bound on that from the face.
struct NearestToFace {
  Triangle face;
  const float* points;
  float spread;
  Foot foot;
  i64 nearest;

  DEVICE float length(Vec3 gap) const { return sqrtf(dot(gap, gap)); }
  DEVICE bool wants(float length, i64) const { return length < (sqrtf(foot.squared_distance) + spread) * 1.00001f; }

  DEVICE void take(float, i64 point) {
    const Foot offered = foot_on(face, load_vec3(points, point));
    const bool wins_tie = offered.squared_distance == foot.squared_distance && point < nearest;
    if (offered.squared_distance < foot.squared_distance || wins_tie) foot = offered, nearest = point;
  }
};

KERNEL closest_to_faces(const float* __restrict__ vertices, const int* __restrict__ faces,
                        const float* __restrict__ points, const float* __restrict__ sorted_points,
                        const i64* __restrict__ origins, const float* __restrict__ boxes,
                        const i64* __restrict__ firsts, float* __restrict__ distances, i64* __restrict__ nearest,
                        float* __restrict__ weights, u32 leaves, int leaf_size, i64 count) {
  const i64 index = thread_index();
  if (index >= count) return;
  const Triangle t = Triangle::of(vertices, load_corners(faces, index));
  const Vec3 middle = (t.a + t.b + t.c) * (1 / 3.f);
  const float spread = fmaxf(length(t.a - middle), fmaxf(length(t.b - middle), length(t.c - middle)));
  NearestToFace seeker = {t, points, spread, {0, 0, INFINITE}, -1};
  if (is_finite(middle)) PointTree{sorted_points, origins, boxes, firsts, leaves, leaf_size}.search(middle, seeker);
  const Foot foot = seeker.foot;
  distances[index] = sqrtf(foot.squared_distance), nearest[index] = seeker.nearest;
  store_vec3(weights, index, {seeker.nearest < 0 ? 0 : 1 - foot.b - foot.c, foot.b, foot.c});
}

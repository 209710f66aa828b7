// The mean squared distance to the three nearest other points.
#pragma any3d generic

#include "../primitives/point_tree.h"

constexpr float FAR = 3.4e38f;

struct ThreeNearest {
  i64 own;
  float first = FAR, second = FAR, third = FAR;

  DEVICE float length(Vec3 gap) const { return dot(gap, gap); }
  // A box exactly as far as the third neighbour is skipped, which is what keeps many equal points cheap.
  DEVICE bool wants(float distance, i64) const { return distance < third; }
  DEVICE void take(float distance, i64 origin) {
    if (origin == own) return;
    third = fmaxf(second, distance), second = clamp(distance, first, second), first = fminf(first, distance);
  }
};

// A thread takes a place of the tree, so that the lanes of a wave search near each other.
KERNEL neighbour_distances(const float* __restrict__ points, const i64* __restrict__ origins,
                           const float* __restrict__ boxes, const i64* __restrict__ firsts, float* __restrict__ out,
                           u32 leaves, int leaf_size, i64 count) {
  const i64 place = thread_index();
  if (place >= (i64)leaves * leaf_size || origins[place] >= count) return;
  ThreeNearest nearest = {origins[place]};
  PointTree{points, origins, boxes, firsts, leaves, leaf_size}.search(load_vec3(points, place), nearest);
  const int found = min(count - 1, (i64)3);
  const float sum = (found > 0 ? nearest.first : 0.f) + (found > 1 ? nearest.second : 0.f);
  out[nearest.own] = (sum + (found > 2 ? nearest.third : 0.f)) / max(found, 1);
}

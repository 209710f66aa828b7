// The mean squared distance to the three nearest other points, in a complete k-d tree. Node 1 is the root, node n has
// the children 2n and 2n + 1, and node `leaves` + i holds the points from i * `leaf_size` on.
#pragma any3d generic

#include "vec3.h"

constexpr float FAR = 3.4e38f;

DEVICE float squared_distance_to_box(const float* boxes, u32 node, Vec3 p) {
  const Vec3 low = load_vec3(boxes, 2 * (i64)node), high = load_vec3(boxes, 2 * (i64)node + 1);
  const Vec3 gap = p - Vec3{clamp(p.x, low.x, high.x), clamp(p.y, low.y, high.y), clamp(p.z, low.z, high.z)};
  return dot(gap, gap);
}

// `origins` gives each point's place in the input. One of `count` or more marks a copy that only pads the tree.
KERNEL neighbour_distances(const float* __restrict__ points, const i64* __restrict__ origins,
                           const float* __restrict__ boxes, float* __restrict__ out, u32 leaves, int leaf_size,
                           i64 count) {
  const i64 index = thread_index();
  if (index >= (i64)leaves * leaf_size || origins[index] >= count) return;
  const Vec3 p = load_vec3(points, index);
  float first = FAR, second = FAR, third = FAR;

  // Bit k of `pending` says that the sibling of the ancestor k levels up is still to be searched: no stack is needed.
  // A box exactly as far as the third neighbour is skipped, which is what keeps many equal points cheap.
  for (u32 node = 1, pending = 0;;) {
    if (node >= leaves) {
      for (i64 other = (i64)(node - leaves) * leaf_size, end = other + leaf_size; other < end; other++) {
        const Vec3 gap = load_vec3(points, other) - p;
        const float distance = dot(gap, gap);
        if (distance >= third || other == index || origins[other] >= count) continue;
        third = fmaxf(second, distance), second = clamp(distance, first, second), first = fminf(first, distance);
      }
    } else {
      const float left = squared_distance_to_box(boxes, 2 * node, p),
                  right = squared_distance_to_box(boxes, 2 * node + 1, p);
      if (fminf(left, right) < third) {
        node = 2 * node + (right < left), pending = 2 * pending + (fmaxf(left, right) < third);
        continue;
      }
    }
    if (!pending) break;
    const int up = __ffs(pending) - 1;
    node = node >> up ^ 1, pending = pending >> up ^ 1;
  }
  const int found = min(count - 1, (i64)3);
  out[origins[index]] =
      ((found > 0 ? first : 0.f) + (found > 1 ? second : 0.f) + (found > 2 ? third : 0.f)) / max(found, 1);
}

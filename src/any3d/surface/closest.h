// The search for the closest point of a tree's triangles.

#include "bvh.h"

// A point of a triangle, by the weights of its corners b and c.
struct Foot {
  float b, c, squared_distance;

  DEVICE Vec3 on(Triangle t) const { return t.a + (t.b - t.a) * b + (t.c - t.a) * c; }
};

// The best of four candidates: one on each edge, and one inside. Each is a true point of the triangle, however thin
// that is, and there is no branch for the lanes of a wave to part at.
DEVICE Foot foot_on(Triangle t, Vec3 p) {
  const Vec3 ab = t.b - t.a, ac = t.c - t.a, bc = t.c - t.b, ap = p - t.a, normal = cross(ab, ac);
  const auto along = [](Vec3 edge, Vec3 to) {
    return clamp(dot(edge, to) * fast_reciprocal(dot(edge, edge)), 0.f, 1.f);
  };
  Foot best = {0, 0, INFINITE};
  const auto offer = [&](float b, float c, bool is_inside) {
    const Vec3 gap = ap - ab * b - ac * c;
    const bool is_better = is_inside && dot(gap, gap) < best.squared_distance;
    best = {is_better ? b : best.b, is_better ? c : best.c, is_better ? dot(gap, gap) : best.squared_distance};
  };
  const float on_bc = along(bc, p - t.b);
  offer(along(ab, ap), 0, true), offer(0, along(ac, ap), true), offer(1 - on_bc, on_bc, true);
  const Vec3 up = normal * fast_reciprocal(largest(normal));  // the square of a small face's normal would underflow
  const float scale = fast_reciprocal(dot(up, normal));
  const float b = dot(cross(ap, ac), up) * scale, c = dot(cross(ab, ap), up) * scale;
  offer(b, c, b >= 0 && c >= 0 && b + c <= 1);
  return best;
}

struct Closest {
  Vec3 point;
  Foot foot;
  int place;     // in the tree's triangles, or -1 if none is within reach
  float enough;  // a squared distance below which the search ends, for a caller that needs no more than that

  DEVICE float length(Box box) const { return box.squared_distance_to(point); }
  DEVICE bool wants(float length) const { return length < foot.squared_distance && foot.squared_distance >= enough; }

  DEVICE void take(Triangle t, int at) {
    const Foot offered = foot_on(t, point);
    if (offered.squared_distance < foot.squared_distance) foot = offered, place = at;
  }

  DEVICE float distance() const { return place < 0 ? INFINITE : sqrtf(foot.squared_distance); }
};

DEVICE Closest closest_to(const Bvh& bvh, Vec3 point, float reach, bool takes_any = false) {
  Closest closest = {point, {0, 0, reach * reach}, -1, takes_any ? reach * reach : 0};
  if (is_finite(point)) bvh.search(closest);
  return closest;
}

// The search for the first triangle that a ray meets. No ray slips between two triangles that share an edge.

#include "bvh.h"

// It rounds the same way for a vertex, whichever of its triangles asks.
DEVICE float steady_dot(Vec3 a, Vec3 b) { return fused(a.x, b.x, fused(a.y, b.y, a.z * b.z)); }

struct Ray {
  Vec3 origin, inverse;
  Vec3 across, up, ahead;  // a frame in which the ray is the third axis, and its direction has length 1
  bool takes_any;          // whether the first hit that is found will do
  float depth, b, c;
  int place;  // in the tree's triangles, or -1

  DEVICE float length(Box box) const {
    // The box is widened by more than the rounding of the frame can move its triangles.
    const float slack = 1e-6f * fmaxf(largest(box.low - origin), largest(box.high - origin));
    const Vec3 pad = {slack, slack, slack}, low = box.low - origin - pad, high = box.high - origin + pad;
    const Vec3 first = {low.x * inverse.x, low.y * inverse.y, low.z * inverse.z};
    const Vec3 second = {high.x * inverse.x, high.y * inverse.y, high.z * inverse.z};
    const Vec3 in = lowest(first, second), out = highest(first, second);
    const float entry = fmaxf(fmaxf(in.x, in.y), fmaxf(in.z, 0.f));
    return entry <= fminf(fminf(out.x, out.y), out.z) ? entry : INFINITE;
  }

  DEVICE bool wants(float length) const { return length < depth && !(takes_any && place >= 0); }

  DEVICE Vec3 in_frame(Vec3 p) const {
    return {steady_dot(p - origin, across), steady_dot(p - origin, up), steady_dot(p - origin, ahead)};
  }

  DEVICE void take(Triangle t, int at) {
    const Vec3 p = in_frame(t.a), q = in_frame(t.b), r = in_frame(t.c);
    // The side of an edge comes from comparing two rounded products, which both of its triangles do alike. A
    // difference could be fused with one of them.
    const bool is_left = q.x * r.y >= q.y * r.x && r.x * p.y >= r.y * p.x && p.x * q.y >= p.y * q.x;
    const bool is_right = q.x * r.y <= q.y * r.x && r.x * p.y <= r.y * p.x && p.x * q.y <= p.y * q.x;
    if (is_left == is_right) return;  // a miss, or a triangle that is seen edge on
    const float wa = fabsf(q.x * r.y - q.y * r.x), wb = fabsf(r.x * p.y - r.y * p.x), wc = fabsf(p.x * q.y - p.y * q.x);
    const float scale = 1 / (wa + wb + wc), hit = wa * scale * p.z + wb * scale * q.z + wc * scale * r.z;
    if (hit >= 0 && hit < depth) depth = hit, b = wb * scale, c = wc * scale, place = at;
  }
};

DEVICE Ray cast(const Bvh& bvh, Vec3 origin, Vec3 direction, bool takes_any) {
  const Vec3 forward = unit(direction);
  const Vec3 across = unit(cross(forward, select(fabsf(forward.x) < .5f, {1, 0, 0}, {0, 1, 0})));
  Ray ray = {origin,
             {1 / direction.x, 1 / direction.y, 1 / direction.z},
             across,
             cross(forward, across),
             forward * (1 / dot(forward, direction)),
             takes_any,
             INFINITE,
             0,
             0,
             -1};
  if (is_finite(origin) && is_finite(ray.ahead)) bvh.search(ray);
  return ray;
}

// Searches of a tree. A thread serves a query, in the given order if `order` is not null.
#pragma any3d generic
#pragma any3d block 64

#include "closest.h"
#include "rays.h"

DEVICE i64 query_of(const i64* order) { return order ? order[thread_index()] : thread_index(); }

struct Hits {
  const int* face_ids;
  float* distances;
  int* faces;
  float* weights;

  DEVICE void store(i64 query, float distance, int place, float b, float c) const {
    distances[query] = distance, faces[query] = place < 0 ? -1 : face_ids[place];
    store_vec3(weights, query, select(place < 0, {0, 0, 0}, {fmaxf(1 - b - c, 0.f), b, c}));
  }
};

KERNEL closest_point(const float4* __restrict__ boxes, const int4* __restrict__ links,
                     const float* __restrict__ corners, const int* __restrict__ face_ids,
                     const float* __restrict__ points, const i64* __restrict__ order, float* __restrict__ distances,
                     int* __restrict__ faces, float* __restrict__ weights, float reach, int nodes, int triangles,
                     i64 count) {
  if (thread_index() >= count) return;
  const i64 query = query_of(order);
  const Closest found = closest_to({boxes, links, corners, nodes, triangles}, load_vec3(points, query), reach);
  Hits{face_ids, distances, faces, weights}.store(query, found.distance(), found.place, found.foot.b, found.foot.c);
}

KERNEL cast_rays(const float4* __restrict__ boxes, const int4* __restrict__ links, const float* __restrict__ corners,
                 const int* __restrict__ face_ids, const float* __restrict__ origins,
                 const float* __restrict__ directions, float* __restrict__ distances, int* __restrict__ faces,
                 float* __restrict__ weights, int nodes, int triangles, i64 count) {
  const i64 query = thread_index();
  if (query >= count) return;
  const Bvh bvh = {boxes, links, corners, nodes, triangles};
  const Ray ray = cast(bvh, load_vec3(origins, query), load_vec3(directions, query), false);
  Hits{face_ids, distances, faces, weights}.store(query, ray.depth, ray.place, ray.b, ray.c);
}

// Bærentzen and Aanæs's pseudonormal: the normals of the triangles that touch a point, each weighted by the angle that
// it fills round that point. Its side is the right one even where the closest point lies on an edge or a corner.
struct Pseudonormal {
  Vec3 point, sum;
  float radius2;

  DEVICE float length(Box box) const { return box.squared_distance_to(point); }
  DEVICE bool wants(float length) const { return length <= radius2; }

  DEVICE void take(Triangle t, int) {
    if (!(foot_on(t, point).squared_distance <= radius2)) return;
    float angle = 3.14159265f;
    const auto try_corner = [&](Vec3 at, Vec3 next, Vec3 last) {
      const Vec3 u = unit(next - at), v = unit(last - at);
      if (dot(at - point, at - point) <= radius2) angle = atan2f(::length(cross(u, v)), dot(u, v));
    };
    try_corner(t.a, t.b, t.c), try_corner(t.b, t.c, t.a), try_corner(t.c, t.a, t.b);
    sum = sum + unit(t.normal()) * angle;
  }
};

DEVICE bool is_behind(const Bvh& bvh, const Closest& closest) {
  const Triangle t = load_triangle(bvh.corners, closest.place);
  const Vec3 foot = closest.foot.on(t);
  const float radius = 1e-6f * fmaxf(largest(t.a), fmaxf(largest(t.b), largest(t.c)));  // a few times the rounding
  Pseudonormal normal = {foot, {0, 0, 0}, radius * radius};
  bvh.search(normal);
  return dot(normal.sum, closest.point - foot) < 0;
}

// Whether rays in all directions meet the surface. They follow a Fibonacci spiral, each both ways.
DEVICE bool is_enclosed(const Bvh& bvh, Vec3 point) {
  constexpr int DIRECTIONS = 32;
  constexpr float GOLDEN_COSINE = -0.73736888f, GOLDEN_SINE = 0.67549029f;
  float x = 0.8f, y = 0.6f;  // so that no ray lies in a plane of the axes
  NO_UNROLL
  for (int k = 0; k < 2 * DIRECTIONS; k++) {
    const float z = 1 - (k / 2 + .5f) * (2.f / DIRECTIONS), radius = sqrtf(1 - z * z);
    if (cast(bvh, point, Vec3{radius * x, radius * y, z} * (k & 1 ? -1.f : 1.f), true).place < 0) return false;
    const float turned = GOLDEN_COSINE * x - GOLDEN_SINE * y;
    if (k & 1) y = GOLDEN_SINE * x + GOLDEN_COSINE * y, x = turned;
  }
  return true;
}

KERNEL signed_distance(const float4* __restrict__ boxes, const int4* __restrict__ links,
                       const float* __restrict__ corners, const int* __restrict__ face_ids,
                       const float* __restrict__ points, const i64* __restrict__ order, float* __restrict__ distances,
                       int* __restrict__ faces, float* __restrict__ weights, bool by_rays, int nodes, int triangles,
                       i64 count) {
  if (thread_index() >= count) return;
  const i64 query = query_of(order);
  const Bvh bvh = {boxes, links, corners, nodes, triangles};
  const Closest found = closest_to(bvh, load_vec3(points, query), INFINITE);
  Hits{face_ids, distances, faces, weights}.store(query, found.distance(), found.place, found.foot.b, found.foot.c);
  if (found.place >= 0 && (by_rays ? is_enclosed(bvh, found.point) : is_behind(bvh, found)))
    distances[query] = -found.distance();
}

// Triangles in space. The ops check the faces before any kernel reads them through this header.

#include "../primitives/triangles.h"
#include "vec3.h"

#define INFINITE __uint_as_float(0x7f800000u)

DEVICE float length(Vec3 a) { return sqrtf(dot(a, a)); }
DEVICE Vec3 lowest(Vec3 a, Vec3 b) { return {fminf(a.x, b.x), fminf(a.y, b.y), fminf(a.z, b.z)}; }
DEVICE Vec3 highest(Vec3 a, Vec3 b) { return {fmaxf(a.x, b.x), fmaxf(a.y, b.y), fmaxf(a.z, b.z)}; }

// Zero for a vector that has no direction. It is scaled first, since the square of a small face's normal underflows.
DEVICE Vec3 unit(Vec3 a) {
  const Vec3 scaled = a * (1 / largest(a)), result = scaled * rsqrtf(dot(scaled, scaled));
  return select(is_finite(result), result, {0, 0, 0});
}

DEVICE Corners load_corners(const int* faces, i64 face) {
  return {faces[3 * face], faces[3 * face + 1], faces[3 * face + 2]};
}
DEVICE void store_corners(int* faces, i64 face, Corners c) {
  faces[3 * face] = c.a, faces[3 * face + 1] = c.b, faces[3 * face + 2] = c.c;
}
DEVICE bool repeats_a_vertex(Corners c) { return c.a == c.b || c.b == c.c || c.c == c.a; }

// Half-edge 3f + i faces corner i of face f. These give the corners, numbered the same way, where it starts and ends.
DEVICE int start_of(int half_edge) { return half_edge % 3 == 2 ? half_edge - 2 : half_edge + 1; }
DEVICE int end_of(int half_edge) { return half_edge % 3 == 0 ? half_edge + 2 : half_edge - 1; }

// What pair_edges gives for a half-edge without one partner.
constexpr int OPEN_EDGE = -1, CROWDED_EDGE = -2, NO_EDGE = -3;

struct Triangle {
  Vec3 a, b, c;

  static DEVICE Triangle of(const float* vertices, Corners corners) {
    return {load_vec3(vertices, corners.a), load_vec3(vertices, corners.b), load_vec3(vertices, corners.c)};
  }

  // Its length is twice the area.
  DEVICE Vec3 normal() const { return cross(b - a, c - a); }
  DEVICE float area() const { return .5f * dot(normal(), unit(normal())); }
  DEVICE bool is_real() const { return is_finite(a) && is_finite(b) && is_finite(c); }
};

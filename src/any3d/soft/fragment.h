// A triangle as one pixel sees it, in pytorch3d's conventions: +x is left, +y is up, the shorter side of the image
// spans -1 to 1, and z is the depth in the camera's space.

#include "vec3.h"

// The constants are pytorch3d's, since results depend on them.
constexpr float TINY = 1e-8f, LEAST_CLIPPED_SUM = 1e-5f;

DEVICE float pixel_centre(int index, int extent, int other_extent) {
  const float span = extent > other_extent ? 2.f * extent / other_extent : 2.f;
  return (span * (extent - 1 - index) + 0.5f * span) / extent - 0.5f * span;
}

DEVICE Vec3 pixel_position(int column, int row, int width, int height) {
  return {pixel_centre(column, width, height), pixel_centre(row, height, width), 0.f};
}

DEVICE Vec3 flat(Vec3 v) { return {v.x, v.y, 0.f}; }
DEVICE Vec3 times(Vec3 a, Vec3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
DEVICE float sum(Vec3 v) { return v.x + v.y + v.z; }
DEVICE float smallest(Vec3 v) { return fminf(fminf(v.x, v.y), v.z); }
DEVICE float greatest(Vec3 v) { return fmaxf(fmaxf(v.x, v.y), v.z); }

// Twice the signed area of p, a, b. Its gradient by any corner is `across` the other two, in this order around.
DEVICE float edge(Vec3 p, Vec3 a, Vec3 b) { return (p.x - a.x) * (b.y - a.y) - (p.y - a.y) * (b.x - a.x); }
DEVICE Vec3 across(Vec3 a, Vec3 b) { return {b.y - a.y, a.x - b.x, 0.f}; }

// The point of a segment that is nearest to a pixel.
struct Foot {
  float along, squared_distance;
  Vec3 offset;
};

DEVICE Foot find_foot(Vec3 p, Vec3 a, Vec3 b) {
  const Vec3 side = flat(b - a);
  const float length = dot(side, side), along = length <= TINY ? 1.f : clamp(dot(side, p - a) / length, 0.f, 1.f);
  const Vec3 offset = flat(a) + side * along - p;
  return {along, dot(offset, offset), offset};
}

struct Face {
  Vec3 a, b, c;

  static DEVICE Face load(const float* corners, i64 index) {
    return {load_vec3(corners, 3 * index), load_vec3(corners, 3 * index + 1), load_vec3(corners, 3 * index + 2)};
  }
  DEVICE Vec3 depths() const { return {a.z, b.z, c.z}; }
  DEVICE Vec3 other_depths() const { return {b.z * c.z, a.z * c.z, a.z * b.z}; }
  DEVICE float area() const { return edge(c, a, b); }

  DEVICE bool is_drawn(bool cull_backfaces) const {
    return is_finite(a) && is_finite(b) && is_finite(c) && smallest(depths()) >= TINY &&
           (cull_backfaces ? area() : fabsf(area())) > TINY;
  }
};

// The weights of the corners at each stage, which the backward pass goes through in reverse.
struct Fragment {
  Vec3 on_screen, corrected, weights;
  float depth, squared_distance;
  bool is_inside;

  DEVICE Fragment(Face f, Vec3 p, bool perspective_correct, bool clip_weights) {
    on_screen = Vec3{edge(p, f.b, f.c), edge(p, f.c, f.a), edge(p, f.a, f.b)} * (1.f / (f.area() + TINY));
    const Vec3 scaled = times(on_screen, f.other_depths());
    corrected = select(perspective_correct, scaled * (1.f / fmaxf(sum(scaled), TINY)), on_screen);
    const Vec3 kept = positive_part();
    weights = select(clip_weights, kept * (1.f / fmaxf(sum(kept), LEAST_CLIPPED_SUM)), corrected);
    depth = dot(weights, f.depths());
    is_inside = smallest(corrected) > 0.f;
    squared_distance = smallest({find_foot(p, f.a, f.b).squared_distance, find_foot(p, f.a, f.c).squared_distance,
                                 find_foot(p, f.b, f.c).squared_distance});
  }

  DEVICE Vec3 positive_part() const {
    return {fmaxf(corrected.x, 0.f), fmaxf(corrected.y, 0.f), fmaxf(corrected.z, 0.f)};
  }
  DEVICE bool exists(float blur_radius) const { return depth >= 0.f && (is_inside || squared_distance < blur_radius); }
};

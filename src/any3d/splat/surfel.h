// A surfel is a flat Gaussian ("2D Gaussian Splatting", Huang and others, 2024). Its `disc` is 13 floats: the rows of a
// matrix M, its normal, and its opacity. M takes the point (u, v, 1) of the disc to homogeneous pixels, with the depth
// last.

#include "reach.h"
#include "vec3.h"

constexpr int DISC = 13, DISC_NORMAL = 9, DISC_OPACITY = 12;
constexpr float PIXEL_SHIFT = INRIA ? .5f : 0.f;  // our pixel centres, less those of M
constexpr float FILTER = 2.f;                     // the low-pass filter's falloff for a squared pixel

struct Disc {
  Vec3 x, y, depth;

  static DEVICE Disc load(const float* row) { return {load_vec3(row, 0), load_vec3(row, 1), load_vec3(row, 2)}; }

  // The same, with pixels counted from a point. The small rows that result keep their precision.
  DEVICE Disc about(float at_x, float at_y) const { return {less(x, at_x, depth), less(y, at_y, depth), depth}; }

  static DEVICE Vec3 less(Vec3 a, float times, Vec3 b) {
    return {fused(-times, b.x, a.x), fused(-times, b.y, a.y), fused(-times, b.z, a.z)};
  }
};

// The form of the circle of that squared radius, through which its picture's centre and extent are found.
DEVICE float in_circle(Vec3 a, Vec3 b, float squared_radius) {
  return squared_radius * (a.x * b.x + a.y * b.y) - a.z * b.z;
}

// The conic and opacity of a Gaussian round the origin of `disc` that is visible wherever the surfel is. Its ellipse
// holds the picture of the disc's visible part, moved to that origin, and the filter. A zero conic is visible
// everywhere.
DEVICE float4 bounding_shape(Disc disc, float opacity) {
  const float reach = 2 * logf(opacity / LEAST_ALPHA), inverse = 1 / in_circle(disc.depth, disc.depth, reach);
  const float x = in_circle(disc.x, disc.depth, reach) * inverse, y = in_circle(disc.y, disc.depth, reach) * inverse;
  float xx = x * x - in_circle(disc.x, disc.x, reach) * inverse,
        xy = x * y - in_circle(disc.x, disc.y, reach) * inverse,
        yy = y * y - in_circle(disc.y, disc.y, reach) * inverse;
  const float ratio = clamp(sqrtf((x * x + y * y) / (xx + yy)), .01f, 1.f), grown = 1 + ratio, moved = 1 + 1 / ratio;
  const float round = reach / FILTER + .01f + 1e-4f * (xx + yy);  // the last two allow for rounding
  xx = grown * xx + moved * x * x + round, xy = grown * xy + moved * x * y, yy = grown * yy + moved * y * y + round;
  const float scale = reach / (xx * yy - xy * xy);
  const float4 shape = make_float4(yy * scale, -xy * scale, xx * scale, opacity);
  const bool is_in_front = inverse < 0 && scale > 0 && is_finite(shape);
  return make_float4(is_in_front ? shape.x : 0.f, is_in_front ? shape.y : 0.f, is_in_front ? shape.z : 0.f, opacity);
}

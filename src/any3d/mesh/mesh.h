// Triangles' ids in `rast`, and the view from a pixel.

#include "../primitives/triangles.h"
#include "offset.h"
#include "vec3.h"

// A float holds every integer up to 2^24. Larger ids take the bit patterns that follow, one each.
constexpr int EXACT_IDS = 1 << 24;
constexpr int LARGE_ID_BIAS = 0x4a800000;

DEVICE float encode_id(int id) { return id <= EXACT_IDS ? (float)id : __int_as_float(LARGE_ID_BIAS + id); }

// The triangle's index, or -1 for the background, a negative id or a NaN.
DEVICE int decode_triangle(float id) {
  if (!(id >= 1.f)) return -1;
  return (id <= (float)EXACT_IDS ? (int)id : __float_as_int(id) - LARGE_ID_BIAS) - 1;
}

// `find` for a lane that goes on to work out offsets in any case. Those of bad corners could overflow.
DEVICE bool find_or_zero(Mesh mesh, int triangle, Corners& corners) {
  const bool is_found = mesh.find(triangle, corners);
  if (!is_found) corners = {};
  return is_found;
}

struct Pixel {
  Offset image;
  int x, y;
};

DEVICE Pixel locate_pixel(Offset index, int width, int height) {
  const Offset row = quotient(index, width), image = quotient(row, height);
  return {image, (int)(index - row * width), (int)(row - image * height)};
}

// A division's last bit, without its care for the ends of the range: `x` must lie between 1e-37 and 1e37 in magnitude.
DEVICE float reciprocal_of(float x) {
  const float near = fast_reciprocal(x);
  return WAVE == 1 ? near : fused(near, fused(-x, near, 1.f), near);
}

// The centre of pixel `i` of `size` in normalised device coordinates.
DEVICE float pixel_centre(int i, int size) { return (float)(2 * i + 1 - size) * reciprocal_of(size); }

// A clip-space vertex as (x, y, w), moved so that the point (cx, cy) of the screen is the origin.
DEVICE Vec3 seen_from(float4 vertex, float cx, float cy) {
  return {fused(-cx, vertex.w, vertex.x), fused(-cy, vertex.w, vertex.y), vertex.w};
}

// The power of two that brings `magnitude` near 1. Clip-space geometry is the same at every scale, and this one keeps
// products of coordinates from overflowing.
DEVICE float normaliser(float magnitude) {
  const int exponent = clamp(__float_as_int(magnitude) >> 23 & 0xff, 1, 253);
  return __int_as_float((254 - exponent) << 23);
}

// Takes a gradient back through `seen_from`.
DEVICE Vec3 unsee_gradient(Vec3 gradient, float cx, float cy) {
  return {gradient.x, gradient.y, gradient.z - cx * gradient.x - cy * gradient.y};
}

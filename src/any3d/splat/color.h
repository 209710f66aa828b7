// From a sum of spherical harmonics to a colour.

#include "vec3.h"

constexpr float CONSTANT_BASIS = 0.28209479177f;

// A clamped channel is -0, which tells it from one that is exactly 0 and still has a gradient. NaN and Inf stay.
DEVICE float to_color(float value) { return value + 0.5f < 0.f && is_finite(value) ? -0.f : value + 0.5f; }
DEVICE float unless_clamped(float grad, float color) { return __float_as_uint(color) >> 31 ? 0.f : grad; }

DEVICE Vec3 to_color(Vec3 sum) { return {to_color(sum.x), to_color(sum.y), to_color(sum.z)}; }
DEVICE Vec3 unless_clamped(Vec3 grad, Vec3 color) {
  return {unless_clamped(grad.x, color.x), unless_clamped(grad.y, color.y), unless_clamped(grad.z, color.z)};
}

// The colour of degree 0. The product is rounded before the half is added, so that black comes out as exactly 0.
DEVICE Vec3 constant_color(Vec3 coefficient) { return to_color(Vec3{} + coefficient * CONSTANT_BASIS); }

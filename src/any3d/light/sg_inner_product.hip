// The integral over the sphere of a spherical Gaussian, amplitude * exp(sharpness * (direction . v - 1)), times a sum
// of others. A lobe is packed as 8 floats: amplitude and sharpness, then direction * sharpness and one unused.
#pragma any3d generic
#pragma any3d block 128

#include "vec3.h"

struct Lobe {
  Vec3 amplitude, axis;
  float sharpness;

  static DEVICE Lobe load(const float4* lobes, i64 index) {
    const float4 a = lobes[2 * index], b = lobes[2 * index + 1];
    return {{a.x, a.y, a.z}, {b.x, b.y, b.z}, a.w};
  }
};

// The product of two lobes is a lobe around the sum of their axes. With r for that sum's length, its integral is
// 2 pi exp(r - both sharpnesses) (1 - exp(-2r)) / r for unit amplitudes.
struct Overlap {
  Vec3 axis;
  float value, slope_by_axis;  // the gradient by either axis is `axis` times this slope

  DEVICE Overlap(Lobe a, Lobe b) : axis(a.axis + b.axis) {
    constexpr float TWO_PI = 6.28318531f, LOG2_E = 1.44269504f;
    const float r2 = dot(axis, axis), r = sqrtf(r2), both = a.sharpness + b.sharpness;
    // Where the axes nearly cancel, so does the formula, and the series of sinh(r) / r takes over.
    const bool is_short = r < 0.25f;
    const float scale = TWO_PI * fast_exp2(LOG2_E * ((is_short ? 0.f : r) - both));
    const float far_side = fast_exp2(-2.f * LOG2_E * r), inverse = fast_reciprocal(fmaxf(r, 0.25f));
    value = scale * (is_short ? 2.f + r2 * (1.f / 3.f + r2 / 60.f) : (1.f - far_side) * inverse);
    slope_by_axis = is_short ? scale * (2.f / 3.f + r2 * (1.f / 15.f + r2 / 420.f))
                             : (scale * (1.f + far_side) - value) * inverse * inverse;
  }
};

KERNEL sg_inner_product_forward(const float4* __restrict__ lobes, const float4* __restrict__ others,
                                float* __restrict__ out, i64 count, i64 other_count) {
  const i64 index = thread_index();
  if (index >= count) return;
  const Lobe own = Lobe::load(lobes, index);
  Vec3 sum = {0.f, 0.f, 0.f};
  for (i64 i = 0; i < other_count; i++) {
    const Lobe other = Lobe::load(others, i);
    sum = sum + other.amplitude * Overlap(own, other).value;
  }
  store_vec3(out, index, {sum.x * own.amplitude.x, sum.y * own.amplitude.y, sum.z * own.amplitude.z});
}

// The gradient by `lobes` of the sum over all pairs and channels, which is the same formula for either side. A thread
// takes `share` of the others, so that a few lights against many pixels still fill the device.
KERNEL sg_inner_product_backward(const float4* __restrict__ lobes, const float4* __restrict__ others,
                                 FloatSum* grad_lobes, i64 share, i64 count, i64 other_count) {
  const i64 index = thread_index() % count, first = thread_index() / count * share;
  if (first >= other_count) return;
  const Lobe own = Lobe::load(lobes, index);
  Lobe grad = {};
  for (i64 i = first; i < min(first + share, other_count); i++) {
    const Lobe other = Lobe::load(others, i);
    const Overlap overlap(own, other);
    const float strength = dot(own.amplitude, other.amplitude);
    grad.amplitude = grad.amplitude + other.amplitude * overlap.value;
    grad.axis = grad.axis + overlap.axis * (strength * overlap.slope_by_axis);
    grad.sharpness -= strength * overlap.value;
  }
  const float packed[] = {grad.amplitude.x, grad.amplitude.y, grad.amplitude.z, grad.sharpness,
                          grad.axis.x,      grad.axis.y,      grad.axis.z};
  UNROLL
  for (int k = 0; k < 7; k++) atomicAdd(grad_lobes + 8 * index + k, packed[k]);
}

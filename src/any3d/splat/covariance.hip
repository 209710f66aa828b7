#pragma any3d generic

#include "covariance.h"

KERNEL covariance_forward(const float4* __restrict__ quats, const float* __restrict__ scales,
                          float* __restrict__ covars, i64 count) {
  const i64 i = thread_index();
  if (i < count) Ellipsoid(quats[i], load_vec3(scales, i), true).covariance().store(covars, i);
}

KERNEL covariance_backward(const float4* __restrict__ quats, const float* __restrict__ scales,
                           const float* __restrict__ grad_covars, float4* __restrict__ grad_quats,
                           float* __restrict__ grad_scales, i64 count) {
  const i64 i = thread_index();
  if (i >= count) return;
  Symmetric grad = Symmetric::load(grad_covars, i);
  grad.xy *= 0.5f, grad.xz *= 0.5f, grad.yz *= 0.5f;
  float4 grad_quat;
  Vec3 grad_scale;
  Ellipsoid(quats[i], load_vec3(scales, i), true).backward(grad, true, grad_quat, grad_scale);
  grad_quats[i] = grad_quat;
  store_vec3(grad_scales, i, grad_scale);
}

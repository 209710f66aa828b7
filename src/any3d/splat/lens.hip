// The lens alone, for Gaussians that are already in each camera's frame. Covariances are whole matrices here.
#pragma any3d generic
#pragma any3d variant "MODEL=PINHOLE"

#include "lens.h"

DEVICE Symmetric load_matrix(const float* matrices, i64 i) {
  const float* m = matrices + 9 * i;
  return {m[0], 0.5f * (m[1] + m[3]), 0.5f * (m[2] + m[6]), m[4], 0.5f * (m[5] + m[7]), m[8]};
}

KERNEL lens_forward(const float* __restrict__ means, const float* __restrict__ covars, const float* __restrict__ Ks,
                    float2* __restrict__ means2d, float4* __restrict__ covars2d, int width, int height, i64 per_camera,
                    i64 count) {
  const i64 i = thread_index();
  if (i >= count) return;
  const Image<float> image = Lens::load(Ks, i / per_camera, width, height).project(plain(load_vec3(means, i)));
  const Flat flat = Flat::of(load_matrix(covars, i), value_of(image.across), value_of(image.down));
  means2d[i] = make_float2(image.x, image.y);
  covars2d[i] = make_float4(flat.xx, flat.xy, flat.xy, flat.yy);
}

KERNEL lens_backward(const float* __restrict__ means, const float* __restrict__ covars, const float* __restrict__ Ks,
                     const float2* __restrict__ grad_means2d, const float4* __restrict__ grad_covars2d,
                     float* __restrict__ grad_means, float* __restrict__ grad_covars, int width, int height,
                     i64 per_camera, i64 count) {
  const i64 i = thread_index();
  if (i >= count) return;
  const Image<Dual> image = Lens::load(Ks, i / per_camera, width, height).project(with_slopes(load_vec3(means, i)));
  const Vec3 across = value_of(image.across), down = value_of(image.down);
  const float4 g = grad_covars2d[i];
  Symmetric unused = {};
  Vec3 grad_across, grad_down;
  Flat{g.x, g.y + g.z, g.w}.backward(load_matrix(covars, i), across, down, unused, grad_across, grad_down);
  store_vec3(grad_means, i, pull_back(image, grad_means2d[i], grad_across, grad_down));
  // Each of the nine elements gets its own gradient, which need not be symmetric.
  const Vec3 first = across * g.x + down * g.y, second = across * g.z + down * g.w;
  store_vec3(grad_covars, 3 * i, first * across.x + second * down.x);
  store_vec3(grad_covars, 3 * i + 1, first * across.y + second * down.y);
  store_vec3(grad_covars, 3 * i + 2, first * across.z + second * down.z);
}

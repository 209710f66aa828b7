// The attributes of a face's three corners, mixed by each fragment's weights. An id out of range gives zeros.
#pragma any3d generic

#include "vec3.h"

DEVICE Vec3 at_corners(const float* first, int channels) {
  return {first[0], first[channels], first[2 * (i64)channels]};
}

KERNEL interpolate_faces_forward(const float* __restrict__ attributes, const i64* __restrict__ face_ids,
                                 const float* __restrict__ weights, float* __restrict__ out, int channels, i64 faces,
                                 i64 count) {
  const i64 index = thread_index(), fragment = index / channels;
  if (fragment >= count) return;
  const i64 face = face_ids[fragment];
  if ((u64)face >= (u64)faces)
    out[index] = 0.f;
  else
    out[index] =
        dot(load_vec3(weights, fragment), at_corners(attributes + 3 * face * channels + index % channels, channels));
}

KERNEL interpolate_faces_backward(const float* __restrict__ attributes, const i64* __restrict__ face_ids,
                                  const float* __restrict__ weights, const float* __restrict__ grad_out,
                                  FloatSum* grad_attributes, float* __restrict__ grad_weights, int channels, i64 faces,
                                  i64 count) {
  const i64 fragment = thread_index();
  if (fragment >= count) return;
  const i64 face = face_ids[fragment];
  Vec3 grad = {0.f, 0.f, 0.f};
  for (int channel = 0; channel < channels && (u64)face < (u64)faces; channel++) {
    const i64 first = 3 * face * channels + channel;
    const float g = grad_out[fragment * channels + channel];
    grad = grad + at_corners(attributes + first, channels) * g;
    for (i64 corner = 0; corner < 3 && g != 0.f; corner++)
      atomicAdd(grad_attributes + first + corner * channels, g * weights[3 * fragment + corner]);
  }
  store_vec3(grad_weights, fragment, grad);
}

// A silhouette from fragments: each covers its pixel with a chance that falls off as a sigmoid across its outline.
#pragma any3d generic

DEVICE float coverage(float distance, float sigma) { return 1.f / (1.f + expf(distance / sigma)); }

KERNEL alpha_blend_forward(const float* __restrict__ distances, const i64* __restrict__ face_ids,
                           float* __restrict__ alphas, float sigma, int per_pixel, i64 pixels) {
  const i64 pixel = thread_index();
  if (pixel >= pixels) return;
  float clear = 1.f;
  for (i64 i = pixel * per_pixel; i < (pixel + 1) * per_pixel; i++)
    if (face_ids[i] >= 0) clear *= 1.f - coverage(distances[i], sigma);
  alphas[pixel] = 1.f - clear;
}

KERNEL alpha_blend_backward(const float* __restrict__ distances, const i64* __restrict__ face_ids,
                            const float* __restrict__ alphas, const float* __restrict__ grad_alphas,
                            float* __restrict__ grad_distances, float sigma, int per_pixel, i64 count) {
  const i64 i = thread_index();
  if (i >= count) return;
  const i64 pixel = i / per_pixel;
  const float slope = face_ids[i] < 0 ? 0.f : (alphas[pixel] - 1.f) * coverage(distances[i], sigma) / sigma;
  grad_distances[i] = slope * grad_alphas[pixel];
}

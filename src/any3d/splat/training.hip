// The per-Gaussian steps of training that gsplat compiles.
#pragma any3d generic

// Adam without bias correction, for the rows that `visible` marks, or for all if it is null.
KERNEL selective_adam(float* param, const float* __restrict__ grad, float* mean, float* square,
                      const bool* __restrict__ visible, float rate, float beta1, float beta2, float epsilon,
                      i64 per_row, i64 count) {
  const i64 i = thread_index();
  if (i >= count || (visible && !visible[i / per_row])) return;
  const float g = grad[i], m = beta1 * mean[i] + (1.f - beta1) * g, v = beta2 * square[i] + (1.f - beta2) * g * g;
  param[i] -= rate * m / (sqrtf(v) + epsilon);
  mean[i] = m, square[i] = v;
}

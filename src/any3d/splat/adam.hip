// A step of Adam for up to six tensors. A block belongs to one of them, and a thread takes four values in a row.
#pragma any3d generic

#include "floats.h"

constexpr int RUN = 4, SLOTS = 6;  // adam.py knows these

struct Slot {
  float* param;
  const float* grad;
  float *mean, *square;
  float rate, log_decay;
};

// adam.py writes one for each slot. An empty slot starts after the last block.
struct Extent {
  i64 first_block, count, per_row;
};

struct Rule {
  float rate, per_root, forgets_mean, forgets_square, epsilon;

  DEVICE void step(float& param, float grad, float& mean, float& square) const {
    mean += forgets_mean * (grad - mean), square += forgets_square * (grad * grad - square);
    param -= rate * mean / (sqrtf(square) * per_root + epsilon);
  }
};

// A bit for each value of the run that exists and whose row is visible.
DEVICE int chosen_of(i64 first, Extent extent, const bool* visible) {
  const int present = min(extent.count - first, (i64)RUN);
  if (!visible) return (1 << present) - 1;
  i64 row = first / extent.per_row, within = first - row * extent.per_row;
  int chosen = 0;
  for (int k = 0; k < present; k++) {
    chosen |= visible[row] << k;
    if (++within == extent.per_row) within = 0, row++;
  }
  return chosen;
}

// `steps` counts this step too. Without it, no bias is corrected and no rate decays. `visible` may be null.
KERNEL adam(float* param0, const float* grad0, float* mean0, float* square0, float* param1, const float* grad1,
            float* mean1, float* square1, float* param2, const float* grad2, float* mean2, float* square2,
            float* param3, const float* grad3, float* mean3, float* square3, float* param4, const float* grad4,
            float* mean4, float* square4, float* param5, const float* grad5, float* mean5, float* square5,
            const bool* __restrict__ visible, const float* __restrict__ steps, float rate0, float log_decay0,
            float rate1, float log_decay1, float rate2, float log_decay2, float rate3, float log_decay3, float rate4,
            float log_decay4, float rate5, float log_decay5, float forgets_mean, float forgets_square, float epsilon,
            const i64* __restrict__ layout) {
  const Extent* extents = (const Extent*)layout;
  int number = 0;
  UNROLL
  for (int next = 1; next < SLOTS; next++) number += block_index() >= extents[next].first_block;
  // An array of the slots would go to scratch memory.
  Slot slot = {param0, grad0, mean0, square0, rate0, log_decay0};
  if (number == 1) slot = {param1, grad1, mean1, square1, rate1, log_decay1};
  if (number == 2) slot = {param2, grad2, mean2, square2, rate2, log_decay2};
  if (number == 3) slot = {param3, grad3, mean3, square3, rate3, log_decay3};
  if (number == 4) slot = {param4, grad4, mean4, square4, rate4, log_decay4};
  if (number == 5) slot = {param5, grad5, mean5, square5, rate5, log_decay5};
  const Extent extent = extents[number];
  const i64 first = (thread_index() - extent.first_block * BLOCK) * RUN;
  const int chosen = first < extent.count ? chosen_of(first, extent, visible) : 0;
  if (!chosen) return;

  Rule rule = {slot.rate, 1.f, forgets_mean, forgets_square, epsilon};
  if (steps) {
    rule.rate *= expf((*steps - 1.f) * slot.log_decay) / -expm1f(*steps * log1pf(-forgets_mean));
    rule.per_root = rsqrtf(-expm1f(*steps * log1pf(-forgets_square)));
  }
  if (chosen != (1 << RUN) - 1) {
    for (i64 i = first; i < first + RUN; i++)
      if (chosen >> (i - first) & 1) rule.step(slot.param[i], slot.grad[i], slot.mean[i], slot.square[i]);
    return;
  }
  typedef Floats<RUN> Run;
  const Run grad = *(const Run*)(slot.grad + first);
  Run param = *(Run*)(slot.param + first), mean = *(Run*)(slot.mean + first), square = *(Run*)(slot.square + first);
  UNROLL
  for (int k = 0; k < RUN; k++) rule.step(param.value[k], grad.value[k], mean.value[k], square.value[k]);
  *(Run*)(slot.param + first) = param, *(Run*)(slot.mean + first) = mean, *(Run*)(slot.square + first) = square;
}

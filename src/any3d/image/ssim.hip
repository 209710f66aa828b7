// The structural similarity of two pictures or volumes.
#pragma any3d generic
#pragma any3d variant "IS_VOLUME=0"
#pragma any3d variant "IS_VOLUME=1"

#include "ssim.h"

// `slopes` may be null.
KERNEL ssim_forward(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ similarity,
                    float4* __restrict__ slopes, float c1, float c2, i64 slices, int depth, int height, int width) {
  __shared__ Workspace space;
  const Tile tile(depth, height, width);
  if (tile.slice >= slices) return;
  const i64 first = tile.slice * tile.area();
  const auto read = [&](i64 pixel) { return moments(a[first + pixel], b[first + pixel]); };
  const auto write = [&](i64 pixel, float4 means) {
    const Similarity found(means, c1, c2);
    similarity[first + pixel] = found.value;
    if (slopes) slopes[first + pixel] = found.slopes;
  };
  tile.blur(space, read, write);
}

// The blur is its own transpose. Either of `grad_a` and `grad_b` may be null.
KERNEL ssim_backward(const float* __restrict__ a, const float* __restrict__ b, const float4* __restrict__ slopes,
                     const float* __restrict__ grad_similarity, float* __restrict__ grad_a, float* __restrict__ grad_b,
                     i64 slices, int depth, int height, int width) {
  __shared__ Workspace space;
  const Tile tile(depth, height, width);
  if (tile.slice >= slices) return;
  const i64 first = tile.slice * tile.area();
  const auto read = [&](i64 pixel) {
    float4 pull = make_float4(0, 0, 0, 0);
    add_weighted(pull, grad_similarity[first + pixel], slopes[first + pixel]);
    return pull;
  };
  const auto write = [&](i64 pixel, float4 pull) {
    const float2 grad = moments_backward(a[first + pixel], b[first + pixel], pull);
    if (grad_a) grad_a[first + pixel] = grad.x;
    if (grad_b) grad_b[first + pixel] = grad.y;
  };
  tile.blur(space, read, write);
}

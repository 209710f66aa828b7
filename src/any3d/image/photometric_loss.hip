// L1 and SSIM of pictures with their channels last. A slice is one channel of one picture.
#pragma any3d generic

#define IS_VOLUME 0
#include "ssim.h"

// Where the block's slice has a pixel.
struct Channel {
  i64 first;
  int channels;

  DEVICE Channel(const Tile& tile, int channels)
      : first(tile.slice / channels * tile.area() * channels + tile.slice % channels), channels(channels) {}

  DEVICE i64 at(i64 pixel) const { return first + pixel * channels; }
};

// Each block writes its share of the loss, so that the sum needs no atomics. `slopes` may be null.
KERNEL photometric_loss_forward(const float* __restrict__ images, const float* __restrict__ targets,
                                float* __restrict__ shares, float4* __restrict__ slopes, float l1_weight,
                                float ssim_weight, i64 slices, int height, int width, int channels) {
  __shared__ Workspace space;
  const Tile tile(1, height, width, channels);
  if (tile.slice >= slices) return;
  const Channel channel(tile, channels);
  float share = 0.f;
  const auto read = [&](i64 pixel) { return moments(images[channel.at(pixel)], targets[channel.at(pixel)]); };
  const auto write = [&](i64 pixel, float4 means) {
    const Similarity similarity(means, 1e-4f, 9e-4f);
    share += l1_weight * fabsf(images[channel.at(pixel)] - targets[channel.at(pixel)]);
    share += ssim_weight * (1.f - similarity.value);
    if (slopes) slopes[tile.slice * tile.area() + pixel] = similarity.slopes;
  };
  tile.blur(space, read, write);
  share = wave_prefix_sum(share);
  __shared__ float of_waves[WAVES_PER_BLOCK];
  if (lane_index() == WAVE - 1) of_waves[wave_in_block()] = share;
  __syncthreads();
  if (threadIdx.x != 0) return;
  share = 0.f;
  for (int wave = 0; wave < WAVES_PER_BLOCK; wave++) share += of_waves[wave];
  shares[block_index()] = share;
}

KERNEL photometric_loss_backward(const float* __restrict__ images, const float* __restrict__ targets,
                                 const float4* __restrict__ slopes, const float* __restrict__ grad_loss,
                                 float* __restrict__ grad_images, float* __restrict__ grad_targets, float l1_weight,
                                 float ssim_weight, i64 slices, int height, int width, int channels) {
  __shared__ Workspace space;
  const Tile tile(1, height, width, channels);
  if (tile.slice >= slices) return;
  const Channel channel(tile, channels);
  const auto read = [&](i64 pixel) { return slopes[tile.slice * tile.area() + pixel]; };
  const auto write = [&](i64 pixel, float4 pull) {
    const i64 i = channel.at(pixel);
    const float a = images[i], b = targets[i], by_l1 = l1_weight * ((a > b) - (a < b));
    const float2 by_ssim = moments_backward(a, b, pull);
    if (grad_images) grad_images[i] = *grad_loss * (by_l1 - ssim_weight * by_ssim.x);
    if (grad_targets) grad_targets[i] = *grad_loss * (-by_l1 - ssim_weight * by_ssim.y);
  };
  tile.blur(space, read, write);
}

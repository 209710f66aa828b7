// Blending each pixel's splats front to back. blend.h describes the scheme.
#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=0"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=0"
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=1"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=1"
#pragma any3d variant "CHANNELS=0 DEPTH=1 INRIA=0"
#pragma any3d variant "CHANNELS=16 DEPTH=0 INRIA=0"

#include "blend.h"

// `offsets` with `jitter`, its largest magnitude, may be null, and so may `backgrounds`. `remaining` and `stops`,
// unless null, get what the backward pass starts from: each pixel's last transmittance, and how far down the list it
// came.
KERNEL blend_forward(const float2* __restrict__ means2d, const float4* __restrict__ shapes,
                     const float* __restrict__ colors, const float* __restrict__ depths,
                     const float* __restrict__ backgrounds, const float2* __restrict__ offsets,
                     const float* __restrict__ jitter, const i64* __restrict__ ranges, const i64* __restrict__ keys,
                     float* __restrict__ remaining, int* __restrict__ stops, float* __restrict__ image,
                     float* __restrict__ alphas, int splats, int images, int width, int height, int tile_size,
                     int columns, int rows) {
  __shared__ Staged batch[BLOCK];
  __shared__ bool wave_open[WAVES_PER_BLOCK];
  const Region region(width, height, tile_size, columns, rows);
  if (region.image >= images) return;
  const i64 start = ranges[2 * region.tile];
  const int length = ranges[2 * region.tile + 1] - start;
  const float margin = jitter ? *jitter : 0.f;

  // A pixel that is finished keeps its transmittance with the sign turned.
  float x[PATCHES][PIXELS], y[PATCHES][PIXELS], through[PATCHES][PIXELS], sums[PATCHES][FEATURES][PIXELS] = {};
  int stop[PATCHES][PIXELS] = {};
  FOR_EACH_PIXEL(patch, p) {
    const Sample sample(region, patch, p, offsets);
    x[patch][p] = sample.x, y[patch][p] = sample.y, through[patch][p] = sample.inside ? 1.f : -1.f;
  }

  bool open = true;
  for (int first = 0; first < length; first += BLOCK) {
    if (threadIdx.x < length - first)
      Splats{means2d, shapes, colors, depths, splats}.stage(keys[start + first + threadIdx.x], batch[threadIdx.x]);
    __syncthreads();
    for (int group = 0; group < min(BLOCK, length - first) && open; group += WAVE) {
      open = false;
      for (int patch = 0; patch < PATCHES; patch++) {
        int unfinished = 0;
        for (int p = 0; p < PIXELS; p++) unfinished |= through[patch][p] > 0.f;
        if (!wave_any(unfinished)) continue;
        open = true;
        const int tested = group + lane_index();
        LaneMask hits = wave_ballot(tested < length - first && region.patch_touched(patch, batch[tested].bell, margin));
        for (; hits; hits &= hits - 1) {
          const int slot = group + first_lane(hits);
          const Staged splat = batch[slot];
          for (int p = 0; p < PIXELS; p++) {
            const float alpha = min(splat.alpha_at(splat.bell.x - x[patch][p], splat.bell.y - y[patch][p]), MOST_ALPHA);
            const float before = through[patch][p], after = before * (1.f - alpha);
            const bool goes_on = after > LEAST_TRANSMITTANCE;
            const float weight = goes_on ? alpha * before : 0.f;
  UNROLL for (int c = 0; c < FEATURES; c++) sums[patch][c][p] += weight * splat.features[c];
            through[patch][p] = goes_on ? after : -fabsf(before);
            stop[patch][p] = weight > 0.f ? first + slot + 1 : stop[patch][p];
          }
        }
      }
    }
    if (lane_index() == 0) wave_open[wave_in_block()] = open;
    __syncthreads();
    bool any_open = false;
    UNROLL for (int wave = 0; wave < WAVES_PER_BLOCK; wave++) any_open |= wave_open[wave];
    if (!any_open) break;
  }

  FOR_EACH_PIXEL(patch, p) {
    const Sample sample(region, patch, p, nullptr);
    if (!sample.inside) continue;
    const float left_over = fabsf(through[patch][p]);
    UNROLL for (int c = 0; c < FEATURES; c++) {
      const float background = backgrounds && c < CHANNELS ? backgrounds[region.image * CHANNELS + c] : 0.f;
      image[sample.first_value + c * sample.channel_step] = sums[patch][c][p] + left_over * background;
    }
    alphas[sample.pixel] = 1.f - left_over;
    if (remaining) remaining[sample.pixel] = left_over, stops[sample.pixel] = stop[patch][p];
  }
}

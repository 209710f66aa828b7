// The gradient of blending, back to front. blend.h describes the scheme.
#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=0 ABSGRAD=0"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=0 ABSGRAD=1"
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=1 ABSGRAD=1"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=1 ABSGRAD=0"
#pragma any3d variant "CHANNELS=0 DEPTH=1 INRIA=0 ABSGRAD=0"
#pragma any3d variant "CHANNELS=16 DEPTH=0 INRIA=0 ABSGRAD=0"

#include "blend.h"
#include "wave_sums.h"

// One buffer holds all gradients, as a [stride, width] array for each group of these slots in turn.
constexpr int SHAPE = 0, MEAN = 4, ABSOLUTE = 6, COLOR = ABSOLUTE + 2 * ABSGRAD, LAST = COLOR + CHANNELS,
              SLOTS = LAST + DEPTH;
typedef WaveSums<SLOTS> Sums;

// Where one slot of splat 0 lies, and how far apart the splats are.
struct Column {
  i64 offset;
  int step;

  static DEVICE Column of(int slot, i64 stride) {
    const int first = slot < MEAN       ? SHAPE
                      : slot < ABSOLUTE ? MEAN
                      : slot < COLOR    ? ABSOLUTE
                      : slot < LAST     ? COLOR
                                        : LAST;
    return {first * stride + slot - first, slot < 0       ? 0
                                           : slot < MEAN  ? 4
                                           : slot < COLOR ? 2
                                           : slot < LAST  ? CHANNELS
                                                          : 1};
  }
};

DEVICE int wave_max(int value) {
  UNROLL for (int bit = 1; bit < WAVE; bit *= 2) value = max(value, wave_read(value, lane_index() ^ bit));
  return value;
}

// Either of `grad_image` and `grad_alphas` may be null.
KERNEL blend_backward(const float2* __restrict__ means2d, const float4* __restrict__ shapes, const float* __restrict__ colors,
                      const float* __restrict__ depths, const float* __restrict__ backgrounds, const float2* __restrict__ offsets,
                      const float* __restrict__ jitter, const i64* __restrict__ ranges, const i64* __restrict__ keys,
                      const float* __restrict__ remaining, const int* __restrict__ stops, const float* __restrict__ grad_image,
                      const float* __restrict__ grad_alphas, float* __restrict__ grads, i64 stride, int splats, int images,
                      int width, int height, int tile_size, int columns, int rows) {
  __shared__ Staged batch[BLOCK];
  __shared__ int wave_stop[WAVES_PER_BLOCK];
  const Region region(width, height, tile_size, columns, rows);
  if (region.image >= images) return;
  const i64 start = ranges[2 * region.tile];
  const float margin = jitter ? *jitter : 0.f;

  // `behind` is what lies behind the current splat, as its dot product with the pixel's gradient.
  float x[PATCHES][PIXELS], y[PATCHES][PIXELS], through[PATCHES][PIXELS], behind[PATCHES][PIXELS], pull[PATCHES][FEATURES][PIXELS];
  int stop[PATCHES][PIXELS], patch_stop[PATCHES] = {}, length = 0;
  FOR_EACH_PIXEL(patch, p) {
    const Sample sample(region, patch, p, offsets);
    float far_end = grad_alphas && sample.inside ? -grad_alphas[sample.pixel] : 0.f;
    UNROLL for (int c = 0; c < FEATURES; c++) {
      pull[patch][c][p] = grad_image && sample.inside ? grad_image[sample.first_value + c * sample.channel_step] : 0.f;
      if (backgrounds && c < CHANNELS) far_end += pull[patch][c][p] * backgrounds[region.image * CHANNELS + c];
    }
    x[patch][p] = sample.x, y[patch][p] = sample.y;
    through[patch][p] = sample.inside ? remaining[sample.pixel] : 0.f, stop[patch][p] = sample.inside ? stops[sample.pixel] : 0;
    behind[patch][p] = far_end * through[patch][p];
    patch_stop[patch] = max(patch_stop[patch], stop[patch][p]);
  }
  for (int patch = 0; patch < PATCHES; patch++) length = max(length, patch_stop[patch] = wave_max(patch_stop[patch]));
  if (lane_index() == 0) wave_stop[wave_in_block()] = length;
  __syncthreads();
  UNROLL for (int wave = 0; wave < WAVES_PER_BLOCK; wave++) length = max(length, wave_stop[wave]);

  Column targets[Sums::KEPT];
  UNROLL for (int i = 0; i < Sums::KEPT; i++) targets[i] = Column::of(Sums::slot(i), stride);

  for (int last = length - 1; last >= 0; last -= BLOCK) {
    if (threadIdx.x <= last) Splats{means2d, shapes, colors, depths, splats}.stage(keys[start + last - threadIdx.x], batch[threadIdx.x]);
    __syncthreads();
    for (int group = 0; group < min(BLOCK, last + 1); group += WAVE) {
      for (int patch = 0; patch < PATCHES; patch++) {
        const int tested = group + lane_index();
        const bool reached = tested <= last && last - tested < patch_stop[patch];
        for (LaneMask hits = wave_ballot(reached && region.patch_touched(patch, batch[tested].bell, margin)); hits; hits &= hits - 1) {
          const int slot = group + first_lane(hits);
          const Staged splat = batch[slot];
          const Bell bell = splat.bell;
          float sums[SLOTS] = {};
          bool touched = false;
          for (int p = 0; p < PIXELS; p++) {
            const float dx = bell.x - x[patch][p], dy = bell.y - y[patch][p], uncapped = splat.alpha_at(dx, dy);
            if (uncapped == 0.f || last - slot >= stop[patch][p]) continue;
            touched = true;
            const float alpha = min(uncapped, MOST_ALPHA), undo = fast_reciprocal(1.f - alpha);
            const float before = through[patch][p] *= undo, weight = alpha * before;
            float shade = 0.f;
            UNROLL for (int c = 0; c < FEATURES; c++) {
              shade += splat.features[c] * pull[patch][c][p];
              sums[COLOR + c] += weight * pull[patch][c][p];
            }
            // The gradient of the logarithm of alpha. Inria's ignores the cap, and gsplat's stops at it.
            const float grad_log = INRIA || uncapped <= MOST_ALPHA ? (before * shade - behind[patch][p] * undo) * uncapped : 0.f;
            behind[patch][p] += weight * shade;
            const float along_x = -grad_log * dx, along_y = -grad_log * dy;
            const float grad_x = 2.f * bell.xx * along_x + bell.xy * along_y, grad_y = 2.f * bell.yy * along_y + bell.xy * along_x;
            sums[SHAPE] += along_x * dx, sums[SHAPE + 1] += along_x * dy, sums[SHAPE + 2] += along_y * dy, sums[SHAPE + 3] += grad_log;
            sums[MEAN] += grad_x, sums[MEAN + 1] += grad_y;
            if (ABSGRAD) sums[ABSOLUTE] += fabsf(grad_x), sums[ABSOLUTE + 1] += fabsf(grad_y);
          }
          if (!wave_any(touched)) continue;
          Sums::reduce(sums);
          UNROLL for (int i = 0; i < Sums::KEPT; i++) {
            // The constant factors that were left out above.
            const int own = Sums::slot(i);
            const float factor = own == SHAPE || own == SHAPE + 2 ? 0.5f : own >= MEAN && own < COLOR ? 1.f / LOG2_E : 1.f;
            const float sum = sums[i] * (own == SHAPE + 3 ? fast_reciprocal(splat.opacity) : factor);
            if (targets[i].step) atomicAdd(grads + targets[i].offset + (i64)splat.index * targets[i].step, sum);
          }
        }
      }
    }
    __syncthreads();
  }
}

// The gradient of blending, back to front. blend.h describes the scheme.
#pragma any3d generic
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

// Where one of the sums that a lane ends up with belongs, and the constant factor that the pixels left out of it.
struct Target {
  i64 offset;  // for splat 0
  int step;    // between splats, or 0 if the lane has no such sum
  float factor;
  bool per_opacity;

  static DEVICE Target of(int slot, i64 stride) {
    if (slot < 0) return {};
    if (slot < MEAN) return {slot, 4, slot == SHAPE || slot == SHAPE + 2 ? 0.5f : 1.f, slot == SHAPE + 3};
    if (slot < COLOR) return {(slot & ~1) * stride + (slot & 1), 2, 1.f / LOG2_E, false};
    if (slot < LAST) return {COLOR * stride + slot - COLOR, CHANNELS, 1.f, false};
    return {LAST * stride, 1, 1.f, false};
  }

  DEVICE void add(FloatSum* grads, const Staged& splat, float sum) const {
    if (step)
      atomicAdd(grads + offset + (i64)splat.index * step,
                sum * (per_opacity ? fast_reciprocal(splat.opacity) : factor));
  }
};

// A lane's pixels in one patch. `pull` is a pixel's gradient, and `behind` its dot product with all that lies behind
// the current splat.
struct Pixels {
  float x[PIXELS], y[PIXELS], through[PIXELS], behind[PIXELS], pull[FEATURES][PIXELS];
  int stop[PIXELS];

  // Returns how far down the list the lane's pixels came.
  DEVICE int start(const Region& region, int patch, const float2* offsets, const float* backgrounds,
                   const float* remaining, const int* stops, const float* grad_image, const float* grad_alphas) {
    int farthest = 0;
    UNROLL
    for (int p = 0; p < PIXELS; p++) {
      const Sample sample(region, patch, p, offsets);
      float far_end = grad_alphas && sample.inside ? -grad_alphas[sample.pixel] : 0.f;
      UNROLL
      for (int c = 0; c < FEATURES; c++) {
        pull[c][p] = grad_image && sample.inside ? grad_image[sample.first_value + c * sample.channel_step] : 0.f;
        far_end += pull[c][p] * region.background(backgrounds, c);
      }
      x[p] = sample.x, y[p] = sample.y;
      through[p] = sample.inside ? remaining[sample.pixel] : 0.f;
      behind[p] = far_end * through[p];
      stop[p] = sample.inside ? stops[sample.pixel] : 0;
      farthest = max(farthest, stop[p]);
    }
    return farthest;
  }

  // Takes the splat at `position` of the list off the pixels, and adds up its gradients. False if none of them has it.
  DEVICE bool unblend(const Staged& splat, int position, float (&sums)[SLOTS]) {
    bool touched = false;
    for (int p = 0; p < PIXELS; p++) {
      const float dx = splat.bell.x - x[p], dy = splat.bell.y - y[p], uncapped = splat.alpha_at(dx, dy);
      if (uncapped == 0.f || position >= stop[p]) continue;
      touched = true;
      const float alpha = min(uncapped, MOST_ALPHA), undo = fast_reciprocal(1.f - alpha);
      through[p] *= undo;
      const float weight = alpha * through[p];
      float shade = 0.f;
      UNROLL
      for (int c = 0; c < FEATURES; c++) {
        shade += splat.features[c] * pull[c][p];
        sums[COLOR + c] += weight * pull[c][p];
      }
      const bool passes =
          INRIA || uncapped <= MOST_ALPHA;  // Inria's gradient ignores the cap, and gsplat's stops at it
      add_to_geometry(splat.bell, dx, dy, passes ? (through[p] * shade - behind[p] * undo) * uncapped : 0.f, sums);
      behind[p] += weight * shade;
    }
    return touched;
  }

  static DEVICE void add_to_geometry(const Bell& bell, float dx, float dy, float grad_log_alpha, float (&sums)[SLOTS]) {
    const float along_x = -grad_log_alpha * dx, along_y = -grad_log_alpha * dy;
    const float grad_x = 2.f * bell.xx * along_x + bell.xy * along_y;
    const float grad_y = 2.f * bell.yy * along_y + bell.xy * along_x;
    sums[SHAPE] += along_x * dx, sums[SHAPE + 1] += along_x * dy, sums[SHAPE + 2] += along_y * dy;
    sums[SHAPE + 3] += grad_log_alpha;
    sums[MEAN] += grad_x, sums[MEAN + 1] += grad_y;
    if (ABSGRAD) sums[ABSOLUTE] += fabsf(grad_x), sums[ABSOLUTE + 1] += fabsf(grad_y);
  }
};

DEVICE int wave_max(int value) {
  UNROLL
  for (int bit = 1; bit < WAVE; bit *= 2) value = max(value, wave_read(value, lane_index() ^ bit));
  return value;
}

DEVICE void visit(const Staged splat, int position, Pixels& pixels, const Target (&targets)[Sums::KEPT],
                  FloatSum* grads) {
  float sums[SLOTS] = {};
  if (!wave_any(pixels.unblend(splat, position, sums))) return;
  Sums::reduce(sums);
  UNROLL
  for (int i = 0; i < Sums::KEPT; i++) targets[i].add(grads, splat, sums[i]);
}

// Either of `grad_image` and `grad_alphas` may be null.
KERNEL blend_backward(const float2* __restrict__ means2d, const float4* __restrict__ shapes,
                      const float* __restrict__ colors, const float* __restrict__ depths,
                      const float* __restrict__ backgrounds, const float2* __restrict__ offsets,
                      const float* __restrict__ jitter, const i64* __restrict__ ranges, const i64* __restrict__ keys,
                      const float* __restrict__ remaining, const int* __restrict__ stops,
                      const float* __restrict__ grad_image, const float* __restrict__ grad_alphas,
                      FloatSum* __restrict__ grads, i64 stride, int splats, int images, int width, int height,
                      int tile_size, int columns, int rows) {
  __shared__ Staged batch[BLOCK];
  __shared__ int wave_stop[WAVES_PER_BLOCK];
  const Region region(width, height, tile_size, columns, rows);
  if (region.image >= images) return;
  const Splats source = {means2d, shapes, colors, depths, splats};
  const i64 start = ranges[2 * region.tile];
  const float margin = jitter ? *jitter : 0.f;
  Target targets[Sums::KEPT];
  UNROLL
  for (int i = 0; i < Sums::KEPT; i++) targets[i] = Target::of(Sums::slot(i), stride);

  Pixels pixels[PATCHES];
  int patch_stop[PATCHES], length = 0;
  for (int patch = 0; patch < PATCHES; patch++) {
    patch_stop[patch] =
        wave_max(pixels[patch].start(region, patch, offsets, backgrounds, remaining, stops, grad_image, grad_alphas));
    length = max(length, patch_stop[patch]);
  }
  if (lane_index() == 0) wave_stop[wave_in_block()] = length;
  __syncthreads();
  for (int wave = 0; wave < WAVES_PER_BLOCK; wave++) length = max(length, wave_stop[wave]);

  for (int last = length - 1; last >= 0; last -= BLOCK) {
    const int staged = min(BLOCK, last + 1);
    if (threadIdx.x < staged) source.stage(keys[start + last - threadIdx.x], batch[threadIdx.x]);
    __syncthreads();
    for (int group = 0; group < staged; group += WAVE) {
      const int tested = group + lane_index();
      for (int patch = 0; patch < PATCHES; patch++) {
        const bool reached = tested < staged && last - tested < patch_stop[patch];
        LaneMask hits = wave_ballot(reached && region.patch_touched(patch, batch[tested].bell, margin));
        for (; hits; hits &= hits - 1)
          visit(batch[group + first_lane(hits)], last - group - first_lane(hits), pixels[patch], targets, grads);
      }
    }
    __syncthreads();
  }
}

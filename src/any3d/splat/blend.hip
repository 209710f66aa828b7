// Blending each pixel's splats front to back. blend.h describes the scheme.
#pragma any3d generic
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=0"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=0"
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=1"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=1"
#pragma any3d variant "CHANNELS=0 DEPTH=1 INRIA=0"
#pragma any3d variant "CHANNELS=16 DEPTH=0 INRIA=0"

#include "blend.h"
#include "walk.h"

constexpr int VISITS = WAVE == 1 || FEATURES > 8 ? 1 : 4;

// A lane's pixels in one patch. A pixel that is finished keeps its transmittance with the sign turned.
struct Pixels {
  float x[PIXELS], y[PIXELS], through[PIXELS], sums[FEATURES][PIXELS];
  int stop[PIXELS];

  DEVICE void start(const Region& region, int patch, const float2* offsets) {
    UNROLL
    for (int p = 0; p < PIXELS; p++) {
      const Sample sample(region, patch, p, offsets);
      x[p] = sample.x, y[p] = sample.y, through[p] = sample.inside ? 1.f : -1.f;
    }
  }

  DEVICE bool any_unfinished() const {
    int unfinished = 0;
    for (int p = 0; p < PIXELS; p++) unfinished |= through[p] > 0.f;
    return unfinished;
  }

  DEVICE void blend(const Staged splat) {
    for (int p = 0; p < PIXELS; p++) {
      const float alpha = min(splat.alpha_at(splat.bell.x - x[p], splat.bell.y - y[p]), MOST_ALPHA);
      const float before = through[p], after = before * (1.f - alpha);
      const bool goes_on = after > LEAST_TRANSMITTANCE;
      const float weight = goes_on ? alpha * before : 0.f;
      UNROLL
      for (int c = 0; c < FEATURES; c++) sums[c][p] += weight * splat.features[c];
      through[p] = goes_on ? after : -fabsf(before);
      stop[p] = goes_on ? splat.place : stop[p];
    }
  }

  DEVICE void store(const Region& region, int patch, const float* backgrounds, float* image, float* alphas,
                    float* remaining, int* stops, bool is_spoilt) const {
    const float NOT_A_NUMBER = __int_as_float(0x7fc00000);
    UNROLL
    for (int p = 0; p < PIXELS; p++) {
      const Sample sample(region, patch, p, nullptr);
      if (!sample.inside) continue;
      const float left_over = fabsf(through[p]);
      UNROLL
      for (int c = 0; c < FEATURES; c++)
        image[sample.first_value + c * sample.channel_step] =
            is_spoilt ? NOT_A_NUMBER : sums[c][p] + left_over * region.background(backgrounds, c);
      alphas[sample.pixel] = is_spoilt ? NOT_A_NUMBER : 1.f - left_over;
      if (remaining) remaining[sample.pixel] = left_over, stops[sample.pixel] = stop[p];
    }
  }
};

// `offsets` with `jitter`, its largest magnitude, may be null, and so may `backgrounds`. `remaining` and `stops`,
// unless null, get what the backward pass starts from: each pixel's last transmittance, and how far down the list it
// came.
KERNEL blend_forward(const float2* __restrict__ means2d, const float4* __restrict__ shapes,
                     const float* __restrict__ colors, const float* __restrict__ depths,
                     const float* __restrict__ backgrounds, const float2* __restrict__ offsets,
                     const float* __restrict__ jitter, const i64* __restrict__ ranges, const i64* __restrict__ keys,
                     float* __restrict__ remaining, int* __restrict__ stops, float* __restrict__ image,
                     float* __restrict__ alphas, i64 entries, int splats, int images, int width, int height,
                     int tile_size, int columns, int rows, int spread) {
  __shared__ Batch<Staged> batch;
  const Region region(width, height, tile_size, columns, rows, ranges, images, spread);
  if (region.image >= images) return;
  const Splats source = {means2d, shapes, colors, depths, splats};
  const TileList list(ranges, region.tile, entries);
  const float margin = jitter ? *jitter : 0.f;
  Pixels pixels[PATCHES] = {};
  for (int patch = 0; patch < PATCHES; patch++) pixels[patch].start(region, patch, offsets);

  const auto is_open = [&](int patch) { return pixels[patch].any_unfinished(); };
  const auto visit = [&](int patch, Visits<Staged, VISITS> visits) {
    UNROLL
    for (int v = 0; v < VISITS; v++) pixels[patch].blend(visits[v]);
  };
  walk_forward<VISITS>(region, source, keys + list.start, list.length, margin, batch, is_open, visit);
  for (int patch = 0; patch < PATCHES; patch++)
    pixels[patch].store(region, patch, backgrounds, image, alphas, remaining, stops,
                        ranges[2 * region.tile] == NO_ROOM);
}

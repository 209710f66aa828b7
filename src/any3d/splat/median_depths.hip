// The depth of the splat behind which less than half of a pixel's light is left, under Inria's rules.
#pragma any3d generic

#define CHANNELS 0
#define DEPTH 1
#define INRIA 1
#include "blend.h"
#include "walk.h"

KERNEL median_depths(const float2* __restrict__ means2d, const float4* __restrict__ shapes,
                     const float* __restrict__ depths, const i64* __restrict__ ranges, const i64* __restrict__ keys,
                     float* __restrict__ medians, i64 entries, int splats, float beyond, int width, int height,
                     int tile_size, int columns, int rows) {
  __shared__ Batch<Staged> batch;
  const Region region(width, height, tile_size, columns, rows, ranges, 1, 0);
  if (region.image >= 1) return;
  float through[PATCHES][PIXELS];
  for (int patch = 0; patch < PATCHES; patch++)
    for (int p = 0; p < PIXELS; p++) {
      const Sample sample(region, patch, p, nullptr);
      through[patch][p] = sample.inside;
      if (sample.inside) medians[sample.pixel] = beyond;
    }
  const auto is_open = [&](int patch) {
    bool any = false;
    for (int p = 0; p < PIXELS; p++) any |= through[patch][p] >= .5f;
    return any;
  };
  const auto visit = [&](int patch, Visits<Staged, 1> visits) {
    for (int p = 0; p < PIXELS; p++) {
      const Staged& splat = visits[0];
      const Sample sample(region, patch, p, nullptr);
      const float before = through[patch][p];
      through[patch][p] *= 1 - min(splat.alpha_at(splat.bell.x - sample.x, splat.bell.y - sample.y), MOST_ALPHA);
      if (before >= .5f && through[patch][p] < .5f) medians[sample.pixel] = splat.features[0];
    }
  };
  const TileList list(ranges, region.tile, entries);
  const Splats source = {means2d, shapes, nullptr, depths, splats};
  walk_forward<1>(region, source, keys + list.start, list.length, 0.f, batch, is_open, visit);
}

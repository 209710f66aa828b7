// Lists the (splat, pixel) pairs that blending would use, for part of each tile's list.
#pragma any3d generic
#pragma any3d variant "CHANNELS=0 DEPTH=1 INRIA=0"

#include "blend.h"

// A thread walks one pixel, which owns one of the `OrderedLists` of primitives/lists.py.
KERNEL contributions(const float2* __restrict__ means2d, const float4* __restrict__ shapes,
                     const float* __restrict__ transmittances, const i64* __restrict__ ranges,
                     const i64* __restrict__ keys, i64* starts, i64* __restrict__ found, i64 entries, i64 first,
                     i64 end, int splats, i64 pixels, int width, int height, int tile_size, int columns, int rows) {
  const i64 pixel = thread_index();
  if (pixel >= pixels) return;
  const int x = pixel % width, y = pixel / width % height;
  const TileList list(ranges, (pixel / width / height * rows + y / tile_size) * columns + x / tile_size, entries);
  i64 next = found ? starts[pixel] : 0;
  float through = transmittances[pixel];
  for (i64 i = first; i < min((i64)list.length, end); i++) {
    const u32 index = keys[list.start + i];
    if (index >= (u32)splats) continue;
    const Staged splat = {Bell::of(means2d[index], shapes[index]), shapes[index].w};
    const float alpha = min(splat.alpha_at(splat.bell.x - (x + 0.5f), splat.bell.y - (y + 0.5f)), MOST_ALPHA);
    if (alpha == 0.f) continue;
    if (!((through *= 1.f - alpha) > LEAST_TRANSMITTANCE)) break;
    if (found) found[next] = index;
    next++;
  }
  if (!found) starts[1 + pixel] = next;
}

// The visibility buffer under a graphics card's rules. rasterize_resolve then turns each pixel's winner into the
// outputs.
#pragma any3d generic
#pragma any3d variant "NARROW=1"
#pragma any3d variant "NARROW=0"

#include "snapped.h"

struct Layer {
  u64* cells;
  const u64* peeled;  // the layer in front of this one, or null
  Viewport viewport;

  DEVICE void draw(const Triangle& t, int x, int y, float depth) const {
    const Offset cell = (t.image * viewport.height + y) * viewport.width + x;
    const u64 fragment = fragment_of(t.index, depth);
    if (!peeled || is_behind(fragment, peeled[cell])) atomicMax(cells + cell, fragment);
  }
};

#include "visibility.h"

KERNEL rasterize_small(const float4* __restrict__ pos, const int* __restrict__ tri, const int2* __restrict__ ranges,
                       const u64* __restrict__ peeled, u64* cells, int triangles, int vertices, int items_per_image,
                       int width, int height, i64 queue, i64 tally, i64 first_item, int items, int small_pixels) {
  const Scene scene = {pos, {tri, triangles, vertices}, ranges, items_per_image};
  draw_small(scene, {cells, peeled, {width, height}}, queue, tally, first_item, items, small_pixels);
}

KERNEL rasterize_large(const float4* __restrict__ pos, const int* __restrict__ tri, const int2* __restrict__ ranges,
                       const u64* __restrict__ peeled, u64* cells, int triangles, int vertices, int items_per_image,
                       int width, int height, i64 queue, i64 tally, i64 first_item) {
  __shared__ ClipSpace spaces[WAVES_PER_BLOCK];
  const Scene scene = {pos, {tri, triangles, vertices}, ranges, items_per_image};
  draw_large(scene, {cells, peeled, {width, height}}, queue, tally, first_item, spaces[wave_in_block()]);
}

KERNEL rasterize_resolve(const float4* __restrict__ pos, const int* __restrict__ tri, const u64* __restrict__ cells,
                         float4* __restrict__ rast, float4* __restrict__ rast_db, int triangles, int vertices,
                         int vertices_per_image, int width, int height, i64 pixels) {
  const Offset index = thread_index();
  if (index >= pixels) return;
  const Pixel pixel = locate_pixel(index, width, height);
  write_outputs(cells[index], pos + pixel.image * vertices_per_image, {tri, triangles, vertices}, pixel,
                {width, height}, rast + index, rast_db + index);
}

// The visibility buffer under a graphics card's rules: vertices are snapped, and triangles are clipped to the frustum.
// rasterize_resolve then turns each pixel's winner into the outputs.
#pragma any3d generic
#pragma any3d variant "NARROW=1"
#pragma any3d variant "NARROW=0"

#include "mesh.h"
#include "barycentric.h"
#include "screen.h"
#include "coverage.h"
#include "clipping.h"

DEVICE bool in_front(const Triangle& t) { return t.a.w > 0.f && t.b.w > 0.f && t.c.w > 0.f; }

DEVICE bool is_outside(float4 v) { return (fabsf(v.x) > v.w) | (fabsf(v.y) > v.w) | (fabsf(v.z) > v.w); }

// False if nothing of the triangle can be visible.
DEVICE bool admit(Triangle& t) {
  if (!(is_finite(t.a) & is_finite(t.b) & is_finite(t.c))) return false;
  t.crosses_frustum = is_outside(t.a) | is_outside(t.b) | is_outside(t.c);
  return t.crosses_frustum ? !(outcode(t.a) & outcode(t.b) & outcode(t.c)) : in_front(t);
}

// A cell holds nearness above the triangle's id. The largest wins, so a tie goes to the later triangle, and 0 is empty.
struct Layer {
  u64* cells;
  const u64* peeled;  // the layer in front of this one, or null
  Viewport viewport;

  DEVICE void draw(const Triangle& t, int x, int y, float depth) const {
    const u32 bits = __float_as_uint(depth + 0.f);  // adding 0 turns -0 into 0
    const u32 nearness = bits >> 31 ? bits : bits ^ 0x7fffffffu;
    const Offset cell = (t.image * viewport.height + y) * viewport.width + x;
    const u64 fragment = (u64)nearness << 32 | (u32)(t.index + 1);
    if (!peeled || nearness < (u32)(peeled[cell] >> 32)) atomicMax(cells + cell, fragment);
  }
};

// Bounds what a triangle draws, without clipping it.
DEVICE Box reach(const Triangle& t, Viewport viewport) {
  if (!in_front(t)) return {0, 0, viewport.width - 1, viewport.height - 1};
  const int rounding_of_cuts = t.crosses_frustum ? 2 : 0;
  return viewport.centres_around(viewport.snap(t.a), viewport.snap(t.b), viewport.snap(t.c), rounding_of_cuts);
}

struct ClipSpace {
  Clipper clipper;
  Point polygon[MAX_POLYGON];
  int corners;
};

// Leaves the triangle's visible part in `space`, for the whole wave to read.
DEVICE void prepare_polygon(const Triangle& t, Viewport viewport, ClipSpace& space) {
  wave_sync();
  if (lane_index() == 0 && t.crosses_frustum) {
    space.corners = space.clipper.clip(t.a, t.b, t.c, viewport, space.polygon);
  } else if (lane_index() == 0) {
    space.polygon[0] = viewport.snap(t.a), space.polygon[1] = viewport.snap(t.b), space.polygon[2] = viewport.snap(t.c);
    space.corners = 3;
  }
  wave_sync();
}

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
  const int id = (u32)cells[index];
  float4 out = make_float4(0.f, 0.f, 0.f, 0.f), out_db = out;
  Corners corners;
  if (Mesh{tri, triangles, vertices}.find(id - 1, corners)) {
    const Pixel pixel = locate_pixel(index, width, height);
    pos += pixel.image * vertices_per_image;
    resolve(pos[corners.a], pos[corners.b], pos[corners.c], pixel, width, height, out, out_db);
    out.w = encode_id(id);
  }
  rast[index] = out;
  rast_db[index] = out_db;
}

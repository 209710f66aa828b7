// The visibility buffer under the rules of a software rasterizer: vertices are neither snapped nor clipped.
#pragma any3d generic

#include "mesh.h"
#include "screen.h"
#include "unsnapped_coverage.h"

DEVICE bool admit(Triangle& t) {
  t.crosses_frustum = false;
  return is_finite(t.a) && is_finite(t.b) && is_finite(t.c);
}

// A cell holds the complements of the depth and of the triangle's index. The largest wins, so a tie goes to the earlier
// triangle, and 0 is empty.
struct Layer {
  u64* cells;
  const float* min_depths;  // or null
  float near, depth_step;
  Viewport viewport;

  DEVICE void draw(const Triangle& t, int x, int y, float depth) const {
    const i64 cell = (t.image * viewport.height + y) * viewport.width + x;
    if (depth < near || (min_depths && depth < min_depths[cell])) return;
    const float distance = depth_step > 0 ? floorf((depth - near) / depth_step) : depth - near;
    atomicMax(cells + cell, ~((u64)__float_as_uint(fabsf(distance)) << 32 | (u32)t.index));
  }
};

DEVICE Box reach(const Triangle& t, Viewport viewport) {
  return viewport.centres_around(viewport.snap(t.a), viewport.snap(t.b), viewport.snap(t.c));
}

// Nothing is clipped, so each lane can keep the polygon for itself.
struct ClipSpace {
  static constexpr int corners = 3;
  Point polygon[corners];
};

DEVICE void prepare_polygon(const Triangle& t, Viewport viewport, ClipSpace& space) {
  space.polygon[0] = viewport.snap(t.a), space.polygon[1] = viewport.snap(t.b), space.polygon[2] = viewport.snap(t.c);
}

#include "visibility.h"

KERNEL rasterize_unsnapped_small(const float4* __restrict__ pos, const int* __restrict__ tri,
                                 const float* __restrict__ min_depths, u64* cells, int triangles, int vertices,
                                 int items_per_image, int width, int height, float scale_x, float scale_y,
                                 float shift_x, float shift_y, float near, float depth_step, i64 queue, i64 tally,
                                 i64 first_item, int items, int small_pixels) {
  const Scene scene = {pos, {tri, triangles, vertices}, nullptr, items_per_image};
  const Layer layer = {cells, min_depths, near, depth_step, {width, height, scale_x, scale_y, shift_x, shift_y}};
  draw_small(scene, layer, queue, tally, first_item, items, small_pixels);
}

KERNEL rasterize_unsnapped_large(const float4* __restrict__ pos, const int* __restrict__ tri,
                                 const float* __restrict__ min_depths, u64* cells, int triangles, int vertices,
                                 int items_per_image, int width, int height, float scale_x, float scale_y,
                                 float shift_x, float shift_y, float near, float depth_step, i64 queue, i64 tally,
                                 i64 first_item) {
  const Scene scene = {pos, {tri, triangles, vertices}, nullptr, items_per_image};
  const Layer layer = {cells, min_depths, near, depth_step, {width, height, scale_x, scale_y, shift_x, shift_y}};
  ClipSpace space;
  draw_large(scene, layer, queue, tally, first_item, space);
}

KERNEL rasterize_unsnapped_resolve(const float4* __restrict__ pos, const int* __restrict__ tri,
                                   const u64* __restrict__ cells, int* __restrict__ ids, float* __restrict__ weights,
                                   int triangles, int vertices, int width, int height, float scale_x, float scale_y,
                                   float shift_x, float shift_y, i64 pixels) {
  const i64 index = thread_index();
  if (index >= pixels) return;
  const int triangle = ~(u32)cells[index];
  Vec3 shares = {0, 0, 0};
  Corners corners;
  if (Mesh{tri, triangles, vertices}.find(triangle, corners)) {
    const Viewport viewport = {width, height, scale_x, scale_y, shift_x, shift_y};
    const Pixel pixel = locate_pixel(index, width, height);
    pos += pixel.image * vertices;
    const float4 va = pos[corners.a], vb = pos[corners.b], vc = pos[corners.c];
    const Point a = viewport.snap(va), b = viewport.snap(vb), c = viewport.snap(vc);
    shares = {Edge(b, c).at(pixel.x, pixel.y) / va.w, Edge(c, a).at(pixel.x, pixel.y) / vb.w,
              Edge(a, b).at(pixel.x, pixel.y) / vc.w};
    shares = shares * (1 / (shares.x + shares.y + shares.z));
    shares = select(is_finite(shares), shares, {1 / 3.f, 1 / 3.f, 1 / 3.f});  // in a sliver, all three can round to 0
  }
  ids[index] = triangle + 1;
  store_vec3(weights, index, shares);
}

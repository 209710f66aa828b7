// Triangles into a visibility buffer, which keeps the nearest fragment of each pixel by one 64-bit atomic.
//
// rasterize_small gives each triangle a thread, which draws it if it is small and queues it otherwise.
// rasterize_large shares the tiles of all queued triangles evenly among its waves.
// rasterize_resolve turns each pixel's winner into the outputs.
#pragma any3d generic

#include "mesh.h"
#include "barycentric.h"
#include "coverage.h"
#include "clipping.h"

constexpr int SMALL_PIXELS = 128;  // the most pixel centres that one thread tests
constexpr int NARROW_SIDE = 2000;  // up to this many pixels, an edge function fits 32 bits, which is faster
constexpr int TILE_WIDTH = 8, TILE_HEIGHT = 8;  // rasterize.py knows these, and TILE_BITS
// A queue entry is (item, tiles queued before it), and the tally is (entries, tiles). One atomic add on the tally
// reserves both, which leaves the entries sorted by tile.
constexpr int TILE_BITS = 40;
constexpr u64 TILE_MASK = (1ull << TILE_BITS) - 1;

struct Triangle {
  i64 image;
  int index;
  float4 a, b, c;
  bool crosses_frustum;
};

// An item is one triangle in one image.
struct Scene {
  const float4* pos;
  Mesh mesh;
  const int2* ranges;  // null in instanced mode
  int items_per_image;

  // False if nothing of the item can be visible.
  DEVICE bool find(i64 item, Triangle& t) const {
    t.image = item / items_per_image;
    i64 index = item - t.image * items_per_image;
    if (ranges) {
      const int2 range = ranges[t.image];
      if (index >= range.y) return false;
      index += range.x;
    }
    Corners corners;
    if (index >= mesh.triangles || !mesh.find((int)index, corners)) return false;
    const float4* vertices = ranges ? pos : pos + t.image * mesh.vertices;
    t.index = (int)index, t.a = vertices[corners.a], t.b = vertices[corners.b], t.c = vertices[corners.c];
    const u32 a = outcode(t.a), b = outcode(t.b), c = outcode(t.c);
    t.crosses_frustum = a | b | c;
    return !(a & b & c) && is_finite(t.a) && is_finite(t.b) && is_finite(t.c) && (t.crosses_frustum || in_front(t));
  }

  static DEVICE bool in_front(const Triangle& t) { return t.a.w > 0.f && t.b.w > 0.f && t.c.w > 0.f; }
};

// A cell holds nearness above the triangle's id. The largest wins, so a tie goes to the later triangle, and 0 is empty.
struct Layer {
  u64* cells;
  const u64* peeled;  // the layer in front of this one, or null
  Viewport viewport;

  DEVICE void draw(const Triangle& t, int x, int y, float depth) const {
    const u32 bits = __float_as_uint(depth + 0.f);  // adding 0 turns -0 into 0
    const u32 nearness = bits >> 31 ? bits : bits ^ 0x7fffffffu;
    const i64 cell = (t.image * viewport.height + y) * viewport.width + x;
    const u64 fragment = (u64)nearness << 32 | (u32)(t.index + 1);
    if (!peeled || nearness < (u32)(peeled[cell] >> 32)) atomicMax(cells + cell, fragment);
  }
};

// The aligned tiles that a box touches, numbered row by row.
struct Tiles {
  Box box;
  u32 columns, count;

  DEVICE Tiles(Box touched) : box(touched) {
    box.left &= -TILE_WIDTH, box.bottom &= -TILE_HEIGHT;
    columns = (box.width() + TILE_WIDTH - 1) / TILE_WIDTH;
    count = touched.empty() ? 0 : columns * ((box.height() + TILE_HEIGHT - 1) / TILE_HEIGHT);
  }
};

// Bounds what a triangle draws, without clipping it.
DEVICE Box reach(const Triangle& t, Viewport viewport) {
  if (!Scene::in_front(t)) return {0, 0, viewport.width - 1, viewport.height - 1};
  const int rounding_of_cuts = t.crosses_frustum ? 2 : 0;
  return viewport.centres_around(viewport.snap(t.a), viewport.snap(t.b), viewport.snap(t.c), rounding_of_cuts);
}

// Draws the triangle if it is small. Returns the number of its tiles that are left for rasterize_large.
DEVICE u32 draw_or_defer(const Triangle& t, Layer layer) {
  const Box box = reach(t, layer.viewport);
  if (box.empty()) return 0;
  if (t.crosses_frustum || (i64)box.width() * box.height() > SMALL_PIXELS) return Tiles(box).count;

  Point a = layer.viewport.snap(t.a), b = layer.viewport.snap(t.b), c = layer.viewport.snap(t.c);
  if (!put_in_order(a, b, c)) return 0;
  const Coverage<int> coverage(a, b, c, box);
  const DepthPlane depth(a, b, c);
  // One loop instead of two, so that a wave takes as long as its largest box and not its widest times its tallest.
  for (int x = 0, y = 0; y < box.height();) {
    if (coverage.covers(x, y)) layer.draw(t, box.left + x, box.bottom + y, depth.at(box.left + x, box.bottom + y));
    if (++x == box.width()) x = 0, y++;
  }
  return 0;
}

DEVICE void enqueue(u64 item, u32 tiles, u64* queue, u64* tally) {
  if (!wave_any(tiles)) return;
  const u64 share = tiles ? 1ull << TILE_BITS | tiles : 0, through_here = wave_prefix_sum(share);
  const u64 earlier = lane_index() == WAVE - 1 ? atomicAdd(tally, through_here) : 0;
  const u64 place = wave_read(earlier, WAVE - 1) + through_here - share;
  if (tiles) queue[place >> TILE_BITS] = item << TILE_BITS | (place & TILE_MASK);
}

// Handles `items` items from `first_item` on. `queue` and `tally` are places in `cells`, behind the images.
KERNEL rasterize_small(const float4* __restrict__ pos, const int* __restrict__ tri, const int2* __restrict__ ranges,
                       const u64* __restrict__ peeled, u64* cells, int triangles, int vertices, int items_per_image,
                       int width, int height, i64 queue, i64 tally, i64 first_item, int items) {
  const Scene scene = {pos, {tri, triangles, vertices}, ranges, items_per_image};
  const i64 item = thread_index();
  Triangle t;
  const bool visible = item < items && scene.find(first_item + item, t);
  enqueue(item, visible ? draw_or_defer(t, {cells, peeled, {width, height}}) : 0, cells + queue, cells + tally);
}

// The last entry that starts at or before `tile`. Each step probes one place per lane.
DEVICE int find_entry(const u64* queue, int entries, u64 tile) {
  int first = 0;
  for (int span = entries; span > 1;) {
    const int stride = (span + WAVE) / (WAVE + 1), offset = (lane_index() + 1) * stride;
    const int passed = count_lanes(wave_ballot(offset < span && (queue[first + offset] & TILE_MASK) <= tile));
    first += passed * stride;
    span = min(stride, span - passed * stride);
  }
  return first;
}

// The wave draws tiles [first, end) of one piece of a triangle. Each lane tests one tile against the edges, and then
// all lanes fill each tile that passed.
template <class Wide>
DEVICE void draw_tiles(const Triangle& t, Point a, Point b, Point c, Tiles tiles, u32 first, u32 end, Layer layer) {
  if (!put_in_order(a, b, c)) return;
  const Box box = tiles.box;
  const Coverage<Wide> coverage(a, b, c, box);
  const DepthPlane depth(a, b, c);
  for (u32 batch = first; batch < end; batch += WAVE) {
    const u32 tile = batch + lane_index();
    const int left = tile % tiles.columns * TILE_WIDTH, bottom = tile / tiles.columns * TILE_HEIGHT;
    LaneMask hits = wave_ballot(tile < end && coverage.may_cover(left, bottom, TILE_WIDTH, TILE_HEIGHT));
    for (; hits; hits &= hits - 1) {
      const int hit_left = wave_read(left, first_lane(hits)), hit_bottom = wave_read(bottom, first_lane(hits));
      for (int step = 0; step < TILE_WIDTH * TILE_HEIGHT; step += WAVE) {
        const int x = hit_left + (step + lane_index()) % TILE_WIDTH,
                  y = hit_bottom + (step + lane_index()) / TILE_WIDTH;
        if (x < box.width() && y < box.height() && coverage.covers(x, y))
          layer.draw(t, box.left + x, box.bottom + y, depth.at(box.left + x, box.bottom + y));
      }
    }
  }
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

// Takes the arguments of the rasterize_small launch that filled the queue.
KERNEL rasterize_large(const float4* __restrict__ pos, const int* __restrict__ tri, const int2* __restrict__ ranges,
                       const u64* __restrict__ peeled, u64* cells, int triangles, int vertices, int items_per_image,
                       int width, int height, i64 queue, i64 tally, i64 first_item) {
  __shared__ ClipSpace spaces[WAVES_PER_BLOCK];
  ClipSpace& space = spaces[wave_in_block()];
  const Scene scene = {pos, {tri, triangles, vertices}, ranges, items_per_image};
  const Layer layer = {cells, peeled, {width, height}};

  constexpr u64 FEWEST_TILES = 8;  // fewer would not repay finding and setting up a triangle
  const int entries = cells[tally] >> TILE_BITS;
  const u64 all_tiles = cells[tally] & TILE_MASK, waves = thread_count() / WAVE;
  const u64 share = max((all_tiles + waves - 1) / waves, FEWEST_TILES);
  const u64 first = thread_index() / WAVE * share, end = min(first + share, all_tiles);
  if (first >= end) return;

  for (int entry = find_entry(cells + queue, entries, first); entry < entries; entry++) {
    const u64 start = cells[queue + entry] & TILE_MASK;
    Triangle t;
    if (start >= end || !scene.find(first_item + (cells[queue + entry] >> TILE_BITS), t)) return;
    const Tiles tiles(reach(t, layer.viewport));
    const u32 own_first = max(first, start) - start, own_end = min(end - start, (u64)tiles.count);
    prepare_polygon(t, layer.viewport, space);
    NO_UNROLL
    for (int i = 2; i < space.corners; i++) {
      const Point a = space.polygon[0], b = space.polygon[i - 1], c = space.polygon[i];
      if (max(tiles.box.width(), tiles.box.height()) <= NARROW_SIDE)
        draw_tiles<int>(t, a, b, c, tiles, own_first, own_end, layer);
      else
        draw_tiles<i64>(t, a, b, c, tiles, own_first, own_end, layer);
    }
  }
}

KERNEL rasterize_resolve(const float4* __restrict__ pos, const int* __restrict__ tri, const u64* __restrict__ cells,
                         float4* __restrict__ rast, float4* __restrict__ rast_db, int triangles, int vertices,
                         int vertices_per_image, int width, int height, i64 pixels) {
  const i64 index = thread_index();
  if (index >= pixels) return;
  const int id = (u32)cells[index];
  float4 out = make_float4(0.f, 0.f, 0.f, 0.f), out_db = out;
  Corners corners;
  if (Mesh{tri, triangles, vertices}.find(id - 1, corners)) {
    const Pixel pixel = locate_pixel(index, width, height);
    pos += pixel.image * vertices_per_image;
    const float4 a = pos[corners.a], b = pos[corners.b], c = pos[corners.c];
    const Barycentric at(a, b, c, pixel_centre(pixel.x, width), pixel_centre(pixel.y, height));

    const float z = c.z + at.u.z * (a.z - c.z) + at.v.z * (b.z - c.z);
    const float w = c.w + at.u.z * (a.w - c.w) + at.v.z * (b.w - c.w);
    float u = clamp(at.u.z, 0.f, 1.f), v = clamp(at.v.z, 0.f, 1.f);
    if (u + v > 1.f) {
      const float shrink = 1.f / (u + v);
      u *= shrink, v *= shrink;
    }
    const float pixel_x = 2.f * (1.f / width), pixel_y = 2.f * (1.f / height);
    out = make_float4(u, v, clamp(z / w, -1.f, 1.f), encode_id(id));
    out_db = make_float4((at.u.x - u * at.sum.x) * pixel_x, (at.u.y - u * at.sum.y) * pixel_y,
                         (at.v.x - v * at.sum.x) * pixel_x, (at.v.y - v * at.sum.y) * pixel_y);
  }
  rast[index] = out;
  rast_db[index] = out_db;
}

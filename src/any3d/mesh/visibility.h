// Triangles into a visibility buffer, which keeps the nearest fragment of each pixel by one 64-bit atomic.
//
// draw_small gives each triangle a thread, which draws it if it is small and queues it otherwise. draw_large shares the
// tiles of all queued triangles evenly among its waves.
//
// The rules of sampling are what the including file has defined: the names of coverage.h, and Layer, admit, reach,
// ClipSpace and prepare_polygon. Each set of rules is therefore compiled by itself, and pays for no other.

#include "scene.h"

constexpr int TILE_WIDTH = 8, TILE_HEIGHT = 8;  // visibility.py knows these, and TILE_BITS
// A queue entry is (item, tiles queued before it), and the tally is (entries, tiles). One atomic add on the tally
// reserves both, which leaves the entries sorted by tile.
constexpr int TILE_BITS = 40;
constexpr u64 TILE_MASK = (1ull << TILE_BITS) - 1;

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

// Draws the triangle if its box has at most `small_pixels`. Returns the number of its tiles that are left for
// draw_large.
DEVICE u32 draw_or_defer(const Triangle& t, Layer layer, int small_pixels) {
  if (t.crosses_frustum) return Tiles(reach(t, layer.viewport)).count;
  Point a = layer.viewport.snap(t.a), b = layer.viewport.snap(t.b), c = layer.viewport.snap(t.c);
  const Box box = layer.viewport.centres_around(a, b, c);
  if (box.empty()) return 0;
  if ((Offset)box.width() * box.height() > small_pixels) return Tiles(box).count;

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

// Handles `items` items from `first_item` on. `queue` and `tally` are places in the cells, behind the images.
DEVICE void draw_small(Scene scene, Layer layer, i64 queue, i64 tally, i64 first_item, int items, int small_pixels) {
  const i64 item = thread_index();
  Triangle t;
  const bool visible = item < items && scene.find(first_item + item, t);
  enqueue(item, visible ? draw_or_defer(t, layer, small_pixels) : 0, layer.cells + queue, layer.cells + tally);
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

// Takes the arguments of the draw_small that filled the queue, and shared memory that is this wave's own.
DEVICE void draw_large(Scene scene, Layer layer, i64 queue, i64 tally, i64 first_item, ClipSpace& space) {
  const u64* cells = layer.cells;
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

// All of `rasterize` in one launch, for scenes so small that launching takes longer than drawing.
//
// A block has one region of one image, and keeps its visibility buffer in shared memory. It lists the triangles that
// come near, and sets them up a batch at a time. A thread draws a small one itself. The others are left for the waves,
// each of which has one patch of the region. Every region looks at every triangle, so the work grows with their
// product.
//
// No side of the image may exceed NARROW_SIDE, and no image may have more than MOST_ITEMS triangles or MOST_VERTICES
// vertices.
#pragma any3d generic
#pragma any3d block 512

#define NARROW 1
#include "snapped.h"
#include "scene.h"

constexpr int SIDE = 32, MOST_ITEMS = 8192, MOST_VERTICES = 16384;  // regions.py knows these
constexpr int BATCH = 256;
constexpr int SMALL_PIXELS = WAVE == 1 ? SIDE * SIDE : 16;           // a loop has no lanes to share a triangle with
constexpr int CLIPPERS = WAVES_PER_BLOCK < 8 ? WAVES_PER_BLOCK : 8;  // the waves that have room to clip in
constexpr int MOST_FAN = MAX_POLYGON - 2;
constexpr int OWN_PIXELS = SIDE * SIDE / BLOCK;
constexpr int PATCH_HEIGHT = WAVES_PER_BLOCK == 1 ? SIDE : 8, PATCH_WIDTH = OWN_PIXELS * WAVE / PATCH_HEIGHT;

// A triangle, or a part of a clipped one, that is ready to be drawn. x and y count from the region's corner.
struct Piece {
  Coverage<int> coverage;
  DepthPlane depth;
  int triangle;  // -1 if nothing is left to draw
  unsigned char left, bottom, right, top;

  DEVICE bool may_cover_patch(int x, int y) const {
    return triangle >= 0 && left < x + PATCH_WIDTH && right >= x && bottom < y + PATCH_HEIGHT && top >= y &&
           coverage.may_cover(x, y, PATCH_WIDTH, PATCH_HEIGHT);
  }
};

struct Region {
  Box box;
  Viewport viewport;
  u64* cells;
  const u64* peeled;  // this image's layer in front, or null

  // 0 where the piece does not show. It covers no pixel outside the image, since snapping keeps its vertices inside.
  DEVICE u64 fragment_at(const Piece& piece, int x, int y) const {
    if (!piece.coverage.covers(x, y)) return 0;
    const u64 fragment = fragment_of(piece.triangle, piece.depth.at(box.left + x, box.bottom + y));
    return !peeled || is_behind(fragment, peeled[(box.bottom + y) * viewport.width + box.left + x]) ? fragment : 0;
  }

  // Draws a small piece at once, and leaves any other in `slot`.
  DEVICE void draw_or_defer(int triangle, Point a, Point b, Point c, Piece& slot) const {
    const Box all = viewport.centres_around(a, b, c);
    const Box part = {max(all.left - box.left, 0), max(all.bottom - box.bottom, 0), min(all.right - box.left, SIDE - 1),
                      min(all.top - box.bottom, SIDE - 1)};
    slot.triangle = -1;
    if (part.empty() || !put_in_order(a, b, c)) return;
    Piece piece = {{a, b, c, box}, {a, b, c}, triangle};
    if (part.width() * part.height() > SMALL_PIXELS) {
      piece.left = part.left, piece.bottom = part.bottom, piece.right = part.right, piece.top = part.top;
      slot = piece;
      return;
    }
    for (int x = part.left, y = part.bottom; y <= part.top;) {
      if (const u64 fragment = fragment_at(piece, x, y)) atomicMax(cells + y * SIDE + x, fragment);
      if (++x > part.right) x = part.left, y++;
    }
  }

  // For the whole block. Each lane tests one piece against the wave's patch, and then all draw those that passed. A
  // pixel has one owner here, so this needs no atomics.
  DEVICE void draw_deferred(const Piece* pieces, int count) const {
    const int left = wave_in_block() * PATCH_WIDTH % SIDE, bottom = wave_in_block() * PATCH_WIDTH / SIDE * PATCH_HEIGHT;
    __syncthreads();
    for (int first = 0; first < count; first += WAVE) {
      const int own = first + lane_index();
      LaneMask hits = wave_ballot(own < count && pieces[own].may_cover_patch(left, bottom));
      for (; hits; hits &= hits - 1) {
        const Piece piece = pieces[first + first_lane(hits)];
        NO_UNROLL  // which saves enough registers for two blocks to share a compute unit
        for (int step = 0; step < OWN_PIXELS * WAVE; step += WAVE) {
          const int x = left + (step + lane_index()) % PATCH_WIDTH, y = bottom + (step + lane_index()) / PATCH_WIDTH;
          cells[y * SIDE + x] = max(cells[y * SIDE + x], fragment_at(piece, x, y));
        }
      }
    }
    __syncthreads();
  }
};

// A region in device coordinates. Its margin of two pixels is far more than snapping and clipping move a vertex.
struct Window {
  float left, bottom, right, top;

  DEVICE Window(Box box, Viewport viewport)
      : left(pixel_centre(box.left - 2, viewport.width)),
        bottom(pixel_centre(box.bottom - 2, viewport.height)),
        right(pixel_centre(box.right + 2, viewport.width)),
        top(pixel_centre(box.top + 2, viewport.height)) {}

  // One bit for each side that a vertex in front of the eye lies beyond.
  DEVICE u32 outcode(float4 v) const {
    const u32 sides =
        (v.x < left * v.w) | (v.x > right * v.w) << 1 | (v.y < bottom * v.w) << 2 | (v.y > top * v.w) << 3;
    return v.w > 0.f ? sides : 0;
  }
};

// The triangles that come near a region. Those that need clipping are listed from the back.
struct Listed {
  unsigned short items[MOST_ITEMS];
  int whole, clipped;

  // Each vertex is tested once, so that the many triangles that lie elsewhere need not gather theirs.
  DEVICE void fill(Scene scene, int image, Window window, unsigned char* outcodes) {
    if (threadIdx.x == 0) whole = clipped = 0;
    for (int i = threadIdx.x; i < scene.mesh.vertices; i += BLOCK)
      outcodes[i] = window.outcode(scene.vertices_of(image)[i]);
    __syncthreads();
    for (int item = threadIdx.x; item < scene.items_per_image; item += BLOCK) {
      Triangle t;
      Corners c;
      if (!scene.look_up(image, item, t.index, c) || (outcodes[c.a] & outcodes[c.b] & outcodes[c.c])) continue;
      if (scene.load(image, item, t) && admit(t))
        items[t.crosses_frustum ? MOST_ITEMS - 1 - atomicAdd(&clipped, 1) : atomicAdd(&whole, 1)] = item;
    }
    __syncthreads();
  }
};

DEVICE void draw_whole(Scene scene, int image, const Listed& listed, Region region, Piece* pieces) {
  const Viewport viewport = region.viewport;
  for (int first = 0; first < listed.whole; first += BATCH) {
    const int count = min(BATCH, listed.whole - first);
    for (int i = threadIdx.x; i < count; i += BLOCK) {
      Triangle t;
      scene.load(image, listed.items[first + i], t);
      region.draw_or_defer(t.index, viewport.snap(t.a), viewport.snap(t.b), viewport.snap(t.c), pieces[i]);
    }
    region.draw_deferred(pieces, count);
  }
}

// A wave clips one triangle, and its lanes take the pieces.
DEVICE void draw_clipped(Scene scene, int image, const Listed& listed, Region region, Piece* pieces) {
  __shared__ ClipSpace spaces[CLIPPERS];
  for (int first = 0; first < listed.clipped; first += CLIPPERS) {
    const int count = min(CLIPPERS, listed.clipped - first), wave = wave_in_block();
    if (wave < count) {
      Triangle t;
      scene.load(image, listed.items[MOST_ITEMS - 1 - first - wave], t);
      t.crosses_frustum = true;
      prepare_polygon(t, region.viewport, spaces[wave]);
      const Point* polygon = spaces[wave].polygon;
      for (int i = lane_index(); i < MOST_FAN; i += WAVE) {
        Piece& slot = pieces[wave * MOST_FAN + i];
        slot.triangle = -1;
        if (i + 2 < spaces[wave].corners)
          region.draw_or_defer(t.index, polygon[0], polygon[i + 1], polygon[i + 2], slot);
      }
    }
    region.draw_deferred(pieces, count * MOST_FAN);
  }
}

union Scratch {
  unsigned char outcodes[MOST_VERTICES];  // while the list is made
  Piece pieces[BATCH];
};

// `peeled` may be null, and so may `winners`, which gets the visibility buffer for the next layer.
KERNEL rasterize_regions(const float4* __restrict__ pos, const int* __restrict__ tri, const int2* __restrict__ ranges,
                         const u64* __restrict__ peeled, u64* __restrict__ winners, float4* __restrict__ rast,
                         float4* __restrict__ rast_db, int triangles, int vertices, int items_per_image, int width,
                         int height, int images) {
  __shared__ u64 cells[SIDE * SIDE];
  __shared__ Listed listed;
  __shared__ Scratch scratch;
  const auto [image, column, row] = locate_pixel(block_index(), (width + SIDE - 1) / SIDE, (height + SIDE - 1) / SIDE);
  if (image >= images) return;
  const int first_pixel = image * height * width;
  const Scene scene = {pos, {tri, triangles, vertices}, ranges, items_per_image};
  const Box box = {column * SIDE, row * SIDE, column * SIDE + SIDE - 1, row * SIDE + SIDE - 1};
  const Region region = {box, {width, height}, cells, peeled ? peeled + first_pixel : nullptr};

  for (int i = threadIdx.x; i < SIDE * SIDE; i += BLOCK) cells[i] = 0;
  listed.fill(scene, image, {box, region.viewport}, scratch.outcodes);
  draw_whole(scene, image, listed, region, scratch.pieces);
  draw_clipped(scene, image, listed, region, scratch.pieces);

  for (int i = threadIdx.x; i < SIDE * SIDE; i += BLOCK) {
    const Pixel pixel = {image, box.left + i % SIDE, box.bottom + i / SIDE};
    if (pixel.x >= width || pixel.y >= height) continue;
    const int index = first_pixel + pixel.y * width + pixel.x;
    if (winners) winners[index] = cells[i];
    write_outputs(cells[i], scene.vertices_of(image), scene.mesh, pixel, region.viewport, rast + index,
                  rast_db + index);
  }
}

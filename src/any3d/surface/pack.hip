// Packing charts into a strip of texels.
//
// A chart's outline is a span for each row of each slab of SLAB columns, once as it lies and once turned by a quarter.
// A cell of the atlas holds the number of free cells from it on, up to SLAB, or else minus the number of taken ones.
// One read therefore tests a whole span, and if it fails, says how far to move on.
#pragma any3d generic
#pragma any3d block 128

#include "geometry.h"

constexpr int SLAB = 64;
constexpr int STRETCH = 128;  // the columns that one thread searches

struct Outline {
  i64 first;  // among all spans. A span is (width - start, end), so that both grow from zero by atomic maxima.
  int width, height, slabs;
  bool is_reversed;

  // A row of `sizes` is the chart's width, its height, and the first span of each of its two outlines.
  static DEVICE Outline of(const i64* sizes, i64 chart, int turns) {
    const int width = sizes[4 * chart + (turns & 1)], height = sizes[4 * chart + 1 - (turns & 1)];
    return {sizes[4 * chart + 2 + (turns & 1)], width, height, (width + SLAB - 1) / SLAB, turns >= 2};
  }

  // The row, the start and the end of a span. It is empty if the end is not past the start.
  DEVICE Corners span(const int2* spans, int i) const {
    const int2 stored = spans[first + i];
    const int row = i / slabs;
    return {is_reversed ? height - 1 - row : row, is_reversed ? width - stored.y : width - stored.x,
            is_reversed ? stored.x : stored.y};
  }
};

// Marks the cells within `margin` of a face. A thread serves one face in one of the two outlines.
KERNEL pack_outlines(const float2* __restrict__ places, const int* __restrict__ faces, const i64* __restrict__ charts,
                     const i64* __restrict__ sizes, int* spans, float scale, float margin, int count) {
  if (thread_index() / 2 >= count) return;
  const Corners c = load_corners(faces, thread_index() / 2);
  const bool is_turned = thread_index() & 1;
  const Outline outline = Outline::of(sizes, charts[c.a], is_turned);
  const auto in_cells = [&](int vertex) -> Vec3 {
    const float x = places[vertex].x * scale + margin, y = places[vertex].y * scale + margin;
    return {is_turned ? outline.width - y : x, is_turned ? x : y, 0};
  };
  const Triangle t = {in_cells(c.a), in_cells(c.b), in_cells(c.c)};
  const float top = fmaxf(fmaxf(t.a.y, t.b.y), t.c.y) + margin, bottom = fminf(fminf(t.a.y, t.b.y), t.c.y) - margin;
  for (int row = clamp(bottom, 0.f, (float)outline.height); row < top && row < outline.height; row++) {
    const float low = row - margin, high = row + 1 + margin;
    float left = INFINITE, right = -INFINITE;
    const auto widen = [&](Vec3 p, Vec3 q) {
      if (fmaxf(p.y, q.y) < low || fminf(p.y, q.y) > high) return;
      const float from = p.y == q.y ? 0 : clamp((low - p.y) / (q.y - p.y), 0.f, 1.f);
      const float to = p.y == q.y ? 1 : clamp((high - p.y) / (q.y - p.y), 0.f, 1.f);
      const float first = p.x + from * (q.x - p.x), second = p.x + to * (q.x - p.x);
      left = fminf(left, fminf(first, second)), right = fmaxf(right, fmaxf(first, second));
    };
    widen(t.a, t.b), widen(t.b, t.c), widen(t.c, t.a);
    const int start = clamp(left - margin, 0.f, (float)outline.width),
              end = ceilf(clamp(right + margin, 0.f, (float)outline.width));
    for (int slab = start / SLAB; slab * SLAB < end; slab++) {
      int* span = spans + 2 * (outline.first + (i64)row * outline.slabs + slab);
      const int from_end = outline.width - max(start, slab * SLAB), until = min(end, (slab + 1) * SLAB);
      if (span[0] < from_end) atomicMax(span, from_end);
      if (span[1] < until) atomicMax(span + 1, until);
    }
  }
}

// Each chart of a batch has a lane of the atlas to itself, so none can take another's place. Its best place there is
// the one with the lowest top, then the leftmost. A place is ~(top, x, quarter turns), so that 0 is none and the
// maximum wins.
KERNEL pack_search(const int* __restrict__ atlas, const int2* __restrict__ spans, const i64* __restrict__ sizes,
                   const i64* __restrict__ batch, u64* best, int width, int first_row, int rows, int lanes,
                   int lane_shift, int stretches, i64 count) {
  if (thread_index() >= count) return;
  const u32 i = thread_index();
  const int stretch = i % stretches, lane = i / stretches % lanes, turns = i / stretches / lanes % 4;
  const int y = first_row + i / stretches / lanes / 4;
  const auto start_of_lane = [&](int n) {
    return n == 0 ? 0 : n == lanes ? width : (int)((i64)n * width / lanes) + lane_shift;
  };
  const Outline outline = Outline::of(sizes, batch[lane], turns);
  const u32 top = y + outline.height;
  if (top > rows || top > ~any3d::load_fresh(best + lane) >> 32) return;
  const int first_x = start_of_lane(lane) + stretch * STRETCH, total = outline.height * outline.slabs;
  const int last_x = min(first_x + STRETCH - 1, start_of_lane(lane + 1) - outline.width);
  // The span that failed last is tried first, and the search goes round from there.
  for (int x = first_x, at = total / 2, passed = 0; x <= last_x;) {
    const Corners span = outline.span(spans, at);
    const int room = span.b < span.c ? atlas[(i64)(y + span.a) * width + x + span.b] : SLAB;
    if (room < span.c - span.b) {
      x += room > 0 ? room + 1 : -room, passed = 0;
    } else if (++passed == total) {
      atomicMax(best + lane, ~((u64)top << 32 | x << 2 | turns));
      return;
    } else {
      at = at + 1 == total ? 0 : at + 1;
    }
  }
}

// Takes the cells of each chart whose top is at most `highest`, and of that in lane `oldest`. It shortens the free runs
// that end at them. No chart still to come has a span longer than `reach`. A thread serves one cell, in or before one
// span.
KERNEL pack_place(int* atlas, const int2* __restrict__ spans, const i64* __restrict__ sizes,
                  const i64* __restrict__ batch, const u64* __restrict__ best, int width, int highest, int oldest,
                  int reach, int most_spans, i64 count) {
  if (thread_index() >= count) return;
  const u32 i = thread_index();
  const int offset = (int)(i % (2 * reach)) - reach, at = i / (2 * reach) % most_spans,
            lane = i / (2 * reach) / most_spans;
  const u64 place = ~best[lane];
  if (place >> 32 > highest && lane != oldest) return;
  const Outline outline = Outline::of(sizes, batch[lane], place & 3);
  if (at >= outline.height * outline.slabs) return;
  const Corners span = outline.span(spans, at);
  const int x = ((u32)place >> 2) + span.b + offset, y = (place >> 32) - outline.height + span.a,
            size = span.c - span.b;
  if (size > 0 && offset < size && x >= 0) atomicMin(atlas + (i64)y * width + x, offset < 0 ? -offset : offset - size);
}

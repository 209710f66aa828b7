// The splats of each tile, front to back.
//
// tiles_visit counts and then fills the `AppendedLists` of primitives/lists.py, with a list for each tile. tiles_sort
// then orders each. A key is the depth above the splat's index, so the result is the same whatever order they came in.
#pragma any3d generic

#include "../primitives/lists.h"
#include "block_sort.h"
#include "reach.h"
#include "turns.h"

struct Visitor {
  Reach reach;
  TileBox box;
  int first_tile;  // of the splat's image
  i64 key;

  DEVICE Visitor from_lane(int lane) const {
    const Bell bell = reach.bell;
    return {
        {{wave_read(bell.x, lane), wave_read(bell.y, lane), wave_read(bell.xx, lane), wave_read(bell.xy, lane),
          wave_read(bell.yy, lane)},
         wave_read(reach.cutoff, lane)},
        {wave_read(box.left, lane), wave_read(box.top, lane), wave_read(box.right, lane), wave_read(box.bottom, lane)},
        wave_read(first_tile, lane),
        wave_read(key, lane)};
  }

  // `margin` is how far a pixel's sample may lie from its centre.
  DEVICE void visit(int column, int row, int columns, float margin, Ranges ranges, i64* keys) const {
    const float left = column * TILE + 0.5f - reach.bell.x, top = row * TILE + 0.5f - reach.bell.y;
    if (!reach.touches(left - margin, top - margin, left + (TILE - 1) + margin, top + (TILE - 1) + margin)) return;
    u64* end = ranges.cursor(first_tile + row * columns + column);
    if (keys)
      keys[atomicAdd(end, 1ull)] = key;
    else
      atomicAdd(end, 1ull);
  }
};

// Orders like the float, as a signed integer.
DEVICE i64 depth_key(float depth, int index) {
  const int bits = __float_as_int(depth + 0.f);
  return (i64)((u64)(u32)(bits < 0 ? bits ^ 0x7fffffff : bits) << 32 | (u32)index);
}

// Writes what `tile_of_turn` reads. The long lists take turns from the front, and the others from the back.
DEVICE void give_turns(Ranges lists) {
  u64* given = lists.cursor(0) + 2;  // two more unused words
  for (i64 tile = thread_index(); tile - lane_index() < lists.owners; tile += thread_count()) {
    const bool exists = tile < lists.owners;
    const bool is_long = exists && 3 * (lists.words[2 * tile + 1] - lists.words[2 * tile]) > lists.totals()[1];
    const LaneMask longs = wave_ballot(is_long), shorts = wave_ballot(exists && !is_long),
                   alike = is_long ? longs : shorts;
    const int leader = exists ? first_lane(alike) : 0;
    const u64 earlier = exists && lane_index() == leader ? atomicAdd(given + is_long, (u64)count_lanes(alike)) : 0;
    const i64 rank = wave_read(earlier, leader) + count_lanes(alike & lanes_below());
    const i64 turn = is_long ? rank : lists.owners - 1 - rank;
    if (exists) lists.cursor(turn)[1] = tile - turn;
  }
}

// Counts if `keys` is null, and fills nothing if they have too little `capacity`. A splat with a colour that is not
// finite is left out. `jitter` may be null.
KERNEL tiles_visit(const int2* __restrict__ radii, const float2* __restrict__ means2d, const float* __restrict__ depths,
                   const float4* __restrict__ shapes, const float* __restrict__ colors,
                   const float* __restrict__ jitter, u64* ranges, i64* __restrict__ keys, int splats, int per_image,
                   int channels, int columns, int rows, bool inria, int tiles, int spread, i64 capacity) {
  constexpr int FEW_TILES = 12;
  const Ranges lists = {ranges, tiles, spread};
  if (keys && spread) give_turns(lists);
  if (keys && *lists.totals() > capacity) return;
  const i64 index = thread_index();
  const float margin = jitter ? *jitter : 0.f;
  Visitor own = {};
  if (index < splats && radii[index].x > 0 && radii[index].y > 0) {
    const float2 mean = means2d[index];
    const float4 shape = shapes[index];
    bool usable = is_finite(shape) && is_finite(mean.x) && is_finite(mean.y) && is_finite(depths[index]) &&
                  shape.w >= LEAST_ALPHA;
    for (int channel = 0; channel < channels; channel++) usable &= is_finite(colors[index * channels + channel]);
    if (usable)
      own = {Reach::of(mean, shape), TileBox::around(mean, radii[index], columns, rows, inria),
             (int)index / per_image * columns * rows, depth_key(depths[index], index)};
  }

  const int count = own.box.count();
  for (int i = 0, column = own.box.left, row = own.box.top; i < count && count <= FEW_TILES; i++) {
    own.visit(column, row, columns, margin, lists, keys);
    if (++column == own.box.right) column = own.box.left, row++;
  }
  // The whole wave shares the tiles of a large splat.
  for (LaneMask large = wave_ballot(count > FEW_TILES); large; large &= large - 1) {
    const Visitor shared = own.from_lane(first_lane(large));
    const u32 width = shared.box.right - shared.box.left, covered = shared.box.count();
    for (u32 i = lane_index(); i < covered; i += WAVE)
      shared.visit(shared.box.left + i % width, shared.box.top + i / width, columns, margin, lists, keys);
  }
}

// A block sorts one tile, unless it has more than `most` splats. The keys that no tile uses are cleared.
KERNEL tiles_sort(i64* ranges, i64* keys, int tiles, int spread, i64 most, i64 capacity) {
  if (block_index() >= tiles) return;
  const i64 total = *Ranges{(u64*)ranges, tiles, spread}.totals();
  for (i64 spare = (total > capacity ? 0 : total) + thread_index(); spare < capacity; spare += (i64)tiles * BLOCK)
    keys[spare] = 0;
  if (total > capacity) {
    if (threadIdx.x == 0) ranges[2 * block_index()] = ranges[2 * block_index() + 1] = NO_ROOM;
    return;
  }
  const i64 tile = tile_of_turn(ranges, block_index(), tiles, spread), start = ranges[2 * tile],
            count = ranges[2 * tile + 1] - start;
  if (count > 1 && count <= most) block_sort(keys + start, count);
}

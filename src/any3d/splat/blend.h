// What the two passes of blending share. A splat has CHANNELS colours, and its depth as one more if DEPTH is set.
//
// A block draws 16 x 16 pixels, and stages the tile's splats in shared memory a batch at a time. The pixels are cut
// into patches, each drawn by one wave, which visits only the splats that touch it. A block of one thread has all the
// patches, and a loop over a patch's pixels that can be vectorised.

#include "reach.h"
#include "turns.h"

constexpr int FEATURES = CHANNELS + DEPTH;
constexpr float MOST_ALPHA = INRIA ? 0.99f : 0.999f;
constexpr float LEAST_TRANSMITTANCE = 1e-4f;

constexpr int PATCH_PIXELS = WAVE == 1 ? 32 : TILE * TILE / WAVES_PER_BLOCK;
constexpr int PATCH_WIDTH = PATCH_PIXELS > 64 ? 16 : 8, PATCH_HEIGHT = PATCH_PIXELS / PATCH_WIDTH;
constexpr int PATCHES = TILE * TILE / PATCH_PIXELS / WAVES_PER_BLOCK;  // of one wave
constexpr int PIXELS = PATCH_PIXELS / WAVE;                            // of one lane in one patch

// A patch's number among all those of the block, and where that one lies in it.
DEVICE int patch_in_block(int patch) { return wave_in_block() * PATCHES + patch; }
DEVICE int patch_left(int number) { return number % (TILE / PATCH_WIDTH) * PATCH_WIDTH; }
DEVICE int patch_top(int number) { return number / (TILE / PATCH_WIDTH) * PATCH_HEIGHT; }

// The pixels of one block. A tile of the list is `tile_size` wide, and takes several blocks if that is more than TILE.
struct Region {
  i64 tile, image;
  int left, top, right, bottom, width, height;

  DEVICE Region(int width, int height, int tile_size, int columns, int rows, const i64* ranges, int images, int spread)
      : width(width), height(height) {
    const int side = (tile_size + TILE - 1) / TILE, part = block_index() % (side * side);
    tile = tile_of_turn(ranges, block_index() / (side * side), (i64)images * columns * rows, spread);
    image = tile / (columns * rows);
    const int within = tile - image * columns * rows, x = within % columns * tile_size,
              y = within / columns * tile_size;
    left = x + part % side * TILE, top = y + part / side * TILE;
    right = min(x + tile_size, width), bottom = min(y + tile_size, height);
  }

  // The depth has none.
  DEVICE float background(const float* backgrounds, int feature) const {
    return backgrounds && feature < CHANNELS ? backgrounds[image * CHANNELS + feature] : 0.f;
  }

  // A bit for each patch of the block. `margin` is how far a pixel's sample may lie from its centre.
  DEVICE u32 patches_in(const Reach& reach, float margin) const {
    const float x = left + 0.5f - reach.bell.x, y = top + 0.5f - reach.bell.y;
    u32 bits = 0;
    UNROLL
    for (int i = 0; i < PATCHES * WAVES_PER_BLOCK; i++)
      bits |=
          reach.touches(x - margin + patch_left(i), y - margin + patch_top(i),
                        x + margin + (patch_left(i) + PATCH_WIDTH - 1), y + margin + (patch_top(i) + PATCH_HEIGHT - 1))
          << i;
    return bits;
  }
};

// One of a lane's pixels.
struct Sample {
  bool inside;
  i64 pixel, first_value, channel_step;  // the last two index an image of FEATURES channels
  float x, y;

  // `offsets`, unless null, moves each pixel's sample. Inria's images have their channels first.
  DEVICE Sample(const Region& region, int patch, int number, const float2* offsets) {
    const int place = number * WAVE + lane_index();
    const int column = region.left + patch_left(patch_in_block(patch)) + place % PATCH_WIDTH,
              row = region.top + patch_top(patch_in_block(patch)) + place / PATCH_WIDTH;
    const i64 area = (i64)region.width * region.height, within = (i64)row * region.width + column;
    inside = column < region.right && row < region.bottom;
    pixel = region.image * area + within;
    first_value = INRIA ? region.image * area * FEATURES + within : pixel * FEATURES, channel_step = INRIA ? area : 1;
    x = column + 0.5f, y = row + 0.5f;
    if (offsets && inside) x += offsets[pixel].x, y += offsets[pixel].y;
  }
};

struct alignas(16) Staged {
  Bell bell;
  float opacity;
  int place;
  float features[FEATURES];
  int index;

  // How much of a pixel the splat would cover, before the cap: 0 where it is skipped.
  DEVICE float alpha_at(float dx, float dy, bool wanted = true) const {
    const float falloff = bell.falloff(dx, dy), alpha = opacity * fast_exp2(-falloff);
    return wanted & (falloff >= 0.f) & (alpha >= LEAST_ALPHA) ? alpha : 0.f;
  }
};

struct Splats {
  const float2* means2d;
  const float4* shapes;
  const float *colors, *depths;
  int count;

  DEVICE Reach stage(int index, Staged& staged) const {
    const float4 shape = shapes[index];
    const Reach reach = Reach::of(means2d[index], shape);
    staged.bell = reach.bell, staged.opacity = shape.w, staged.index = index;
    UNROLL
    for (int c = 0; c < CHANNELS; c++) staged.features[c] = colors[(i64)index * CHANNELS + c];
    if (DEPTH) staged.features[FEATURES - 1] = depths[index];
    return reach;
  }
};

// One tile's part of the keys. It is held within their `entries`, whatever `ranges` says.
struct TileList {
  i64 start;
  int length;

  DEVICE TileList(const i64* ranges, i64 tile, i64 entries) {
    constexpr i64 LONGEST = 0x7fff0000;  // leaves room to step past the end by a block
    start = min(max(ranges[2 * tile], (i64)0), entries);
    length = min(min(max(ranges[2 * tile + 1], start), entries) - start, LONGEST);
  }
};

// Building a mip pyramid, and folding its gradient back into the texture.
//
// A texel is the mean of the area that it covers one level down: 2 texels along an even extent, and parts of 3 along an
// odd one. A launch spans several levels as long as only its first step is odd, because then the texels nest.
#pragma any3d generic
#pragma any3d variant "CHANNELS=3 NARROW=1"
#pragma any3d variant "CHANNELS=1 NARROW=1"
#pragma any3d variant "CHANNELS=4 NARROW=1"
#pragma any3d variant "CHANNELS=3 NARROW=0"

#include "channels.h"
#include "mesh.h"
#include "pyramid.h"

constexpr int TILE = 16;  // mip.py knows this

// The share in texel `coarse` of the next level that texel 2 * coarse + tap has, of `size` along this axis.
DEVICE float share(int coarse, int tap, int size) {
  const int half = size / 2;
  if (size == 1) return tap == 0 ? 1.f : 0.f;
  if (size % 2 == 0) return tap < 2 ? 0.5f : 0.f;
  return (float)(tap == 0 ? half - coarse : tap == 1 ? half : tap == 2 ? coarse + 1 : 0) / (float)size;
}

// Where both extents are even, the loads are in flight at once.
DEVICE Group mean_below(const float* texels, Level fine, Offset layer, int x, int y, int group) {
  const auto tap = [&](int right, int up) {
    return load_group(texels, fine.texel(layer, 2 * x + right, 2 * y + up), group);
  };
  if (!((fine.width | fine.height) & 1))
    return tap(0, 0) * 0.25f + tap(1, 0) * 0.25f + tap(0, 1) * 0.25f + tap(1, 1) * 0.25f;
  const int last_x = fine.width == 1 ? 0 : 1 + fine.width % 2, last_y = fine.height == 1 ? 0 : 1 + fine.height % 2;
  Group sum = {};
  NO_UNROLL
  for (int up = 0; up <= last_y; up++) {
    // A tap without a share reads its neighbour again, which needs no branch.
    UNROLL
    for (int right = 0; right < 3; right++)
      sum = sum + tap(min(right, last_x), up) * (share(x, right, fine.width) * share(y, up, fine.height));
  }
  return sum;
}

// The block builds one tile of the level after level `source`, and what lies above that in `steps` levels in all.
DEVICE void build_tile(const float* tex, float* mips, Pyramid pyramid, Offset layer, int column, int row, int source,
                       int steps) {
  Level fine = pyramid.level(source), coarse = pyramid.after(fine, source);
  for (int step = 0; step < steps; step++) {
    const int side = TILE >> step;
    for (int i = threadIdx.x; i < side * side; i += BLOCK) {
      const int x = column * side + (i & (side - 1)), y = row * side + (i << step) / TILE;
      if (x >= coarse.width || y >= coarse.height) continue;
      for (int group = 0; group < GROUPS; group++)
        store_group(mips, coarse.texel(layer, x, y), group,
                    mean_below(source + step ? mips : tex, fine, layer, x, y, group));
    }
    __syncthreads();
    fine = coarse, coarse = pyramid.after(coarse, source + step + 1);
  }
}

// Counts the block as done. The one that is last then sees what all the others wrote.
DEVICE bool is_last_of(int blocks, int* done) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(done, 1) == blocks - 1;
  __syncthreads();
  if (is_last) __threadfence();
  return is_last;
}

// Builds the `steps` levels after level `source`. A layer's last block then builds `top_steps` more, which fit in one
// tile. For that, `done` has a zero for each layer.
KERNEL mip_forward(const float* tex, float* mips, int* done, int width, int height, i64 layers, int source, int steps,
                   int top_steps) {
  const Pyramid pyramid = {width, height, (Offset)layers};
  const Level first = pyramid.level(source + 1);
  const int columns = (first.width + TILE - 1) / TILE, rows = (first.height + TILE - 1) / TILE;
  const Pixel tile = locate_pixel(block_index(), columns, rows);
  if (tile.image >= layers) return;
  build_tile(tex, mips, pyramid, tile.image, tile.x, tile.y, source, steps);
  if (top_steps && is_last_of(columns * rows, done + tile.image))
    build_tile(tex, mips, pyramid, tile.image, 0, 0, source + steps, top_steps);
}

// The gradient of texel (x, y) of level `number`, with what it inherits from the `steps` - 1 levels above.
DEVICE Group inherited(const float* grad_mips, Pyramid pyramid, Level level, int number, int steps, Offset layer, int x,
                       int y, int group) {
  Group sum = {};
  float weight = 1.f;
  for (int step = 0; step < steps; step++, x /= 2, y /= 2) {
    sum = sum + load_group(grad_mips, level.texel(layer, x, y), group) * weight;
    weight *= (level.width > 1 ? 0.5f : 1.f) * (level.height > 1 ? 0.5f : 1.f);
    level = pyramid.after(level, number + step);
  }
  return sum;
}

// Adds the gradients of the `steps` levels after level `target` to it. `grad_texels` is the gradient of the texture
// followed by that of its mips. Each thread has 2 x 2 texels, which inherit from the same texels above.
KERNEL mip_backward(float* grad_texels, int width, int height, i64 layers, int target, int steps) {
  const Pyramid pyramid = {width, height, (Offset)layers};
  const Level fine = pyramid.level(target), coarse = pyramid.after(fine, target);
  const int columns = (fine.width + 1) / 2, rows = (fine.height + 1) / 2;
  const auto [layer, x, y] = locate_pixel(thread_index(), columns, rows);
  if (layer >= layers) return;
  float* grad_mips = grad_texels + pyramid.base_texels() * CHANNELS;
  float* grad = target ? grad_mips : grad_texels;

  for (int group = 0; group < GROUPS; group++) {
    Group sums[4] = {};
    // Along an odd extent, the first texel of two also lies under the coarse texel before its own.
    for (int row = max(y - fine.height % 2, 0); row <= min(y, coarse.height - 1); row++) {
      for (int column = max(x - fine.width % 2, 0); column <= min(x, coarse.width - 1); column++) {
        const Group above = inherited(grad_mips, pyramid, coarse, target + 1, steps, layer, column, row, group);
        UNROLL
        for (int i = 0; i < 4; i++)
          sums[i] = sums[i] + above * (share(column, 2 * (x - column) + i % 2, fine.width) *
                                       share(row, 2 * (y - row) + i / 2, fine.height));
      }
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
      if (2 * x + i % 2 >= fine.width || 2 * y + i / 2 >= fine.height) continue;
      const Offset texel = fine.texel(layer, 2 * x + i % 2, 2 * y + i / 2);
      store_group(grad, texel, group, load_group(grad, texel, group) + sums[i]);
    }
  }
}

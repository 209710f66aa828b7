// Building a mip pyramid, and folding its gradient back into the texture.
//
// A texel is the mean of the area that it covers one level down: 2 texels along an even extent, and parts of 3 along an
// odd one. A launch spans several levels as long as only its first step is odd, because then the texels nest.
#pragma any3d generic
#pragma any3d variant CHANNELS=3
#pragma any3d variant CHANNELS=1
#pragma any3d variant CHANNELS=4

#include "channels.h"
#include "pyramid.h"

constexpr int TILE = 32;  // mip.py knows this

// The share of texel `fine`, of `size` along this axis, in texel `coarse` of the next level.
DEVICE float share(int fine, int coarse, int size) {
  const int tap = fine - 2 * coarse, half = size / 2;
  if (size == 1) return 1.f;
  if (size % 2 == 0) return 0.5f;
  return (float)(tap == 0 ? half - coarse : tap == 1 ? half : coarse + 1) / (float)size;
}

DEVICE int taps(int size) { return size == 1 ? 1 : 2 + size % 2; }

DEVICE Group mean_below(const float* texels, Level fine, i64 layer, int x, int y, int group) {
  Group sum = {};
  for (int row = 2 * y; row < 2 * y + taps(fine.height); row++)
    for (int column = 2 * x; column < 2 * x + taps(fine.width); column++)
      sum = sum + load_group(texels, fine.texel(layer, column, row), group) *
                      (share(column, x, fine.width) * share(row, y, fine.height));
  return sum;
}

// Builds the `steps` levels after level `source`. A block makes one tile of the first, and all that lies above it.
KERNEL mip_forward(const float* tex, float* mips, int width, int height, i64 layers, int source, int steps) {
  const Pyramid pyramid = {width, height, layers};
  Level fine = pyramid.level(source), coarse = pyramid.after(fine, source);
  const int columns = (coarse.width + TILE - 1) / TILE, rows = (coarse.height + TILE - 1) / TILE;
  const i64 layer = block_index() / columns / rows;
  const int column = block_index() % columns, row = block_index() / columns % rows;
  if (layer >= layers) return;

  for (int step = 0; step < steps; step++) {
    const int side = TILE >> step;
    for (int i = threadIdx.x; i < side * side; i += BLOCK) {
      const int x = column * side + i % side, y = row * side + i / side;
      if (x >= coarse.width || y >= coarse.height) continue;
      for (int group = 0; group < GROUPS; group++)
        store_group(mips, coarse.texel(layer, x, y), group, mean_below(source + step ? mips : tex, fine, layer, x, y, group));
    }
    __syncthreads();
    fine = coarse, coarse = pyramid.after(coarse, source + step + 1);
  }
}

// The gradient of texel (x, y) of level `number`, with what it inherits from the `steps` - 1 levels above.
DEVICE Group inherited(const float* grad_mips, Pyramid pyramid, Level level, int number, int steps, i64 layer, int x, int y,
                       int group) {
  Group sum = {};
  float weight = 1.f;
  for (int step = 0; step < steps; step++, x /= 2, y /= 2) {
    sum = sum + load_group(grad_mips, level.texel(layer, x, y), group) * weight;
    weight *= (level.width > 1 ? 0.5f : 1.f) * (level.height > 1 ? 0.5f : 1.f);
    level = pyramid.after(level, number + step);
  }
  return sum;
}

// Adds the gradients of the `steps` levels after level `target` to it. One thread per texel of that level.
KERNEL mip_backward(float* grad_tex, float* grad_mips, int width, int height, i64 layers, int target, int steps) {
  const Pyramid pyramid = {width, height, layers};
  const Level fine = pyramid.level(target), coarse = pyramid.after(fine, target);
  const i64 index = thread_index(), layer = index / fine.width / fine.height;
  if (layer >= layers) return;
  const int x = index % fine.width, y = index / fine.width % fine.height;
  // Along an odd extent, every second texel is shared with the coarse texel before its own.
  const int left = max(x - fine.width % 2, 0) / 2, right = min(x / 2, coarse.width - 1);
  const int bottom = max(y - fine.height % 2, 0) / 2, top = min(y / 2, coarse.height - 1);

  float* grad = target ? grad_mips : grad_tex;
  for (int group = 0; group < GROUPS; group++) {
    Group sum = load_group(grad, fine.start + index, group);
    for (int row = bottom; row <= top; row++)
      for (int column = left; column <= right; column++)
        sum = sum + inherited(grad_mips, pyramid, coarse, target + 1, steps, layer, column, row, group) *
                        (share(x, column, fine.width) * share(y, row, fine.height));
    store_group(grad, fine.start + index, group, sum);
  }
}

// The layout of a mip pyramid. Level 0 is a tensor of its own; the others follow each other in one buffer, each as
// [layers, height, width] texels. A layer is one texture of a batch, or one face of a cube map.

#include "offset.h"

struct Level {
  int width, height;
  Offset start;  // in texels from the start of its buffer

  DEVICE Offset area() const { return (Offset)width * height; }
  DEVICE Offset texel(Offset layer, int x, int y) const { return start + (layer * height + y) * width + x; }
};

struct Pyramid {
  int width, height;
  Offset layers;

  DEVICE Offset base_texels() const { return layers * height * width; }

  DEVICE Level level(int number) const {
    Offset earlier = 0;
    NO_UNROLL
    for (int i = 1; i < number; i++) earlier += Level{max(width >> i, 1), max(height >> i, 1)}.area();
    return {max(width >> number, 1), max(height >> number, 1), layers * earlier};
  }

  // The level that follows `at`, which is level `number`.
  DEVICE Level after(Level at, int number) const {
    return {max(at.width >> 1, 1), max(at.height >> 1, 1), number ? at.start + layers * at.area() : 0};
  }
};

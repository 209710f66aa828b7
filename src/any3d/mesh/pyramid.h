// The layout of a mip pyramid. Level 0 is a tensor of its own; the others follow each other in one buffer, each as
// [layers, height, width] texels. A layer is one texture of a batch, or one face of a cube map.

struct Level {
  int width, height;
  i64 start;  // in texels from the start of its buffer

  DEVICE i64 texel(i64 layer, int x, int y) const { return start + (layer * height + y) * width + x; }
};

struct Pyramid {
  int width, height;
  i64 layers;

  DEVICE i64 base_texels() const { return layers * height * width; }

  DEVICE Level level(int number) const {
    Level at = {width, height, 0};
    for (int i = 0; i < number; i++) at = after(at, i);
    return at;
  }

  // The level that follows `at`, which is level `number`.
  DEVICE Level after(Level at, int number) const {
    return {max(at.width / 2, 1), max(at.height / 2, 1), number ? at.start + layers * at.height * at.width : 0};
  }
};

// The pairs of neighbouring pixels that a silhouette passes between, and their weights.
//
// A block owns a tile. It lists the pairs of neighbouring pixels that need a look, so that all its threads share that
// slow work, and leaves a weight for each pair in shared memory. Each pixel then gathers from its four pairs in a fixed
// order, with no atomics, so the image repeats bit for bit. A pair on a tile's border is worked out by both blocks.
//
// An `image` gives each pixel's `id`, which is only compared, and what it has `shown`.

#include "floats.h"
#include "silhouette.h"

constexpr int TILE_WIDTH = 32, TILE_HEIGHT = 8;  // antialias.py knows these
// A pair is named by its lower or left pixel, which may lie just outside the tile: pair = 2 * cell + vertical.
constexpr int ROW = TILE_WIDTH + 1, CELLS = ROW * (TILE_HEIGHT + 1);

struct Tile {
  i64 image;
  int left, bottom, width, height;  // the last two are the image's

  DEVICE Tile(int width, int height) : width(width), height(height) {
    const Pixel tile =
        locate_pixel(block_index(), (width + TILE_WIDTH - 1) / TILE_WIDTH, (height + TILE_HEIGHT - 1) / TILE_HEIGHT);
    image = tile.image, left = tile.x * TILE_WIDTH, bottom = tile.y * TILE_HEIGHT;
  }

  DEVICE int x(int cell) const { return left + cell % ROW - 1; }
  DEVICE int y(int cell) const { return bottom + cell / ROW - 1; }
  DEVICE i64 index(int cell) const { return (image * height + y(cell)) * width + x(cell); }
  DEVICE bool in_image(int cell) const { return (u32)x(cell) < (u32)width && (u32)y(cell) < (u32)height; }
  DEVICE bool owns(int cell) const { return x(cell) >= left && y(cell) >= bottom; }
  static DEVICE int cell_of(int pixel) { return (pixel / TILE_WIDTH + 1) * ROW + pixel % TILE_WIDTH + 1; }

  // Whether both pixels exist, and at least one is the tile's.
  DEVICE bool has_pair(int cell, bool vertical) const {
    return in_image(cell) &&
           (vertical ? x(cell) >= left && y(cell) + 1 < height : y(cell) >= bottom && x(cell) + 1 < width);
  }
};

// A positive weight is the share of the first pixel's colour that comes from the second, and a negative one the
// reverse.
struct Pairs {
  float weights[2 * CELLS];
  u16 listed[2 * CELLS];
  int count;

  // Lists each pair for which `wanted(cell)` sets bit 0 (horizontal) or bit 1 (vertical). The whole block calls this.
  template <class Wanted> DEVICE void list(Wanted wanted) {
    constexpr int ROUNDS = (CELLS + BLOCK - 1) / BLOCK;
    if (threadIdx.x == 0) count = 0;
    u8 bits[ROUNDS];
    UNROLL
    for (int i = 0; i < ROUNDS; i++) bits[i] = i * BLOCK + threadIdx.x < CELLS ? wanted(i * BLOCK + threadIdx.x) : 0;
    __syncthreads();
    UNROLL
    for (int i = 0; i < ROUNDS; i++) {
      const int cell = i * BLOCK + threadIdx.x;
      if (cell < CELLS) weights[2 * cell] = weights[2 * cell + 1] = 0.f;
      if (!bits[i]) continue;
      int slot = atomicAdd(&count, __popc(bits[i]));
      if (bits[i] & 1) listed[slot++] = 2 * cell;
      if (bits[i] & 2) listed[slot] = 2 * cell + 1;
    }
    __syncthreads();
  }

  // Towards the left, right, lower and upper neighbour: positive where the pixel takes, negative where it gives.
  DEVICE float towards(int cell, int side) const {
    return side & 1 ? weights[2 * cell + side / 2] : -weights[2 * (cell - (side & 2 ? ROW : 1)) + side / 2];
  }
  DEVICE Floats<4> around(int cell) const {
    return {{towards(cell, 0), towards(cell, 1), towards(cell, 2), towards(cell, 3)}};
  }
};

DEVICE int neighbour_step(int side, int width) { return (side & 1 ? 1 : -1) * (side & 2 ? width : 1); }

struct Shown {
  int triangle;
  float depth;
};

DEVICE void add_to_vertex(FloatSum* grad_pos, i64 vertex, Vec3 xyw) {
  atomicAdd(grad_pos + vertex * 4 + 0, xyw.x);
  atomicAdd(grad_pos + vertex * 4 + 1, xyw.y);
  atomicAdd(grad_pos + vertex * 4 + 3, xyw.z);
}

// Where the nearer triangle of a pair ends.
struct Crossing {
  i64 first, second;  // the pixels
  bool from_first;    // which of them shows that triangle
  int triangle;
  Frame frame;
  Exit exit;

  template <class Image> DEVICE bool find(const Tile& tile, int pair, Image image, Mesh mesh, const float4* pos) {
    const int cell = pair / 2;
    const bool vertical = pair % 2;
    first = tile.index(cell), second = first + (vertical ? tile.width : 1);
    const Shown a = image.shown(first), b = image.shown(second);
    from_first = b.triangle < 0 || (a.triangle >= 0 && a.depth < b.depth);
    triangle = from_first ? a.triangle : b.triangle;
    frame = Frame::at(tile.x(cell) + (!from_first && !vertical), tile.y(cell) + (!from_first && vertical), vertical,
                      from_first ? 1.f : -1.f, tile.width, tile.height);
    Corners corners;
    return mesh.find(triangle, corners) && exit.find(corners, pos, frame);
  }

  // An edge exactly between the pixels changes no colour, but has a gradient. Its weight is -0, and no edge is +0.
  DEVICE float weight() const {
    return exit.distance == 0.5f ? -0.f : (0.5f - clamp(exit.distance, 0.f, 1.f)) * (from_first ? 1.f : -1.f);
  }

  // Whether the weight follows the edge, and the pixel that takes a share of the other's colour.
  DEVICE bool moves() const { return exit.distance > 0.f && exit.distance < 1.f; }
  DEVICE i64 taker() const { return (exit.distance < 0.5f) == from_first ? first : second; }

  // `grad_weight` is the taker's gradient times the second colour less the first.
  DEVICE void add_gradient(float grad_weight, FloatSum* grad_pos) const {
    if (grad_weight == 0.f) return;
    Vec3 grad_from, grad_to;
    exit.backward(from_first ? -grad_weight : grad_weight, grad_from, grad_to);
    add_to_vertex(grad_pos, exit.edge.a, frame.enter_backward(grad_from));
    add_to_vertex(grad_pos, exit.edge.b, frame.enter_backward(grad_to));
  }
};

// The whole block calls this.
template <class Image> DEVICE void weigh_pairs(Pairs& pairs, const Tile& tile, Image image, Mesh mesh,
                                               const float4* pos, const u32* table, u32 buckets) {
  pairs.list([&](int cell) {
    const i64 index = tile.in_image(cell) ? tile.index(cell) : 0;
    const u32 here = image.id(index), right = image.id(index + tile.has_pair(cell, false));
    const u32 above = image.id(index + (tile.has_pair(cell, true) ? tile.width : 0));
    return (here != right) | (here != above) << 1;
  });
  NO_UNROLL
  for (int i = threadIdx.x; i < pairs.count; i += BLOCK) {
    Crossing c;
    if (c.find(tile, pairs.listed[i], image, mesh, pos) &&
        is_silhouette(c.exit, c.triangle, mesh, pos, c.frame, table, buckets))
      pairs.weights[pairs.listed[i]] = c.weight();
  }
  __syncthreads();
}

// What the backward pass keeps of a pixel: whether it blends with the next to the right, and with the next above.
DEVICE u8 blend_bits(Floats<4> around) {
  return (__float_as_uint(around.value[1]) != 0) | (__float_as_uint(around.value[3]) != 0) << 1;
}

DEVICE int marked_pairs(const Tile& tile, int cell, const u8* blends) {
  const int possible = tile.has_pair(cell, false) | tile.has_pair(cell, true) << 1;
  return blends[possible ? tile.index(cell) : 0] & possible;
}

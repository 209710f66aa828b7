// The pairs of neighbouring pixels that a silhouette passes between, and their weights.
//
// A block owns a tile. It lists the pairs of neighbouring pixels that need a look, so that all its threads share that
// slow work, and leaves a weight for each pair in shared memory. Each pixel then gathers from its four pairs in a fixed
// order, with no atomics, so the image repeats bit for bit. A pair on a tile's border is worked out by both blocks.
//
// An `image` gives each pixel's `id`, which is only compared, and what it has `shown`.

#include "floats.h"
#include "silhouette.h"

constexpr int TILE_WIDTH = 32, TILE_HEIGHT = 16;  // antialias.py knows these
// A pair is named by its lower or left pixel, which may lie just outside the tile: pair = 2 * cell + vertical.
constexpr int ROW = TILE_WIDTH + 1, CELLS = ROW * (TILE_HEIGHT + 1);
constexpr int HORIZONTAL = 1, VERTICAL = 2;  // as bits
constexpr int STRIP = 4;                     // a thread has so many pixels, one above the other

// The block shares out N items. A fixed number of rounds leaves no loop in the code.
template <int N, class Work> DEVICE void for_each_share(Work work) {
  for (u32 first = 0; first < N; first += BLOCK)
    if (N % BLOCK == 0 || first + threadIdx.x < N) work(first + threadIdx.x);
}

// Its x and y count from its own corner.
struct Tile {
  Offset image, origin;
  int left, bottom, width, height;  // the last two are the image's

  DEVICE Tile(int width, int height) : width(width), height(height) {
    const Pixel tile =
        locate_pixel(block_index(), (width + TILE_WIDTH - 1) / TILE_WIDTH, (height + TILE_HEIGHT - 1) / TILE_HEIGHT);
    image = tile.image, left = tile.x * TILE_WIDTH, bottom = tile.y * TILE_HEIGHT;
    origin = (image * height + bottom) * width + left;
  }

  static DEVICE int cell_at(int x, int y) { return (y + 1) * ROW + x + 1; }
  static DEVICE int x_of(u32 cell) { return (int)(cell % ROW) - 1; }
  static DEVICE int y_of(u32 cell) { return (int)(cell / ROW) - 1; }
  static DEVICE bool owns(int cell) { return x_of(cell) >= 0 && y_of(cell) >= 0; }
  DEVICE Offset index(int x, int y) const { return origin + y * width + x; }
  DEVICE bool in_image(int x, int y) const {
    return ((u32)(left + x) < (u32)width) & ((u32)(bottom + y) < (u32)height);
  }

  // The pairs that a pixel has with the next to its right and above it.
  DEVICE int pairs_of(int x, int y) const {
    return in_image(x, y) ? (left + x + 1 < width ? HORIZONTAL : 0) | (bottom + y + 1 < height ? VERTICAL : 0) : 0;
  }

  // Calls work(x, y) with the lowest pixel of each of this thread's strips.
  template <class Work> static DEVICE void for_each_strip(Work work) {
    for_each_share<TILE_WIDTH * TILE_HEIGHT / STRIP>([&](u32 i) { work(i % TILE_WIDTH, i / TILE_WIDTH * STRIP); });
  }

  // Calls work(index, cell) for each of this thread's pixels that is in the image.
  template <class Work> DEVICE void for_each_pixel(Work work) const {
    for_each_strip([&](int x, int lowest) {
      UNROLL
      for (int i = 0; i < STRIP; i++)
        if (in_image(x, lowest + i)) work(index(x, lowest + i), cell_at(x, lowest + i));
    });
  }
};

// Some of a tile's pairs, in no order.
struct Listed {
  u16 pairs[2 * CELLS];
  int count;

  // Lists those of the tile's own pixels for which `wanted(x, y)` sets a bit, and WITH_RIM those that lead into the
  // tile too. The whole block calls this, and none may still be reading the old list.
  template <bool WITH_RIM, class Wanted> DEVICE void fill(Wanted wanted) {
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    Tile::for_each_strip([&](int x, int lowest) {
      u32 bits = 0;
      UNROLL
      for (int i = 0; i < STRIP; i++) bits |= wanted(x, lowest + i) << 2 * i;
      append(Tile::cell_at(x, lowest), bits);
    });
    if (WITH_RIM)
      for_each_share<TILE_WIDTH + TILE_HEIGHT>([&](int i) {
        const int x = i < TILE_WIDTH ? i : -1, y = i < TILE_WIDTH ? -1 : i - TILE_WIDTH;
        append(Tile::cell_at(x, y), wanted(x, y) & (i < TILE_WIDTH ? VERTICAL : HORIZONTAL));
      });
    __syncthreads();
  }

  // `bits` has two for each cell of a strip.
  DEVICE void append(int lowest, u32 bits) {
    if (!bits) return;
    NO_UNROLL
    for (int slot = atomicAdd(&count, __popc(bits)); bits; bits &= bits - 1) {
      const u32 bit = __ffs(bits) - 1;
      pairs[slot++] = 2 * (lowest + bit / 2 * ROW) + bit % 2;
    }
  }
};

// A positive weight is the share of the first pixel's colour that comes from the second, and a negative one the
// reverse.
struct Weights {
  Floats<2> of_cell[CELLS];
  int has_any;  // most tiles have no silhouette

  // A barrier must follow.
  DEVICE void clear() {
    for_each_share<CELLS>([&](int cell) { of_cell[cell] = {}; });
    if (threadIdx.x == 0) has_any = false;
  }

  DEVICE void set(int pair, float weight) { ((float*)of_cell)[pair] = weight, atomicOr(&has_any, 1); }

  // Towards the left, right, lower and upper neighbour: positive where the pixel takes, negative where it gives.
  DEVICE float towards(int cell, int side) const {
    return side & 1 ? of_cell[cell].value[side / 2] : -of_cell[cell - (side & 2 ? ROW : 1)].value[side / 2];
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

DEVICE void add_to_vertex(FloatSum* grad_pos, Offset vertex, Vec3 xyw) {
  atomicAdd(grad_pos + vertex * 4 + 0, xyw.x);
  atomicAdd(grad_pos + vertex * 4 + 1, xyw.y);
  atomicAdd(grad_pos + vertex * 4 + 3, xyw.z);
}

// Where the nearer triangle of a pair ends.
struct Crossing {
  Offset first, second;  // the pixels
  bool from_first;       // which of them shows that triangle
  int triangle, beside;
  Frame frame;
  Exit exit;

  template <class Image> DEVICE bool find(const Tile& tile, int pair, Image image, Mesh mesh, const float4* pos) {
    const int x = Tile::x_of(pair >> 1), y = Tile::y_of(pair >> 1);
    const bool vertical = pair & 1;
    first = tile.index(x, y), second = first + (vertical ? tile.width : 1);
    const Shown a = image.shown(first), b = image.shown(second);
    from_first = b.triangle < 0 || (a.triangle >= 0 && a.depth < b.depth);
    triangle = from_first ? a.triangle : b.triangle, beside = from_first ? b.triangle : a.triangle;
    frame = Frame::at(tile.left + x + (!from_first && !vertical), tile.bottom + y + (!from_first && vertical), vertical,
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
  DEVICE Offset taker() const { return (exit.distance < 0.5f) == from_first ? first : second; }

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
template <class Image> DEVICE void weigh_pairs(Weights& weights, Listed& listed, const Tile& tile, Image image,
                                               Mesh mesh, const float4* pos, const u32* table, u32 buckets) {
  weights.clear();
  listed.fill<true>([&](int x, int y) {
    const int pairs = tile.pairs_of(x, y);
    const Offset index = pairs ? tile.index(x, y) : tile.origin;
    const u32 here = image.id(index), right = image.id(index + (pairs & HORIZONTAL));
    const u32 above = image.id(index + (pairs & VERTICAL ? tile.width : 0));
    return (here != right ? HORIZONTAL : 0) | (here != above ? VERTICAL : 0);
  });
  NO_UNROLL
  for (int i = threadIdx.x; i < listed.count; i += BLOCK) {
    Crossing c;
    if (c.find(tile, listed.pairs[i], image, mesh, pos) &&
        is_silhouette(c.exit, c.triangle, c.beside, mesh, pos, c.frame, table, buckets))
      weights.set(listed.pairs[i], c.weight());
  }
  __syncthreads();
}

// What the backward pass keeps of a pixel: whether it blends with the next to the right, and with the next above.
DEVICE u8 blend_bits(Floats<4> around) {
  return (__float_as_uint(around.value[1]) != 0) | (__float_as_uint(around.value[3]) != 0) << 1;
}

DEVICE void clear_blends(const Tile& tile, u8* blends) {
  if (blends) tile.for_each_pixel([&](Offset index, int) { blends[index] = 0; });
}

DEVICE int marked_pairs(const Tile& tile, int x, int y, const u8* blends) {
  const int pairs = tile.pairs_of(x, y);
  return blends[pairs ? tile.index(x, y) : tile.origin] & pairs;
}

// Blending across silhouette edges.
//
// A block owns a tile. It lists the pairs of neighbouring pixels that need a look, so that all its threads share that
// slow work, and leaves a weight for each pair in shared memory. Each pixel then gathers from its four pairs in a fixed
// order, with no atomics, so the image repeats bit for bit. A pair on a tile's border is worked out by both blocks.
#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "CHANNELS=3"
#pragma any3d variant "CHANNELS=1"
#pragma any3d variant "CHANNELS=4"

#include "silhouette.h"
#include "channels.h"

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
  DEVICE Floats<4> around(int cell) const {
    return {{-weights[2 * (cell - 1)], weights[2 * cell], -weights[2 * (cell - ROW) + 1], weights[2 * cell + 1]}};
  }
};

DEVICE int neighbour_step(int side, int width) { return (side & 1 ? 1 : -1) * (side & 2 ? width : 1); }

// Where the nearer triangle of a pair ends.
struct Crossing {
  i64 first, second;  // the pixels
  bool from_first;    // which of them shows that triangle
  int triangle;
  Frame frame;
  Exit exit;

  DEVICE bool find(const Tile& tile, int pair, const float4* rast, Mesh mesh, const float4* pos) {
    const int cell = pair / 2;
    const bool vertical = pair % 2;
    first = tile.index(cell), second = first + (vertical ? tile.width : 1);
    const float4 a = rast[first], b = rast[second];
    const int in_first = decode_triangle(a.w), in_second = decode_triangle(b.w);
    from_first = in_second < 0 || (in_first >= 0 && a.z < b.z);
    triangle = from_first ? in_first : in_second;
    frame = Frame::at(tile.x(cell) + (!from_first && !vertical), tile.y(cell) + (!from_first && vertical), vertical,
                      from_first ? 1.f : -1.f, tile.width, tile.height);
    Corners corners;
    return mesh.find(triangle, corners) && exit.find(corners, pos, frame);
  }

  // An edge exactly between the pixels changes no colour, but has a gradient. Its weight is -0, and no edge is +0.
  DEVICE float weight() const {
    return exit.distance == 0.5f ? -0.f : (0.5f - clamp(exit.distance, 0.f, 1.f)) * (from_first ? 1.f : -1.f);
  }
};

// `blends`, unless null, gets two bits for each pixel: whether it blends with the next pixel to the right, and above.
KERNEL antialias_forward(const float* __restrict__ color, const float4* __restrict__ rast,
                         const float4* __restrict__ pos, const int* __restrict__ tri, const u32* __restrict__ table,
                         float* __restrict__ out, u8* __restrict__ blends, u32 buckets, int triangles, int vertices,
                         int vertices_per_image, int width, int height, i64 images) {
  __shared__ Pairs pairs;
  const Tile tile(width, height);
  if (tile.image >= images) return;
  const Mesh mesh = {tri, triangles, vertices};
  pos += tile.image * vertices_per_image;

  pairs.list([&](int cell) {
    const i64 index = tile.in_image(cell) ? tile.index(cell) : 0;
    const u32* ids = (const u32*)rast + 3;
    const u32 here = ids[4 * index], right = ids[4 * (index + tile.has_pair(cell, false))];
    const u32 above = ids[4 * (index + (tile.has_pair(cell, true) ? width : 0))];
    return (here != right) | (here != above) << 1;
  });
  NO_UNROLL
  for (int i = threadIdx.x; i < pairs.count; i += BLOCK) {
    Crossing c;
    if (c.find(tile, pairs.listed[i], rast, mesh, pos) &&
        is_silhouette(c.exit, c.triangle, mesh, pos, c.frame, table, buckets))
      pairs.weights[pairs.listed[i]] = c.weight();
  }
  __syncthreads();

  UNROLL
  for (int i = 0; i < TILE_WIDTH * TILE_HEIGHT; i += BLOCK) {
    const int cell = Tile::cell_of(i + threadIdx.x);
    if (!tile.in_image(cell)) continue;
    const i64 index = tile.index(cell);
    const Floats<4> weights = pairs.around(cell);
    if (blends)
      blends[index] = (__float_as_uint(weights.value[1]) != 0) | (__float_as_uint(weights.value[3]) != 0) << 1;
    for (int group = 0; group < GROUPS; group++) {
      const Group own = load_group(color, index, group);
      Group sum = own;
      UNROLL
      for (int side = 0; side < 4; side++)
        if (weights.value[side] > 0.f)
          sum = sum + (load_group(color, index + neighbour_step(side, width), group) - own) * weights.value[side];
      store_group(out, index, group, sum);
    }
  }
}

DEVICE void add_to_vertex(FloatSum* grad_pos, i64 vertex, Vec3 xyw) {
  atomicAdd(grad_pos + vertex * 4 + 0, xyw.x);
  atomicAdd(grad_pos + vertex * 4 + 1, xyw.y);
  atomicAdd(grad_pos + vertex * 4 + 3, xyw.z);
}

DEVICE void add_edge_gradient(const Crossing& c, const float* color, const float* grad_out, float boost,
                              FloatSum* grad_pos) {
  if (c.exit.distance <= 0.f || c.exit.distance >= 1.f) return;
  const i64 taker = (c.exit.distance < 0.5f) == c.from_first ? c.first : c.second;
  float grad_weight = 0.f;
  for (int group = 0; group < GROUPS; group++)
    grad_weight +=
        dot(load_group(grad_out, taker, group), load_group(color, c.second, group) - load_group(color, c.first, group));
  if (grad_weight == 0.f) return;
  Vec3 grad_from, grad_to;
  c.exit.backward((c.from_first ? -boost : boost) * grad_weight, grad_from, grad_to);
  add_to_vertex(grad_pos, c.exit.edge.a, c.frame.enter_backward(grad_from));
  add_to_vertex(grad_pos, c.exit.edge.b, c.frame.enter_backward(grad_to));
}

// Either of `grad_color` and `grad_pos` may be null.
KERNEL antialias_backward(const float* __restrict__ color, const float4* __restrict__ rast,
                          const float4* __restrict__ pos, const int* __restrict__ tri, const u8* __restrict__ blends,
                          const float* __restrict__ grad_out, float* __restrict__ grad_color,
                          FloatSum* __restrict__ grad_pos, float boost, int triangles, int vertices,
                          int vertices_per_image, int width, int height, i64 images) {
  __shared__ Pairs pairs;
  const Tile tile(width, height);
  if (tile.image >= images) return;
  const i64 first_vertex = tile.image * vertices_per_image;

  pairs.list([&](int cell) {
    const int possible = tile.has_pair(cell, false) | tile.has_pair(cell, true) << 1;
    return blends[possible ? tile.index(cell) : 0] & possible;
  });
  NO_UNROLL
  for (int i = threadIdx.x; i < pairs.count; i += BLOCK) {
    const int pair = pairs.listed[i];
    Crossing c;
    if (!c.find(tile, pair, rast, {tri, triangles, vertices}, pos + first_vertex)) continue;
    pairs.weights[pair] = c.weight();
    if (grad_pos && tile.owns(pair / 2)) add_edge_gradient(c, color, grad_out, boost, grad_pos + 4 * first_vertex);
  }
  if (!grad_color) return;
  __syncthreads();

  UNROLL
  for (int i = 0; i < TILE_WIDTH * TILE_HEIGHT; i += BLOCK) {
    const int cell = Tile::cell_of(i + threadIdx.x);
    if (!tile.in_image(cell)) continue;
    const i64 index = tile.index(cell);
    const Floats<4> weights = pairs.around(cell);
    float kept = 1.f;
    UNROLL
    for (int side = 0; side < 4; side++) kept -= fmaxf(weights.value[side], 0.f);
    for (int group = 0; group < GROUPS; group++) {
      Group sum = load_group(grad_out, index, group) * kept;
      UNROLL
      for (int side = 0; side < 4; side++)
        if (weights.value[side] < 0.f)
          sum = sum - load_group(grad_out, index + neighbour_step(side, width), group) * weights.value[side];
      store_group(grad_color, index, group, sum);
    }
  }
}

// Blending across silhouette edges. pairs.h describes the scheme.
#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "CHANNELS=3 NARROW=1"
#pragma any3d variant "CHANNELS=1 NARROW=1"
#pragma any3d variant "CHANNELS=4 NARROW=1"
#pragma any3d variant "CHANNELS=3 NARROW=0"

#include "pairs.h"
#include "channels.h"

struct Rast {
  const float4* pixels;

  DEVICE u32 id(Offset index) const { return ((const u32*)pixels)[4 * index + 3]; }
  DEVICE Shown shown(Offset index) const {
    const float4 pixel = pixels[index];
    return {decode_triangle(pixel.w), pixel.z};
  }
};

// All the pixels are read before any is written, so that the reads overlap.
DEVICE void copy_tile(const Tile& tile, const float* from, float* to) {
  Tile::for_each_strip([&](int x, int lowest) {
    for (int group = 0; group < GROUPS; group++) {
      Group values[STRIP];
      UNROLL
      for (int i = 0; i < STRIP; i++)
        values[i] = load_group(from, tile.in_image(x, lowest + i) ? tile.index(x, lowest + i) : tile.origin, group);
      UNROLL
      for (int i = 0; i < STRIP; i++)
        if (tile.in_image(x, lowest + i)) store_group(to, tile.index(x, lowest + i), group, values[i]);
    }
  });
}

// `blends`, unless null, gets each pixel's `blend_bits`.
KERNEL antialias_forward(const float* __restrict__ color, const float4* __restrict__ rast,
                         const float4* __restrict__ pos, const int* __restrict__ tri, const u32* __restrict__ table,
                         float* __restrict__ out, u8* __restrict__ blends, u32 buckets, int triangles, int vertices,
                         int vertices_per_image, int width, int height, i64 images) {
  __shared__ Weights pairs;
  __shared__ Listed listed;
  const Tile tile(width, height);
  if (tile.image >= images) return;
  weigh_pairs(pairs, listed, tile, Rast{rast}, {tri, triangles, vertices}, pos + tile.image * vertices_per_image, table,
              buckets);
  if (!pairs.has_any) return clear_blends(tile, blends), copy_tile(tile, color, out);

  tile.for_each_pixel([&](Offset index, int cell) {
    const Floats<4> weights = pairs.around(cell);
    if (blends) blends[index] = blend_bits(weights);
    for (int group = 0; group < GROUPS; group++) {
      const Group own = load_group(color, index, group);
      Group sum = own;
      UNROLL
      for (int side = 0; side < 4; side++)
        if (weights.value[side] > 0.f)
          sum = sum + (load_group(color, index + neighbour_step(side, width), group) - own) * weights.value[side];
      store_group(out, index, group, sum);
    }
  });
}

DEVICE void add_edge_gradient(const Crossing& c, const float* color, const float* grad_out, float boost,
                              FloatSum* grad_pos) {
  if (!c.moves()) return;
  float grad_weight = 0.f;
  for (int group = 0; group < GROUPS; group++)
    grad_weight += dot(load_group(grad_out, c.taker(), group),
                       load_group(color, c.second, group) - load_group(color, c.first, group));
  c.add_gradient(boost * grad_weight, grad_pos);
}

// Either of `grad_color` and `grad_pos` may be null.
KERNEL antialias_backward(const float* __restrict__ color, const float4* __restrict__ rast,
                          const float4* __restrict__ pos, const int* __restrict__ tri, const u8* __restrict__ blends,
                          const float* __restrict__ grad_out, float* __restrict__ grad_color,
                          FloatSum* __restrict__ grad_pos, float boost, int triangles, int vertices,
                          int vertices_per_image, int width, int height, i64 images) {
  __shared__ Weights pairs;
  __shared__ Listed listed;
  const Tile tile(width, height);
  if (tile.image >= images) return;
  const Offset first_vertex = tile.image * vertices_per_image;

  pairs.clear();
  listed.fill<true>([&](int x, int y) { return marked_pairs(tile, x, y, blends); });
  NO_UNROLL
  for (int i = threadIdx.x; i < listed.count; i += BLOCK) {
    const int pair = listed.pairs[i];
    Crossing c;
    if (!c.find(tile, pair, Rast{rast}, {tri, triangles, vertices}, pos + first_vertex)) continue;
    pairs.set(pair, c.weight());
    if (grad_pos && Tile::owns(pair / 2)) add_edge_gradient(c, color, grad_out, boost, grad_pos + 4 * first_vertex);
  }
  if (!grad_color) return;
  __syncthreads();
  if (!pairs.has_any) return copy_tile(tile, grad_out, grad_color);

  tile.for_each_pixel([&](Offset index, int cell) {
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
  });
}

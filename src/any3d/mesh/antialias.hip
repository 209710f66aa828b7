// Blending across silhouette edges. Each pixel gathers from its four neighbours in a fixed order, with no atomics, so
// the image repeats bit for bit. `blends` keeps one bit per direction, which spares the backward pass the search.
#pragma any3d generic
#pragma any3d variant CHANNELS=3
#pragma any3d variant CHANNELS=1
#pragma any3d variant CHANNELS=4

#include "silhouette.h"
#include "channels.h"

struct View {
  const float4* rast;
  const float4* pos;  // this image's vertices
  Mesh mesh;
  int width, height;

  DEVICE bool contains(Pixel p) const { return (u32)p.x < (u32)width && (u32)p.y < (u32)height; }
  DEVICE i64 step(int direction) const { return sign_of(direction) * (is_vertical(direction) ? width : 1); }
};

// What a pixel takes from its neighbour in one direction.
struct Blend {
  int triangle;
  bool own;  // the edge belongs to the pixel's triangle and not to its neighbour's
  Exit exit;

  DEVICE Frame frame(const View& view, Pixel pixel, int direction) const {
    const Pixel beside = neighbour(pixel, direction);
    const Pixel origin = {pixel.image, own ? pixel.x : beside.x, own ? pixel.y : beside.y};
    return Frame(origin, own ? direction : opposite(direction), view.width, view.height);
  }

  // False if the pixel takes nothing, even should the edge be a silhouette. The neighbour must exist.
  DEVICE bool find(const View& view, Pixel pixel, i64 index, int direction) {
    const float4 here = view.rast[index], there = view.rast[index + view.step(direction)];
    const int mine = decode_triangle(here.w), theirs = decode_triangle(there.w);
    own = theirs < 0 || (mine >= 0 && (sign_of(direction) > 0 ? here.z < there.z : !(there.z < here.z)));
    triangle = own ? mine : theirs;
    Corners corners;
    return view.mesh.find(triangle, corners) && exit.find(corners, view.pos, frame(view, pixel, direction)) &&
           (exit.distance < 0.5f) == own;
  }

  DEVICE float weight() const { return fabsf(clamp(exit.distance, 0.f, 1.f) - 0.5f); }
};

// Indexing an array by a variable would put it in scratch memory.
DEVICE void set_for(float (&values)[DIRECTIONS], int direction, float value) {
  UNROLL for (int i = 0; i < DIRECTIONS; i++) values[i] = i == direction ? value : values[i];
}

// `blends` may be null.
KERNEL antialias_forward(const float* __restrict__ color, const float4* __restrict__ rast, const float4* __restrict__ pos,
                         const int* __restrict__ tri, const u32* __restrict__ table, float* __restrict__ out,
                         u8* __restrict__ blends, u32 buckets, int triangles, int vertices, int vertices_per_image, int width,
                         int height, i64 pixels) {
  const i64 index = thread_index();
  if (index >= pixels) return;
  const Pixel pixel = locate_pixel(index, width, height);
  const View view = {rast, pos + pixel.image * vertices_per_image, {tri, triangles, vertices}, width, height};

  u32 borders = 0, taken = 0;
  UNROLL for (int direction = 0; direction < DIRECTIONS; direction++) {
    const i64 step = view.contains(neighbour(pixel, direction)) ? view.step(direction) : 0;
    borders |= (__float_as_uint(rast[index + step].w) != __float_as_uint(rast[index].w)) << direction;
  }

  float weights[DIRECTIONS] = {};
  for (; borders; borders &= borders - 1) {
    const int direction = __ffs(borders) - 1;
    Blend blend;
    if (!blend.find(view, pixel, index, direction)) continue;
    if (!is_silhouette(blend.exit, blend.triangle, view.mesh, view.pos, blend.frame(view, pixel, direction), table, buckets))
      continue;
    taken |= 1 << direction;
    set_for(weights, direction, blend.weight());
  }

  if (blends) blends[index] = taken;
  for (int group = 0; group < GROUPS; group++) {
    const Group own = load_group(color, index, group);
    Group sum = own;
    UNROLL for (int direction = 0; direction < DIRECTIONS; direction++)
      if (taken >> direction & 1) sum = sum + (load_group(color, index + view.step(direction), group) - own) * weights[direction];
    store_group(out, index, group, sum);
  }
}

DEVICE void add_edge_gradient(const Blend& blend, Frame frame, float grad_weight, float* grad_pos) {
  if (grad_weight == 0.f || blend.exit.distance <= 0.f || blend.exit.distance >= 1.f) return;
  Vec3 grad_from, grad_to;
  blend.exit.backward(blend.own ? -grad_weight : grad_weight, grad_from, grad_to);
  add_to_vertex(grad_pos, blend.exit.edge.a, frame.enter_backward(grad_from));
  add_to_vertex(grad_pos, blend.exit.edge.b, frame.enter_backward(grad_to));
}

// Either of `grad_color` and `grad_pos` may be null.
KERNEL antialias_backward(const float* __restrict__ color, const float4* __restrict__ rast, const float4* __restrict__ pos,
                          const int* __restrict__ tri, const u8* __restrict__ blends, const float* __restrict__ grad_out,
                          float* __restrict__ grad_color, float* __restrict__ grad_pos, float boost, int triangles,
                          int vertices, int vertices_per_image, int width, int height, i64 pixels) {
  const i64 index = thread_index();
  if (index >= pixels) return;
  const Pixel pixel = locate_pixel(index, width, height);
  const View view = {rast, pos + pixel.image * vertices_per_image, {tri, triangles, vertices}, width, height};

  // The low four bits are what this pixel took, and the next four what its neighbours took from it.
  u32 pairs = blends[index];
  UNROLL for (int direction = 0; direction < DIRECTIONS; direction++)
    if (grad_color && view.contains(neighbour(pixel, direction)))
      pairs |= (blends[index + view.step(direction)] >> opposite(direction) & 1) << (DIRECTIONS + direction);

  float kept = 1.f, given[DIRECTIONS] = {};
  for (u32 rest = pairs; rest; rest &= rest - 1) {
    const int bit = __ffs(rest) - 1, direction = bit % DIRECTIONS;
    const bool took = bit < DIRECTIONS;
    const i64 other = index + view.step(direction);
    const Pixel beside = neighbour(pixel, direction), taker = {pixel.image, took ? pixel.x : beside.x, took ? pixel.y : beside.y};
    Blend blend;
    if (!blend.find(view, taker, took ? index : other, took ? direction : opposite(direction))) continue;
    if (!took) {
      set_for(given, direction, blend.weight());
      continue;
    }
    kept -= blend.weight();
    if (!grad_pos) continue;
    float grad_weight = 0.f;
    for (int group = 0; group < GROUPS; group++)
      grad_weight += dot(load_group(grad_out, index, group), load_group(color, other, group) - load_group(color, index, group));
    add_edge_gradient(blend, blend.frame(view, pixel, direction), grad_weight * boost, grad_pos + pixel.image * vertices_per_image * 4);
  }

  for (int group = 0; grad_color && group < GROUPS; group++) {
    Group sum = load_group(grad_out, index, group) * kept;
    UNROLL for (int direction = 0; direction < DIRECTIONS; direction++)
      if (pairs >> (DIRECTIONS + direction) & 1) sum = sum + load_group(grad_out, index + view.step(direction), group) * given[direction];
    store_group(grad_color, index, group, sum);
  }
}

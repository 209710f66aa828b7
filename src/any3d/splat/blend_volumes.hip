// Blending Gaussians by their density in space, at the point of each pixel's ray where it is greatest ("3DGUT", Wu and
// others, 2025). A splat's row is its mean, the rows of the matrix that makes it a unit ball, and its opacity.
#pragma any3d generic
#pragma any3d variant "CHANNELS=3"
#pragma any3d variant "CHANNELS=8"

#define DEPTH 0
#define INRIA 0
#include "blend.h"
#include "vec3.h"

constexpr int BODY = 13, PLACE = BODY, PLACE_TERMS = 0;

struct Probe {
  Vec3 origin, direction;

  static DEVICE Probe of(const Sample& sample, const float* rays) {
    const i64 pixel = sample.inside ? sample.pixel : 0;
    return {load_vec3(rays, 2 * pixel), load_vec3(rays, 2 * pixel + 1)};
  }
};

struct Hit {
  Vec3 offset, nearest;  // from the mean to the nearest point, in the world and in the ball
  float squared;
  bool is_real;
};

// Fused by hand, so that the forward and the backward pass agree to the bit about which pixels a splat has.
DEVICE float fused_dot(Vec3 a, Vec3 b) { return fused(a.x, b.x, fused(a.y, b.y, a.z * b.z)); }

struct Body {
  Vec3 mean, x, y, z;

  // A ray may come from anywhere, so nothing on the screen bounds the splat.
  DEVICE Reach load(const float* row, const float2*, int) {
    mean = load_vec3(row, 0), x = load_vec3(row, 1), y = load_vec3(row, 2), z = load_vec3(row, 3);
    return {};
  }

  DEVICE Vec3 in_ball(Vec3 a) const { return {fused_dot(x, a), fused_dot(y, a), fused_dot(z, a)}; }

  // A pixel whose direction is zero has no ray, and meets nothing.
  DEVICE Hit meet(Probe ray) const {
    const Vec3 from = ray.origin - mean, along = in_ball(ray.direction), d = ray.direction;
    const float t = -fused_dot(in_ball(from), along) * fast_reciprocal(fused_dot(along, along));
    const Vec3 offset = {fused(t, d.x, from.x), fused(t, d.y, from.y), fused(t, d.z, from.z)},
               nearest = in_ball(offset);
    const float squared = fused_dot(nearest, nearest);
    return {offset, nearest, squared, is_finite(squared)};
  }

  // The point is a minimum along the ray, so its own movement adds nothing.
  DEVICE void pull(Probe, const Hit& hit, float grad_squared, float, float* terms) const {
    const Vec3 g = hit.nearest * (2 * grad_squared);
    const Vec3 parts[] = {(x * g.x + y * g.y + z * g.z) * -1.f, hit.offset * g.x, hit.offset * g.y, hit.offset * g.z};
    UNROLL
    for (int i = 0; i < 4; i++)
      terms[3 * i] += parts[i].x, terms[3 * i + 1] += parts[i].y, terms[3 * i + 2] += parts[i].z;
  }
};

// Alpha is the only map.
struct Layers {
  DEVICE void add(const Body&, const Hit&, float, float, float, int) {}
  DEVICE void store(const Region&, const Sample& sample, float alpha, float* alphas, float*) const {
    alphas[sample.pixel] = alpha;
  }
};

struct LayersBehind {
  DEVICE float start(const Region&, const Sample& sample, float, const float*, const float* grad_alphas) {
    return grad_alphas ? grad_alphas[sample.pixel] : 0.f;
  }
  DEVICE float take(const Body&, const Hit&, float, float, float, int, float*, float&) { return 0.f; }
};

#include "traced.h"

KERNEL blend_volumes_forward(const float* __restrict__ rays, const float* __restrict__ bodies,
                             const float* __restrict__ colors, const float* __restrict__ backgrounds,
                             const i64* __restrict__ ranges, const i64* __restrict__ keys, float* __restrict__ image,
                             float* __restrict__ alphas, float* __restrict__ remaining, int* __restrict__ stops,
                             i64 entries, int splats, int images, int width, int height, int tile_size, int columns,
                             int rows, int spread) {
  __shared__ Batch<Traced> batch;
  const Region region(width, height, tile_size, columns, rows, ranges, images, spread);
  if (region.image >= images) return;
  const TileList list(ranges, region.tile, entries);
  const Scene scene = {bodies, colors, backgrounds, nullptr, rays, splats};
  trace_forward(region, scene, keys + list.start, list.length, batch, image, alphas, nullptr, remaining, stops);
}

KERNEL blend_volumes_backward(const float* __restrict__ rays, const float* __restrict__ bodies,
                              const float* __restrict__ colors, const float* __restrict__ backgrounds,
                              const i64* __restrict__ ranges, const i64* __restrict__ keys,
                              const float* __restrict__ remaining, const int* __restrict__ stops,
                              const float* __restrict__ grad_image, const float* __restrict__ grad_alphas,
                              FloatSum* grad_bodies, FloatSum* grad_colors, i64 entries, int splats, int images,
                              int width, int height, int tile_size, int columns, int rows, int spread) {
  __shared__ Batch<Traced> batch;
  const Region region(width, height, tile_size, columns, rows, ranges, images, spread);
  if (region.image >= images) return;
  const Scene scene = {bodies, colors, backgrounds, nullptr, rays, splats};
  const TileList list(ranges, region.tile, entries);
  trace_backward(region, scene, keys + list.start, list.length, batch, nullptr, remaining, stops, grad_image,
                 grad_alphas, {grad_bodies, nullptr, nullptr, grad_colors});
}

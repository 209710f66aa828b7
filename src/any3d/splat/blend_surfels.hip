// Blending surfels, with the maps that their training needs. traced.h has the scheme.
#pragma any3d generic
#pragma any3d variant "CHANNELS=3 INRIA=1 ABSGRAD=0"
#pragma any3d variant "CHANNELS=4 INRIA=0 ABSGRAD=0"
#pragma any3d variant "CHANNELS=3 INRIA=0 ABSGRAD=1"
#pragma any3d variant "CHANNELS=8 INRIA=0 ABSGRAD=0"

#define DEPTH 0
#include "blend.h"
#include "surfel.h"

constexpr int BODY = DISC, PLACE = BODY, PLACE_TERMS = 2 + 2 * ABSGRAD;
constexpr float NEAREST = .2f, FARTHEST = 100.f;  // of a hit, under Inria's rules

struct Probe {
  float x, y;
  static DEVICE Probe of(const Sample& sample, const float*) { return {sample.x, sample.y}; }
};

struct Hit {
  Disc planes;  // x and y are the two planes that meet in the pixel's ray, in the disc's coordinates
  float dx, dy, u, v, inverse, depth, squared;
  bool is_real, is_filtered;
};

DEVICE void add_to(float* terms, Vec3 a) { terms[0] += a.x, terms[1] += a.y, terms[2] += a.z; }

struct Body {
  Disc local;  // about the centre
  Vec3 normal;
  float x, y;

  DEVICE Reach load(const float* row, const float2* means2d, int index) {
    x = means2d[index].x, y = means2d[index].y;
    local = Disc::load(row).about(x - PIXEL_SHIFT, y - PIXEL_SHIFT), normal = load_vec3(row, 3);
    return Reach::of(means2d[index], bounding_shape(local, row[DISC_OPACITY]));
  }

  // Fused by hand, so that the forward and the backward pass agree to the bit about which pixels a surfel has.
  DEVICE Hit meet(Probe at) const {
    Hit hit;
    hit.dx = at.x - x, hit.dy = at.y - y, hit.planes = local.about(hit.dx, hit.dy);
    const Vec3 a = hit.planes.x, b = hit.planes.y;
    const float determinant = fused(a.x, b.y, -(a.y * b.x));
    hit.inverse = fast_reciprocal(determinant);
    hit.u = fused(a.y, b.z, -(a.z * b.y)) * hit.inverse, hit.v = fused(a.z, b.x, -(a.x * b.z)) * hit.inverse;
    const float on_disc = fused(hit.u, hit.u, hit.v * hit.v),
                on_screen = FILTER * fused(hit.dx, hit.dx, hit.dy * hit.dy);
    hit.is_filtered = !(on_disc <= on_screen), hit.squared = hit.is_filtered ? on_screen : on_disc;
    hit.depth = fused(local.depth.x, hit.u, fused(local.depth.y, hit.v, local.depth.z));
    hit.is_real = determinant != 0 && (!INRIA || (hit.depth >= NEAREST && is_finite(hit.depth)));
    return hit;
  }

  DEVICE void pull(Probe at, const Hit& hit, float grad_squared, float grad_depth, float* terms) const {
    if (INRIA) add_to(terms + 6, Vec3{hit.u, hit.v, 1} * grad_depth);
    if (hit.is_filtered) {
      const float to_x = -2 * FILTER * hit.dx * grad_squared, to_y = -2 * FILTER * hit.dy * grad_squared;
      terms[PLACE] += to_x, terms[PLACE + 1] += to_y;
      if (ABSGRAD) terms[PLACE + PLACE_TERMS - 2] += fabsf(to_x), terms[PLACE + PLACE_TERMS - 1] += fabsf(to_y);
      return;
    }
    const float to_u = (2 * hit.u * grad_squared + local.depth.x * grad_depth) * hit.inverse;
    const float to_v = (2 * hit.v * grad_squared + local.depth.y * grad_depth) * hit.inverse;
    const Vec3 to_point = {to_u, to_v, -(to_u * hit.u + to_v * hit.v)};
    const Vec3 to_x = cross(hit.planes.y, to_point), to_y = cross(to_point, hit.planes.x);
    add_to(terms, to_x), add_to(terms + 3, to_y);
    add_to(terms + 6, to_x * (PIXEL_SHIFT - at.x) + to_y * (PIXEL_SHIFT - at.y));
  }
};

// The planes of `maps` in each image, and the floats that each pixel keeps for the backward pass.
constexpr int DEPTH_MAP = 0, ALPHA_MAP = 1, NORMAL_MAP = 2, MEDIAN_MAP = 5, DISTORTION_MAP = 6, MAPS = 7, KEPT = 3;

DEVICE i64 in_map(const Region& region, const Sample& sample, int map) {
  return sample.pixel + (region.image * (MAPS - 1) + map) * region.width * region.height;
}

// What distortion compares: Inria's squares differences of this, and gsplat's takes those of the depth as they are.
DEVICE float spread_of(float depth) {
  return INRIA ? FARTHEST / (FARTHEST - NEAREST) * (1 - NEAREST * fast_reciprocal(depth)) : depth;
}

struct Layers {
  Vec3 normal;
  float depth, median, distortion, first_moment, second_moment;
  int middle;  // the median's place in the list

  DEVICE void add(const Body& body, const Hit& hit, float last_color, float weight, float through, int place) {
    const float z = INRIA ? hit.depth : last_color, m = spread_of(z), before = 1 - through;
    normal = normal + body.normal * weight, depth += weight * z;
    distortion +=
        weight * (INRIA ? m * m * before + second_moment - 2 * m * first_moment : 2 * (m * before - first_moment));
    first_moment += weight * m, second_moment += weight * m * m;
    if (through > .5f) median = z, middle = place;
  }

  DEVICE void store(const Region& region, const Sample& sample, float alpha, float* maps, float* kept) const {
    const float values[MAPS] = {depth, alpha, normal.x, normal.y, normal.z, median, distortion};
    UNROLL
    for (int map = 0; map < MAPS; map++) maps[in_map(region, sample, map)] = values[map];
    if (kept) store_vec3(kept, sample.pixel, {first_moment, second_moment, __int_as_float(middle)});
  }
};

struct LayersBehind {
  Vec3 to_normal;
  float to_depth, to_median, to_distortion, alpha, first_moment, second_moment, later_weight, later_moment;
  int middle;

  // Returns the gradient of the pixel's alpha.
  DEVICE float start(const Region& region, const Sample& sample, float whole_alpha, const float* kept,
                     const float* grad_maps) {
    const auto pull = [&](int map) { return grad_maps ? grad_maps[in_map(region, sample, map)] : 0.f; };
    const Vec3 sums = load_vec3(kept, sample.pixel);
    to_normal = {pull(NORMAL_MAP), pull(NORMAL_MAP + 1), pull(NORMAL_MAP + 2)};
    to_depth = pull(DEPTH_MAP), to_median = pull(MEDIAN_MAP), to_distortion = pull(DISTORTION_MAP);
    alpha = whole_alpha, first_moment = sums.x, second_moment = sums.y, middle = __float_as_int(sums.z);
    return pull(ALPHA_MAP);
  }

  // Returns the gradient of the surfel's weight.
  DEVICE float take(const Body& body, const Hit& hit, float last_color, float weight, float through, int place,
                    float* terms, float& grad_depth) {
    const float z = INRIA ? hit.depth : last_color, m = spread_of(z);
    float by_weight, by_depth;
    if (INRIA) {
      by_weight = m * m * alpha + second_moment - 2 * m * first_moment;
      by_depth = 2 * weight * (m * alpha - first_moment) * (FARTHEST * NEAREST / (FARTHEST - NEAREST)) *
                 fast_reciprocal(z * z);
    } else {
      const float balance = 1 - through - later_weight, earlier_moment = first_moment - later_moment - weight * z;
      by_weight = 2 * (z * balance - earlier_moment + later_moment), by_depth = 2 * weight * balance;
      later_weight += weight, later_moment += weight * z;
    }
    add_to(terms + DISC_NORMAL, to_normal * weight);
    grad_depth = to_depth * weight + to_distortion * by_depth + (place == middle ? to_median : 0.f);
    return dot(body.normal, to_normal) + z * to_depth + to_distortion * by_weight;
  }
};

#include "traced.h"

KERNEL blend_surfels_forward(const float2* __restrict__ means2d, const float* __restrict__ discs,
                             const float* __restrict__ colors, const float* __restrict__ backgrounds,
                             const i64* __restrict__ ranges, const i64* __restrict__ keys, float* __restrict__ image,
                             float* __restrict__ maps, float* __restrict__ kept, float* __restrict__ remaining,
                             int* __restrict__ stops, i64 entries, int splats, int images, int width, int height,
                             int tile_size, int columns, int rows, int spread) {
  __shared__ Batch<Traced> batch;
  const Region region(width, height, tile_size, columns, rows, ranges, images, spread);
  if (region.image >= images) return;
  const TileList list(ranges, region.tile, entries);
  const Scene scene = {discs, colors, backgrounds, means2d, nullptr, splats};
  trace_forward(region, scene, keys + list.start, list.length, batch, image, maps, kept, remaining, stops);
}

KERNEL blend_surfels_backward(const float2* __restrict__ means2d, const float* __restrict__ discs,
                              const float* __restrict__ colors, const float* __restrict__ backgrounds,
                              const i64* __restrict__ ranges, const i64* __restrict__ keys,
                              const float* __restrict__ kept, const float* __restrict__ remaining,
                              const int* __restrict__ stops, const float* __restrict__ grad_image,
                              const float* __restrict__ grad_maps, FloatSum* grad_discs, FloatSum* grad_means2d,
                              FloatSum* grad_absolute, FloatSum* grad_colors, i64 entries, int splats, int images,
                              int width, int height, int tile_size, int columns, int rows, int spread) {
  __shared__ Batch<Traced> batch;
  const Region region(width, height, tile_size, columns, rows, ranges, images, spread);
  if (region.image >= images) return;
  const Scene scene = {discs, colors, backgrounds, means2d, nullptr, splats};
  const TileList list(ranges, region.tile, entries);
  trace_backward(region, scene, keys + list.start, list.length, batch, kept, remaining, stops, grad_image, grad_maps,
                 {grad_discs, grad_means2d, grad_absolute, grad_colors});
}

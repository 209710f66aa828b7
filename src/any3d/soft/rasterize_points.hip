// The nearest points of each pixel, by the scheme of rasterize_fragments.hip.
#pragma any3d generic

#include "../primitives/segments.h"
#include "fragment.h"
#include "slots.h"

struct Spot {
  Vec3 centre;
  float radius;
  Span columns, rows;

  DEVICE Spot(const float* points, const float* radii, i64 index, int width, int height)
      : centre(load_vec3(points, index)),
        radius(fabsf(radii[index])),
        columns(pixel_span(centre.x - radius, centre.x + radius, width, height)),
        rows(pixel_span(centre.y - radius, centre.y + radius, height, width)) {}

  DEVICE i64 pixels() const { return is_finite(centre) && centre.z >= 0 ? (i64)columns.count * rows.count : 0; }

  DEVICE float squared_distance(int column, int row, int width, int height) const {
    const Vec3 gap = flat(centre - pixel_position(column, row, width, height));
    return dot(gap, gap);
  }
};

KERNEL rasterize_points_count(const float* __restrict__ points, const float* __restrict__ radii,
                              const int2* __restrict__ ranges, i64* __restrict__ run_starts, int count, int images,
                              int width, int height) {
  const i64 index = thread_index();
  if (index >= count) return;
  const i64 runs = (Spot(points, radii, index, width, height).pixels() + RUN - 1) / RUN;
  run_starts[1 + index] = find_image(ranges, images, index) >= 0 ? runs : 0;
}

KERNEL rasterize_points_insert(const float* __restrict__ points, const float* __restrict__ radii,
                               const int2* __restrict__ ranges, const i64* __restrict__ run_starts, u64* slots,
                               int per_pixel, int count, int images, int width, int height) {
  for (i64 run = thread_index(); run < run_starts[count]; run += thread_count()) {
    const int index = segment_of(run_starts, count, run);
    const Spot spot(points, radii, index, width, height);
    const i64 image = find_image(ranges, images, index), first = (run - run_starts[index]) * RUN;
    for (i64 place = first; place < min(first + RUN, spot.pixels()); place++) {
      const int column = spot.columns.first + place % spot.columns.count,
                row = spot.rows.first + place / spot.columns.count;
      if (spot.squared_distance(column, row, width, height) < spot.radius * spot.radius)
        insert(slots + ((image * height + row) * width + column) * per_pixel, per_pixel,
               fragment_key(spot.centre.z, index));
    }
  }
}

// A thread serves a slot.
KERNEL rasterize_points_resolve(const float* __restrict__ points, const u64* __restrict__ slots, int* __restrict__ ids,
                                float* __restrict__ depths, float* __restrict__ distances, int per_pixel, int width,
                                int height, i64 count) {
  const i64 slot = thread_index(), pixel = slot / per_pixel;
  if (slot >= count) return;
  ids[slot] = ~(u32)slots[slot], depths[slot] = distances[slot] = -1;
  if (ids[slot] < 0) return;
  const Vec3 centre = load_vec3(points, ids[slot]),
             gap = flat(centre - pixel_position(pixel % width, pixel / width % height, width, height));
  depths[slot] = centre.z, distances[slot] = dot(gap, gap);
}

// Either of the two gradients that come in may be null.
KERNEL rasterize_points_backward(const float* __restrict__ points, const int* __restrict__ ids,
                                 const float* __restrict__ grad_depths, const float* __restrict__ grad_distances,
                                 FloatSum* grad_points, int point_count, int per_pixel, int width, int height,
                                 i64 count) {
  const i64 slot = thread_index(), pixel = slot / per_pixel;
  if (slot >= count || (u32)ids[slot] >= (u32)point_count) return;
  FloatSum* grad = grad_points + 3 * (i64)ids[slot];
  if (grad_depths) atomicAdd(grad + 2, grad_depths[slot]);
  if (!grad_distances) return;
  const Vec3 gap = load_vec3(points, ids[slot]) - pixel_position(pixel % width, pixel / width % height, width, height);
  atomicAdd(grad, 2 * gap.x * grad_distances[slot]), atomicAdd(grad + 1, 2 * gap.y * grad_distances[slot]);
}

// The nearest faces of each pixel, with a blurred outline.
//
// fragments_count cuts each face's box of pixels into runs. Given their running total, fragments_insert shares the runs
// evenly among its threads, whatever the sizes of the faces, and sorts each fragment into its pixel's slots with
// atomics. So there are no bins to overflow, and nothing is read back. fragments_resolve turns the slots into the
// outputs.
#pragma any3d generic

#include "../primitives/segments.h"
#include "fragment.h"
#include "slots.h"

// A box is (first column, first row, columns, rows).
KERNEL fragments_count(const float* __restrict__ corners, const int2* __restrict__ ranges, int4* __restrict__ boxes,
                       i64* __restrict__ run_starts, float blur_radius, bool cull_backfaces, int faces, int images,
                       int width, int height) {
  const i64 index = thread_index();
  if (index >= faces) return;
  const Face f = Face::load(corners, index);
  const Vec3 xs = {f.a.x, f.b.x, f.c.x}, ys = {f.a.y, f.b.y, f.c.y};
  const float reach = sqrtf(blur_radius);
  const Span columns = pixel_span(smallest(xs) - reach, greatest(xs) + reach, width, height);
  const Span rows = pixel_span(smallest(ys) - reach, greatest(ys) + reach, height, width);
  boxes[index] = make_int4(columns.first, rows.first, columns.count, rows.count);
  const bool is_drawn = f.is_drawn(cull_backfaces) && find_image(ranges, images, index) >= 0;
  run_starts[1 + index] = is_drawn ? ((i64)columns.count * rows.count + RUN - 1) / RUN : 0;
}

// `partners`, which may be null, pairs the two halves of a clipped face. A pixel takes only the half with the nearer
// edge.
KERNEL fragments_insert(const float* __restrict__ corners, const int2* __restrict__ ranges,
                        const int* __restrict__ partners, const int4* __restrict__ boxes,
                        const i64* __restrict__ run_starts, u64* slots, float blur_radius, bool perspective_correct,
                        bool clip_weights, int per_pixel, int faces, int images, int width, int height) {
  for (i64 run = thread_index(); run < run_starts[faces]; run += thread_count()) {
    const int face = segment_of(run_starts, faces, run), image = find_image(ranges, images, face);
    const int partner = partners ? partners[face] : -1;
    const bool has_partner = (u32)partner < (u32)faces && run_starts[partner + 1] > run_starts[partner];
    const Face f = Face::load(corners, face);
    const int4 box = boxes[face];
    const i64 first = (run - run_starts[face]) * RUN;
    for (int i = 0, x = first % box.z, y = first / box.z; i < RUN && y < box.w; i++, y += ++x == box.z, x %= box.z) {
      const Vec3 p = pixel_position(box.x + x, box.y + y, width, height);
      const Fragment own(f, p, perspective_correct, clip_weights);
      if (!own.exists(blur_radius)) continue;
      if (has_partner) {
        // Both halves must reach the same verdict, so both measure in the same order with the same instructions.
        const Fragment early(Face::load(corners, min(face, partner)), p, perspective_correct, clip_weights);
        const Fragment late(Face::load(corners, max(face, partner)), p, perspective_correct, clip_weights);
        const bool late_wins = late.squared_distance < early.squared_distance;
        if (early.exists(blur_radius) && late.exists(blur_radius) && late_wins != (face > partner)) continue;
      }
      const i64 pixel = ((i64)image * height + box.y + y) * width + box.x + x;
      insert(slots + pixel * per_pixel, per_pixel, fragment_key(own.depth, face));
    }
  }
}

// Replaces each key by its face.
KERNEL fragments_resolve(const float* __restrict__ corners, i64* slots, float* __restrict__ depths,
                         float* __restrict__ weights, float* __restrict__ distances, bool perspective_correct,
                         bool clip_weights, int per_pixel, int width, int height, i64 count) {
  const i64 index = thread_index();
  if (index >= count) return;
  const u64 key = ~(u64)slots[index];
  const int face = slots[index] = (int)(u32)key;
  if (face < 0) {
    depths[index] = distances[index] = -1.f;
    store_vec3(weights, index, {-1.f, -1.f, -1.f});
    return;
  }
  const i64 pixel = index / per_pixel;
  const Vec3 p = pixel_position(pixel % width, pixel / width % height, width, height);
  const Fragment fragment(Face::load(corners, face), p, perspective_correct, clip_weights);
  depths[index] = __uint_as_float(key >> 32);
  distances[index] = fragment.is_inside ? -fragment.squared_distance : fragment.squared_distance;
  store_vec3(weights, index, fragment.weights);
}

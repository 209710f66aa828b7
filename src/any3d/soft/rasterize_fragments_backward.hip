// The gradient of each fragment's depth, weights and distance, added to the corners of its face.
#pragma any3d generic

#include "fragment.h"

// For shares = parts / max(sum of parts, least).
DEVICE Vec3 grad_of_parts(Vec3 grad_shares, Vec3 parts, float least) {
  const float total = fmaxf(sum(parts), least), common = sum(parts) > least ? dot(grad_shares, parts) / total : 0.f;
  return (grad_shares - Vec3{common, common, common}) * (1.f / total);
}

DEVICE void add_grad_of_weights(Face& grad, Face f, Vec3 p, const Fragment& fragment, Vec3 g, bool perspective_correct,
                                bool clip_weights) {
  if (clip_weights) {
    const Vec3 kept = fragment.positive_part();
    g = times(grad_of_parts(g, kept, LEAST_CLIPPED_SUM), {1.f * (kept.x > 0), 1.f * (kept.y > 0), 1.f * (kept.z > 0)});
  }
  if (perspective_correct) {
    g = grad_of_parts(g, times(fragment.on_screen, f.other_depths()), TINY);
    const Vec3 h = times(g, fragment.on_screen);
    grad.a.z += h.y * f.c.z + h.z * f.b.z, grad.b.z += h.x * f.c.z + h.z * f.a.z, grad.c.z += h.x * f.b.z + h.y * f.a.z;
    g = times(g, f.other_depths());
  }
  g = g * (1.f / (f.area() + TINY));
  const float grad_area = -dot(g, fragment.on_screen);
  grad.a = grad.a + across(p, f.c) * g.y + across(f.b, p) * g.z + across(f.b, f.c) * grad_area;
  grad.b = grad.b + across(p, f.a) * g.z + across(f.c, p) * g.x + across(f.c, f.a) * grad_area;
  grad.c = grad.c + across(p, f.b) * g.x + across(f.a, p) * g.y + across(f.a, f.b) * grad_area;
}

DEVICE void add_grad_of_distance(Face& grad, Face f, Vec3 p, float g) {
  const Foot ab = find_foot(p, f.a, f.b), ac = find_foot(p, f.a, f.c), bc = find_foot(p, f.b, f.c);
  const bool is_ab = ab.squared_distance <= fminf(ac.squared_distance, bc.squared_distance);
  const bool is_ac = ac.squared_distance <= bc.squared_distance;
  const Vec3 pull = select(is_ab, ab.offset, select(is_ac, ac.offset, bc.offset)) * (2.f * g);
  const Vec3 shares = select(is_ab, {1.f - ab.along, ab.along, 0.f},
                             select(is_ac, {1.f - ac.along, 0.f, ac.along}, {0.f, 1.f - bc.along, bc.along}));
  grad.a = grad.a + pull * shares.x, grad.b = grad.b + pull * shares.y, grad.c = grad.c + pull * shares.z;
}

DEVICE void add_vec3(FloatSum* rows, i64 row, Vec3 v) {
  if (v.x != 0.f) atomicAdd(rows + 3 * row, v.x);
  if (v.y != 0.f) atomicAdd(rows + 3 * row + 1, v.y);
  if (v.z != 0.f) atomicAdd(rows + 3 * row + 2, v.z);
}

// Each of the three incoming gradients may be null.
KERNEL fragments_backward(const float* __restrict__ corners, const i64* __restrict__ face_ids,
                          const float* __restrict__ grad_depths, const float* __restrict__ grad_weights,
                          const float* __restrict__ grad_distances, FloatSum* grad_corners, bool perspective_correct,
                          bool clip_weights, int per_pixel, int faces, int width, int height, i64 count) {
  const i64 index = thread_index();
  if (index >= count || (u64)face_ids[index] >= (u64)faces) return;
  const i64 face = face_ids[index], pixel = index / per_pixel;
  const Vec3 p = pixel_position(pixel % width, pixel / width % height, width, height);
  const Face f = Face::load(corners, face);
  const Fragment fragment(f, p, perspective_correct, clip_weights);

  const float grad_depth = grad_depths ? grad_depths[index] : 0.f;
  const Vec3 by_depth = fragment.weights * grad_depth;
  Face grad = {{0.f, 0.f, by_depth.x}, {0.f, 0.f, by_depth.y}, {0.f, 0.f, by_depth.z}};
  Vec3 g = f.depths() * grad_depth;
  if (grad_weights) g = g + load_vec3(grad_weights, index);
  add_grad_of_weights(grad, f, p, fragment, g, perspective_correct, clip_weights);
  if (grad_distances) add_grad_of_distance(grad, f, p, (fragment.is_inside ? -1.f : 1.f) * grad_distances[index]);
  add_vec3(grad_corners, 3 * face, grad.a), add_vec3(grad_corners, 3 * face + 1, grad.b);
  add_vec3(grad_corners, 3 * face + 2, grad.c);
}

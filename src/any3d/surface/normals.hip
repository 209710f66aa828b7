// The sum of the faces' cross products at each vertex. A thread serves a face.
#pragma any3d generic

#include "geometry.h"

DEVICE void add_vec3(FloatSum* rows, i64 row, Vec3 v) {
  atomicAdd(rows + 3 * row, v.x), atomicAdd(rows + 3 * row + 1, v.y), atomicAdd(rows + 3 * row + 2, v.z);
}

KERNEL vertex_normals_forward(const float* __restrict__ vertices, const int* __restrict__ faces, FloatSum* sums,
                              int face_count, int vertex_count) {
  Corners c;
  if (thread_index() >= face_count || !Mesh{faces, face_count, vertex_count}.find(thread_index(), c)) return;
  const Vec3 normal = Triangle::of(vertices, c).normal();
  if (is_finite(normal)) add_vec3(sums, c.a, normal), add_vec3(sums, c.b, normal), add_vec3(sums, c.c, normal);
}

KERNEL vertex_normals_backward(const float* __restrict__ vertices, const int* __restrict__ faces,
                               const float* __restrict__ grad_sums, FloatSum* grad_vertices, int face_count,
                               int vertex_count) {
  Corners c;
  if (thread_index() >= face_count || !Mesh{faces, face_count, vertex_count}.find(thread_index(), c)) return;
  const Triangle t = Triangle::of(vertices, c);
  if (!is_finite(t.normal())) return;
  const Vec3 grad = load_vec3(grad_sums, c.a) + load_vec3(grad_sums, c.b) + load_vec3(grad_sums, c.c);
  add_vec3(grad_vertices, c.a, cross(t.b - t.c, grad));
  add_vec3(grad_vertices, c.b, cross(t.c - t.a, grad));
  add_vec3(grad_vertices, c.c, cross(t.a - t.b, grad));
}

#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "EXACT=1 NARROW=1"
#pragma any3d variant "EXACT=0 NARROW=1"
#pragma any3d variant "EXACT=1 NARROW=0"

#include "mesh.h"
#include "barycentric.h"
#include "runs.h"

// Either of `grad_rast` and `grad_rast_db` may be null.
KERNEL rasterize_backward(const float4* __restrict__ pos, const int* __restrict__ tri, const float4* __restrict__ rast,
                          const float4* __restrict__ grad_rast, const float4* __restrict__ grad_rast_db,
                          FloatSum* __restrict__ grad_pos, int triangles, int vertices, int vertices_per_image,
                          int width, int height, i64 pixels) {
  const Offset index = thread_index();
  const int triangle = index < pixels ? decode_triangle(rast[index].w) : -1;
  float4 g = make_float4(0.f, 0.f, 0.f, 0.f), g_db = g;
  if (triangle >= 0 && grad_rast) g = grad_rast[index];
  if (triangle >= 0 && grad_rast_db) g_db = grad_rast_db[index];
  Corners corners = {};
  const bool covered = find_or_zero({tri, triangles, vertices}, triangle, corners);
  const bool active =
      covered && (g.x != 0.f || g.y != 0.f || g_db.x != 0.f || g_db.y != 0.f || g_db.z != 0.f || g_db.w != 0.f);
  if (!wave_any(active)) return;

  const Pixel pixel = locate_pixel(index, width, height);
  const Offset first = pixel.image * vertices_per_image;
  Floats<3> shares[3] = {};
  if (active)
    resolve_backward<EXACT>(pos[first + corners.a], pos[first + corners.b], pos[first + corners.c], pixel, width,
                            height, g, g_db, shares);
  const Offset offsets[3] = {4 * (first + corners.a), 4 * (first + corners.b), 4 * (first + corners.c)};
  find_run(active ? pixel.image * triangles + triangle : -1).add<true>(grad_pos, offsets, shares);
}

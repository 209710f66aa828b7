#pragma any3d generic
#pragma any3d block 128

#include "mesh.h"
#include "barycentric.h"
#include "runs.h"

// A sliver can win a pixel by rounding, and its exact gradient there is enormous. nvdiffrast's recorded gradients are
// bounded by this margin, in squared clip-space units, and optimisers were tuned on them.
constexpr float AREA_MARGIN = 1e-6f;

// Either of `grad_rast` and `grad_rast_db` may be null.
KERNEL rasterize_backward(const float4* __restrict__ pos, const int* __restrict__ tri, const float4* __restrict__ rast,
                          const float4* __restrict__ grad_rast, const float4* __restrict__ grad_rast_db,
                          FloatSum* __restrict__ grad_pos, int triangles, int vertices, int vertices_per_image,
                          int width, int height, i64 pixels) {
  const i64 index = thread_index();
  const int triangle = index < pixels ? decode_triangle(rast[index].w) : -1;
  float4 g = make_float4(0.f, 0.f, 0.f, 0.f), g_db = g;
  if (triangle >= 0 && grad_rast) g = grad_rast[index];
  if (triangle >= 0 && grad_rast_db) g_db = grad_rast_db[index];
  Corners corners = {};
  const bool covered = Mesh{tri, triangles, vertices}.find(triangle, corners);
  const bool active =
      covered && (g.x != 0.f || g.y != 0.f || g_db.x != 0.f || g_db.y != 0.f || g_db.z != 0.f || g_db.w != 0.f);
  if (!wave_any(active)) return;

  const Pixel pixel = locate_pixel(index, width, height);
  const i64 first = pixel.image * vertices_per_image;
  Floats<3> shares[3] = {};
  if (active) {
    const float cx = pixel_centre(pixel.x, width), cy = pixel_centre(pixel.y, height);
    const float pixel_x = 2.f * (1.f / width), pixel_y = 2.f * (1.f / height);
    Vec3 grad[3];
    Barycentric(pos[first + corners.a], pos[first + corners.b], pos[first + corners.c], cx, cy, AREA_MARGIN)
        .backward({g_db.x * pixel_x, g_db.y * pixel_y, g.x}, {g_db.z * pixel_x, g_db.w * pixel_y, g.y}, grad);
    UNROLL
    for (int i = 0; i < 3; i++) {
      const Vec3 xyw = unsee_gradient(grad[i], cx, cy);
      shares[i] = {{xyw.x, xyw.y, xyw.z}};
    }
  }
  const i64 offsets[3] = {4 * (first + corners.a), 4 * (first + corners.b), 4 * (first + corners.c)};
  find_run(active ? pixel.image * triangles + triangle : -1).add<true>(grad_pos, offsets, shares);
}

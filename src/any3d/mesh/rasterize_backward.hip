#pragma any3d generic

#include "mesh.h"
#include "barycentric.h"
#include "runs.h"

DEVICE Vec3 wave_read(Vec3 v, int lane, Site site) {
  return {wave_read(v.x, lane, site), wave_read(v.y, lane, site), wave_read(v.z, lane, site)};
}

// Either of `grad_rast` and `grad_rast_db` may be null.
KERNEL rasterize_backward(const float4* __restrict__ pos, const int* __restrict__ tri, const float4* __restrict__ rast,
                          const float4* __restrict__ grad_rast, const float4* __restrict__ grad_rast_db,
                          float* __restrict__ grad_pos, int triangles, int vertices, int vertices_per_image, int width,
                          int height, i64 pixels) {
  const i64 index = thread_index();
  const int triangle = index < pixels ? decode_triangle(rast[index].w) : -1;
  Corners corners = {};
  Vec3 grad[3] = {};
  i64 first_vertex = 0, key = -1;

  if (Mesh{tri, triangles, vertices}.find(triangle, corners)) {
    const float4 zero = make_float4(0.f, 0.f, 0.f, 0.f);
    float4 g = zero, g_db = zero;
    if (grad_rast) g = grad_rast[index];
    if (grad_rast_db) g_db = grad_rast_db[index];
    if (g.x != 0.f || g.y != 0.f || g_db.x != 0.f || g_db.y != 0.f || g_db.z != 0.f || g_db.w != 0.f) {
      const Pixel pixel = locate_pixel(index, width, height);
      const float cx = pixel_centre(pixel.x, width), cy = pixel_centre(pixel.y, height);
      const float pixel_x = 2.f / width, pixel_y = 2.f / height;
      first_vertex = pixel.image * vertices_per_image;
      key = pixel.image * triangles + triangle;
      pos += first_vertex;
      Barycentric(pos[corners.a], pos[corners.b], pos[corners.c], cx, cy)
          .backward({g_db.x * pixel_x, g_db.y * pixel_y, g.x}, {g_db.z * pixel_x, g_db.w * pixel_y, g.y}, grad);
      UNROLL for (int i = 0; i < 3; i++) grad[i] = unsee_gradient(grad[i], cx, cy);
    }
  }

  const Run run = find_run(key);
  run.sum(grad);
  if (run.leads) {
    add_to_vertex(grad_pos, first_vertex + corners.a, grad[0]);
    add_to_vertex(grad_pos, first_vertex + corners.b, grad[1]);
    add_to_vertex(grad_pos, first_vertex + corners.c, grad[2]);
  }
}

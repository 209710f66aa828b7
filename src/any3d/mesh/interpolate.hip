// Vertex attributes at each pixel, and the image-space derivatives of DIFFS of them: those that DIFF_ATTRS lists or,
// without it, all. `vertices_per_image` is 0 when all images share one set of attributes.
#pragma any3d generic
#pragma any3d variant "CHANNELS=2 DIFFS=2 NARROW=1"
#pragma any3d variant "CHANNELS=3 DIFFS=0 NARROW=1"
#pragma any3d variant "CHANNELS=1 DIFFS=0 NARROW=1"
#pragma any3d variant "CHANNELS=2 DIFFS=0 NARROW=1"
#pragma any3d variant "CHANNELS=4 DIFFS=0 NARROW=1"
#pragma any3d variant "CHANNELS=3 DIFFS=3 NARROW=1"
#pragma any3d variant "CHANNELS=5 DIFFS=2 DIFF_ATTRS=3,4 NARROW=1"
#pragma any3d variant "CHANNELS=2 DIFFS=2 NARROW=0"

#include "mesh.h"
#include "channels.h"
#include "runs.h"

DEVICE int diff_channel(int i) {
#ifdef DIFF_ATTRS
  static constexpr int listed[] = {DIFF_ATTRS};
  return listed[i];
#else
  return i;
#endif
}

// The rows of `attr` that a pixel blends.
struct Rows {
  Offset a, b, c;

  DEVICE Rows(Corners corners, Offset first) : a(first + corners.a), b(first + corners.b), c(first + corners.c) {}

  // How one channel changes with u and with v.
  DEVICE float2 slopes(const float* attr, int channel) const {
    const float last = attr[c * CHANNELS + channel];
    return make_float2(attr[a * CHANNELS + channel] - last, attr[b * CHANNELS + channel] - last);
  }
};

KERNEL interpolate_forward(const float* __restrict__ attr, const float4* __restrict__ rast, const int* __restrict__ tri,
                           const float4* __restrict__ rast_db, float* __restrict__ out, float2* __restrict__ out_da,
                           int triangles, int vertices, int vertices_per_image, i64 pixels_per_image, i64 pixels) {
  const Offset index = thread_index();
  if (index >= pixels) return;
  const float4 at = rast[index];
  Corners corners = {};
  const bool covered = find_or_zero({tri, triangles, vertices}, decode_triangle(at.w), corners);
  const Rows rows(corners, covered && vertices_per_image ? quotient(index, pixels_per_image) * vertices_per_image : 0);

  for (int group = 0; group < GROUPS; group++) {
    Group value = {};
    if (covered)
      value = load_group(attr, rows.a, group) * at.x + load_group(attr, rows.b, group) * at.y +
              load_group(attr, rows.c, group) * (1.f - at.x - at.y);
    store_group(out, index, group, value);
  }

  float4 db = make_float4(0.f, 0.f, 0.f, 0.f);
  if (DIFFS && covered) db = rast_db[index];
  for (int i = 0; i < DIFFS; i++) {
    float2 slope = make_float2(0.f, 0.f);
    if (covered) slope = rows.slopes(attr, diff_channel(i));
    out_da[index * DIFFS + i] = make_float2(db.x * slope.x + db.z * slope.y, db.y * slope.x + db.w * slope.y);
  }
}

// Each of the five gradients may be null.
KERNEL interpolate_backward(const float* __restrict__ attr, const float4* __restrict__ rast,
                            const int* __restrict__ tri, const float4* __restrict__ rast_db,
                            const float* __restrict__ grad_out, const float2* __restrict__ grad_out_da,
                            FloatSum* __restrict__ grad_attr, float4* __restrict__ grad_rast,
                            float4* __restrict__ grad_rast_db, int triangles, int vertices, int vertices_per_image,
                            i64 pixels_per_image, i64 pixels) {
  const Offset index = thread_index();
  const float4 zero = make_float4(0.f, 0.f, 0.f, 0.f);
  float4 at = zero, grad_at = zero, grad_db = zero;
  if (index < pixels) at = rast[index];
  const int triangle = decode_triangle(at.w);
  Corners corners = {};
  const bool covered = find_or_zero({tri, triangles, vertices}, triangle, corners);
  const Offset owner = covered && vertices_per_image ? quotient(index, pixels_per_image) : 0;
  const Rows rows(corners, owner * vertices_per_image);
  Run run = {};
  if (grad_attr) run = find_run(covered ? owner * triangles + triangle : -1);

  for (int group = 0; grad_out && group < GROUPS; group++) {
    Group g = {};
    if (covered) g = load_group(grad_out, index, group);
    if (covered && grad_rast) {
      const Group last = load_group(attr, rows.c, group);
      grad_at.x += dot(g, load_group(attr, rows.a, group) - last);
      grad_at.y += dot(g, load_group(attr, rows.b, group) - last);
    }
    if (!grad_attr) continue;
    Group shares[3] = {g * at.x, g * at.y, g * (1.f - at.x - at.y)};
    const Offset offsets[3] = {group_offset(rows.a, group), group_offset(rows.b, group), group_offset(rows.c, group)};
    run.add(grad_attr, offsets, shares);
  }

  float4 db = zero;
  if (DIFFS && grad_out_da && grad_attr && covered) db = rast_db[index];
  for (int i = 0; grad_out_da && i < DIFFS; i++) {
    const int channel = diff_channel(i);
    float2 g = make_float2(0.f, 0.f);
    if (covered) g = grad_out_da[index * DIFFS + i];
    if (covered && grad_rast_db) {
      const float2 slope = rows.slopes(attr, channel);
      grad_db.x += g.x * slope.x, grad_db.y += g.y * slope.x, grad_db.z += g.x * slope.y, grad_db.w += g.y * slope.y;
    }
    if (!grad_attr) continue;
    const float along_u = g.x * db.x + g.y * db.y, along_v = g.x * db.z + g.y * db.w;
    Floats<1> shares[3] = {{{along_u}}, {{along_v}}, {{-(along_u + along_v)}}};
    const Offset offsets[3] = {rows.a * CHANNELS + channel, rows.b * CHANNELS + channel, rows.c * CHANNELS + channel};
    run.add(grad_attr, offsets, shares);
  }

  if (grad_rast && index < pixels) grad_rast[index] = grad_at;
  if (grad_rast_db && index < pixels) grad_rast_db[index] = grad_db;
}

// A graphics card's rules of sampling: vertices are snapped, and triangles are clipped to the frustum.

#include "mesh.h"
#include "barycentric.h"
#include "screen.h"
#include "coverage.h"
#include "clipping.h"

DEVICE bool in_front(const Triangle& t) { return t.a.w > 0.f && t.b.w > 0.f && t.c.w > 0.f; }

DEVICE bool is_outside(float4 v) { return (fabsf(v.x) > v.w) | (fabsf(v.y) > v.w) | (fabsf(v.z) > v.w); }

// False if nothing of the triangle can be visible.
DEVICE bool admit(Triangle& t) {
  if (!(is_finite(t.a) & is_finite(t.b) & is_finite(t.c))) return false;
  t.crosses_frustum = is_outside(t.a) | is_outside(t.b) | is_outside(t.c);
  return t.crosses_frustum ? !(outcode(t.a) & outcode(t.b) & outcode(t.c)) : in_front(t);
}

// Bounds what a triangle draws, without clipping it.
DEVICE Box reach(const Triangle& t, Viewport viewport) {
  if (!in_front(t)) return {0, 0, viewport.width - 1, viewport.height - 1};
  const int rounding_of_cuts = t.crosses_frustum ? 2 : 0;
  return viewport.centres_around(viewport.snap(t.a), viewport.snap(t.b), viewport.snap(t.c), rounding_of_cuts);
}

struct ClipSpace {
  Clipper clipper;
  Point polygon[MAX_POLYGON];
  int corners;
};

// Leaves the triangle's visible part in `space`, for the whole wave to read.
DEVICE void prepare_polygon(const Triangle& t, Viewport viewport, ClipSpace& space) {
  wave_sync();
  if (lane_index() == 0 && t.crosses_frustum) {
    space.corners = space.clipper.clip(t.a, t.b, t.c, viewport, space.polygon);
  } else if (lane_index() == 0) {
    space.polygon[0] = viewport.snap(t.a), space.polygon[1] = viewport.snap(t.b), space.polygon[2] = viewport.snap(t.c);
    space.corners = 3;
  }
  wave_sync();
}

// A cell holds nearness above the triangle's id. The largest wins, so a tie goes to the later triangle, and 0 is empty.
DEVICE u64 fragment_of(int triangle, float depth) {
  const u32 bits = __float_as_uint(depth + 0.f);  // adding 0 turns -0 into 0
  const u32 nearness = bits >> 31 ? bits : bits ^ 0x7fffffffu;
  return (u64)nearness << 32 | (u32)(triangle + 1);
}

DEVICE bool is_behind(u64 fragment, u64 other) { return (u32)(fragment >> 32) < (u32)(other >> 32); }

// Turns the fragment that won a pixel into that pixel of `rast` and `rast_db`. `pos` is that of the pixel's image.
DEVICE void write_outputs(u64 fragment, const float4* pos, Mesh mesh, Pixel pixel, Viewport viewport, float4* rast,
                          float4* rast_db) {
  const int id = (u32)fragment;
  float4 out = make_float4(0.f, 0.f, 0.f, 0.f), out_db = out;
  Corners corners;
  if (mesh.find(id - 1, corners)) {
    resolve(pos[corners.a], pos[corners.b], pos[corners.c], pixel, viewport.width, viewport.height, out, out_db);
    out.w = encode_id(id);
  }
  *rast = out, *rast_db = out_db;
}

// A cube map summed over a cone round each texel's direction, with GGX's lobe as the weight.
//
// The weight depends only on the angle between the two texels. The filter is therefore its own transpose, and one
// kernel serves the backward pass too.
#pragma any3d generic
#pragma any3d block 128

#include "../mesh/cube.h"
#include "vec3.h"

constexpr float QUARTER_PI = 0.78539816f;

struct Span {
  int first, last;
};

// The texels along one side of a face that the cone may reach. `along` and `out` are two components of its unit axis.
DEVICE Span span_of(float along, float out, float sine, int size) {
  const float in_plane = sqrtf(along * along + out * out);
  if (in_plane <= sine * 1.001f) return {0, size - 1};
  const float middle = atan2f(along, out), half = atan2f(sine, sqrtf(in_plane * in_plane - sine * sine)) + 1e-4f;
  if (fabsf(middle) - half > QUARTER_PI) return {0, -1};
  const auto texel = [&](float angle) { return .5f * size * (tanf(clamp(angle, -QUARTER_PI, QUARTER_PI)) + 1) - .5f; };
  return {max((int)ceilf(texel(middle - half)), 0), min((int)floorf(texel(middle + half)), size - 1)};
}

DEVICE Vec3 texel_direction(int x, int y, int size) {
  const Vec3 centre = {(float)(2 * x + 1 - size), (float)(2 * y + 1 - size), (float)size};
  return centre * rsqrtf(dot(centre, centre));
}

// The cone ends where the squared distance between two unit directions is `chord2`. Unlike their cosine, that
// distance keeps its precision at small angles.
KERNEL filter_cubemap(const float4* __restrict__ cubemap, float4* __restrict__ out, int size, float alpha2, float sine,
                      float chord2) {
  const i64 i = thread_index(), per_face = (i64)size * size;
  if (i >= 6 * per_face) return;
  const Vec3 own = texel_direction((u32)i % size, (u32)i / size % size, size);
  const WorldVector<float> world = to_world((u32)i / (u32)per_face, FaceVector<float>{own.x, own.y, own.z});
  float4 sum = {0, 0, 0, 0};
  for (int face = 0; face < 6; face++) {
    const FaceVector<float> axis = to_face(face, world);
    const Span columns = span_of(axis.s, axis.m, sine, size), rows = span_of(axis.t, axis.m, sine, size);
    for (int y = rows.first; y <= rows.last; y++) {
      for (int x = columns.first; x <= columns.last; x++) {
        const Vec3 apart = texel_direction(x, y, size) - Vec3{axis.s, axis.t, axis.m};
        const float distance2 = dot(apart, apart);
        if (distance2 > chord2) continue;
        // The squared sine of the half angle is a quarter of the squared distance.
        const float lobe = alpha2 * fast_reciprocal(alpha2 + (1 - alpha2) * .25f * distance2);
        const float weight = (1 - .5f * distance2) * lobe * lobe;
        const float4 texel = cubemap[face * per_face + (i64)y * size + x];
        sum = {sum.x + weight * texel.x, sum.y + weight * texel.y, sum.z + weight * texel.z, sum.w + weight * texel.w};
      }
    }
  }
  out[i] = sum;
}

// Perspective-correct weights at a pixel, from the unrounded and unclipped vertices, and their gradients.

#include "floats.h"

struct Barycentric {
  Vec3 a, b, c;  // the vertices as seen from the pixel, times `scale`
  float scale;
  float inverse;   // 1 / the sum of the three edge functions
  Vec3 u, v, sum;  // edge functions over that sum: z is the value, x and y the slopes in device coordinates

  // `margin` moves the sum of the edge functions away from zero.
  DEVICE Barycentric(float4 va, float4 vb, float4 vc, float cx, float cy, float margin = 0.f) {
    a = seen_from(va, cx, cy), b = seen_from(vb, cx, cy), c = seen_from(vc, cx, cy);
    scale = normaliser(fmaxf(fmaxf(largest(a), largest(b)), largest(c)));
    a = a * scale, b = b * scale, c = c * scale;
    u = cross(b, c), v = cross(c, a);
    sum = u + v + cross(a, b);
    const float divisor = sum.z + copysignf(margin * scale * scale, sum.z);
    // Rounding can give area, and so a pixel, to a triangle that has none.
    inverse = fabsf(divisor) > 1e-37f && fabsf(divisor) < 1e37f ? reciprocal_of(divisor) : 0.f;
    u = u * inverse, v = v * inverse, sum = sum * inverse;
  }

  // The weights as `rast` has them. A triangle can win a pixel that it misses, since coverage rounds its vertices.
  DEVICE float2 clamped() const {
    const float x = clamp(u.z, 0.f, 1.f), y = clamp(v.z, 0.f, 1.f), shrink = x + y > 1.f ? reciprocal_of(x + y) : 1.f;
    return make_float2(x * shrink, y * shrink);
  }

  DEVICE void clamped_backward(float& grad_u, float& grad_v) const {
    const float total = clamp(u.z, 0.f, 1.f) + clamp(v.z, 0.f, 1.f);
    if (total > 1.f) {
      const float along = grad_u * clamped().x + grad_v * clamped().y;
      grad_u = (grad_u - along) * reciprocal_of(total), grad_v = (grad_v - along) * reciprocal_of(total);
    }
    if (u.z < 0.f || u.z > 1.f) grad_u = 0.f;
    if (v.z < 0.f || v.z > 1.f) grad_v = 0.f;
  }

  // `grad_u` holds the gradients of du/dx, du/dy and u, and `grad_v` likewise. The results belong to the vertices as
  // `seen_from` gave them. Unless it IS_EXACT, it takes the weights for unclamped.
  template <bool IS_EXACT> DEVICE void backward(Vec3 grad_u, Vec3 grad_v, Vec3 (&grad)[3]) const {
    const float2 at = IS_EXACT ? clamped() : make_float2(u.z, v.z);
    const Vec3 grad_sum = {-(grad_u.x * at.x + grad_v.x * at.y), -(grad_u.y * at.x + grad_v.y * at.y), 0.f};
    grad_u.z -= grad_u.x * sum.x + grad_u.y * sum.y;
    grad_v.z -= grad_v.x * sum.x + grad_v.y * sum.y;
    if (IS_EXACT) clamped_backward(grad_u.z, grad_v.z);
    const float through_inverse = -(dot(grad_u, u) + dot(grad_v, v) + dot(grad_sum, sum));
    const Vec3 grad_ab = {grad_sum.x, grad_sum.y, through_inverse}, grad_bc = grad_u + grad_ab,
               grad_ca = grad_v + grad_ab;
    const float factor = inverse * scale;
    grad[0] = (cross(grad_ca, c) + cross(b, grad_ab)) * factor;
    grad[1] = (cross(grad_ab, a) + cross(c, grad_bc)) * factor;
    grad[2] = (cross(grad_bc, b) + cross(a, grad_ca)) * factor;
  }
};

// A pixel of `rast`, but for its id, and of `rast_db`.
DEVICE void resolve(float4 a, float4 b, float4 c, Pixel pixel, int width, int height, float4& rast, float4& rast_db) {
  const Barycentric at(a, b, c, pixel_centre(pixel.x, width), pixel_centre(pixel.y, height));
  const float z = c.z + at.u.z * (a.z - c.z) + at.v.z * (b.z - c.z);
  const float w = c.w + at.u.z * (a.w - c.w) + at.v.z * (b.w - c.w);
  const float u = at.clamped().x, v = at.clamped().y, pixel_x = 2.f * reciprocal_of(width),
              pixel_y = 2.f * reciprocal_of(height);
  rast = make_float4(u, v, clamp(z / w, -1.f, 1.f), 0.f);
  rast_db = make_float4((at.u.x - u * at.sum.x) * pixel_x, (at.u.y - u * at.sum.y) * pixel_y,
                        (at.v.x - v * at.sum.x) * pixel_x, (at.v.y - v * at.sum.y) * pixel_y);
}

// nvdiffrast's gradient ignores the clamps, so it is enormous where a sliver has won a pixel by rounding. Its
// recordings are bounded by this margin, in squared clip-space units, and optimisers were tuned on them.
constexpr float AREA_MARGIN = 1e-6f;

// The gradient of each vertex's x, y and w: the true one if it IS_EXACT, and otherwise nvdiffrast's.
template <bool IS_EXACT> DEVICE void resolve_backward(float4 a, float4 b, float4 c, Pixel pixel, int width, int height,
                                                      float4 g, float4 g_db, Floats<3> (&shares)[3]) {
  const float cx = pixel_centre(pixel.x, width), cy = pixel_centre(pixel.y, height);
  const float pixel_x = 2.f * reciprocal_of(width), pixel_y = 2.f * reciprocal_of(height);
  Vec3 grad[3];
  Barycentric(a, b, c, cx, cy, IS_EXACT ? 0.f : AREA_MARGIN)
      .backward<IS_EXACT>({g_db.x * pixel_x, g_db.y * pixel_y, g.x}, {g_db.z * pixel_x, g_db.w * pixel_y, g.y}, grad);
  UNROLL
  for (int i = 0; i < 3; i++) {
    const Vec3 xyw = unsee_gradient(grad[i], cx, cy);
    shares[i] = {{xyw.x, xyw.y, xyw.z}};
  }
}

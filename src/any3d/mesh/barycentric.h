// Perspective-correct weights at a pixel, from the unrounded and unclipped vertices, and their gradients.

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
    inverse = fabsf(divisor) > 1e-37f ? 1.f / divisor : 0.f;
    u = u * inverse, v = v * inverse, sum = sum * inverse;
  }

  // `grad_u` holds the gradients of du/dx, du/dy and u, and `grad_v` likewise. The results belong to the vertices as
  // `seen_from` gave them.
  DEVICE void backward(Vec3 grad_u, Vec3 grad_v, Vec3 (&grad)[3]) const {
    const Vec3 grad_sum = {-(grad_u.x * u.z + grad_v.x * v.z), -(grad_u.y * u.z + grad_v.y * v.z), 0.f};
    grad_u.z -= grad_u.x * sum.x + grad_u.y * sum.y;
    grad_v.z -= grad_v.x * sum.x + grad_v.y * sum.y;
    const float through_inverse = -(dot(grad_u, u) + dot(grad_v, v) + dot(grad_sum, sum));
    const Vec3 grad_ab = {grad_sum.x, grad_sum.y, through_inverse}, grad_bc = grad_u + grad_ab,
               grad_ca = grad_v + grad_ab;
    const float factor = inverse * scale;
    grad[0] = (cross(grad_ca, c) + cross(b, grad_ab)) * factor;
    grad[1] = (cross(grad_ab, a) + cross(c, grad_bc)) * factor;
    grad[2] = (cross(grad_bc, b) + cross(a, grad_ca)) * factor;
  }
};

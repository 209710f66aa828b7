// A Gaussian's covariance, from its rotation and scales.

#include "vec3.h"

struct Symmetric {
  float xx, xy, xz, yy, yz, zz;

  // Memory holds the upper triangle, row by row.
  static DEVICE Symmetric load(const float* rows, i64 row) {
    const float* at = rows + 6 * row;
    return {at[0], at[1], at[2], at[3], at[4], at[5]};
  }

  // A stored element off the diagonal stands for two, which `off_diagonal` accounts for in gradients.
  DEVICE void store(float* rows, i64 row, float off_diagonal = 1.f) const {
    float* at = rows + 6 * row;
    at[0] = xx, at[1] = xy * off_diagonal, at[2] = xz * off_diagonal, at[3] = yy, at[4] = yz * off_diagonal, at[5] = zz;
  }

  DEVICE Vec3 operator*(Vec3 v) const { return {dot({xx, xy, xz}, v), dot({xy, yy, yz}, v), dot({xz, yz, zz}, v)}; }

  // Adds the symmetric part of a b^T.
  DEVICE void add_outer(Vec3 a, Vec3 b) {
    xx += a.x * b.x, yy += a.y * b.y, zz += a.z * b.z;
    xy += 0.5f * (a.x * b.y + a.y * b.x), xz += 0.5f * (a.x * b.z + a.z * b.x), yz += 0.5f * (a.y * b.z + a.z * b.y);
  }
};

struct Ellipsoid {
  float w, x, y, z, inverse_length;
  Vec3 scale, axes[3];

  DEVICE Ellipsoid(float4 quat, Vec3 scale, bool normalises) : scale(scale) {
    inverse_length =
        normalises ? 1.f / sqrtf(quat.x * quat.x + quat.y * quat.y + quat.z * quat.z + quat.w * quat.w) : 1.f;
    w = quat.x * inverse_length, x = quat.y * inverse_length, y = quat.z * inverse_length, z = quat.w * inverse_length;
    axes[0] = {1.f - 2.f * (y * y + z * z), 2.f * (x * y + w * z), 2.f * (x * z - w * y)};
    axes[1] = {2.f * (x * y - w * z), 1.f - 2.f * (x * x + z * z), 2.f * (y * z + w * x)};
    axes[2] = {2.f * (x * z + w * y), 2.f * (y * z - w * x), 1.f - 2.f * (x * x + y * y)};
  }

  DEVICE Symmetric covariance() const {
    Symmetric sum = {};
    sum.add_outer(axes[0] * scale.x, axes[0] * scale.x);
    sum.add_outer(axes[1] * scale.y, axes[1] * scale.y);
    sum.add_outer(axes[2] * scale.z, axes[2] * scale.z);
    return sum;
  }

  DEVICE void backward(Symmetric grad, bool normalises, float4& grad_quat, Vec3& grad_scale) const {
    const Vec3 pull_a = grad * axes[0] * (2.f * scale.x), pull_b = grad * axes[1] * (2.f * scale.y),
               pull_c = grad * axes[2] * (2.f * scale.z);
    grad_scale = {dot(pull_a, axes[0]), dot(pull_b, axes[1]), dot(pull_c, axes[2])};
    grad_quat = turned_by(pull_a * (2.f * scale.x), pull_b * (2.f * scale.y), pull_c * (2.f * scale.z), normalises);
  }

  // The gradient of the quaternion, from twice those of the three axes.
  DEVICE float4 turned_by(Vec3 a, Vec3 b, Vec3 c, bool normalises) const {
    const float gw = x * (b.z - c.y) + y * (c.x - a.z) + z * (a.y - b.x);
    const float gx = w * (b.z - c.y) + y * (a.y + b.x) + z * (a.z + c.x) - 2.f * x * (b.y + c.z);
    const float gy = w * (c.x - a.z) + x * (a.y + b.x) + z * (b.z + c.y) - 2.f * y * (a.x + c.z);
    const float gz = w * (a.y - b.x) + x * (a.z + c.x) + y * (b.z + c.y) - 2.f * z * (a.x + b.y);
    const float along = normalises ? gw * w + gx * x + gy * y + gz * z : 0.f;
    return make_float4((gw - along * w) * inverse_length, (gx - along * x) * inverse_length,
                       (gy - along * y) * inverse_length, (gz - along * z) * inverse_length);
  }
};

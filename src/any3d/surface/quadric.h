// A sum of squared distances, as x·Ax + 2b·x + c. Each user keeps the origin near the points of interest, since the
// terms would cancel in float32 far from it.

#include "geometry.h"

struct Symmetric {
  float xx, xy, xz, yy, yz, zz;

  static DEVICE Symmetric outer(Vec3 n, float weight) {
    const Vec3 w = n * weight;
    return {w.x * n.x, w.x * n.y, w.x * n.z, w.y * n.y, w.y * n.z, w.z * n.z};
  }

  static DEVICE Symmetric identity(float weight) { return {weight, 0, 0, weight, 0, weight}; }

  DEVICE Symmetric operator+(Symmetric o) const {
    return {xx + o.xx, xy + o.xy, xz + o.xz, yy + o.yy, yz + o.yz, zz + o.zz};
  }

  DEVICE Vec3 operator*(Vec3 v) const {
    return {xx * v.x + xy * v.y + xz * v.z, xy * v.x + yy * v.y + yz * v.z, xz * v.x + yz * v.y + zz * v.z};
  }

  DEVICE float trace() const { return xx + yy + zz; }

  // By elimination, for a positive definite matrix. Cramer's rule would lose twice as many digits.
  DEVICE Vec3 solve(Vec3 r) const {
    const float over_x = 1 / xx, y_by_x = xy * over_x, z_by_x = xz * over_x;
    const float over_y = 1 / (yy - y_by_x * xy), left = yz - y_by_x * xz, z_by_y = left * over_y;
    const float ry = r.y - y_by_x * r.x, z = (r.z - z_by_x * r.x - z_by_y * ry) / (zz - z_by_x * xz - z_by_y * left);
    const float y = ry * over_y - z_by_y * z;
    return {r.x * over_x - y_by_x * y - z_by_x * z, y, z};
  }
};

struct Quadric {
  Symmetric a;
  Vec3 b;
  float c;

  DEVICE Quadric operator+(Quadric o) const { return {a + o.a, b + o.b, c + o.c}; }
  DEVICE float at(Vec3 x) const { return dot(x, a * x + b * 2) + c; }
  // The same sum, with its origin moved to `origin`.
  DEVICE Quadric from(Vec3 origin) const { return {a, b + a * origin, at(origin)}; }
};

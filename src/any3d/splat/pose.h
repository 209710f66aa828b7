// The first three rows of a 4 x 4 matrix, as a map of points.

#include "vec3.h"

struct Pose {
  Vec3 x, y, z, shift;

  // `transposed` reads a matrix that multiplies row vectors. The last row is taken from row `last`.
  static DEVICE Pose load(const float* matrices, i64 index, bool transposed = false, int last = 2) {
    const float* m = matrices + 16 * index;
    const int row = transposed ? 1 : 4, column = transposed ? 4 : 1;
    const float *a = m, *b = m + row, *c = m + last * row;
    return {{a[0], a[column], a[2 * column]},
            {b[0], b[column], b[2 * column]},
            {c[0], c[column], c[2 * column]},
            {a[3 * column], b[3 * column], c[3 * column]}};
  }

  DEVICE Vec3 rotate(Vec3 v) const { return {dot(x, v), dot(y, v), dot(z, v)}; }
  DEVICE Vec3 rotate_back(Vec3 v) const { return x * v.x + y * v.y + z * v.z; }
  DEVICE Vec3 apply(Vec3 point) const { return rotate(point) + shift; }

  // The point that goes to the origin. The matrix may scale as well as rotate.
  DEVICE Vec3 eye() const {
    return (cross(y, z) * shift.x + cross(z, x) * shift.y + cross(x, y) * shift.z) * (-1.f / dot(x, cross(y, z)));
  }
};

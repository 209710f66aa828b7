// The names of coverage.h for vertices that stay where they are, with all three edges included. An edge is always
// evaluated from the same one of its ends, so two triangles that share it round alike and leave no crack.

// x and y are in pixels from the sample of pixel (0, 0).
struct Point {
  float x, y, z;
};

struct Viewport {
  int width, height;
  float scale_x, scale_y, shift_x, shift_y;

  DEVICE Point snap(float4 vertex) const {
    return {fused(vertex.x / vertex.w, scale_x, shift_x), fused(vertex.y / vertex.w, scale_y, shift_y),
            vertex.z / vertex.w};
  }

  DEVICE Box centres_around(Point a, Point b, Point c) const {
    return {(int)ceilf(clamp(fminf(fminf(a.x, b.x), c.x), 0.f, (float)width)),
            (int)ceilf(clamp(fminf(fminf(a.y, b.y), c.y), 0.f, (float)height)),
            (int)floorf(clamp(fmaxf(fmaxf(a.x, b.x), c.x), -1.f, width - 1.f)),
            (int)floorf(clamp(fmaxf(fmaxf(a.y, b.y), c.y), -1.f, height - 1.f))};
  }
};

// Twice the area of the triangle that a sample makes with an edge. It is positive on the edge's left.
struct Edge {
  float x, y, per_x, per_y;

  DEVICE Edge(Point from, Point to)
      : x(precedes(from, to) ? from.x : to.x),
        y(precedes(from, to) ? from.y : to.y),
        per_x(from.y - to.y),
        per_y(to.x - from.x) {}

  DEVICE float at(int column, int row) const { return fused(per_x, column - x, per_y * (row - y)); }

  // Rounding keeps the order of values, so the best corner of a rectangle decides for all of it.
  DEVICE bool reaches(int column, int row, int width, int height) const {
    return at(per_x > 0 ? column + width - 1 : column, per_y > 0 ? row + height - 1 : row) >= 0;
  }
};

struct DepthPlane {
  Point origin;
  float per_x, per_y, least, most;

  DEVICE DepthPlane(Point a, Point b, Point c)
      : origin(a), least(fminf(fminf(a.z, b.z), c.z)), most(fmaxf(fmaxf(a.z, b.z), c.z)) {
    const float bx = b.x - a.x, by = b.y - a.y, bz = b.z - a.z, cx = c.x - a.x, cy = c.y - a.y, cz = c.z - a.z;
    const float reciprocal = 1.f / (bx * cy - by * cx);
    per_x = (bz * cy - cz * by) * reciprocal;
    per_y = (cz * bx - bz * cx) * reciprocal;
  }

  // The plane of a sliver can be far off.
  DEVICE float at(int x, int y) const {
    return clamp(origin.z + per_x * (x - origin.x) + per_y * (y - origin.y), least, most);
  }
};

// The two products are compared and not subtracted, since a fused difference would give area to a triangle with none.
DEVICE bool put_in_order(Point& a, Point& b, Point& c) {
  swap_if(precedes(b, a), a, b);
  swap_if(precedes(c, a), a, c);
  const float left = (b.x - a.x) * (c.y - a.y), right = (b.y - a.y) * (c.x - a.x);
  swap_if(left < right, b, c);
  return left != right && is_finite(left) && is_finite(right) && is_finite(a.z) && is_finite(b.z) && is_finite(c.z);
}

// Floats serve for a triangle of any size, so `Wide` is not used.
template <class Wide> struct Coverage {
  Edge ab, bc, ca;
  int left, bottom;

  DEVICE Coverage(Point a, Point b, Point c, Box box)
      : ab(a, b), bc(b, c), ca(c, a), left(box.left), bottom(box.bottom) {}
  DEVICE bool covers(int x, int y) const { return may_cover(x, y, 1, 1); }

  DEVICE bool may_cover(int x, int y, int width, int height) const {
    x += left, y += bottom;
    return ab.reaches(x, y, width, height) && bc.reaches(x, y, width, height) && ca.reaches(x, y, width, height);
  }
};

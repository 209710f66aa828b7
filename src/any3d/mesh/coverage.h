// Which pixels a triangle covers, and at what depth. Coverage is exact integer arithmetic on vertices rounded to 1/16
// pixel, so two triangles that share an edge agree about every pixel on it.

constexpr int SUBPIXEL_BITS = 4;
constexpr int SUBPIXELS = 1 << SUBPIXEL_BITS;

// x and y are in subpixels from the centre of pixel (0, 0).
struct Point {
  int x, y;
  float z;
};

struct Viewport {
  int width, height;

  // No sum of floats occurs here, so every kernel rounds a vertex alike however the compiler fuses operations.
  DEVICE Point snap(float4 vertex) const {
    const float reciprocal = 1.f / vertex.w;
    return {snap_axis(vertex.x * reciprocal, width), snap_axis(vertex.y * reciprocal, height), vertex.z * reciprocal};
  }

  static DEVICE int snap_axis(float ndc, int size) {
    const int half = size * (SUBPIXELS / 2);
    return (int)rintf(clamp(ndc, -1.f, 1.f) * (float)half) + half - SUBPIXELS / 2;
  }

  // The pixel centres within the bounds of three points, or within `margin` pixels of them.
  DEVICE Box centres_around(Point a, Point b, Point c, int margin = 0) const {
    return {max(((min(min(a.x, b.x), c.x) + SUBPIXELS - 1) >> SUBPIXEL_BITS) - margin, 0),
            max(((min(min(a.y, b.y), c.y) + SUBPIXELS - 1) >> SUBPIXEL_BITS) - margin, 0),
            min((max(max(a.x, b.x), c.x) >> SUBPIXEL_BITS) + margin, width - 1),
            min((max(max(a.y, b.y), c.y) >> SUBPIXEL_BITS) + margin, height - 1)};
  }
};

DEVICE i64 twice_area(Point a, Point b, Point c) {
  return (i64)(b.x - a.x) * (c.y - a.y) - (i64)(b.y - a.y) * (c.x - a.x);
}

// Not negative on the inner side of an edge. x and y count pixels from the corner of a box. `Wide` must hold a product
// of two of the triangle's extents in subpixels.
template <class Wide> struct Edge {
  int per_x, per_y;
  Wide at_corner;

  Edge() = default;
  DEVICE Edge(Point from, Point to, Box box) : per_x(from.y - to.y), per_y(to.x - from.x) {
    const bool excludes_line = per_x < 0 || (per_x == 0 && per_y < 0);
    const Wide exact = (Wide)per_x * (box.left * SUBPIXELS - from.x) + (Wide)per_y * (box.bottom * SUBPIXELS - from.y);
    // Whole pixels change the value by multiples of SUBPIXELS, so dropping the low bits keeps its sign.
    at_corner = (exact - excludes_line) >> SUBPIXEL_BITS;
  }

  DEVICE Wide at(int x, int y) const { return at_corner + (Wide)per_x * x + (Wide)per_y * y; }

  DEVICE bool reaches(int x, int y, int width, int height) const {
    return at(per_x > 0 ? x + width - 1 : x, per_y > 0 ? y + height - 1 : y) >= 0;
  }
};

// The plane of z/w through the rounded vertices.
struct DepthPlane {
  Point origin;
  float per_x, per_y;

  DepthPlane() = default;
  DEVICE DepthPlane(Point a, Point b, Point c) : origin(a) {
    const float bx = b.x - a.x, by = b.y - a.y, bz = b.z - a.z, cx = c.x - a.x, cy = c.y - a.y, cz = c.z - a.z;
    const float reciprocal = 1.f / (float)twice_area(a, b, c);
    per_x = (bz * cy - cz * by) * reciprocal;
    per_y = (cz * bx - bz * cx) * reciprocal;
  }

  DEVICE float at(int x, int y) const {
    return origin.z + per_x * (float)(x * SUBPIXELS - origin.x) + per_y * (float)(y * SUBPIXELS - origin.y);
  }
};

// Turns a triangle anticlockwise and starts it at its lowest vertex, so that copies of it in any vertex order get the
// same depths to the bit. False if it has no area.
DEVICE bool put_in_order(Point& a, Point& b, Point& c) {
  swap_if(precedes(b, a), a, b);
  swap_if(precedes(c, a), a, c);
  const i64 area = twice_area(a, b, c);
  swap_if(area < 0, b, c);
  return area != 0;
}

// The vertices must be in order.
template <class Wide> struct Coverage {
  Edge<Wide> ab, bc, ca;

  Coverage() = default;
  DEVICE Coverage(Point a, Point b, Point c, Box box) : ab(a, b, box), bc(b, c, box), ca(c, a, box) {}
  DEVICE bool covers(int x, int y) const { return (ab.at(x, y) | bc.at(x, y) | ca.at(x, y)) >= 0; }

  // False only if no pixel of the rectangle is covered.
  DEVICE bool may_cover(int x, int y, int width, int height) const {
    return ab.reaches(x, y, width, height) && bc.reaches(x, y, width, height) && ca.reaches(x, y, width, height);
  }
};

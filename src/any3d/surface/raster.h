// Walking triangles and segments through a grid of unit voxels.
//
// It is in double precision, since whether a grid line meets a triangle decides which voxels exist.

#include "geometry.h"

// Coordinates are turned round in a cycle, so that the axis that matters comes last.
template <class T> struct Triple {
  T x, y, z;

  DEVICE Triple with_last(int axis) const {
    return {axis == 0 ? y : axis == 1 ? z : x, axis == 0 ? z : axis == 1 ? x : y, axis == 0 ? x : axis == 1 ? y : z};
  }
  DEVICE Triple turned_back(int axis) const { return with_last(axis == 2 ? 2 : 1 - axis); }
  DEVICE Triple operator-(Triple o) const { return {x - o.x, y - o.y, z - o.z}; }
};
typedef Triple<double> Point;
typedef Triple<int> Voxel;

DEVICE Point between(Point a, Point b, double share) {
  return {a.x + (b.x - a.x) * share, a.y + (b.y - a.y) * share, a.z + (b.z - a.z) * share};
}

// The voxel that holds `at`, limited to those from `low` to `high`.
DEVICE int voxel_of(double at, int low, int high) { return at >= high ? high : at > low ? (int)floor(at) : low; }

struct Span {
  int first, last;

  // The voxels of an axis that the interval touches. There are none if it lies outside.
  static DEVICE Span of_voxels(double low, double high, int size) {
    return {voxel_of(low, 0, size), voxel_of(high, -1, size - 1)};
  }

  // The inner grid lines in (low, high]. Leaving out one end gives a line along a shared edge to only one triangle.
  static DEVICE Span of_lines(double low, double high, int size) {
    return {voxel_of(low, 0, size - 1) + 1, voxel_of(high, 0, size - 1)};
  }

  DEVICE int count() const { return max(last - first + 1, 0); }
};

// Cuts a segment down to its part in the slab from y to y + 1, and says whether it has one.
DEVICE bool clip_to_row(Point& a, Point& b, int y) {
  if (fmax(a.y, b.y) < y || fmin(a.y, b.y) > y + 1) return false;
  if (a.y == b.y) return true;
  const auto moved = [&](double end) {
    return between(a, b, (fmin(fmax(end, (double)y), y + 1.) - a.y) / (b.y - a.y));
  };
  const Point start = moved(a.y), end = moved(b.y);
  a = start, b = end;
  return true;
}

// A triangle seen along z. It is walked in rows of equal y, so that a large one is shared among many threads.
struct Facet {
  Point a, b, c;
  Voxel size;

  DEVICE Facet with_last(int axis) const {
    return {a.with_last(axis), b.with_last(axis), c.with_last(axis), size.with_last(axis)};
  }

  DEVICE Point normal() const {
    const Point u = b - a, v = c - a;
    return {u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x};
  }

  DEVICE int facing_axis() const {
    const Point n = normal();
    return fabs(n.x) >= fmax(fabs(n.y), fabs(n.z)) ? 0 : fabs(n.y) >= fabs(n.z) ? 1 : 2;
  }

  DEVICE double low_y() const { return fmin(fmin(a.y, b.y), c.y); }
  DEVICE double high_y() const { return fmax(fmax(a.y, b.y), c.y); }
  DEVICE Span line_rows() const { return Span::of_lines(low_y(), high_y(), size.y); }
  DEVICE Span voxel_rows() const { return Span::of_voxels(low_y(), high_y(), size.y); }

  // Calls visit(x, z, depth) wherever a grid line along z, in the row y, pierces the triangle inside the voxel z.
  template <class Visit> DEVICE void for_each_hit(int y, Visit visit) const {
    constexpr double SLACK = 1e-3;  // a face on the grid's first plane may have been rounded to just before it
    double left = INFINITE, right = -INFINITE, left_depth = 0, right_depth = 0;
    // Each edge is followed from its lower end, so that both of its triangles get the same crossing.
    const auto cross_edge = [&](Point low, Point high) {
      if (!(low.y < y && y <= high.y)) return;
      const Point p = between(low, high, (y - low.y) / (high.y - low.y));
      if (p.x < left) left = p.x, left_depth = p.z;
      if (p.x > right) right = p.x, right_depth = p.z;
    };
    cross_edge(a, b), cross_edge(b, a), cross_edge(b, c), cross_edge(c, b), cross_edge(c, a), cross_edge(a, c);
    const Span lines = Span::of_lines(left, right, size.x);
    for (int x = lines.first; x <= lines.last; x++) {
      const double depth = left_depth + (right_depth - left_depth) * ((x - left) / (right - left));
      if (depth > -SLACK && depth < size.z) visit(x, voxel_of(depth, 0, size.z - 1), depth);
    }
  }

  // Whether the triangle, seen along z, touches the square of a voxel.
  DEVICE bool covers(Voxel v) const {
    const double sign = normal().z < 0 ? -1 : 1;
    const auto reaches = [&](Point from, Point to) {
      const double nx = sign * (from.y - to.y), ny = sign * (to.x - from.x);
      return nx * (v.x + (nx > 0) - from.x) + ny * (v.y + (ny > 0) - from.y) >= 0;
    };
    return reaches(a, b) && reaches(b, c) && reaches(c, a);
  }

  // Calls visit(voxel) for each voxel of the row y that the triangle touches, by Schwarz and Seidel's test (2010). z
  // must be the axis that it faces most, so that each column has at most three.
  template <class Visit> DEVICE void for_each_voxel(int y, Visit visit) const {
    double left = INFINITE, right = -INFINITE;
    const auto widen = [&](Point p, Point q) {
      if (clip_to_row(p, q, y)) left = fmin(left, fmin(p.x, q.x)), right = fmax(right, fmax(p.x, q.x));
    };
    widen(a, b), widen(b, c), widen(c, a);
    const Point n = normal();
    const double by_x = -n.x / n.z, by_y = -n.y / n.z, spread = (fabs(by_x) + fabs(by_y)) / 2;
    const double nearest = fmin(fmin(a.z, b.z), c.z), furthest = fmax(fmax(a.z, b.z), c.z);
    const Span columns = Span::of_voxels(left, right, size.x);
    for (int x = columns.first; n.z != 0 && x <= columns.last; x++) {
      const double depth = a.z + by_x * (x + .5 - a.x) + by_y * (y + .5 - a.y);
      const Span depths = Span::of_voxels(fmax(depth - spread, nearest), fmin(depth + spread, furthest), size.z);
      for (Voxel v = {x, y, depths.first}; v.z <= depths.last; v.z++)
        if (with_last(0).covers(v.with_last(0)) && with_last(1).covers(v.with_last(1))) visit(v);
    }
  }
};

// Calls visit(voxel) for each voxel that a segment passes through.
template <class Visit> DEVICE void for_each_voxel_along(Point a, Point b, Voxel size, Visit visit) {
  const Span rows = Span::of_voxels(fmin(a.y, b.y), fmax(a.y, b.y), size.y);
  for (int y = rows.first; y <= rows.last; y++) {
    Point p = a, q = b;
    if (!clip_to_row(p, q, y)) continue;
    const Span layers = Span::of_voxels(fmin(p.z, q.z), fmax(p.z, q.z), size.z);
    for (int z = layers.first; z <= layers.last; z++) {
      Point r = p.with_last(0), s = q.with_last(0);  // which puts z in the middle, and x last
      if (!clip_to_row(r, s, z)) continue;
      const Span columns = Span::of_voxels(fmin(r.z, s.z), fmax(r.z, s.z), size.x);
      for (int x = columns.first; x <= columns.last; x++) visit(Voxel{x, y, z});
    }
  }
}

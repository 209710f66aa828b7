// Clipping a triangle to the frustum -w <= x, y, z <= w.

constexpr int PLANES = 6;
constexpr int MAX_POLYGON = 3 + PLANES;

// One bit for each plane that the vertex lies beyond.
DEVICE u32 outcode(float4 v) {
  return (v.x < -v.w) | (v.x > v.w) << 1 | (v.y < -v.w) << 2 | (v.y > v.w) << 3 | (v.z < -v.w) << 4 | (v.z > v.w) << 5;
}

// Lives in shared memory, where it can be indexed freely. Doubles keep the cut accurate, and free of overflow, for
// vertices that lie very far outside.
struct Clipper {
  double polygons[2][MAX_POLYGON][4];

  // Writes the vertices of what is inside to `out`, and returns their number.
  DEVICE int clip(float4 a, float4 b, float4 c, Viewport viewport, Point* out) {
    set(polygons[0][0], a), set(polygons[0][1], b), set(polygons[0][2], c);
    const u32 crossed = outcode(a) | outcode(b) | outcode(c);
    int count = 3, current = 0;
    NO_UNROLL
    for (int plane = 0; plane < PLANES; plane++) {
      if (!(crossed >> plane & 1)) continue;
      count = cut(polygons[current], count, plane, polygons[current ^ 1]);
      current ^= 1;
    }
    NO_UNROLL
    for (int i = 0; i < count; i++) {
      const double* v = polygons[current][i];
      const float4 vertex = make_float4((float)v[0], (float)v[1], (float)v[2], (float)v[3]);
      if (!(vertex.w > 0.f)) return 0;  // it touches the eye, so it is seen edge-on
      out[i] = viewport.snap(vertex);
    }
    return count;
  }

  static DEVICE void set(double* to, float4 v) { to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w; }

  static DEVICE int cut(const double (*from)[4], int count, int plane, double (*to)[4]) {
    const int axis = plane >> 1;
    const double side = plane & 1 ? 1. : -1.;
    int kept = 0;
    NO_UNROLL
    for (int i = 0; i < count; i++) {
      const double *here = from[i], *next = from[i + 1 == count ? 0 : i + 1];
      const bool inside = side * here[axis] <= here[3], next_inside = side * next[axis] <= next[3];
      if (inside && kept < MAX_POLYGON) {
        UNROLL
        for (int k = 0; k < 4; k++) to[kept][k] = here[k];
        kept++;
      }
      // Always from the inner end, so that both triangles on an edge get the same point and leave no gap.
      if (inside != next_inside && kept < MAX_POLYGON)
        intersect(inside ? here : next, inside ? next : here, axis, side, to[kept++]);
    }
    return kept;
  }

  static DEVICE void intersect(const double* inner, const double* outer, int axis, double side, double* to) {
    const double within = inner[3] - side * inner[axis], beyond = side * outer[axis] - outer[3];
    // Stepping from the nearer end keeps the point accurate when the other end is far away.
    const bool from_inner = within <= beyond;
    const double *start = from_inner ? inner : outer, *end = from_inner ? outer : inner;
    const double t = (from_inner ? within : beyond) / (within + beyond);
    UNROLL
    for (int k = 0; k < 4; k++) to[k] = start[k] + t * (end[k] - start[k]);
    to[axis] = side * to[3];
  }
};

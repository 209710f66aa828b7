// Where a silhouette edge passes between the centres of two neighbouring pixels.
//
// The work is done in homogeneous coordinates, so it also holds for triangles that reach behind the eye.

#include "mesh.h"
#include "../primitives/edge_table.h"

// Pixel units with the origin at one pixel's centre, x pointing at a neighbour and y across.
struct Frame {
  float cx, cy, scale_x, scale_y;
  bool vertical;

  // `sign` is 1 if the neighbour has the larger coordinate, and -1 if not.
  static DEVICE Frame at(int x, int y, bool vertical, float sign, int width, int height) {
    return {pixel_centre(x, width), pixel_centre(y, height), 0.5f * width * (vertical ? 1.f : sign),
            0.5f * height * (vertical ? sign : 1.f), vertical};
  }

  DEVICE Vec3 enter(float4 vertex) const {
    const Vec3 v = seen_from(vertex, cx, cy);
    return {vertical ? v.y * scale_y : v.x * scale_x, vertical ? v.x * scale_x : v.y * scale_y, v.z};
  }

  DEVICE Vec3 enter_backward(Vec3 g) const {
    return unsee_gradient({(vertical ? g.y : g.x) * scale_x, (vertical ? g.x : g.y) * scale_y, g.z}, cx, cy);
  }
};

// Positive if the triangle turns anticlockwise on screen. The differences keep it accurate for a tiny one.
DEVICE float orientation(Vec3 a, Vec3 b, Vec3 c) { return dot(a, cross(b - a, c - a)); }

// The edge by which a frame's x axis leaves a triangle.
struct Exit {
  Corners edge;   // its two ends, and the triangle's third vertex
  Vec3 from, to;  // those ends in the frame, times `scale`
  float scale;
  float side;      // the orientation of the triangle
  float distance;  // of the crossing from the origin, not clamped

  // False if there is no such edge near enough, or it is too flat to be measured along this axis.
  DEVICE bool find(Corners corners, const float4* pos, Frame frame) {
    Vec3 a = frame.enter(pos[corners.a]), b = frame.enter(pos[corners.b]), c = frame.enter(pos[corners.c]);
    scale = normaliser(fmaxf(fmaxf(largest(a), largest(b)), largest(c)));
    a = a * scale, b = b * scale, c = c * scale;
    side = orientation(a, b, c);
    // The axis leaves an anticlockwise triangle by the edge that climbs across it.
    const bool flip = side < 0.f, a_past = (a.y >= 0.f) != flip, b_past = (b.y >= 0.f) != flip,
               c_past = (c.y >= 0.f) != flip;
    if (a_past == b_past && b_past == c_past) return false;
    const int facing = !b_past && c_past ? 0 : !c_past && a_past ? 1 : 2;
    edge = half_edge(corners, facing);
    from = select(facing == 0, b, select(facing == 1, c, a));
    to = select(facing == 0, c, select(facing == 1, a, b));

    const Vec3 line = cross(from, to);
    distance = -line.z / line.x;
    constexpr float SLACK = 1.f / 16.f;  // coverage was decided on rounded vertices
    const bool in_front = (line.x < 0.f) != flip, steep = fabsf(line.x) >= fabsf(line.y);
    return in_front && steep && distance > -SLACK && distance < 1.f + SLACK && is_finite(side);
  }

  // The gradients of both ends in the frame, given that of the distance.
  DEVICE void backward(float grad, Vec3& grad_from, Vec3& grad_to) const {
    constexpr float MARGIN = 1e-3f;  // in pixels: it bounds the gradient of a very short edge
    const float rise = from.z * to.y - to.z * from.y, margin = (rise < 0.f) != (from.z * to.z < 0.f) ? -MARGIN : MARGIN;
    const float inverse = 1.f / (rise + margin * from.z * to.z);
    const float d = (from.x * to.y - from.y * to.x) * inverse, g = grad * inverse * scale;
    grad_from = Vec3{to.y, d * to.z - to.x, -d * (to.y + margin * to.z)} * g;
    grad_to = Vec3{-from.y, from.x - d * from.z, d * (from.y - margin * from.z)} * g;
  }
};

// Walks the edge table's chain for one edge. A table that was edited may point anywhere, or in a circle.
struct Wings {
  const u32* table;
  u32 buckets, link, steps;

  // Finds the third vertex of the next triangle on the edge, other than `own`.
  DEVICE bool next(Mesh mesh, Corners edge, int own, int& wing) {
    while (link - 1 < buckets - 1 && steps++ < buckets - 1) {
      const u32 half = link - 1;
      link = table[(Offset)buckets + half];
      Corners corners;
      if (half / 3 == own || !mesh.find(half / 3, corners)) continue;
      const Corners theirs = half_edge(corners, half % 3);
      wing = theirs.c;
      if (((theirs.a == edge.a) & (theirs.b == edge.b)) | ((theirs.a == edge.b) & (theirs.b == edge.a))) return true;
    }
    return false;
  }
};

DEVICE bool has_vertex(Corners corners, int vertex) {
  return (corners.a == vertex) | (corners.b == vertex) | (corners.c == vertex);
}

// An edge is a silhouette unless some triangle continues the surface on its other side. Asking that of every triangle
// on the edge makes the answer independent of their order, however many there are. The one `beside` it in the image is
// tried first, which mostly spares the table.
DEVICE bool is_silhouette(const Exit& exit, int triangle, int beside, Mesh mesh, const float4* pos, Frame frame,
                          const u32* table, u32 buckets) {
  const Corners edge = exit.edge;
  const auto continues = [&](int wing) {
    const float side = orientation(exit.from, exit.to, frame.enter(pos[wing]) * exit.scale);
    return is_finite(side) && is_finite(pos[wing].z) && (exit.side < 0.f ? side > 0.f : side < 0.f);
  };
  Corners near;
  if (mesh.find(beside, near) && has_vertex(near, edge.a) & has_vertex(near, edge.b) & (edge.a != edge.b) &&
      continues(near.a ^ near.b ^ near.c ^ edge.a ^ edge.b))
    return false;
  Wings wings = {table, buckets, table[edge_bucket(edge.a, edge.b, buckets)], 0};
  for (int wing; wings.next(mesh, edge, triangle, wing);)
    if (continues(wing)) return false;
  return true;
}

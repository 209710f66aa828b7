// A binary tree of boxes over triangles, from build_bvh.py. Node 0 is the root.
//
// A node's `boxes` are the low and high corners of its two children. Its `links` are the left child, the right child,
// the parent, and the place in `corners` where the right child's triangles begin. A child above 0 is a node. Any other
// is a leaf with minus that many triangles, which lie beside that place.

#include "geometry.h"

constexpr int LEAF_SIZE = 4;

struct Box {
  Vec3 low, high;

  static DEVICE Box nothing() { return {{INFINITE, INFINITE, INFINITE}, {-INFINITE, -INFINITE, -INFINITE}}; }
  static DEVICE Box round(Triangle t) { return {lowest(lowest(t.a, t.b), t.c), highest(highest(t.a, t.b), t.c)}; }
  DEVICE Box operator|(Box other) const { return {lowest(low, other.low), highest(high, other.high)}; }

  DEVICE float squared_distance_to(Vec3 p) const {
    const Vec3 gap = highest(highest(low - p, p - high), {0, 0, 0});
    return dot(gap, gap);
  }
};

DEVICE Triangle load_triangle(const float* corners, i64 place) {
  return {load_vec3(corners, 3 * place), load_vec3(corners, 3 * place + 1), load_vec3(corners, 3 * place + 2)};
}

struct Bvh {
  const float4* boxes;
  const int4* links;
  const float* corners;
  int nodes, triangles;

  DEVICE void load_boxes(i64 node, Box& left, Box& right) const {
    const float4 a = boxes[3 * node], b = boxes[3 * node + 1], c = boxes[3 * node + 2];
    left = {{a.x, a.y, a.z}, {a.w, b.x, b.y}}, right = {{b.z, b.w, c.x}, {c.y, c.z, c.w}};
  }

  // Offers `seeker` each triangle that it may want, the nearer child of each node first. A seeker has
  //   float length(Box)                a measure that never changes during a search,
  //   bool wants(float length)         whether a box so far away could still hold something better,
  //   void take(Triangle, int place).
  //
  // It keeps no stack, which would need scratch memory. On the way back up, a node's boxes are measured again, and that
  // tells which child has been seen.
  template <class Seeker> DEVICE void search(Seeker& seeker) const {
    constexpr int FROM_ABOVE = -1;
    int node = 0, from = FROM_ABOVE;
    // No node is entered more than three times. Counting makes even a tree that someone has overwritten end.
    for (u32 steps = 3 * (u32)nodes; steps && (u32)node < (u32)nodes; steps--) {
      const int4 link = links[node];
      Box left_box, right_box;
      load_boxes(node, left_box, right_box);
      const float left = seeker.length(left_box), right = seeker.length(right_box);
      const bool right_first = right < left;
      int next = link.z, turn = from == FROM_ABOVE ? 0 : from == (right_first ? link.y : link.x) ? 1 : 2;
      from = node;
      NO_UNROLL
      for (; turn < 2; turn++) {
        const bool is_right = right_first != (turn == 1);
        if (!seeker.wants(is_right ? right : left)) break;
        const int child = is_right ? link.y : link.x;
        if (child > 0) {
          next = child, from = FROM_ABOVE;
          break;
        }
        const u32 count = -max(child, -LEAF_SIZE), first = (u32)link.w - (is_right ? 0 : count);
        for (u32 place = first; place < min(first + count, (u32)triangles); place++)
          seeker.take(load_triangle(corners, place), place);
      }
      node = next;
    }
  }
};

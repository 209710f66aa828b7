// A complete k-d tree of points, from point_tree.py. Node 1 is the root, node n has the children 2n and 2n + 1, and
// node `leaves` + i holds the places from i * `leaf_size` on.

#include "vec3.h"

struct PointTree {
  const float* points;
  const i64* origins;
  const float* boxes;
  const i64* firsts;
  u32 leaves;
  int leaf_size;

  DEVICE PointTree of_cloud(i64 cloud) const {
    const i64 places = cloud * leaves * leaf_size, nodes = cloud * 2 * leaves;
    return {points + 3 * places, origins + places, boxes + 6 * nodes, firsts + nodes, leaves, leaf_size};
  }

  // From `p` to the nearest place in a node's box, along each axis. It is infinite for a node without points.
  DEVICE Vec3 gap_to(u32 node, Vec3 p) const {
    const Vec3 below = load_vec3(boxes, 2 * (i64)node) - p, above = p - load_vec3(boxes, 2 * (i64)node + 1);
    return {fmaxf(fmaxf(below.x, above.x), 0.f), fmaxf(fmaxf(below.y, above.y), 0.f),
            fmaxf(fmaxf(below.z, above.z), 0.f)};
  }

  // Offers `seeker` each point that it may want, the nearer side of each split first. `p` must be finite. A seeker has
  //   float length(Vec3 gap)                    any measure that grows with the size of each component,
  //   bool wants(float length, i64 origin)      whether a point so far away, from this row or a later one, would do,
  //   void take(float length, i64 origin).
  template <class Seeker> DEVICE void search(Vec3 p, Seeker& seeker) const {
    // Bit k of `pending` says that the sibling of the ancestor k levels up is still to be searched: no stack is needed.
    for (u32 node = 1, pending = 0;;) {
      if (node >= leaves) {
        for (i64 place = (i64)(node - leaves) * leaf_size, end = place + leaf_size; place < end; place++) {
          const float length = seeker.length(load_vec3(points, place) - p);
          if (seeker.wants(length, 0) && seeker.wants(length, origins[place])) seeker.take(length, origins[place]);
        }
      } else {
        const float left = seeker.length(gap_to(2 * node, p)), right = seeker.length(gap_to(2 * node + 1, p));
        const bool wants_left = wants(seeker, left, 2 * node), wants_right = wants(seeker, right, 2 * node + 1);
        if (wants_left || wants_right) {
          node = 2 * node + (!wants_left || (wants_right && right < left));
          pending = 2 * pending + (wants_left && wants_right);
          continue;
        }
      }
      // A sibling that was worth keeping may no longer be, now that nearer points have been found.
      do {
        if (!pending) return;
        const int up = __ffs(pending) - 1;
        node = node >> up ^ 1, pending = pending >> up ^ 1;
      } while (!wants(seeker, seeker.length(gap_to(node, p)), node));
    }
  }

  // Asking with row 0 first saves reading the node's first row, which matters only at a tie.
  template <class Seeker> DEVICE bool wants(const Seeker& seeker, float length, u32 node) const {
    return seeker.wants(length, 0) && seeker.wants(length, firsts[node]);
  }
};

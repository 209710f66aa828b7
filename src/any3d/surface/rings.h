// The faces round each vertex, and what collapsing an edge would do to the way that they hang together.

#include "geometry.h"

// The edges of a vertex with more faces than this never collapse, since tests cost the square of that number. Such a
// hub loses faces as its neighbours collapse into each other.
constexpr int MOST_IN_A_RING = 32;

// What a vertex has among its edges: one with a single face, or one with more than two.
constexpr u8 IS_OPEN = 1, IS_CROWDED = 2;

// For each face of a vertex, the two other corners in the order of its winding. The faces are in no order.
struct Ring {
  const int2* faces;
  int size;

  static DEVICE Ring of(const i64* ranges, const i64* lists, i64 vertex) {
    return {(const int2*)lists + ranges[2 * vertex], (int)(ranges[2 * vertex + 1] - ranges[2 * vertex])};
  }

  // Each face has two slots. A neighbour fills one for each face on its edge.
  DEVICE int neighbour(int slot) const { return ((const int*)faces)[slot]; }

  DEVICE int faces_with(int vertex) const {
    int count = 0;
    for (int i = 0; i < size; i++) count += faces[i].x == vertex || faces[i].y == vertex;
    return count;
  }

  DEVICE int faces_with(int first, int second) const {
    int count = 0;
    for (int i = 0; i < size; i++)
      count += (faces[i].x == first && faces[i].y == second) || (faces[i].x == second && faces[i].y == first);
    return count;
  }
};

struct End {
  int vertex;
  Ring ring;
  u8 kind;
};

struct Outcome {
  bool is_allowed;
  bool mends;    // whether it leaves fewer crowded edges
  bool cancels;  // whether it folds two faces onto each other, so that both go
};

// The link condition of Dey and others (1999), widened to dirty meshes: a collapse may add neither crowded nor open
// edges. On a manifold it adds two cases that keep it one: a hole of three edges closes, and a part that has become a
// tetrahedron or less vanishes. `slots` marks one slot for each neighbour of `v`.
DEVICE Outcome outcome_of(End v, End w, u64 slots) {
  const int shared = v.ring.faces_with(w.vertex);
  const bool is_clean = !((v.kind | w.kind) & IS_CROWDED);
  if (is_clean && shared == 2 && (v.kind & w.kind & IS_OPEN)) return {};  // it would pinch two borders together
  int crowded = -(shared > 2), open = -(shared == 1);
  bool cancels = false;
  for (; slots; slots &= slots - 1) {
    const int common = v.ring.neighbour(__ffsll(slots) - 1), with_w = w.ring.faces_with(common);
    if (!with_w) continue;
    int with_v = 0, lost = 0;
    for (int i = 0; i < v.ring.size; i++) {
      const int2 face = v.ring.faces[i];
      if (face.x != common && face.y != common) continue;
      const int third = face.x ^ face.y ^ common;
      const bool has_twin = third != w.vertex && w.ring.faces_with(common, third);
      with_v++, lost += third == w.vertex || has_twin, cancels |= has_twin;
    }
    const int after = with_v + with_w - 2 * lost;
    crowded += (after > 2) - (with_v > 2) - (with_w > 2), open += (after == 1) - (with_v == 1) - (with_w == 1);
  }
  const auto is_least = [](End end) { return end.ring.size == (end.kind & IS_OPEN ? 2 : 3); };
  const bool may_cancel = !is_clean || (is_least(v) && is_least(w));
  return {crowded <= 0 && open <= 0 && (may_cancel || !cancels), crowded < 0, cancels};
}

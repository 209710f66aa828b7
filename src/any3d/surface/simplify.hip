// One round of Garland and Heckbert's edge collapses (1997). Each vertex proposes its cheapest edge. Of the cheap
// proposals, those go ahead whose ends are not neighbours of another's, so that no collapse undoes another's tests.
//
// Nothing depends on the order of the threads, or of the faces in a ring. A face that is gone repeats a vertex.
#pragma any3d generic
#pragma any3d block 128

#include "quadric.h"
#include "rings.h"

constexpr float BORDER_WEIGHT = .5f;    // of the plane that stands on an open edge, by the square of its length
constexpr float SLIVER = .2f;           // the roundness of a face whose sharpest corner has about 7 degrees
constexpr float SLIVER_PENALTY = 16.f;  // on the cost of a collapse that makes one
constexpr float MENDING_BONUS = 64.f;   // on that of a crowded edge
// On that of an open edge. The planes hold a border in its place, but the ragged ones of scans and voxels would
// otherwise keep every step.
constexpr float BORDER_BONUS = 8.f;
constexpr i64 NO_PROPOSAL = 0x7fffffffffffffffll;
constexpr int NOBODY = -1;

// A vertex's quadric has its origin at the vertex. A negative constant marks one that has not been made yet.
DEVICE Quadric load_quadric(const float2* quadrics, i64 vertex) {
  const float2* q = quadrics + 5 * vertex;
  return {{q[0].x, q[0].y, q[1].x, q[1].y, q[2].x, q[2].y}, {q[3].x, q[3].y, q[4].x}, q[4].y};
}

DEVICE void store_quadric(float2* quadrics, i64 vertex, Quadric from) {
  float2* q = quadrics + 5 * vertex;
  q[0] = {from.a.xx, from.a.xy}, q[1] = {from.a.xz, from.a.yy}, q[2] = {from.a.yz, from.a.zz};
  q[3] = {from.b.x, from.b.y}, q[4] = {from.b.z, fmaxf(from.c, 0.f)};
}

// A bijection, so that it breaks ties without making any.
DEVICE u32 scrambled(u32 bits) {
  bits = (bits ^ bits >> 16) * 0x7feb352du;
  bits = (bits ^ bits >> 15) * 0x846ca68bu;
  return bits ^ bits >> 16;
}

// The fill of `AppendedLists`, which only counts while `lists` is null. A thread serves a face.
KERNEL simplify_rings(const int* __restrict__ faces, u64* ranges, i64* __restrict__ lists, int count) {
  if (thread_index() >= count) return;
  const Corners c = load_corners(faces, thread_index());
  if (repeats_a_vertex(c)) return;
  const auto append = [&](i64 vertex, int next, int last) {
    const u64 place = atomicAdd(ranges + 2 * vertex + 1, (u64)1);
    if (lists) ((int2*)lists)[place] = {next, last};
  };
  append(c.a, c.b, c.c), append(c.b, c.c, c.a), append(c.c, c.a, c.b);
}

// The planes of a vertex's faces, by area. A little of the distance to the vertex itself makes the minimum unique, and
// keeps faces even where the surface is flat. The faces are added in sorted order, so that the sum repeats.
DEVICE Quadric first_quadric(const float* vertices, int vertex, Ring ring, bool is_open, float evenness) {
  const Vec3 here = load_vec3(vertices, vertex);
  const i64* keys = (const i64*)ring.faces;
  Symmetric sum = {};
  for (i64 last = -1;;) {
    i64 key = NO_PROPOSAL;
    for (int i = 0; i < ring.size; i++) key = keys[i] > last ? min(key, keys[i]) : key;
    if (key == NO_PROPOSAL) return {sum, {0, 0, 0}, 0};
    const int first = (u32)key, second = key >> 32;
    const Triangle t = {here, load_vec3(vertices, first), load_vec3(vertices, second)};
    const Vec3 normal = unit(t.normal());
    const auto border = [&](int other, Vec3 edge) {
      const bool is_border = is_open && ring.faces_with(other) == 1;
      return Symmetric::outer(cross(edge, normal), is_border ? BORDER_WEIGHT : 0.f);
    };
    if (const float area = t.area(); is_finite(area))
      sum = sum + Symmetric::outer(normal, area) + Symmetric::identity(evenness * area) + border(first, t.b - here) +
            border(second, t.c - here);
    last = key;
  }
}

// Finds each vertex's kind and one slot for each of its neighbours, and clears what the last round left.
KERNEL simplify_survey(const float* __restrict__ vertices, const i64* __restrict__ ranges,
                       const i64* __restrict__ lists, float2* __restrict__ quadrics, u64* __restrict__ slots,
                       u8* __restrict__ kinds, u64* __restrict__ claims, int* __restrict__ partners, float evenness,
                       int count) {
  const i64 v = thread_index();
  if (v >= count) return;
  const Ring ring = Ring::of(ranges, lists, v);
  u64 firsts = 0;
  u8 kind = 0;
  for (int slot = 0; ring.size <= MOST_IN_A_RING && slot < 2 * ring.size; slot++) {
    const int other = ring.neighbour(slot), before = Ring{ring.faces, slot / 2}.faces_with(other);
    if (before) continue;
    const int uses = Ring{ring.faces + slot / 2, ring.size - slot / 2}.faces_with(other);
    firsts |= (u64)1 << slot, kind |= uses == 1 ? IS_OPEN : uses > 2 ? IS_CROWDED : 0;
  }
  slots[v] = firsts, kinds[v] = kind, claims[v] = ~(u64)0, partners[v] = NOBODY;
  if (firsts && load_quadric(quadrics, v).c < 0)
    store_quadric(quadrics, v, first_quadric(vertices, v, ring, kind & IS_OPEN, evenness));
}

struct Merged {
  Vec3 position;
  Quadric quadric;  // from that position, so its constant is the cost
};

// It is worked out from the lower end, so that both ends get the same.
DEVICE Merged merge(const float* vertices, const float2* quadrics, int v, int w) {
  const Vec3 origin = load_vec3(vertices, min(v, w)), edge = load_vec3(vertices, max(v, w)) - origin;
  const Quadric sum = load_quadric(quadrics, min(v, w)) + load_quadric(quadrics, max(v, w)).from(edge * -1.f);
  const Vec3 best = sum.a.solve(sum.b * -1.f), move = select(is_finite(best), best, edge * .5f);
  return {origin + move, sum.from(move)};
}

// 1 for an equilateral triangle, and 0 for one without area. `u` and `v` are two of its sides.
DEVICE float roundness(Vec3 u, Vec3 v, float twice_area) {
  return 3.4641f * twice_area / fmaxf(dot(u, u) + dot(v, v) + dot(u - v, u - v), 1e-37f);
}

// The factor on the cost for what moving one end does to its faces that stay. It is infinite if one turns over.
DEVICE float penalty_of_move(const float* vertices, End end, int other, Vec3 to, float least_cosine) {
  const Vec3 from = load_vec3(vertices, end.vertex);
  float penalty = 1.f;
  for (int i = 0; i < end.ring.size; i++) {
    const int2 face = end.ring.faces[i];
    if (face.x == other || face.y == other) continue;
    const Vec3 b = load_vec3(vertices, face.x), c = load_vec3(vertices, face.y);
    const Vec3 before = cross(b - from, c - from), after = cross(b - to, c - to);
    const float area_before = length(before), area_after = length(after);
    const float was = roundness(b - from, c - from, area_before), is = roundness(b - to, c - to, area_after);
    // A face that had next to no area had no direction to keep.
    if (!(was < 1e-4f || dot(before, after) > least_cosine * area_before * area_after)) return INFINITE;
    if (is < SLIVER && is < was) penalty = SLIVER_PENALTY;
  }
  return penalty;
}

// A proposal is the bits of its cost, and then a tie-breaker. Its target is negated with ~ if the collapse cancels
// faces.
KERNEL simplify_propose(const float* __restrict__ vertices, const i64* __restrict__ ranges,
                        const i64* __restrict__ lists, const float2* __restrict__ quadrics,
                        const u64* __restrict__ slots, const u8* __restrict__ kinds, i64* __restrict__ proposals,
                        int* __restrict__ targets, float least_cosine, int count) {
  if (thread_index() >= count) return;
  const auto end_at = [&](int vertex) { return End{vertex, Ring::of(ranges, lists, vertex), kinds[vertex]}; };
  const End v = end_at(thread_index());
  float best_cost = INFINITE;
  int best = 0;
  // The tests cost far more than a merge does, so the edges are tried cheapest first, until none can do better.
  for (u64 untried = slots[v.vertex]; untried;) {
    float cost = best_cost;
    int slot = -1, w = 0;
    for (u64 left = untried; left; left &= left - 1) {
      const int at = __ffsll(left) - 1, other = v.ring.neighbour(at);
      if (!slots[other]) continue;
      const int uses = v.kind ? v.ring.faces_with(other) : 2;
      const float bonus = uses == 1 ? BORDER_BONUS : uses > 2 ? MENDING_BONUS : 1;
      const float offer = fabsf(merge(vertices, quadrics, v.vertex, other).quadric.c) / bonus;
      if (offer < cost || (offer == cost && slot >= 0 && other < w)) cost = offer, slot = at, w = other;
    }
    if (slot < 0) break;
    untried ^= (u64)1 << slot;
    const Outcome outcome = outcome_of(v, end_at(w), slots[v.vertex]);
    if (!outcome.is_allowed) continue;
    const Vec3 to = merge(vertices, quadrics, v.vertex, w).position;
    const float limit = outcome.mends ? -2.f : least_cosine;  // the faces of a knot have no direction worth keeping
    const float penalty =
        fmaxf(penalty_of_move(vertices, v, w, to, limit), penalty_of_move(vertices, end_at(w), v.vertex, to, limit));
    if (cost * penalty < best_cost) best_cost = cost * penalty, best = outcome.cancels ? ~w : w;
    if (penalty == 1.f) break;
  }
  proposals[v.vertex] =
      best_cost < INFINITE ? (i64)__float_as_uint(best_cost) << 32 | scrambled(v.vertex) : NO_PROPOSAL;
  targets[v.vertex] = best;
}

DEVICE int without_mark(int target) { return target < 0 ? ~target : target; }

// The least claim wins. A later pass beats what earlier ones left. Then comes only the rough size of the cost: along a
// smooth slope of exact costs, each proposal would wait for the next.
DEVICE u64 claim_of(i64 proposal, int pass) {
  return (u64)(7 - pass) << 60 | (u64)(proposal >> 56) << 32 | (u32)proposal;
}

// Whether `test` holds for both ends of an edge and all their neighbours. Each end is a neighbour of the other.
template <class Test>
DEVICE bool all_round(const i64* ranges, const i64* lists, const u64* slots, int v, int w, Test test) {
  const auto all_of = [&](int end) {
    const Ring ring = Ring::of(ranges, lists, end);
    for (u64 left = slots[end]; left; left &= left - 1)
      if (!test(ring.neighbour(__ffsll(left) - 1))) return false;
    return true;
  };
  return all_of(v) && all_of(w);
}

// A proposal claims its two ends, unless it costs too much, or a collapse of an earlier pass is next to it.
KERNEL simplify_claim(const i64* __restrict__ ranges, const i64* __restrict__ lists, const u64* __restrict__ slots,
                      i64* __restrict__ proposals, const int* __restrict__ targets, const int* __restrict__ partners,
                      u64* claims, const i64* __restrict__ limit, int pass, int count) {
  const i64 v = thread_index();
  if (v >= count || proposals[v] == NO_PROPOSAL) return;
  const int w = without_mark(targets[v]);
  const auto is_free = [&](int vertex) { return partners[vertex] == NOBODY; };
  if (proposals[v] > *limit || (pass && !all_round(ranges, lists, slots, v, w, is_free))) {
    proposals[v] = NO_PROPOSAL;
    return;
  }
  atomicMin(claims + v, claim_of(proposals[v], pass)), atomicMin(claims + w, claim_of(proposals[v], pass));
}

// A winner moves its lower end to the merged place, and makes the ends each other's partners.
KERNEL simplify_collapse(const i64* __restrict__ ranges, const i64* __restrict__ lists, const u64* __restrict__ slots,
                         const i64* __restrict__ proposals, const int* __restrict__ targets, int* __restrict__ partners,
                         const u64* __restrict__ claims, float* vertices, float2* quadrics, bool* __restrict__ cancels,
                         int pass, int count) {
  const i64 v = thread_index();
  if (v >= count || proposals[v] == NO_PROPOSAL) return;
  const int w = without_mark(targets[v]);
  const u64 claim = claim_of(proposals[v], pass);
  if (!all_round(ranges, lists, slots, v, w, [&](int vertex) { return claims[vertex] >= claim; })) return;
  const Merged merged = merge(vertices, quadrics, v, w);
  store_vec3(vertices, min((int)v, w), merged.position), store_quadric(quadrics, min((int)v, w), merged.quadric);
  partners[v] = w, partners[w] = v, cancels[v] = cancels[w] = targets[v] < 0;
}

// Moves each face from the higher end of a collapse to the lower. A thread serves a face.
KERNEL simplify_faces(int* __restrict__ faces, const i64* __restrict__ ranges, const i64* __restrict__ lists,
                      const int* __restrict__ partners, const bool* __restrict__ cancels, int count) {
  if (thread_index() >= count) return;
  const Corners c = load_corners(faces, thread_index());
  if (repeats_a_vertex(c)) return;
  bool has_twin = false;
  const auto moved = [&](int vertex, int next, int last) {
    const int partner = partners[vertex];
    if (partner == NOBODY) return vertex;
    has_twin |= cancels[vertex] && Ring::of(ranges, lists, partner).faces_with(next, last);
    return min(vertex, partner);
  };
  const Corners after = {moved(c.a, c.b, c.c), moved(c.b, c.c, c.a), moved(c.c, c.a, c.b)};
  store_corners(faces, thread_index(), {after.a, has_twin ? after.a : after.b, after.c});
}

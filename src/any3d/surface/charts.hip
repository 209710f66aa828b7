// Growing charts. A chart is named after one of its faces, and its row in each array is that face's.
//
// The surface has been scaled to an area of 1. Lengths and areas are summed as integers, so that nothing depends on the
// order of the threads.
#pragma any3d generic

#include "../primitives/hash_set.h"
#include "geometry.h"

constexpr float UNIT = 0x1p-36f;
constexpr u64 NO_PICK = ~(u64)0;

DEVICE u64 in_units(float value) { return clamp(value, 0.f, 256.f) * (1 / UNIT); }
DEVICE float angle_between(Vec3 a, Vec3 b) { return 2 * atan2f(length(a - b), length(a + b)); }

DEVICE float length_of(const float* vertices, const int* faces, int half_edge) {
  return length(load_vec3(vertices, faces[end_of(half_edge)]) - load_vec3(vertices, faces[start_of(half_edge)]));
}

// A cone round a chart's normals, and a ball round its vertices. The axis is zero while no face has a direction.
struct Bounds {
  Vec3 axis;
  float angle;
  Vec3 centre;
  float radius;

  static DEVICE Bounds load(const float4* rows, i64 chart) {
    const float4 cone = rows[2 * chart], ball = rows[2 * chart + 1];
    return {{cone.x, cone.y, cone.z}, cone.w, {ball.x, ball.y, ball.z}, ball.w};
  }

  DEVICE float angle_to(Vec3 normal) const {
    return dot(axis, axis) == 0 || dot(normal, normal) == 0 ? 0.f : angle_between(axis, normal);
  }

  // The smallest cone and ball round both.
  DEVICE Bounds with(Bounds other) const {
    const float apart = angle_to(other.axis), away = length(other.centre - centre);
    const float wide = fmaxf(fmaxf(angle, other.angle), (angle + apart + other.angle) / 2);
    const float large = fmaxf(fmaxf(radius, other.radius), (radius + away + other.radius) / 2);
    const float turn = fminf(wide - angle, apart);
    const Vec3 turned = axis * cosf(turn) + unit(other.axis - axis * dot(axis, other.axis)) * sinf(turn);
    return {select(dot(axis, axis) == 0, other.axis, unit(turned)), wide,
            centre + unit(other.centre - centre) * fminf(large - radius, away), large};
  }
};

// What is summed over a chart, and the cheapest neighbour that it has been offered.
struct Tally {
  u64 area, border, pick;
};

struct Limits {
  float angle, radius;

  // A long chart would set the scale of the whole atlas. A round one of any size does no harm.
  DEVICE bool allow(float own_angle, float own_radius, float area) const {
    return own_angle <= angle && !(own_radius > fmaxf(radius, .75f * sqrtf(area)));
  }
};

// Moves each face to its chart's successor, and widens that one's bounds to hold it. A thread serves a face.
KERNEL charts_measure(const float* __restrict__ vertices, const int* __restrict__ faces, int* __restrict__ labels,
                      const int* __restrict__ successors, float4* bounds, u64* tallies, int count) {
  const i64 face = thread_index();
  if (face >= count) return;
  const i64 chart = labels[face] = successors[labels[face]];
  const Triangle t = Triangle::of(vertices, load_corners(faces, face));
  if (!t.is_real()) return;
  const Bounds own = Bounds::load(bounds, chart);
  const float angle = own.angle_to(unit(t.normal()));
  const float radius = fmaxf(length(t.a - own.centre), fmaxf(length(t.b - own.centre), length(t.c - own.centre)));
  u32* bits = (u32*)(bounds + 2 * chart);  // floats that are not negative are ordered as their bits are
  if (angle > own.angle) atomicMax(bits + 3, __float_as_uint(angle));
  if (radius > own.radius) atomicMax(bits + 7, __float_as_uint(radius));
  atomicAdd(&((Tally*)tallies)[chart].area, in_units(t.area()));
}

// Sums the border of each chart, and that of each pair of them. A thread serves a half-edge.
KERNEL charts_borders(const float* __restrict__ vertices, const int* __restrict__ faces, const int* __restrict__ labels,
                      const int* __restrict__ partners, u64* tallies, u64* keys, u64* borders, int bits, int count) {
  const i64 own = thread_index();
  if (own >= count || partners[own] < own) return;
  const int first = labels[(int)own / 3], second = labels[partners[own] / 3];
  if (first == second) return;
  const u64 shared = in_units(length_of(vertices, faces, own));
  atomicAdd(borders + KeySet{keys, bits}.insert((u64)min(first, second) << 32 | max(first, second)), shared);
  atomicAdd(&((Tally*)tallies)[first].border, shared), atomicAdd(&((Tally*)tallies)[second].border, shared);
}

// Offers each pair to both its charts. Costs within an eighth of each other are ordered at random, since along a smooth
// slope each would wait for the next. A thread serves a slot, and `report[0]` counts the pairs.
KERNEL charts_pick(const u64* __restrict__ keys, const u64* __restrict__ borders, const float4* __restrict__ bounds,
                   u64* tallies, int* report, float max_angle, float max_radius, float max_cost, float area_weight,
                   float border_weight, i64 slots) {
  const u64 key = thread_index() < slots ? keys[thread_index()] : 0;
  if (const int pairs = count_lanes(wave_ballot(key != 0)); pairs && lane_index() == 0) atomicAdd(report, pairs);
  if (!key) return;
  const u32 first = key >> 32, second = key;
  Tally *p = (Tally*)tallies + first, *q = (Tally*)tallies + second;
  const Bounds both = Bounds::load(bounds, first).with(Bounds::load(bounds, second));
  const float area = (p->area + q->area) * UNIT, border = (p->border + q->border - 2 * borders[thread_index()]) * UNIT;
  const float cost = both.angle + area_weight * area + border_weight * border * border / fmaxf(area, UNIT);
  if (!(cost <= max_cost) || !Limits{max_angle, max_radius}.allow(both.angle, both.radius, area)) return;
  const u64 rank = (u64)(__float_as_uint(fmaxf(cost, 0.f)) >> 20) << 52 | (key * 0x9e3779b97f4a7c15ull >> 42) << 30;
  atomicMin(&p->pick, rank | second), atomicMin(&q->pick, rank | first);
}

struct Choices {
  const float4* bounds;
  const Tally* tallies;
  Limits limits;

  DEVICE int pick_of(int chart) const {
    return tallies[chart].pick == NO_PICK ? chart : tallies[chart].pick & 0x3fffffff;
  }

  // Whether a chart can join its pick without moving that one's axis. Any number of specks can do so in one round.
  DEVICE bool is_speck(int chart) const {
    const int host = pick_of(chart);
    if (16 * tallies[chart].area >= tallies[host].area) return false;
    const Bounds own = Bounds::load(bounds, chart), big = Bounds::load(bounds, host);
    const float radius = length(own.centre - big.centre) + own.radius;
    return limits.allow(big.angle_to(own.axis) + own.angle, radius, tallies[host].area * UNIT);
  }

  DEVICE bool merges(int chart) const {
    const int other = pick_of(chart);
    return other != chart && pick_of(other) == chart && !is_speck(chart) && !is_speck(other);
  }
};

// Names each chart's successor, and starts the next round's rows. `report[1]` says whether any chart has gone.
KERNEL charts_merge(const int* __restrict__ labels, const float4* __restrict__ bounds, const u64* __restrict__ tallies,
                    int* __restrict__ successors, float4* __restrict__ next_bounds, u64* __restrict__ next_tallies,
                    int* report, float max_angle, float max_radius, int count) {
  const i64 chart = thread_index();
  if (chart >= count || labels[chart] != chart) return;
  const Choices choices = {bounds, (const Tally*)tallies, {max_angle, max_radius}};
  const int other = choices.pick_of(chart);
  const bool merges = choices.merges(chart);
  const bool goes =
      merges ? other < chart : choices.is_speck(chart) && !choices.is_speck(other) && !choices.merges(other);
  successors[chart] = goes ? other : chart;
  if (goes && !report[1]) atomicOr(report + 1, 1);
  Bounds next = Bounds::load(bounds, chart);
  if (merges) next = next.with(Bounds::load(bounds, other));
  next_bounds[2 * chart] = {next.axis.x, next.axis.y, next.axis.z, 0};
  next_bounds[2 * chart + 1] = {next.centre.x, next.centre.y, next.centre.z, 0};
  ((Tally*)next_tallies)[chart] = {0, 0, NO_PICK};
}

// Lets a face change to the neighbouring chart that suits it best. Only a random half may at each step, or two
// neighbours would swap for ever. A thread serves a face.
KERNEL charts_refine(const float* __restrict__ vertices, const int* __restrict__ faces, const int* __restrict__ labels,
                     const int* __restrict__ partners, const float4* __restrict__ bounds, int* __restrict__ out,
                     float max_angle, float smoothness, int step, int count) {
  if (thread_index() >= count) return;
  const int face = thread_index(), own = out[face] = labels[face];
  const auto beyond = [&](int side) {
    return partners[3 * face + side] < 0 ? -1 : labels[partners[3 * face + side] / 3];
  };
  const int a = beyond(0), b = beyond(1), c = beyond(2);
  const bool is_inside = (a < 0 || a == own) && (b < 0 || b == own) && (c < 0 || c == own);
  if (is_inside || (((u32)face * 0x9e3779b1u + step / 2) * 0x85ebca6bu >> 31) == (step & 1)) return;
  const Triangle t = Triangle::of(vertices, load_corners(faces, face));
  const Vec3 normal = unit(t.normal()), sides = {length(t.c - t.b), length(t.a - t.c), length(t.b - t.a)};
  float best = -INFINITE;
  const auto consider = [&](int chart) {
    if (chart < 0) return;
    const Bounds other = Bounds::load(bounds, chart);
    const float shared = dot(sides, {(float)(a == chart), (float)(b == chart), (float)(c == chart)});
    const float score = dot(other.axis, normal) + smoothness * shared;
    if (score > best && (chart == own || other.angle_to(normal) <= max_angle)) best = score, out[face] = chart;
  };
  consider(own), consider(a), consider(b), consider(c);
}

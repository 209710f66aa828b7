// Tying open edges into chains. The vertices on them go into a hash set, so memory follows the open edges alone.
#pragma any3d generic

#include "../primitives/hash_set.h"
#include "../primitives/union_find.h"
#include "geometry.h"

// What meets at a vertex. With two open edges, each finds the other by taking its own number from the sum.
struct Meeting {
  u32 edges, sum;
};
constexpr u32 BLOCKED = 1u << 31;

// A key sorts by the lower and then the higher vertex. Its last bit says whether the edge runs downward.
KERNEL boundaries_keys(const int* __restrict__ faces, const i64* __restrict__ half_edges, u64* __restrict__ keys,
                       int count) {
  const i64 i = thread_index();
  if (i >= count) return;
  const u32 a = faces[start_of(half_edges[i])], b = faces[end_of(half_edges[i])];
  keys[i] = (u64)min(a, b) << 32 | max(a, b) << 1 | (a > b);
}

KERNEL boundaries_meet(const u64* __restrict__ keys, int* __restrict__ ends, u64* vertices, int bits, u32* meetings,
                       int count) {
  const i64 i = thread_index();
  if (i >= count) return;
  const u32 low = keys[i] >> 32, high = (u32)keys[i] >> 1, runs_down = keys[i] & 1;
  for (u32 side = 0; side < 2; side++) {
    const u32 vertex = side == runs_down ? low : high;
    ends[2 * i + side] = vertex;
    Meeting* meeting = (Meeting*)meetings + KeySet{vertices, bits}.insert(vertex + 1);
    atomicAdd(&meeting->edges, 1u), atomicAdd(&meeting->sum, (u32)i);
  }
}

// One thread per half-edge of the mesh. No chain passes through a vertex of an edge with more than two faces.
KERNEL boundaries_block(const int* __restrict__ faces, const int* __restrict__ partners, u64* vertices, int bits,
                        u32* meetings, int count) {
  const i64 i = thread_index();
  if (i >= count || partners[i] != CROWDED_EDGE) return;
  for (int side = 0; side < 2; side++) {
    const i64 slot = KeySet{vertices, bits}.find((u64)faces[side ? end_of(i) : start_of(i)] + 1);
    if (slot >= 0) atomicOr(&((Meeting*)meetings)[slot].edges, BLOCKED);
  }
}

// One thread per end of an open edge.
KERNEL boundaries_join(const int* __restrict__ ends, u64* vertices, int bits, const u32* __restrict__ meetings,
                       int* __restrict__ neighbours, u32* links, int count) {
  const i64 i = thread_index();
  if (i >= count) return;
  const Meeting meeting = ((const Meeting*)meetings)[KeySet{vertices, bits}.find((u64)ends[i] + 1)];
  const int own = i / 2, other = meeting.edges == 2 ? (int)(meeting.sum - own) : -1;
  neighbours[i] = other;
  if (other > own) Forest{links}.join(own, other);
}

// A chain has two loose ends or none. It is still a loop if both lie at one vertex. `first_loose` starts as -1.
KERNEL boundaries_loops(const int* __restrict__ ends, const int* __restrict__ neighbours,
                        const int* __restrict__ chains, int* first_loose, bool* is_loop, int count) {
  const i64 i = thread_index();
  if (i >= count || neighbours[i] >= 0) return;
  const int chain = chains[i / 2], other = atomicExch(first_loose + chain, ends[i]);
  if (other >= 0) is_loop[chain] = other == ends[i];
}

// Karras's radix tree over triangles that are sorted by Morton code ("Maximizing parallelism in the construction of
// BVHs, octrees, and k-d trees", 2012). Each node holds a range of them. Its box is read from a pyramid of boxes over
// the sorted triangles, so no thread waits for the threads of its children.
#pragma any3d generic

#include "../primitives/morton.h"
#include "bvh.h"

constexpr int FAN = 8;  // the boxes of one level of the pyramid that a box of the next level holds

// `cube` is the low corner of the grid of codes, and its side.
DEVICE u64 code_in(const float* cube, Vec3 p) {
  constexpr float CELLS = 1 << MORTON_BITS;
  const Vec3 at = (p - load_vec3(cube, 0)) * (CELLS / cube[3]);
  return morton_code(clamp(at.x, 0.f, CELLS - 1), clamp(at.y, 0.f, CELLS - 1), clamp(at.z, 0.f, CELLS - 1));
}

// A face that is not finite gets -1, and so sorts first.
KERNEL build_bvh_codes(const float* __restrict__ vertices, const int* __restrict__ faces,
                       const float* __restrict__ cube, i64* __restrict__ codes, int count) {
  if (thread_index() >= count) return;
  const Triangle t = Triangle::of(vertices, load_corners(faces, thread_index()));
  const Box box = Box::round(t);
  codes[thread_index()] = t.is_real() ? (i64)code_in(cube, box.low * .5f + box.high * .5f) : -1;
}

KERNEL build_bvh_gather(const float* __restrict__ vertices, const int* __restrict__ faces,
                        const int* __restrict__ order, float* __restrict__ corners, int count) {
  const i64 i = thread_index();
  if (i < 3 * (i64)count) store_vec3(corners, i, load_vec3(vertices, faces[3 * (i64)order[(u32)i / 3] + (u32)i % 3]));
}

// Level 0 is the triangles themselves. The further levels lie end to end in `boxes`.
struct Pyramid {
  const float* corners;
  const float* boxes;

  // `start` is where a level begins in `boxes`, or -1 for level 0.
  DEVICE Box at(int start, int i) const {
    if (start < 0) return Box::round(load_triangle(corners, i));
    return {load_vec3(boxes, 2 * (i64)(start + i)), load_vec3(boxes, 2 * (i64)(start + i) + 1)};
  }

  DEVICE Box round_range(int first, int end, int size) const {
    Box box = Box::nothing();
    for (int start = -1; first < end; start = start < 0 ? 0 : start + size, size /= FAN, first /= FAN, end /= FAN) {
      while (first < end && first % FAN) box = box | at(start, first++);
      while (first < end && end % FAN) box = box | at(start, --end);
    }
    return box;
  }
};

KERNEL build_bvh_level(const float* __restrict__ corners, float* pyramid, int below, int start, int count) {
  const i64 i = thread_index();
  if (i >= count) return;
  Box box = Box::nothing();
  for (int k = 0; k < FAN; k++) box = box | Pyramid{corners, pyramid}.at(below, FAN * i + k);
  store_vec3(pyramid, 2 * (start + i), box.low), store_vec3(pyramid, 2 * (start + i) + 1, box.high);
}

// How many leading bits two codes share, or -1 past the ends. Equal codes are told apart by their places.
DEVICE int common_bits(const i64* codes, int count, int i, i64 j) {
  if (j < 0 || j >= count) return -1;
  const u64 differ = codes[i] ^ codes[j];
  return differ >> 32 ? __clz((u32)(differ >> 32)) : differ ? 32 + __clz((u32)differ) : 64 + __clz((u32)(i ^ j));
}

// The furthest step from i, in the direction `way`, at which a code still shares more than `bits` with it.
DEVICE int furthest_sharing(const i64* codes, int count, int i, int way, int bits) {
  int bound = 1, steps = 0;
  while (common_bits(codes, count, i, i + (i64)way * bound) > bits) bound *= 2;
  for (int step = bound / 2; step; step /= 2)
    if (common_bits(codes, count, i, i + (i64)way * (steps + step)) > bits) steps += step;
  return steps;
}

// Node i has triangle i at one end of its range. This writes (first, split, end), and whether the node is needed: a
// small one becomes a leaf of its parent.
KERNEL build_bvh_ranges(const i64* __restrict__ codes, int* __restrict__ ranges, bool* __restrict__ is_kept,
                        int count) {
  if (thread_index() >= max(count - 1, 1)) return;
  const int i = thread_index();
  Corners range = {0, count, count};
  if (count > 1) {
    const int way = common_bits(codes, count, i, i + 1) > common_bits(codes, count, i, i - 1) ? 1 : -1;
    const int other = i + way * furthest_sharing(codes, count, i, way, common_bits(codes, count, i, i - way));
    const int own_side = furthest_sharing(codes, count, i, way, common_bits(codes, count, i, other));
    range = {min(i, other), i + way * own_side + (way > 0), max(i, other) + 1};
  }
  store_corners(ranges, i, range);
  is_kept[i] = i == 0 || range.c - range.a > LEAF_SIZE;
}

// `kept` lists the nodes that are needed, and `ranks` has their number up to and including each node. A thread serves
// one child of one of them.
KERNEL build_bvh_nodes(const float* __restrict__ corners, const float* __restrict__ pyramid,
                       const int* __restrict__ ranges, const i64* __restrict__ kept, const int* __restrict__ ranks,
                       float* __restrict__ boxes, int* links, int nodes, int triangles) {
  const i64 node = thread_index() / 2;
  if (node >= nodes) return;
  const bool is_right = thread_index() & 1;
  const Corners range = load_corners(ranges, kept[node]);
  const int split = range.b, first = is_right ? split : range.a, end = is_right ? range.c : split;
  const Box box = Pyramid{corners, pyramid}.round_range(first, end, triangles);
  store_vec3(boxes, 2 * thread_index(), box.low), store_vec3(boxes, 2 * thread_index() + 1, box.high);
  const int child = end - first > LEAF_SIZE ? ranks[is_right ? split : split - 1] - 1 : first - end;
  links[4 * node + is_right] = child;
  if (child > 0) links[4 * (i64)child + 2] = node;
  if (is_right) links[4 * node + 3] = split;
  if (thread_index() == 0) links[2] = -1;
}

// Codes of 30 bits in the tree's own box, by which queries are sorted so that a wave walks one path.
KERNEL build_bvh_query_codes(const float4* __restrict__ boxes, const float* __restrict__ points,
                             int* __restrict__ codes, i64 count) {
  if (thread_index() >= count) return;
  Box left, right;
  Bvh{boxes}.load_boxes(0, left, right);
  const Box box = left | right;
  const float side = largest(box.high - box.low);
  const float cube[] = {box.low.x - side / 2, box.low.y - side / 2, box.low.z - side / 2, 2 * side};
  codes[thread_index()] = code_in(cube, load_vec3(points, thread_index())) >> (3 * MORTON_BITS - 30);
}

// A grid of values, its cells, and the cases of marching cubes. cube_cases.py numbers the corners, edges and sides.

#include "geometry.h"

constexpr int WORD = 64;
constexpr int EDGE_BITS = 12;

struct Place {
  int x, y, z;

  DEVICE Place corner(int number) const { return {x + (number & 1), y + (number >> 1 & 1), z + (number >> 2)}; }
  DEVICE Place step(int axis, int by) const {
    return {x + by * (axis == 0), y + by * (axis == 1), z + by * (axis == 2)};
  }
};

DEVICE int edge_axis(int edge) { return edge >> 2; }
DEVICE int edge_start(int edge) {
  return (edge & 1) << (edge_axis(edge) + 1) % 3 | (edge >> 1 & 1) << (edge_axis(edge) + 2) % 3;
}
DEVICE int edge_end(int edge) { return edge_start(edge) | 1 << edge_axis(edge); }
// Of the edge along `axis` that starts at a cell's corner 0.
DEVICE int own_edge(int axis) { return 4 * axis; }

// The points of a grid, with a layer of `padding` round the given ones. Each row along z has whole words of bits.
struct Lattice {
  int size_x, size_y, size_z, padding;  // the sizes include the padding

  DEVICE int words_in_a_row() const { return (size_z + WORD - 1) / WORD; }
  DEVICE i64 row_of(int x, int y) const { return (i64)min(x, size_x - 1) * size_y + min(y, size_y - 1); }
  DEVICE i64 word_of(Place p) const { return row_of(p.x, p.y) * words_in_a_row() + min(p.z, size_z - 1) / WORD; }
  DEVICE i64 key_of(Place p) const { return row_of(p.x, p.y) * size_z + p.z; }
  DEVICE Place place_of(i64 key) const {
    const i64 row = key / size_z;
    return {(int)(row / size_y), (int)(row % size_y), (int)(key - row * size_z)};
  }

  // Whether a cell has `p` as its corner 0.
  DEVICE bool has_cell(Place p) const {
    return (p.x | p.y | p.z) >= 0 && p.x < size_x - 1 && p.y < size_y - 1 && p.z < size_z - 1;
  }

  // The index among the given values, or -1 in the padding.
  DEVICE i64 given_at(Place p) const {
    const u32 x = p.x - padding, y = p.y - padding, z = p.z - padding;
    const u32 given_x = size_x - 2 * padding, given_y = size_y - 2 * padding, given_z = size_z - 2 * padding;
    return x < given_x && y < given_y && z < given_z ? ((i64)x * given_y + y) * given_z + z : -1;
  }

  // The bits of a cell's eight corners. Past the last point, that point repeats, so no edge is crossed there.
  DEVICE int corner_bits(const u64* bits, Place cell) const {
    int found = 0;
    UNROLL
    for (int corner = 0; corner < 8; corner++) {
      const Place p = cell.corner(corner);
      found |= (int)(bits[word_of(p)] >> min(p.z, size_z - 1) % WORD & 1) << corner;
    }
    return found;
  }
};

// The edges that are crossed and have no unknown end.
DEVICE int known_crossings(int below, int unknown) {
  int edges = 0;
  UNROLL
  for (int edge = 0; edge < 12; edge++) {
    const int start = edge_start(edge), end = edge_end(edge);
    edges |= ((below >> start ^ below >> end) & ~(unknown >> start | unknown >> end) & 1) << edge;
  }
  return edges;
}

struct Case {
  u64 triangle_edges, patch_edges;

  static DEVICE Case of(const u64* table, int below) { return {table[2 * below], table[2 * below + 1]}; }

  // The three edges of a triangle, in four bits each. It is zero past the last one.
  DEVICE int triangle(int number) const { return triangle_edges >> 12 * number & 0xfff; }
  // A mask of a patch's edges. It is zero past the last one.
  DEVICE int patch(int number) const { return patch_edges >> EDGE_BITS * number & 0xfff; }
  // The side that one patch passes twice, or -1.
  DEVICE int tunnel() const { return (int)(patch_edges >> 4 * EDGE_BITS) - 1; }
};

constexpr int MOST_TRIANGLES = 5, MOST_PATCHES = 4;

// A site is a point from which a cell with a crossing starts, or an edge with one in the last layer. Sites are numbered
// in the order of their places, so a bit for each point and a count for each word are all that is needed to find one.
struct Sites {
  Lattice lattice;
  const u64* bits;
  const i64* starts;

  DEVICE i64 at(Place p) const {
    const i64 word = lattice.word_of(p);
    return starts[word] + __popcll(bits[word] & ((1ull << p.z % WORD) - 1));
  }
};

// A vertex is the mean of the crossings on some edges of a cell, so this names it.
DEVICE i64 vertex_recipe(i64 key, int edges) { return key << EDGE_BITS | edges; }

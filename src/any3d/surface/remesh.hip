// Surface nets on the distance to a mesh, less a thickness. Lengths are in cells of the grid.
//
// The grid's points are grouped into cubic blocks. Each round halves the blocks that the shell may pass near, until a
// block is 2 x 2 x 2 points. Bits 2, 1 and 0 of a child's number are its place along x, y and z.
#pragma any3d generic
#pragma any3d block 64

#include "../sparse/voxels.h"
#include "closest.h"

struct Child {
  int x, y, z;

  static DEVICE Child of(const int* blocks, i64 child) {
    const int* block = blocks + child / 8 * 3;
    return {2 * block[0] + (int)(child >> 2 & 1), 2 * block[1] + (int)(child >> 1 & 1),
            2 * block[2] + (int)(child & 1)};
  }
};

// The value at the middle of each child, which has `points` points a side. It is infinite above `most`, and for a child
// that starts outside the grid.
KERNEL remesh_sample(const float4* __restrict__ boxes, const int4* __restrict__ links,
                     const float* __restrict__ corners, int nodes, int triangles, const int* __restrict__ blocks,
                     const float* __restrict__ centre, float* __restrict__ values, i64 count, int points,
                     int resolution, float cell, float band, float most) {
  if (thread_index() >= count) return;
  const Child c = Child::of(blocks, thread_index());
  const float shift = .5f * (points - 1 - resolution);
  const Vec3 middle = Vec3{c.x * points + shift, c.y * points + shift, c.z * points + shift} * cell;
  const float reach = max(max(c.x, c.y), c.z) * points > resolution ? 0.f : (band + most) * cell;
  const Closest found = closest_to({boxes, links, corners, nodes, triangles}, load_vec3(centre, 0) + middle, reach);
  values[thread_index()] = found.distance() / cell - band;
}

KERNEL remesh_children(const int* __restrict__ blocks, const i64* __restrict__ chosen, int* __restrict__ children,
                       i64 count) {
  if (thread_index() >= count) return;
  const Child c = Child::of(blocks, chosen[thread_index()]);
  store_corners(children, thread_index(), {c.x, c.y, c.z});
}

// The values at the corners of the cell whose low corner is a given point.
struct CellValues {
  float at[8];

  // False if the shell does not pass through the cell. One that it passes through has all its corners sampled.
  DEVICE bool load(const Voxels& blocks, const float* values, Child low) {
    int inside = 0;
    bool is_whole = true;
    UNROLL
    for (int corner = 0; corner < 8; corner++) {
      const int x = low.x + (corner >> 2), y = low.y + (corner >> 1 & 1), z = low.z + (corner & 1);
      const i64 block = is_whole ? blocks.row_at(x / 2, y / 2, z / 2) : -1;
      at[corner] = block < 0 ? INFINITE : values[8 * block + 4 * (x & 1) + 2 * (y & 1) + (z & 1)];
      is_whole &= is_finite(at[corner]), inside += at[corner] < 0;
    }
    return is_whole && inside % 8 != 0;
  }
};

KERNEL remesh_cells(const int* __restrict__ blocks, const float* __restrict__ values, bool* __restrict__ is_crossed,
                    i64 count, u64* __restrict__ keys, const u32* __restrict__ owners, int bits, int size_x, int size_y,
                    int size_z) {
  const i64 i = thread_index();
  if (i >= count) return;
  CellValues cell;
  is_crossed[i] =
      is_finite(values[i]) && cell.load({keys, owners, bits, size_x, size_y, size_z}, values, Child::of(blocks, i));
}

// A cell's vertex is the mean of the crossings on its edges. Its flags make the quads face out of the shell.
KERNEL remesh_vertices(const int* __restrict__ cells, const float* __restrict__ values, float* __restrict__ offsets,
                       i8* __restrict__ crossed, i64 count, u64* __restrict__ keys, const u32* __restrict__ owners,
                       int bits, int size_x, int size_y, int size_z) {
  const i64 i = thread_index();
  if (i >= count) return;
  CellValues cell;
  cell.load({keys, owners, bits, size_x, size_y, size_z}, values, {cells[3 * i], cells[3 * i + 1], cells[3 * i + 2]});
  Vec3 sum = {0, 0, 0};
  float crossings = 0;
  UNROLL
  for (int axis = 0; axis < 3; axis++) {
    const int step = 4 >> axis;
    const Vec3 along = {(float)(axis == 0), (float)(axis == 1), (float)(axis == 2)};
    UNROLL
    for (int corner = 0; corner < 8; corner++) {
      const float from = cell.at[corner], to = cell.at[corner | step];
      if ((from < 0) == (to < 0)) continue;
      const Vec3 start = {(float)(corner >> 2), (float)(corner >> 1 & 1), (float)(corner & 1)};
      sum = sum + start + along * (from / (from - to)), crossings++;
    }
    crossed[3 * i + axis] = (cell.at[7] < 0) - (cell.at[7 - step] < 0);
  }
  store_vec3(offsets, i, sum * (1 / crossings));
}

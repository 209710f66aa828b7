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
  const bool takes_any = points > 1 && band <= most;  // any face within reach keeps such a block
  const Bvh bvh = {boxes, links, corners, nodes, triangles};
  const Closest found = closest_to(bvh, load_vec3(centre, 0) + middle, reach, takes_any);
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

  // A corner that was not sampled is infinite. It is at the end of no edge that the shell crosses.
  DEVICE void load(const Voxels& blocks, const float* values, Child low) {
    UNROLL
    for (int corner = 0; corner < 8; corner++) {
      const int x = low.x + (corner >> 2), y = low.y + (corner >> 1 & 1), z = low.z + (corner & 1);
      const i64 block = blocks.row_at(x / 2, y / 2, z / 2);
      at[corner] = block < 0 ? INFINITE : values[8 * block + 4 * (x & 1) + 2 * (y & 1) + (z & 1)];
    }
  }

  // 1 if the edge leads into the shell, -1 if it leads out, and else 0.
  DEVICE int crossing(int from, int to) const {
    return is_finite(at[from]) && is_finite(at[to]) ? (at[to] < 0) - (at[from] < 0) : 0;
  }
};

KERNEL remesh_cells(const int* __restrict__ blocks, const float* __restrict__ values, bool* __restrict__ is_crossed,
                    i64 count, int resolution, u64* __restrict__ keys, const u32* __restrict__ owners, int bits,
                    int size_x, int size_y, int size_z) {
  const i64 i = thread_index();
  if (i >= count) return;
  const Child low = Child::of(blocks, i);
  CellValues cell;
  cell.load({keys, owners, bits, size_x, size_y, size_z}, values, low);
  bool has_crossing = false;
  UNROLL
  for (int corner = 0; corner < 8; corner++)
    has_crossing |=
        cell.crossing(corner, corner | 4) || cell.crossing(corner, corner | 2) || cell.crossing(corner, corner | 1);
  is_crossed[i] = has_crossing && max(max(low.x, low.y), low.z) < resolution;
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
      if (!cell.crossing(corner, corner | step)) continue;
      const Vec3 start = {(float)(corner >> 2), (float)(corner >> 1 & 1), (float)(corner & 1)};
      sum = sum + start + along * (from / (from - to)), crossings++;
    }
    crossed[3 * i + axis] = cell.crossing(7 - step, 7);
  }
  store_vec3(offsets, i, sum * (1 / crossings));
}

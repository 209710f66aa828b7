#pragma any3d generic

#include "../sparse/voxels.h"

// Lists the four voxels round each crossed edge that has them all. It only counts while `corners` is null. A negative
// flag turns its quad round. A thread serves a voxel.
KERNEL dual_grid_quads(const int* __restrict__ coords, const i8* __restrict__ crossed, i64* __restrict__ starts,
                       int* __restrict__ corners, int count, u64* __restrict__ keys, const u32* __restrict__ owners,
                       int bits, int size_x, int size_y, int size_z) {
  const i64 own = thread_index();
  if (own >= count) return;
  const Voxels voxels = {keys, owners, bits, size_x, size_y, size_z};
  const int x = coords[3 * own], y = coords[3 * own + 1], z = coords[3 * own + 2];
  i64 place = corners ? starts[own] : 0;
  for (int axis = 0; axis < 3; axis++) {
    const int flag = crossed[3 * own + axis];
    if (!flag) continue;
    // The first step is along the axis before this one, and the last along the axis after it.
    const int first = voxels.row_at(x + (axis == 1), y + (axis == 2), z + (axis == 0));
    const int across = voxels.row_at(x + (axis != 0), y + (axis != 1), z + (axis != 2));
    const int last = voxels.row_at(x + (axis == 2), y + (axis == 0), z + (axis == 1));
    if (first < 0 || across < 0 || last < 0) continue;
    if (corners) {
      corners[place] = own, corners[place + 1] = flag < 0 ? last : first;
      corners[place + 2] = across, corners[place + 3] = flag < 0 ? first : last;
    }
    place += 4;
  }
  if (!corners) starts[1 + own] = place;
}

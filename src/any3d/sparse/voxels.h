// Finding the row on a voxel of `Sites` with three axes. `Sites.as_voxels` gives the fields.

#include "grid.h"

struct Voxels {
  u64* keys;
  const u32* owners;
  int bits, size_x, size_y, size_z;

  // 0 for a voxel outside the grid.
  DEVICE u64 key_of(int x, int y, int z, int item) const {
    return Grid{item + 1, {1, size_x, size_y, size_z}}.key({item, {0, x, y, z}});
  }
  DEVICE int row_in(i64 slot) const { return slot < 0 ? -1 : (int)~owners[slot]; }

  // -1 for a voxel that is empty or outside the grid.
  DEVICE int row_at(int x, int y, int z, int item = 0) const {
    const u64 key = key_of(x, y, z, item);
    return row_in(key ? KeySet{keys, bits}.find(key) : -1);
  }
};

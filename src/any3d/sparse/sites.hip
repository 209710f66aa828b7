// Entering rows of indices into a hash table, and telling whether they have changed since.
#pragma any3d generic

#include "grid.h"

// All of `keys`, `owners` and `report` start as zeros. A slot's owner is ~row, so that the maximum is the first row on
// that cell, whatever the order of threads. report[0] is ~row of the first row outside the grid, and report[1] says
// whether two rows share a cell. `copy` gets the indices.
KERNEL sites_insert(const int* __restrict__ indices, int* __restrict__ copy, u64* keys, u32* owners, u32* report,
                    int bits, int rows, int axes, int items, int size0, int size1, int size2, int size3) {
  const i64 row = thread_index();
  if (row >= rows) return;
  for (i64 i = row * (axes + 1); i < (row + 1) * (axes + 1); i++) copy[i] = indices[i];
  const u64 key = Grid{items, {size0, size1, size2, size3}}.key(Cell::load(indices, row, axes));
  if (!key) {
    atomicMax(report, ~(u32)row);
  } else if (atomicMax(owners + KeySet{keys, bits}.insert(key), ~(u32)row)) {
    atomicOr(report + 1, 1u);
  }
}

// Sets *differs unless the first `count` values are equal.
KERNEL sites_compare(const int* __restrict__ ours, const int* __restrict__ theirs, u32* differs, i64 count) {
  const i64 i = thread_index();
  if (i < count && ours[i] != theirs[i]) atomicOr(differs, 1u);
}

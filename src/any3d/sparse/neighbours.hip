// Which row lies under each tap of a window.
#pragma any3d generic
#pragma any3d block 128

#include "grid.h"

// One axis of a window: tap t at the coarse cell c lies on the fine cell c * stride - padding + t * dilation.
struct Axis {
  int size, stride, padding, dilation;

  // The coordinate at the other end of a tap, or a negative one if there is none.
  DEVICE i64 across(i64 from, int tap, bool from_fine) const {
    const i64 offset = (i64)tap * dilation - padding;
    if (!from_fine) return from * stride + offset;
    const i64 scaled = from - offset;
    if (stride == 1 || scaled < 0) return scaled;
    const u32 coarse = (u32)scaled / stride;  // a coordinate plus a padding is below 2^32
    return (i64)coarse * stride == scaled ? coarse : (i64)-1;
  }
};

// Calls visit(tap, key) for each tap in order, with the key of the cell at its other end, or 0.
template <class Visit>
DEVICE void for_each_tap(const Cell& cell, const int* window, bool from_fine, const Grid& grid, Visit visit) {
  const Axis* axes = (const Axis*)window;
  const Axis a0 = axes[0], a1 = axes[1], a2 = axes[2], a3 = axes[3];
  const auto step = [&](i64 outer, int a, const Axis& axis, int tap) -> i64 {
    const i64 at = axis.across(cell.at[a], tap, from_fine);
    return outer >= 0 && grid.holds(a, at) ? outer * grid.size[a] + at : -1;
  };
  const i64 item = cell.item < grid.items ? cell.item : -1;  // or else an edited row could overfill a set of cells
  int tap = 0;
  for (int t0 = 0; t0 < a0.size; t0++) {
    const i64 n0 = step(item, 0, a0, t0);
    for (int t1 = 0; t1 < a1.size; t1++) {
      const i64 n1 = step(n0, 1, a1, t1);
      for (int t2 = 0; t2 < a2.size; t2++) {
        const i64 n2 = step(n1, 2, a2, t2);
        for (int t3 = 0; t3 < a3.size; t3++) visit(tap++, (u64)(step(n2, 3, a3, t3) + 1));
      }
    }
  }
}

// Enters every cell that a window links to one of the rows into a set.
KERNEL neighbours_reach(const int* __restrict__ indices, const int* __restrict__ window, u64* keys, int bits,
                        bool from_fine, int rows, int axes, int items, int size0, int size1, int size2, int size3) {
  if (thread_index() >= rows) return;
  const Grid grid = {items, {size0, size1, size2, size3}};
  for_each_tap(Cell::load(indices, thread_index(), axes), window, from_fine, grid, [&](int, u64 key) {
    if (key) KeySet{keys, bits}.insert(key);
  });
}

// Rows are only sorted within stretches of 2^STRETCH_BITS, whose features then stay in the cache.
constexpr int STRETCH_BITS = 16;

// Sorting by this puts rows with nearly the same taps together: it is the place of their mask in the Gray code.
DEVICE int likeness(u32 mask, int row, int rows) {
  UNROLL
  for (int shift = 1; shift < 32; shift *= 2) mask ^= mask >> shift;
  u64 place = ((u64)(row >> STRETCH_BITS) << 32 | mask) >> 1;
  for (int stretches = (rows - 1) >> STRETCH_BITS; stretches; stretches /= 2) place /= 2;  // until it fits an int
  return place;
}

// table[tap, row] is the row of the other sites under that tap, or -1. At `own_tap` it is the row itself, even if an
// earlier one lies on the same cell. `sort_keys` may be null.
KERNEL neighbours_find(const int* __restrict__ indices, const int* __restrict__ window, u64* __restrict__ keys,
                       const u32* __restrict__ owners, int* __restrict__ table, int* __restrict__ sort_keys, int bits,
                       int taps, int own_tap, bool from_fine, int rows, int axes, int items, int size0, int size1,
                       int size2, int size3) {
  if (thread_index() >= rows) return;
  const int row = thread_index(), taps_per_bit = (taps + 31) / 32;
  const Grid grid = {items, {size0, size1, size2, size3}};
  u32 mask = 0, bit = 1u << 31;
  int taps_in_bit = 0;
  for_each_tap(Cell::load(indices, row, axes), window, from_fine, grid, [&](int tap, u64 key) {
    const i64 slot = key && tap != own_tap ? KeySet{keys, bits}.find(key) : -1;
    const int found = slot >= 0 ? (int)~owners[slot] : tap == own_tap ? row : -1;
    table[(i64)tap * rows + row] = found;
    mask |= found >= 0 ? bit : 0;
    if (++taps_in_bit == taps_per_bit) taps_in_bit = 0, bit /= 2;
  });
  if (sort_keys) sort_keys[row] = likeness(mask, row, rows);
}

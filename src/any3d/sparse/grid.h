// Cells of a grid as the keys of a hash set.

#include "../primitives/hash_set.h"

// A grid with fewer axes gets leading ones of size 1.
constexpr int AXES = 4;

struct Cell {
  i64 item, at[AXES];

  // A row of indices is the item of the batch, and then `axes` coordinates.
  static DEVICE Cell load(const int* indices, i64 row, int axes) {
    const int* values = indices + row * (axes + 1);
    Cell cell = {values[0]};
    UNROLL
    for (int a = 0; a < AXES; a++) cell.at[a] = a < AXES - axes ? 0 : values[1 + a - (AXES - axes)];
    return cell;
  }
};

struct Grid {
  int items, size[AXES];

  DEVICE bool holds(int axis, i64 coordinate) const { return (u64)coordinate < (u64)size[axis]; }

  // The cell's number, counted from 1, or 0 if it lies outside.
  DEVICE u64 key(const Cell& cell) const {
    u64 number = cell.item;
    bool inside = number < (u64)items;
    UNROLL
    for (int a = 0; a < AXES; a++) number = number * size[a] + cell.at[a], inside &= holds(a, cell.at[a]);
    return inside ? number + 1 : 0;
  }
};

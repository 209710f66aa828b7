// Cells of a grid as 64-bit keys, and a hash set of them.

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

// Open addressing in 2^bits slots, at most half of them used. 0 is an empty slot.
struct KeySet {
  u64* keys;
  int bits;

  // Four cells in a row get neighbouring slots, since they are looked up together. The step of a probe is longer than
  // such a run, and odd, so that it reaches every slot.
  static constexpr int RUN = 4, STEP = 5;

  DEVICE i64 wrap(u64 slot) const { return slot & (((u64)1 << bits) - 1); }
  DEVICE i64 first_slot(u64 key) const {
    u64 mixed = key / RUN * 0x9e3779b97f4a7c15ull;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ull;  // one product alone maps some lattices onto few slots
    return wrap((mixed >> (64 - bits)) + key % RUN);
  }

  DEVICE i64 insert(u64 key) const {
    for (i64 slot = first_slot(key);; slot = wrap(slot + STEP)) {
      const u64 found = atomicCAS(keys + slot, (u64)0, key);
      if (!found || found == key) return slot;
    }
  }

  // The slot of `key`, or -1.
  DEVICE i64 find(u64 key) const {
    for (i64 slot = first_slot(key);; slot = wrap(slot + STEP)) {
      const u64 found = keys[slot];
      if (found == key) return slot;
      if (!found) return -1;
    }
  }
};

// The `ranges` of `AppendedLists` in lists.py.

struct Ranges {
  u64* words;
  int owners, spread;

  // What a thread adds 1 to, to count an item or to get its place.
  DEVICE u64* cursor(i64 owner) const { return words + (spread ? 2 * (i64)owners + owner * spread : 2 * owner + 1); }
  // The total, and then the longest length.
  DEVICE u64* totals() const { return words + (i64)owners * (2 + spread); }
};

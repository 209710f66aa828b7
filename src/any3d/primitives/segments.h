// Segments that lie end to end. `starts` has where each begins, and then where the last one ends.

// The segment that holds `item`, which must lie before the end. An empty segment holds nothing.
DEVICE i64 segment_of(const i64* starts, i64 segments, i64 item) {
  i64 segment = 0;
  for (i64 last = segments - 1; segment < last;) {
    const i64 middle = segment + (last - segment) / 2;
    if (starts[middle + 1] <= item)
      segment = middle + 1;
    else
      last = middle;
  }
  return segment;
}

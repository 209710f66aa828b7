// A table of neighbours in the two forms that the matrix products read. A wave does one piece of work in each kernel.
#pragma any3d generic
#pragma any3d block 128

DEVICE i64 wave_index() { return thread_index() / WAVE; }

// Cuts the rows, in `order`, into tiles. For each tile it lists the taps that any of its rows has, with the neighbours
// under them: tile_taps[tile, n] and tile_sources[tile, n, :] for n below tile_counts[tile].
KERNEL links_tile(const int* __restrict__ table, const i64* __restrict__ order, int* __restrict__ tile_sources,
                  int* __restrict__ tile_taps, int* __restrict__ tile_counts, int rows, int taps, int tile_rows) {
  const i64 tile = wave_index(), first = tile * tile_rows;
  if (first >= rows) return;
  i64 entry = tile * taps;
  for (int tap = 0; tap < taps; tap++) {
    bool used = false;
    for (int i = lane_index(); i < tile_rows; i += WAVE) {
      const int source = first + i < rows ? table[(i64)tap * rows + order[first + i]] : -1;
      tile_sources[entry * tile_rows + i] = source, used |= source >= 0;
    }
    if (lane_index() == 0) tile_taps[entry] = tap;
    entry += wave_any(used);  // or else the next tap overwrites this one
  }
  if (lane_index() == 0) tile_counts[tile] = entry - tile * taps;
}

// Lists the (source, target) pairs by tap, and within a tap by target. A wave takes `segment_rows` rows of one tap.
// Each such segment owns one of the `OrderedLists` of primitives/lists.py.
KERNEL links_pair(const int* __restrict__ table, i64* __restrict__ starts, int* __restrict__ sources,
                  int* __restrict__ targets, int rows, int taps, int segments_per_tap, int segment_rows) {
  const i64 segment = wave_index(), tap = segment / segments_per_tap;
  if (tap >= taps) return;
  const i64 first = segment % segments_per_tap * segment_rows, end = min(first + segment_rows, (i64)rows);
  i64 next = sources ? starts[segment] : 0;
  for (i64 base = first; base < end; base += WAVE) {
    const i64 row = base + lane_index();
    const int source = row < end ? table[tap * rows + row] : -1;
    const LaneMask found = wave_ballot(source >= 0);
    if (sources && source >= 0) {
      const i64 place = next + count_lanes(found & lanes_below());
      sources[place] = source, targets[place] = row;
    }
    next += count_lanes(found);
  }
  if (!sources && lane_index() == 0) starts[1 + segment] = next;
}

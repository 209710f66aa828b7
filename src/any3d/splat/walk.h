// A block's way along its tile's list, whatever kind of splat it holds. blend.h describes the scheme.
//
// `source.stage` puts a splat into `batch`, which is shared memory for BLOCK of them, and gives it a `bell` that bounds
// it. `visit(patch, group, position, hits)` gets a splat for each lane, the place of the first in the list, and a mask
// of those that touch the patch.

// Front to back, until no patch `is_open`. `wave_open` is shared memory for each wave.
template <class Source, class Item, class IsOpen, class Visit>
DEVICE void walk_forward(const Region& region, const Source& source, const i64* keys, int length, float margin,
                         Item* batch, bool* wave_open, IsOpen is_open, Visit visit) {
  bool open = true;  // whether this wave has a pixel that is not finished
  for (int first = 0; first < length; first += BLOCK) {
    const int staged = min(BLOCK, length - first);
    if (threadIdx.x < staged) source.stage(keys[(i64)first + threadIdx.x], batch[threadIdx.x]);
    __syncthreads();
    for (int group = 0; group < staged && open; group += WAVE) {
      const int tested = group + lane_index();
      open = false;
      for (int patch = 0; patch < PATCHES; patch++) {
        if (!wave_any(is_open(patch))) continue;
        open = true;
        visit(patch, batch + group, first + group,
              wave_ballot(tested < staged && region.patch_touched(patch, batch[tested].bell, margin)));
      }
    }
    if (lane_index() == 0) wave_open[wave_in_block()] = open;
    __syncthreads();
    bool any_open = false;
    for (int wave = 0; wave < WAVES_PER_BLOCK; wave++) any_open |= wave_open[wave];
    if (!any_open) break;
  }
}

DEVICE int wave_max(int value) {
  UNROLL
  for (int bit = 1; bit < WAVE; bit *= 2) value = max(value, wave_read(value, lane_index() ^ bit));
  return value;
}

// Back to front. `start(patch)` says how far down the list this lane's pixels came. `wave_stop` is shared memory for
// each wave.
template <class Source, class Item, class Start, class Visit>
DEVICE void walk_backward(const Region& region, const Source& source, const i64* keys, float margin, Item* batch,
                          int* wave_stop, Start start, Visit visit) {
  int patch_stop[PATCHES], length = 0;
  for (int patch = 0; patch < PATCHES; patch++) {
    patch_stop[patch] = wave_max(start(patch));
    length = max(length, patch_stop[patch]);
  }
  if (lane_index() == 0) wave_stop[wave_in_block()] = length;
  __syncthreads();
  for (int wave = 0; wave < WAVES_PER_BLOCK; wave++) length = max(length, wave_stop[wave]);

  for (int last = length - 1; last >= 0; last -= BLOCK) {
    const int staged = min(BLOCK, last + 1);
    if (threadIdx.x < staged) source.stage(keys[(i64)last - threadIdx.x], batch[threadIdx.x]);
    __syncthreads();
    for (int group = 0; group < staged; group += WAVE) {
      const int tested = group + lane_index();
      for (int patch = 0; patch < PATCHES; patch++) {
        const bool reached = tested < staged && last - tested < patch_stop[patch];
        visit(patch, batch + group, last - group,
              wave_ballot(reached && region.patch_touched(patch, batch[tested].bell, margin)));
      }
    }
    __syncthreads();
  }
}

// A block's way along its tile's list, whatever kind of splat it holds. blend.h describes the scheme.
//
// `source.stage(index, item)` fills an item with one of `source.count` splats, and returns its Reach. An item of zeros
// must be invisible. The walk sets each item's `place`, which counts the list from 1.

// A visit to a splat is one long chain of dependent instructions, so a wave makes N of them side by side. The last item
// of a batch is always invisible, and stands in where the splats run out.
constexpr int BATCH = BLOCK == 1 ? 1 : BLOCK - 1;

template <class Item, int N> struct Visits {
  const Item* items;
  const u8* slots;

  DEVICE const Item& operator[](int visit) const { return items[BLOCK == 1 ? 0 : slots[visit]]; }
};

// A block's shared memory.
template <class Item> struct Batch {
  static_assert(BLOCK <= 256 && PATCHES * WAVES_PER_BLOCK <= 8, "a byte holds a slot, and a bit for each patch");
  Item items[BLOCK];
  u8 patches[BLOCK];
  alignas(8) u8 queues[WAVES_PER_BLOCK][BLOCK];
  int by_wave[WAVES_PER_BLOCK];

  // Each thread gives one splat. A list may come from the user, so an index that does not exist is left out.
  template <class Source>
  DEVICE void stage(const Region& region, const Source& source, int index, int place, float margin) {
    Item item = {};
    const bool exists = (u32)index < (u32)source.count;
    patches[threadIdx.x] = exists ? region.patches_in(source.stage(index, item), margin) : 0;
    item.place = place, items[threadIdx.x] = item;
    __syncthreads();
  }

  // Queues the items from `begin` to `end` that touch a patch, and returns their number.
  template <int N> DEVICE int enqueue(int patch, int begin, int end) {
    static_assert(BLOCK % N == 0, "the stand-ins must fit");
    u8* queue = queues[wave_in_block()];
    int count = 0;
    NO_UNROLL
    for (int first = begin / WAVE * WAVE; first < end; first += WAVE) {
      const int slot = first + lane_index();
      const bool touches = slot >= begin && patches[slot] >> patch_in_block(patch) & 1;
      const LaneMask touching = wave_ballot(touches);
      if (touches) queue[count + count_lanes(touching & lanes_below())] = slot;
      count += count_lanes(touching);
    }
    if (lane_index() < (-count & (N - 1))) queue[count + lane_index()] = BLOCK - 1;
    wave_sync();
    return count;
  }

  template <int N> DEVICE Visits<Item, N> visits(int first) const { return {items, queues[wave_in_block()] + first}; }

  // The greatest `value` of any wave. Another barrier must come before the next call.
  DEVICE int most_of_waves(int value) {
    if (lane_index() == 0) by_wave[wave_in_block()] = value;
    __syncthreads();
    for (int wave = 0; wave < WAVES_PER_BLOCK; wave++) value = max(value, by_wave[wave]);
    return value;
  }
};

// Front to back, until no patch `is_open`. `visit(patch, visits)` gets the next N splats that touch a patch.
template <int N, class Source, class Item, class IsOpen, class Visit>
DEVICE void walk_forward(const Region& region, const Source& source, const i64* keys, int length, float margin,
                         Batch<Item>& batch, IsOpen is_open, Visit visit) {
  bool open[PATCHES];
  for (int patch = 0; patch < PATCHES; patch++) open[patch] = wave_any(is_open(patch));
  const auto index_in = [&](int first) {
    return threadIdx.x < BATCH && first + (int)threadIdx.x < length ? (int)keys[first + threadIdx.x] : -1;
  };
  for (int first = 0, index = index_in(0); first < length; first += BATCH) {
    const int staged = min(BATCH, length - first);
    batch.stage(region, source, index, first + min((int)threadIdx.x + 1, staged), margin);
    index = index_in(first + BATCH);  // early, so that it arrives during the visits
    bool any_open = false;
    for (int patch = 0; patch < PATCHES; patch++) {
      const int count = open[patch] ? batch.template enqueue<N>(patch, 0, staged) : 0;
      NO_UNROLL
      for (int done = 0; done < count && open[patch]; done += N) {
        visit(patch, batch.template visits<N>(done));
        open[patch] = wave_any(is_open(patch));
      }
      any_open |= open[patch];
    }
    if (!batch.most_of_waves(any_open)) break;
  }
}

DEVICE int wave_max(int value) {
  UNROLL
  for (int bit = 1; bit < WAVE; bit *= 2) value = max(value, wave_read(value, lane_index() ^ bit));
  return value;
}

// Where one of the sums that a lane ends up with belongs.
struct Target {
  FloatSum* first;  // for splat 0; never null, or the compiler loses track of which memory this is
  u32 step;         // between splats, or 0 if the lane has no such sum

  DEVICE void add(int index, float sum) const {
    if (step && sum != 0.f) atomicAdd(first + (u64)(u32)index * step, sum);
  }
};

// Back to front. `start(patch)` gives the last place that any of this lane's pixels came to.
template <int N, class Source, class Item, class Start, class Visit>
DEVICE void walk_backward(const Region& region, const Source& source, const i64* keys, int length, float margin,
                          Batch<Item>& batch, Start start, Visit visit) {
  int patch_stop[PATCHES], stop = 0;
  for (int patch = 0; patch < PATCHES; patch++) {
    patch_stop[patch] = wave_max(clamp(start(patch), 0, length));
    stop = max(stop, patch_stop[patch]);
  }
  stop = batch.most_of_waves(stop);
  const auto index_in = [&](int last) {
    return threadIdx.x < BATCH && (int)threadIdx.x < last ? (int)keys[last - 1 - threadIdx.x] : -1;
  };
  for (int last = stop, index = index_in(stop); last > 0; last -= BATCH) {
    batch.stage(region, source, index, last - (int)threadIdx.x, margin);
    index = index_in(last - BATCH);
    for (int patch = 0; patch < PATCHES; patch++) {
      const int count = batch.template enqueue<N>(patch, max(last - patch_stop[patch], 0), min(BATCH, last));
      NO_UNROLL
      for (int done = 0; done < count; done += N) visit(patch, batch.template visits<N>(done));
    }
    __syncthreads();
  }
}

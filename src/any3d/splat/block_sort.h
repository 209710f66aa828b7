// Sorting 64-bit keys with one block: a merge sort in shared memory, and a bitonic network across such pieces.

constexpr u32 SHARED_KEYS = 2048;
// A thread works on this many neighbouring keys at a time. An odd number spreads the threads over the banks.
constexpr int RUN = 9;
constexpr int TURNS = (SHARED_KEYS + RUN * BLOCK - 1) / (RUN * BLOCK);
constexpr i64 PAST_THE_END = 0x7fffffffffffffff;

DEVICE i64 key_before(const i64* keys, int place, int end) { return place < end ? keys[place] : PAST_THE_END; }

DEVICE void sort_run(const i64* keys, int first, int length, i64 (&run)[RUN]) {
  UNROLL
  for (int i = 0; i < RUN; i++) run[i] = key_before(keys, first + i, length);
  UNROLL
  for (int round = 0; round < RUN; round++) {
    UNROLL
    for (int i = round % 2; i + 1 < RUN; i += 2) {
      const i64 a = run[i], b = run[i + 1];
      run[i] = a < b ? a : b, run[i + 1] = a < b ? b : a;
    }
  }
}

// The keys that belong at `first` once the sorted ranges before and after `middle` are merged. A search finds how many
// of each range come earlier ("Merge Path", Odeh and others, 2012).
DEVICE void merge_run(const i64* keys, int begin, int middle, int end, int first, i64 (&run)[RUN]) {
  int left = max(begin, first - (end - middle));
  for (int most = min(first, middle); left < most;) {
    const int probe = (left + most) >> 1;
    const bool comes_earlier = keys[probe] <= keys[middle + first - probe - 1];
    left = comes_earlier ? probe + 1 : left, most = comes_earlier ? most : probe;
  }
  int right = middle + first - left;
  i64 a = key_before(keys, left, middle), b = key_before(keys, right, end);
  UNROLL
  for (int i = 0; i < RUN; i++) {
    const bool is_left = a <= b;
    run[i] = is_left ? a : b, left += is_left, right += !is_left;
    const i64 next = key_before(keys, is_left ? left : right, is_left ? middle : end);
    a = is_left ? next : a, b = is_left ? b : next;
  }
}

// Replaces each run of the piece by what `make(its number, run)` gives, once all threads have read the old ones.
template <class Make> DEVICE void replace_runs(i64* piece, int length, Make make) {
  i64 runs[TURNS][RUN];
  const auto number = [](int turn) { return turn * BLOCK + (int)threadIdx.x; };
  UNROLL
  for (int turn = 0; turn < TURNS && number(turn) * RUN < length; turn++) make(number(turn), runs[turn]);
  __syncthreads();
  UNROLL
  for (int turn = 0; turn < TURNS && number(turn) * RUN < length; turn++) {
    UNROLL
    for (int i = 0; i < RUN; i++) piece[number(turn) * RUN + i] = runs[turn][i];
  }
  __syncthreads();
}

DEVICE void sort_piece(i64* keys, int length, i64* piece) {
  for (int i = threadIdx.x; i < length; i += BLOCK) piece[i] = keys[i];
  __syncthreads();
  replace_runs(piece, length, [&](int number, i64(&run)[RUN]) { sort_run(piece, number * RUN, length, run); });
  for (int sorted = 1; sorted * RUN < length; sorted *= 2)
    replace_runs(piece, length, [&](int number, i64(&run)[RUN]) {
      const int begin = (number & -2 * sorted) * RUN, middle = min(begin + sorted * RUN, length);
      merge_run(piece, begin, middle, min(middle + sorted * RUN, length), number * RUN, run);
    });
  for (int i = threadIdx.x; i < length; i += BLOCK) keys[i] = piece[i];
  __syncthreads();
}

// A step of a bitonic network in which every comparison puts the smaller key first, so that keys past the end never
// move and need not exist. It compares across `span`, as a mirror image or at a fixed distance.
DEVICE void compare_across(i64* keys, u32 count, u32 span, bool mirrored) {
  for (u32 pair = threadIdx.x;; pair += BLOCK) {
    const u32 low = 2 * pair - (pair & (span - 1)), high = mirrored ? low ^ (2 * span - 1) : low + span;
    if (low >= count) break;
    if (high >= count) continue;
    const i64 a = keys[low], b = keys[high];
    if (a > b) keys[low] = b, keys[high] = a;
  }
  __syncthreads();
}

// The whole block calls this.
DEVICE void block_sort(i64* keys, u32 count) {
  __shared__ i64 piece[SHARED_KEYS + RUN];
  for (u32 sorted = SHARED_KEYS;; sorted *= 2) {
    for (u32 first = 0; first < count; first += SHARED_KEYS)
      sort_piece(keys + first, min(count - first, SHARED_KEYS), piece);
    if (sorted >= count) return;
    // These steps bring each key of two sorted ranges into its piece.
    for (u32 span = sorted; span >= SHARED_KEYS; span /= 2) compare_across(keys, count, span, span == sorted);
  }
}

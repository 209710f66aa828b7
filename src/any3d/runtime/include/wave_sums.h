// Summing N values over a wave with about N shuffles, instead of N for each bit of the lane's number.
//
// At each step a lane keeps every other value, and trades the rest with a partner. In the end each sum lies in one
// lane, and neighbouring sums have the same place in theirs, so one instruction adds them to memory together.

// Only the lanes that are a multiple of STRIDE apart are summed, which gives STRIDE separate sets of sums.
template <int N, int STRIDE = 1> struct WaveSums {
  static constexpr int HALF = (N + 1) / 2;
  typedef WaveSums<HALF, 2 * STRIDE> Rest;
  static constexpr int KEPT = Rest::KEPT;

  // Afterwards values[i] is the sum of value number `slot(i)`, for each i below KEPT.
  static DEVICE void reduce(float* values, Site site = Site::here()) {
    const bool is_odd = lane_index() & STRIDE;
    UNROLL
    for (int i = 0; i < HALF; i++) {
      const float even = values[2 * i], odd = 2 * i + 1 < N ? values[2 * i + 1] : 0.f;
      if (2 * i + 1 < N)
        values[i] = (is_odd ? odd : even) + wave_read(is_odd ? even : odd, lane_index() ^ STRIDE, site);
      else
        values[i] = even + wave_read(even, lane_index() ^ STRIDE, site);  // the odd lane's copy belongs to no slot
    }
    Rest::reduce(values, site);
  }

  // -1 if this lane holds no sum there.
  static DEVICE int slot(int i) {
    const int within = Rest::slot(i), number = 2 * within + (lane_index() & STRIDE ? 1 : 0);
    return within >= 0 && number < N ? number : -1;
  }
};

template <int N> struct WaveSums<N, WAVE> {
  static constexpr int KEPT = N;
  static DEVICE void reduce(float*, Site = Site::here()) {}
  static DEVICE int slot(int i) { return i; }
};

// Adds the wave's sum of each value to sums[0..N).
template <int N> DEVICE void add_wave_sums(FloatSum* sums, float (&values)[N], Site site = Site::here()) {
  WaveSums<N>::reduce(values, site);
  UNROLL
  for (int i = 0; i < WaveSums<N>::KEPT; i++) {
    const int slot = WaveSums<N>::slot(i);
    if (slot >= 0 && values[i] != 0.f) atomicAdd(sums + slot, values[i]);
  }
}

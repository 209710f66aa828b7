// Summing N values over a wave with about N shuffles, instead of N for each bit of the lane's number.
//
// At each step a lane keeps one half of its values and trades the other with a partner. In the end each sum lies in one
// lane, so the whole wave adds all of them to memory with one instruction.

template <int N, int BIT = WAVE / 2> struct WaveSums {
  static constexpr int HALF = (N + 1) / 2;
  typedef WaveSums<HALF, BIT / 2> Rest;
  static constexpr int KEPT = Rest::KEPT;

  // Afterwards values[i] is the wave's sum of value number `slot(i)`, for each i below KEPT.
  static DEVICE void reduce(float* values, Site site = Site::here()) {
    const bool upper = lane_index() & BIT;
    UNROLL
    for (int i = 0; i < HALF; i++) {
      const float low = values[i], high = HALF + i < N ? values[HALF + i] : 0.f;
      if (HALF + i < N)
        values[i] = (upper ? high : low) + wave_read(upper ? low : high, lane_index() ^ BIT, site);
      else
        values[i] = low + wave_read(low, lane_index() ^ BIT, site);  // the upper lane's copy belongs to no slot
    }
    Rest::reduce(values, site);
  }

  // -1 if this lane holds no sum there.
  static DEVICE int slot(int i) {
    const int within = Rest::slot(i), number = within + (lane_index() & BIT ? HALF : 0);
    return within >= 0 && number < N ? number : -1;
  }
};

template <int N> struct WaveSums<N, 0> {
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

// Neighbouring pixels often add to the same vertex or texel. Summing each run of such lanes first leaves one atomic
// add per run. Runs need only a vote and shuffles, which every GPU has at every wave size.

struct Run {
  bool leads;     // this lane is the first of a run that has something to add
  int following;  // lanes of the run above this one

  // Leaves the sums over the run in its leading lane.
  template <class T, int N> DEVICE void sum(T (&values)[N], Site site = Site::here()) const {
    for (int step = 1; step < WAVE && wave_any(step <= following, site); step *= 2) {
      UNROLL for (int i = 0; i < N; i++) {
        const T above = wave_read(values[i], lane_index() + step, site);
        if (step <= following) values[i] = values[i] + above;
      }
    }
  }
};

// Lanes with the same key form a run. A negative key has nothing to add.
DEVICE Run find_run(i64 key, Site site = Site::here()) {
  const int lane = lane_index();
  const bool starts = wave_read(key, lane - 1, site) != key || lane == 0;
  const LaneMask later_starts = wave_ballot(starts, site) >> lane >> 1;
  const int following = later_starts ? first_lane(later_starts) : WAVE - 1 - lane;
  return {starts && key >= 0, key >= 0 ? following : 0};
}

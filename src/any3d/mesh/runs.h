// Adding many pixels' gradients to few vertices or texels.
//
// Neighbouring lanes often add to the same rows, so each run of such lanes is summed first. Runs need only a vote and
// shuffles, which every GPU has at every wave size. The sums then change lanes through shared memory, so that one
// instruction adds to neighbouring floats, which the memory system serves as one request.

#include "floats.h"
#include "offset.h"

// A wave of 64 lanes takes its runs in two turns if it has many, since more shared memory would cost it half its waves.
constexpr int STAGED_RUNS = WAVE < 32 ? WAVE : 32;

// A kernel that adds rows of several sizes defines RUN_ROOM as the largest, so that all share one piece of memory.
template <int ROWS, int N> struct alignas(16) Staged {
  Offset offsets[STAGED_RUNS * ROWS];
  float values[STAGED_RUNS * ROWS * N];

  static DEVICE Staged& of_wave() {
    __shared__ Staged waves[WAVES_PER_BLOCK];
    return waves[wave_in_block()];
  }
};

// The wave adds `count` rows of N floats. A lane keeps to one column, so that its loop has no division.
template <bool SKIPS_Z, int N>
DEVICE void add_rows(FloatSum* sums, const Offset* rows, const float* floats, int count) {
  constexpr int COLUMNS = N < WAVE ? N : WAVE, AT_ONCE = WAVE / COLUMNS;
  if (lane_index() >= AT_ONCE * COLUMNS) return;
  for (int column = lane_index() % COLUMNS; column < N; column += COLUMNS) {
    FloatSum* first = sums + column + (SKIPS_Z && column == 2);
    NO_UNROLL
    for (int row = lane_index() / COLUMNS; row < count; row += AT_ONCE)
      if (rows[row] >= 0) atomicAdd(first + rows[row], floats[row * N + column]);
  }
}

struct Run {
  bool leads;     // this lane is the first of a run that has something to add
  int following;  // lanes of the run above this one

  // Adds values[i] to the floats from sums + offsets[i] on, unless that offset is negative. The lanes of a run must
  // agree on the offsets. With SKIPS_Z, the last of three values goes one place further, to a vertex's w.
  template <bool SKIPS_Z = false, int ROWS, int N> DEVICE void add(FloatSum* sums, const Offset (&offsets)[ROWS],
                                                                   Floats<N> (&values)[ROWS],
                                                                   Site site = Site::here()) const {
    const LaneMask leaders = wave_ballot(leads, site);
    if (!leaders) return;
    sum_into_leaders(values, site);

#ifdef RUN_ROOM
    auto& staged = Staged<RUN_ROOM>::of_wave();
#else
    auto& staged = Staged<ROWS, N>::of_wave();
#endif
    static_assert(sizeof staged >= sizeof(Staged<ROWS, N>), "RUN_ROOM is too small");
    Offset* rows = staged.offsets;
    float* floats = staged.values;
    const int runs = count_lanes(leaders), rank = count_lanes(leaders & lanes_below());
    NO_UNROLL
    for (int first = 0; first < WAVE && first < runs; first += STAGED_RUNS) {
      if (leads && (WAVE == STAGED_RUNS || (u32)(rank - first) < STAGED_RUNS)) {
        UNROLL
        for (int i = 0; i < ROWS; i++) {
          const int row = (rank - first) * ROWS + i;
          rows[row] = offsets[i];
          UNROLL
          for (int k = 0; k < N; k++) floats[row * N + k] = values[i].value[k];
        }
      }
      wave_sync(site);
      add_rows<SKIPS_Z, N>(sums, rows, floats, min(runs - first, STAGED_RUNS) * ROWS);
      wave_sync(site);
    }
  }

  template <int ROWS, int N> DEVICE void sum_into_leaders(Floats<N> (&values)[ROWS], Site site) const {
    for (int step = 1; step < WAVE && wave_any(step <= following, site); step *= 2) {
      UNROLL
      for (int i = 0; i < ROWS * N; i++) {
        float& own = values[i / N].value[i % N];
        const float above = wave_read(own, lane_index() + step, site);
        if (step <= following) own += above;
      }
    }
  }
};

// Lanes with the same key form a run. A negative key has nothing to add.
template <class Key> DEVICE Run find_run(Key key, Site site = Site::here()) {
  const int lane = lane_index();
  const bool starts = wave_read(key, lane - 1, site) != key || lane == 0;
  const LaneMask later_starts = wave_ballot(starts, site) >> lane >> 1;
  const int following = later_starts ? first_lane(later_starts) : WAVE - 1 - lane;
  return {starts && key >= 0, key >= 0 ? following : 0};
}

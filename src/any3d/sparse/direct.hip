// Sparse convolution straight from the lists of pairs. A thread does long runs of work by itself, which suits a CPU.
#pragma any3d generic
#pragma any3d block 64

// These sums fill twelve of the sixteen registers of AVX2.
constexpr int PAIRS = 6, COLUMNS = 16;

// A thread owns COLUMNS channels of one segment of targets, and adds to what `out` holds.
// `weight` is [blocks, taps, inputs, COLUMNS], and `out` [rows, blocks, COLUMNS]. links.hip has the layout of the
// pairs.
KERNEL direct_convolve(const float* __restrict__ features, const float* __restrict__ weight, float* __restrict__ out,
                       const int* __restrict__ sources, const int* __restrict__ targets, const i64* __restrict__ starts,
                       int segments, int taps, int inputs, int blocks) {
  const int block = thread_index() % blocks;
  const i64 segment = thread_index() / blocks;
  if (segment >= segments) return;

  for (i64 tap = 0; tap < taps; tap++) {
    const float* factors = weight + ((i64)block * taps + tap) * inputs * COLUMNS;
    const i64 end = starts[tap * segments + segment + 1];
    for (i64 first = starts[tap * segments + segment]; first < end; first += PAIRS) {
      const float* rows[PAIRS];
      UNROLL
      for (int p = 0; p < PAIRS; p++) rows[p] = features + (i64)sources[min(first + p, end - 1)] * inputs;
      float sums[PAIRS][COLUMNS] = {};
      for (int i = 0; i < inputs; i++) {
        UNROLL
        for (int p = 0; p < PAIRS; p++) {
          const float value = rows[p][i];
          for (int c = 0; c < COLUMNS; c++) sums[p][c] = fused(value, factors[i * COLUMNS + c], sums[p][c]);
        }
      }
      UNROLL
      for (int p = 0; p < PAIRS; p++) {
        if (first + p >= end) break;
        float* row = out + ((i64)targets[first + p] * blocks + block) * COLUMNS;
        for (int c = 0; c < COLUMNS; c++) row[c] += sums[p][c];
      }
    }
  }
}

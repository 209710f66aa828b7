#pragma any3d generic
#pragma any3d block 64

#include "geometry.h"

constexpr float LEAST_DISTANCE = 1e-4f;

// One sweep. Each step reads what the steps before it wrote, so a single thread makes them all. The neighbours of
// vertex v are those from `starts[v]` on, and `failures` gets the number of steps that found none with a value.
KERNEL fill_vertices(const float* __restrict__ vertices, const i64* __restrict__ starts,
                     const int* __restrict__ neighbours, const int* __restrict__ order, float* values, bool* known,
                     float* sums, i64* failures, i64 steps, int channels) {
  if (thread_index()) return;
  *failures = 0;
  for (i64 step = 0; step < steps; step++) {
    const i64 vertex = order[step];
    float total = 0;
    for (int channel = 0; channel < channels; channel++) sums[channel] = 0;
    for (i64 place = starts[vertex]; place < starts[vertex + 1]; place++) {
      const i64 other = neighbours[place];
      if (!known[other]) continue;
      const float distance = fmaxf(length(load_vec3(vertices, other) - load_vec3(vertices, vertex)), LEAST_DISTANCE);
      const float weight = 1 / (distance * distance);
      for (int channel = 0; channel < channels; channel++) sums[channel] += weight * values[other * channels + channel];
      total += weight;
    }
    if (total > 0) {
      for (int channel = 0; channel < channels; channel++) values[vertex * channels + channel] = sums[channel] / total;
      known[vertex] = true;
    } else {
      ++*failures;
    }
  }
}

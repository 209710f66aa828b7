#pragma any3d generic
#pragma any3d block 512
#pragma any3d variant "DIMS=3"

// The largest wins, so of equal distances the earlier point does. Zero is no point.
DEVICE u64 bid(float distance, int point) { return (u64)(__float_as_uint(distance) + 1) << 32 | ~(u32)point; }

DEVICE u64 wave_largest(u64 value) {
  UNROLL
  for (int step = WAVE / 2; step; step /= 2) value = max(value, wave_read(value, lane_index() ^ step));
  return value;
}

// A block serves a cloud, and makes its choices from `first_choice` up to `end_choice`. Each lies farthest from those
// before it. `distances` is each point's squared distance to the nearest of them, or -1 once it has been chosen.
KERNEL farthest_points(const float* __restrict__ points, const i64* __restrict__ starts,
                       const i64* __restrict__ chosen_starts, float* __restrict__ distances, i64* chosen,
                       int first_choice, int end_choice, i64 clouds) {
  __shared__ u64 bids[2][WAVES_PER_BLOCK];  // taking turns between the two saves a barrier
  const i64 cloud = block_index();
  if (cloud >= clouds) return;
  const i64 start = starts[cloud], end = min((i64)end_choice, chosen_starts[cloud + 1] - chosen_starts[cloud]);
  if (first_choice >= end) return;
  const int count = starts[cloud + 1] - start;
  points += start * DIMS, distances += start, chosen += chosen_starts[cloud];

  int last = chosen[first_choice - 1] - start;
  for (int choice = first_choice; choice < end; choice++) {
    u64 best = 0;
    for (i64 point = threadIdx.x; point < count; point += BLOCK) {
      float squared = 0;
      for (int axis = 0; axis < DIMS; axis++) {
        const float gap = points[point * DIMS + axis] - points[(i64)last * DIMS + axis];
        squared = fused(gap, gap, squared);
      }
      const float before = distances[point], now = point == last ? -1.f : fminf(before, squared);
      if (now < before) distances[point] = now;
      if (now >= 0) best = max(best, bid(now, point));
    }
    best = wave_largest(best);
    if (lane_index() == 0) bids[choice & 1][wave_in_block()] = best;
    __syncthreads();
    last = ~(u32)wave_largest(bids[choice & 1][lane_index() % WAVES_PER_BLOCK]);
    if (threadIdx.x == 0) chosen[choice] = start + last;
  }
}

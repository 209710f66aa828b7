// Slow work on those pixels that need it. Each wave has a span of pixels, and packs the wanted ones into its lanes in
// their order. A wave for every WAVE pixels would mostly wait to learn that it has only background.

#include "offset.h"

constexpr int SPAN = 4;  // the most pixels for each lane; inputs.py knows this

// `pass_over(index)` gets the others. The whole wave calls `work(index, exists)`, where a lane whose pixel does not
// exist only helps the others.
template <class IsWanted, class PassOver, class Work>
DEVICE void for_wanted_pixels(Offset pixels, int span, IsWanted is_wanted, PassOver pass_over, Work work) {
  __shared__ u8 queues[WAVES_PER_BLOCK][SPAN * WAVE];
  u8* queue = queues[wave_in_block()];
  const Offset first = ((Offset)thread_index() - lane_index()) * span, end = min(first + span * WAVE, pixels);
  bool wanted[SPAN];
  UNROLL
  for (int i = 0; i < SPAN; i++) wanted[i] = is_wanted(min(first + i * WAVE + lane_index(), end - 1));
  int count = 0;
  UNROLL
  for (int i = 0; i < SPAN; i++) {
    const Offset index = first + i * WAVE + lane_index();
    const bool joins = wanted[i] & (index < end);
    if (!wanted[i] && index < end) pass_over(index);
    const LaneMask joining = wave_ballot(joins);
    if (joins) queue[count + count_lanes(joining & lanes_below())] = i * WAVE + lane_index();
    count += count_lanes(joining);
  }
  wave_sync();
  NO_UNROLL
  for (int done = 0; done < count; done += WAVE)
    work(first + queue[min(done + lane_index(), count - 1)], done + lane_index() < count);
}

// The scan of `AppendedLists` in lists.py.
#pragma any3d generic

#include "lists.h"

// Turns each count into a range, with the cursor at its start. A wave reserves room for all its owners with one
// atomic, so the ranges need not be in the order of the owners.
KERNEL lists_reserve(u64* ranges, int owners, int spread) {
  const i64 owner = thread_index();
  const Ranges lists = {ranges, owners, spread};
  u64* totals = lists.totals();
  const u64 count = owner < owners ? *lists.cursor(owner) : 0, through_here = wave_prefix_sum(count);
  const u64 earlier = lane_index() == WAVE - 1 ? atomicAdd(totals, through_here) : 0;
  const u64 start = wave_read(earlier, WAVE - 1) + through_here - count;
  if (owner < owners) ranges[2 * owner] = start, ranges[2 * owner + 1] = start + count, *lists.cursor(owner) = start;
  if (count > totals[1]) atomicMax(totals + 1, count);  // most need not queue at this one address
}

// Sums each `step` rows of a matrix of FROM into one row of TO, in float and in a fixed order.
#pragma any3d generic
#pragma any3d variant "FROM=f16 TO=float"
#pragma any3d variant "FROM=float TO=f16"
#pragma any3d variant "FROM=float TO=float"

#include "halves.h"

KERNEL sum_rows(const void* __restrict__ matrix, void* __restrict__ sums, i64 rows, i64 columns, int step) {
  constexpr int AT_ONCE = 16;  // loads in flight
  const i64 first = thread_index() / columns * step;
  if (first >= rows) return;
  const FROM* column = (const FROM*)matrix + first * columns + thread_index() % columns;
  const int count = min(rows - first, (i64)step);
  float sum = 0.f;
  for (int row = 0; row < count; row += AT_ONCE) {
    UNROLL
    for (int i = 0; i < AT_ONCE; i++) {
      const float value = column[min(row + i, count - 1) * columns];
      sum += row + i < count ? value : 0.f;
    }
  }
  ((TO*)sums)[thread_index()] = sum;
}

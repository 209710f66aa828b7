// Rows of CHANNELS floats, handled in groups that one instruction can load. Registers then hold one group at a time,
// however many channels there are. With WHOLE_ROWS, a group is the whole row.

#include "floats.h"
#include "offset.h"

#ifdef WHOLE_ROWS
constexpr int GROUP = CHANNELS;
#else
constexpr int GROUP = CHANNELS % 4 == 0 ? 4 : CHANNELS % 2 == 0 ? 2 : CHANNELS % 3 == 0 ? 3 : 1;
#endif
constexpr int GROUPS = CHANNELS / GROUP;

typedef Floats<GROUP> Group;

DEVICE Offset group_offset(Offset row, int group) { return row * CHANNELS + group * GROUP; }
DEVICE Group load_group(const float* rows, Offset row, int group) {
  return *(const Group*)(rows + group_offset(row, group));
}
DEVICE void store_group(float* rows, Offset row, int group, Group g) { *(Group*)(rows + group_offset(row, group)) = g; }

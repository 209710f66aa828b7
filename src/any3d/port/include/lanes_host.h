// Part of lanes.h. A host compiler reads device code in shared headers but never calls it, so declarations are enough.

namespace any3d_port {

unsigned lane_id();
void syncwarp(unsigned mask = ~0u);
unsigned activemask();
unsigned ballot_sync(unsigned mask, int predicate);
int any_sync(unsigned mask, int predicate);
int all_sync(unsigned mask, int predicate);
int uni_sync(unsigned mask, int predicate);
template <class T> unsigned match_any_sync(unsigned mask, T value);
template <class T> unsigned match_all_sync(unsigned mask, T value, int* is_same);
template <class T> T shfl_sync(unsigned mask, T value, int lane, int width = 32);
template <class T> T shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32);
template <class T> T shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32);
template <class T> T shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32);
template <class T> T reduce_add_sync(unsigned mask, T value);
template <class T> T reduce_min_sync(unsigned mask, T value);
template <class T> T reduce_max_sync(unsigned mask, T value);
unsigned reduce_and_sync(unsigned mask, unsigned value);
unsigned reduce_or_sync(unsigned mask, unsigned value);
unsigned reduce_xor_sync(unsigned mask, unsigned value);

}  // namespace any3d_port

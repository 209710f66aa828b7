// What a user's kernel has beyond the prelude: 16-bit floats, and the names of plain HIP on every platform.

#ifdef ANY3D_ON_CPU
#include "cpu_intrinsics.h"
#endif
#include "halves.h"

// Macros, since some compilers have these names already, as other types of the same size.
#define int8_t i8
#define uint8_t u8
#define int16_t i16
#define uint16_t u16
#define int32_t int
#define uint32_t u32
#define int64_t i64
#define uint64_t u64
#define size_t u64

DEVICE double wave_read(double value, int lane, Site site = Site::here()) {
  union {
    double number;
    u64 bits;
  } both = {value};
  both.bits = wave_read(both.bits, lane, site);
  return both.number;
}

// Shuffles within groups of `width` lanes. A lane whose source lies outside its group keeps its own value.
namespace any3d {
template <class T> DEVICE T shfl(T value, int lane, int width = WAVE, Site site = Site::here()) {
  return wave_read(value, (lane_index() & -width) + (lane & (width - 1)), site);
}
template <class T> DEVICE T shfl_up(T value, int delta, int width = WAVE, Site site = Site::here()) {
  return wave_read(value, lane_index() - (lane_index() % width >= delta ? delta : 0), site);
}
template <class T> DEVICE T shfl_down(T value, int delta, int width = WAVE, Site site = Site::here()) {
  return wave_read(value, lane_index() + (lane_index() % width + delta < width ? delta : 0), site);
}
template <class T> DEVICE T shfl_xor(T value, int flip, int width = WAVE, Site site = Site::here()) {
  const int source = lane_index() ^ flip;
  return wave_read(value, source < (lane_index() & -width) + width ? source : lane_index(), site);
}
}  // namespace any3d

#undef warpSize
#define warpSize WAVE
#define __shfl any3d::shfl
#define __shfl_up any3d::shfl_up
#define __shfl_down any3d::shfl_down
#define __shfl_xor any3d::shfl_xor
#define __ballot(vote) ((u64)wave_ballot(vote))
#define __any(vote) wave_any(vote)
#define __all(vote) (!wave_any(!(vote)))

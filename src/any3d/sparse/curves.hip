// Places along curves that fill a cube of side 2^bits.
#pragma any3d generic

#include "../primitives/morton.h"

// One step of Skilling's "Programming the Hilbert curve" (2004), which is its own inverse. Below the bit `level`, it
// mirrors x if `other` has that bit, and else swaps x and `other`.
DEVICE void turn(u32& x, u32& other, u32 level) {
  const u32 below = level - 1, swapped = (x ^ other) & below;
  if (other & level)
    x ^= below;
  else
    x ^= swapped, other ^= swapped;
}

DEVICE u64 from_gray(u64 code) {
  UNROLL
  for (int shift = 1; shift < 64; shift *= 2) code ^= code >> shift;
  return code;
}

KERNEL encode_curve(const int* __restrict__ coords, u64* __restrict__ codes, i64 count, int bits, bool hilbert) {
  const i64 i = thread_index();
  if (i >= count) return;
  const u32 side = 1u << bits;
  u32 x = coords[3 * i] & (side - 1), y = coords[3 * i + 1] & (side - 1), z = coords[3 * i + 2] & (side - 1);
  for (u32 level = side / 2; hilbert && level > 1; level /= 2) turn(x, x, level), turn(x, y, level), turn(x, z, level);
  codes[i] = hilbert ? from_gray(morton_code(x, y, z)) : morton_code(x, y, z);
}

KERNEL decode_curve(const u64* __restrict__ codes, int* __restrict__ coords, i64 count, int bits, bool hilbert) {
  const i64 i = thread_index();
  if (i >= count) return;
  const u64 place = codes[i] & (((u64)1 << 3 * bits) - 1), code = hilbert ? place ^ place >> 1 : place;
  u32 x = gather_bits(code >> 2), y = gather_bits(code >> 1), z = gather_bits(code);
  for (u32 level = 2; hilbert && level < 1u << bits; level *= 2)
    turn(x, z, level), turn(x, y, level), turn(x, x, level);
  coords[3 * i] = x, coords[3 * i + 1] = y, coords[3 * i + 2] = z;
}

// Morton codes: the bits of three coordinates of up to 21 bits, interleaved with x highest.

constexpr int MORTON_BITS = 21;

// Moves bit i to bit 3i.
DEVICE u64 spread_bits(u32 value) {
  u64 bits = value & 0x1fffff;
  bits = (bits | bits << 32) & 0x1f00000000ffffull;
  bits = (bits | bits << 16) & 0x1f0000ff0000ffull;
  bits = (bits | bits << 8) & 0x100f00f00f00f00full;
  bits = (bits | bits << 4) & 0x10c30c30c30c30c3ull;
  return (bits | bits << 2) & 0x1249249249249249ull;
}

// Moves bit 3i to bit i.
DEVICE u32 gather_bits(u64 bits) {
  bits &= 0x1249249249249249ull;
  bits = (bits | bits >> 2) & 0x10c30c30c30c30c3ull;
  bits = (bits | bits >> 4) & 0x100f00f00f00f00full;
  bits = (bits | bits >> 8) & 0x1f0000ff0000ffull;
  bits = (bits | bits >> 16) & 0x1f00000000ffffull;
  return (bits | bits >> 32) & 0x1fffff;
}

DEVICE u64 morton_code(u32 x, u32 y, u32 z) { return spread_bits(x) << 2 | spread_bits(y) << 1 | spread_bits(z); }

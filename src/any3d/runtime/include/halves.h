// Floats of 16 bits, as types for storage. Arithmetic on them happens in float.

struct f16 {
  u16 bits;
  f16() = default;
  DEVICE f16(float value) : bits(any3d::narrow_to_f16(value)) {}
  DEVICE operator float() const { return any3d::widen_f16(bits); }
};

struct bf16 {
  u16 bits;
  bf16() = default;
  DEVICE bf16(float value) {
    const u32 wide = __float_as_uint(value);
    bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;  // to the nearest, and ties to even
  }
  DEVICE operator float() const { return __uint_as_float((u32)bits << 16); }
};

// Rows of CHANNELS floats, handled in groups that one instruction can load. Registers then hold one group at a time,
// however many channels there are.

constexpr int GROUP = CHANNELS % 4 == 0 ? 4 : CHANNELS % 2 == 0 ? 2 : CHANNELS % 3 == 0 ? 3 : 1;
constexpr int GROUPS = CHANNELS / GROUP;

struct alignas(GROUP == 3 ? 4 : 4 * GROUP) Group {
  float value[GROUP];
};

DEVICE Group load_group(const float* rows, i64 row, int group) { return ((const Group*)rows)[row * GROUPS + group]; }
DEVICE void store_group(float* rows, i64 row, int group, Group g) { ((Group*)rows)[row * GROUPS + group] = g; }

DEVICE Group operator+(Group a, Group b) {
  UNROLL for (int i = 0; i < GROUP; i++) a.value[i] += b.value[i];
  return a;
}

DEVICE Group operator-(Group a, Group b) {
  UNROLL for (int i = 0; i < GROUP; i++) a.value[i] -= b.value[i];
  return a;
}

DEVICE Group operator*(Group a, float s) {
  UNROLL for (int i = 0; i < GROUP; i++) a.value[i] *= s;
  return a;
}

DEVICE float dot(Group a, Group b) {
  float sum = 0.f;
  UNROLL for (int i = 0; i < GROUP; i++) sum += a.value[i] * b.value[i];
  return sum;
}

DEVICE bool is_zero(Group g) {
  bool zero = true;
  UNROLL for (int i = 0; i < GROUP; i++) zero &= g.value[i] == 0.f;
  return zero;
}

DEVICE Group wave_read(Group g, int lane, Site site = Site::here()) {
  UNROLL for (int i = 0; i < GROUP; i++) g.value[i] = wave_read(g.value[i], lane, site);
  return g;
}

DEVICE void add_to_group(float* rows, i64 row, int group, Group g) {
  UNROLL for (int i = 0; i < GROUP; i++) atomic_add(rows + row * CHANNELS + group * GROUP + i, g.value[i]);
}

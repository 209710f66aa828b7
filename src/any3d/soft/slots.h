// What faces and points share: their boxes of pixels, and the slots in which each pixel keeps its nearest.

constexpr int RUN = 8;

struct Span {
  int first, count;
};

// The pixels whose centres may lie from `low` to `high`, with a margin for rounding.
DEVICE Span pixel_span(float low, float high, int extent, int other_extent) {
  const float scale = 0.5f * min(extent, other_extent), middle = 0.5f * (extent - 1), margin = 0.01f + 1e-6f * extent;
  const int first = clamp(ceilf(middle - high * scale - margin), 0.f, (float)extent);
  const int end = clamp(floorf(middle - low * scale + margin) + 1.f, 0.f, (float)extent);
  return {first, max(end - first, 0)};
}

// `ranges` holds each image's first face and count, in ascending order. Returns -1 for a face in none.
DEVICE int find_image(const int2* ranges, int images, i64 face) {
  int image = 0;
  for (int end = images; image < end;) {
    const int middle = image + (end - image) / 2;
    if ((i64)ranges[middle].x + ranges[middle].y <= face)
      image = middle + 1;
    else
      end = middle;
  }
  return image < images && ranges[image].x <= face ? image : -1;
}

// The greatest key is the nearest fragment, and of equal depths the earliest face. An empty slot holds 0.
DEVICE u64 fragment_key(float depth, int face) { return ~((u64)__float_as_uint(fabsf(depth)) << 32 | (u32)face); }

// Each slot keeps the greater key and passes the lesser on, so they end up sorted whatever the order of the threads.
// Slots only ever grow, which makes it safe to pass one by on a stale reading.
DEVICE void insert(u64* slots, int count, u64 key) {
  if (slots[count - 1] > key) return;
  for (int k = 0; k < count && key; k++) {
    if (slots[k] > key) continue;
    const u64 before = atomicMax(slots + k, key);
    key = before < key ? before : key;
  }
}

// Push-pull filling. Each level of the pyramid is half the size of the one before, rounded up. A thread serves a value.
#pragma any3d generic

struct Place {
  int channel, x, y;
  i64 pixel;

  static DEVICE Place of(i64 value, int width, int channels) {
    const i64 pixel = value / channels;
    return {(int)(value % channels), (int)(pixel % width), (int)(pixel / width), pixel};
  }
};

// A coarse pixel is the mean of those of its four fine pixels that are known. The sizes are those of the fine level.
KERNEL fill_unknown_down(const float* __restrict__ fine, const bool* __restrict__ fine_known,
                         float* __restrict__ coarse, bool* __restrict__ coarse_known, int height, int width,
                         int channels) {
  const Place at = Place::of(thread_index(), (width + 1) / 2, channels);
  if (at.y >= (height + 1) / 2) return;
  float sum = 0.f, count = 0.f;
  for (int y = 2 * at.y; y < min(2 * at.y + 2, height); y++)
    for (int x = 2 * at.x; x < min(2 * at.x + 2, width); x++)
      if (const i64 pixel = (i64)y * width + x; fine_known[pixel]) sum += fine[pixel * channels + at.channel], count++;
  coarse[thread_index()] = sum / fmaxf(count, 1.f);
  if (at.channel == 0) coarse_known[at.pixel] = count > 0;
}

// An unknown pixel is read bilinearly from the coarse level, which is whole by now. `out` may be `fine` itself.
KERNEL fill_unknown_up(const float* fine, const bool* __restrict__ fine_known, const float* __restrict__ coarse,
                       float* out, int height, int width, int channels) {
  const Place at = Place::of(thread_index(), width, channels);
  if (at.y >= height) return;
  const int columns = (width + 1) / 2, rows = (height + 1) / 2, near_x = at.x / 2, near_y = at.y / 2;
  const int far_x = clamp(near_x + (at.x & 1 ? 1 : -1), 0, columns - 1);
  const int far_y = clamp(near_y + (at.y & 1 ? 1 : -1), 0, rows - 1);
  const auto row = [&](i64 y) {
    const float* values = coarse + y * columns * channels + at.channel;
    return .75f * values[(i64)near_x * channels] + .25f * values[(i64)far_x * channels];
  };
  out[thread_index()] = fine_known[at.pixel] ? fine[thread_index()] : .75f * row(near_y) + .25f * row(far_y);
}

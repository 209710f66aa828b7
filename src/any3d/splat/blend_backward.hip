// The gradient of blending, back to front. blend.h describes the scheme.
#pragma any3d generic
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=0 ABSGRAD=0 JITTERED=0"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=0 ABSGRAD=1 JITTERED=0"
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=1 ABSGRAD=1 JITTERED=1"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=1 ABSGRAD=0 JITTERED=0"
#pragma any3d variant "CHANNELS=0 DEPTH=1 INRIA=0 ABSGRAD=0 JITTERED=0"
#pragma any3d variant "CHANNELS=16 DEPTH=0 INRIA=0 ABSGRAD=0 JITTERED=0"

#include "blend.h"
#include "floats.h"
#include "walk.h"
#include "wave_sums.h"

// One buffer holds all gradients, as a [stride, width] array for each group of these slots in turn.
constexpr int SHAPE = 0, OPACITY = 3, MEAN = 4, ABSOLUTE = 6, COLOR = ABSOLUTE + 2 * ABSGRAD, LAST = COLOR + CHANNELS,
              SLOTS = LAST + DEPTH;

DEVICE Target target_of(int slot, FloatSum* grads, i64 stride) {
  if (slot < 0) return {grads, 0};
  if (slot < MEAN) return {grads + slot, 4};
  if (slot < COLOR) return {grads + (slot & ~1) * stride + (slot & 1), 2};
  if (slot < LAST) return {grads + COLOR * stride + (slot - COLOR), CHANNELS};
  return {grads + LAST * stride, 1};
}

// What one pixel has of one splat.
struct alignas(8) Share {
  float weight, grad_log_alpha;
};

// The gradient of a splat's place, from that of its log alpha times its offset from a pixel.
DEVICE float2 grad_of_place(const Bell& bell, float along_x, float along_y) {
  return make_float2((2.f * bell.xx * along_x + bell.xy * along_y) * (-1.f / LOG2_E),
                     (2.f * bell.yy * along_y + bell.xy * along_x) * (-1.f / LOG2_E));
}

// Calls add(slot, a, b) for each product that a pixel adds to a splat's sums. Choosing, unlike multiplying by 0, keeps
// a NaN in `pull` to the splats of its pixel.
template <class Pull, class Add>
DEVICE void for_each_term(const Bell& bell, Share share, float dx, float dy, Pull pull, Add add) {
  const float along_x = share.grad_log_alpha * dx, along_y = share.grad_log_alpha * dy;
  add(SHAPE, along_x, dx), add(SHAPE + 1, along_x, dy), add(SHAPE + 2, along_y, dy);
  add(OPACITY, share.grad_log_alpha, 1.f), add(MEAN, along_x, 1.f), add(MEAN + 1, along_y, 1.f);
  const float2 moved = grad_of_place(bell, along_x, along_y);
  if (ABSGRAD) add(ABSOLUTE, fabsf(moved.x), 1.f), add(ABSOLUTE + 1, fabsf(moved.y), 1.f);
  UNROLL
  for (int c = 0; c < FEATURES; c++) add(COLOR + c, share.weight, share.weight > 0.f ? pull(c) : 0.f);
}

// Turns the sums of those terms into gradients.
DEVICE void finish(const Staged& splat, float* sums) {
  const float2 moved = grad_of_place(splat.bell, sums[MEAN], sums[MEAN + 1]);
  sums[MEAN] = moved.x, sums[MEAN + 1] = moved.y;
  sums[SHAPE] *= -0.5f, sums[SHAPE + 1] *= -1.f, sums[SHAPE + 2] *= -0.5f;
  sums[OPACITY] *= fast_reciprocal(fmaxf(splat.opacity, LEAST_ALPHA));  // a fainter splat has no terms
}

// A running sum could not be vectorised, since that changes its rounding.
template <int N> DEVICE float sum_by_halves(const float* values) {
  float halved[N / 2];
  for (int i = 0; i < N / 2; i++) halved[i] = values[i] + values[N / 2 + i];
  return sum_by_halves<N / 2>(halved);
}
template <> DEVICE float sum_by_halves<1>(const float* values) { return values[0]; }

// A lane's pixels in one patch. `pull` is a pixel's gradient, and `behind` its dot product with all that lies behind
// the current splat.
struct Pixels {
  float x[PIXELS], y[PIXELS], through[PIXELS], behind[PIXELS], pull[FEATURES][PIXELS];
  int stop[PIXELS];

  // Returns how far down the list the lane's pixels came.
  DEVICE int start(const Region& region, int patch, const float2* offsets, const float* backgrounds,
                   const float* remaining, const int* stops, const float* grad_image, const float* grad_alphas) {
    int farthest = 0;
    UNROLL
    for (int p = 0; p < PIXELS; p++) {
      const Sample sample(region, patch, p, offsets);
      float far_end = grad_alphas && sample.inside ? -grad_alphas[sample.pixel] : 0.f;
      UNROLL
      for (int c = 0; c < FEATURES; c++) {
        pull[c][p] = grad_image && sample.inside ? grad_image[sample.first_value + c * sample.channel_step] : 0.f;
        far_end += pull[c][p] * region.background(backgrounds, c);
      }
      x[p] = sample.x, y[p] = sample.y;
      through[p] = sample.inside ? remaining[sample.pixel] : 0.f;
      behind[p] = far_end * through[p];
      stop[p] = sample.inside ? stops[sample.pixel] : 0;
      farthest = max(farthest, stop[p]);
    }
    return farthest;
  }

  // Takes a splat off one pixel. It has no branch, so that visits overlap and a loop over it can be vectorised.
  DEVICE Share unblend(const Staged& splat, int p) {
    const float uncapped = splat.alpha_at(splat.bell.x - x[p], splat.bell.y - y[p], splat.place <= stop[p]);
    const float alpha = min(uncapped, MOST_ALPHA), undo = fast_reciprocal(1.f - alpha);
    through[p] *= undo;
    const float weight = alpha * through[p];
    float shade = 0.f;
    UNROLL
    for (int c = 0; c < FEATURES; c++) shade += splat.features[c] * pull[c][p];
    // Inria's gradient ignores the cap, and gsplat's stops at it.
    // GCC vectorises only the first way to say so, and the second is shorter on a GPU.
    const bool has = weight > 0.f, is_free = INRIA || uncapped <= MOST_ALPHA;
    const bool passes = WAVE == 1 ? (is_free ? weight : 0.f) > 0.f : has & is_free;
    const float grad_log_alpha = (through[p] * shade - behind[p] * undo) * uncapped;
    behind[p] += weight * (has ? shade : 0.f);
    return {weight, passes ? grad_log_alpha : 0.f};
  }
};

// There are two ways to sum a splat's terms over a patch. Each has a `visit` that takes VISITS splats off the pixels.
#if WAVE == 32 && CHANNELS + DEPTH <= 4 && !JITTERED

// The lanes leave their shares of eight splats in shared memory. Each lane then sums one splat along one row of the
// patch, so that few sums have to cross lanes. Cards with 64 lanes have too little shared memory for this.
constexpr int VISITS = PATCH_WIDTH;

struct Summing {
  typedef WaveSums<SLOTS, VISITS> Sums;
  struct alignas(16) Room {
    Share shares[VISITS][WAVE + 2];  // the spare two put each splat's row on other banks
    Floats<FEATURES == 3 ? 4 : FEATURES> pulls[PATCH_WIDTH][PATCH_HEIGHT];
  };
  Room& room;
  Target targets[Sums::KEPT];
  int column, row;

  DEVICE Summing(FloatSum* grads, i64 stride)
      : room(room_of_wave()), column(lane_index() % PATCH_WIDTH), row(lane_index() / PATCH_WIDTH) {
    UNROLL
    for (int i = 0; i < Sums::KEPT; i++) targets[i] = target_of(Sums::slot(i), grads, stride);
  }

  static DEVICE Room& room_of_wave() {
    __shared__ Room rooms[WAVES_PER_BLOCK];
    return rooms[wave_in_block()];
  }

  DEVICE void start(const Pixels& pixels) {
    UNROLL
    for (int c = 0; c < FEATURES; c++) room.pulls[column][row].value[c] = pixels.pull[c][0];
  }

  DEVICE void visit(Visits<Staged, VISITS> visits, Pixels& pixels) {
    Share shares[VISITS];
    UNROLL
    for (int v = 0; v < VISITS; v++) shares[v] = pixels.unblend(Staged(visits[v]), 0);
    UNROLL
    for (int v = 0; v < VISITS; v++) room.shares[v][lane_index()] = shares[v];
    wave_sync();

    const Staged splat = visits[column];
    const float first_dx = splat.bell.x - (pixels.x[0] - column), dy = splat.bell.y - pixels.y[0];
    float sums[SLOTS] = {};
    UNROLL
    for (int x = 0; x < PATCH_WIDTH; x++) {
      const auto pull = room.pulls[x][row];
      for_each_term(
          splat.bell, room.shares[column][row * PATCH_WIDTH + x], first_dx - x, dy,
          [&](int c) { return pull.value[c]; }, [&](int slot, float a, float b) { sums[slot] += a * b; });
    }
    wave_sync();
    finish(splat, sums);
    Sums::reduce(sums);
    UNROLL
    for (int i = 0; i < Sums::KEPT; i++) targets[i].add(splat.index, sums[i]);
  }
};

#else

// Each lane sums over its own pixels, and the wave then sums over its lanes.
constexpr int VISITS = WAVE == 1 || FEATURES > 8 ? 1 : 2;

struct Summing {
  typedef WaveSums<SLOTS * VISITS> Sums;
  Target targets[Sums::KEPT];

  DEVICE Summing(FloatSum* grads, i64 stride) {
    UNROLL
    for (int i = 0; i < Sums::KEPT; i++) targets[i] = target_of(Sums::slot(i) % SLOTS, grads, stride);
  }

  DEVICE void start(const Pixels&) {}

  DEVICE void visit(Visits<Staged, VISITS> visits, Pixels& pixels) {
    float sums[VISITS * SLOTS];
    UNROLL
    for (int v = 0; v < VISITS; v++) sum_in_lane(visits[v], pixels, sums + v * SLOTS);
    Sums::reduce(sums);
    UNROLL
    for (int i = 0; i < Sums::KEPT; i++) targets[i].add(visits[max(Sums::slot(i), 0) / SLOTS].index, sums[i]);
  }

  static DEVICE void sum_in_lane(const Staged splat, Pixels& pixels, float* sums) {
    float terms[SLOTS][PIXELS];
    for (int p = 0; p < PIXELS; p++)
      for_each_term(
          splat.bell, pixels.unblend(splat, p), splat.bell.x - pixels.x[p], splat.bell.y - pixels.y[p],
          [&](int c) { return pixels.pull[c][p]; }, [&](int slot, float a, float b) { terms[slot][p] = a * b; });
    UNROLL
    for (int slot = 0; slot < SLOTS; slot++) sums[slot] = sum_by_halves<PIXELS>(terms[slot]);
    finish(splat, sums);
  }
};

#endif

// Either of `grad_image` and `grad_alphas` may be null.
KERNEL blend_backward(const float2* __restrict__ means2d, const float4* __restrict__ shapes,
                      const float* __restrict__ colors, const float* __restrict__ depths,
                      const float* __restrict__ backgrounds, const float2* __restrict__ offsets,
                      const float* __restrict__ jitter, const i64* __restrict__ ranges, const i64* __restrict__ keys,
                      const float* __restrict__ remaining, const int* __restrict__ stops,
                      const float* __restrict__ grad_image, const float* __restrict__ grad_alphas,
                      FloatSum* __restrict__ grads, i64 entries, i64 stride, int splats, int images, int width,
                      int height, int tile_size, int columns, int rows, int spread) {
  __shared__ Batch<Staged> batch;
  const Region region(width, height, tile_size, columns, rows, ranges, images, spread);
  if (region.image >= images) return;
  const Splats source = {means2d, shapes, colors, depths, splats};
  const TileList list(ranges, region.tile, entries);
  if (!list.length) return;
  Summing summing(grads, stride);
  Pixels pixels[PATCHES];
  const auto begin = [&](int patch) {
    const int farthest =
        pixels[patch].start(region, patch, offsets, backgrounds, remaining, stops, grad_image, grad_alphas);
    summing.start(pixels[patch]);
    return farthest;
  };
  const auto visit = [&](int patch, Visits<Staged, VISITS> visits) { summing.visit(visits, pixels[patch]); };
  walk_backward<VISITS>(region, source, keys + list.start, list.length, jitter ? *jitter : 0.f, batch, begin, visit);
}

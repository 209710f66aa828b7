// The gradient of blending, back to front. blend.h describes the scheme.
#pragma any3d generic
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=0 ABSGRAD=0"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=0 ABSGRAD=1"
#pragma any3d variant "CHANNELS=3 DEPTH=0 INRIA=1 ABSGRAD=1"
#pragma any3d variant "CHANNELS=3 DEPTH=1 INRIA=1 ABSGRAD=0"
#pragma any3d variant "CHANNELS=0 DEPTH=1 INRIA=0 ABSGRAD=0"
#pragma any3d variant "CHANNELS=16 DEPTH=0 INRIA=0 ABSGRAD=0"

#include "blend.h"
#include "walk.h"
#include "wave_sums.h"

// One buffer holds all gradients, as a [stride, width] array for each group of these slots in turn.
constexpr int SHAPE = 0, MEAN = 4, ABSOLUTE = 6, COLOR = ABSOLUTE + 2 * ABSGRAD, LAST = COLOR + CHANNELS,
              SLOTS = LAST + DEPTH;
typedef WaveSums<VISITS * SLOTS> Sums;
typedef float Terms[SLOTS][PIXELS];

// Where one of the sums that a lane ends up with belongs, and the constant factor that the pixels left out of it.
struct Target {
  i64 offset;  // for splat 0
  int step;    // between splats, or 0 if the lane has no such sum
  float factor;
  bool per_opacity;
  int visit;

  static DEVICE Target of(int sum, i64 stride) {
    if (sum < 0) return {};
    Target target = of_slot(sum % SLOTS, stride);
    target.visit = sum / SLOTS;
    return target;
  }

  static DEVICE Target of_slot(int slot, i64 stride) {
    if (slot < MEAN) return {slot, 4, slot == SHAPE || slot == SHAPE + 2 ? 0.5f : 1.f, slot == SHAPE + 3};
    if (slot < COLOR) return {(slot & ~1) * stride + (slot & 1), 2, 1.f / LOG2_E, false};
    if (slot < LAST) return {COLOR * stride + slot - COLOR, CHANNELS, 1.f, false};
    return {LAST * stride, 1, 1.f, false};
  }

  DEVICE void add(FloatSum* grads, const Staged& splat, float sum) const {
    if (step && sum != 0.f)
      atomicAdd(grads + offset + (i64)splat.index * step,
                sum * (per_opacity ? fast_reciprocal(splat.opacity) : factor));
  }
};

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

  // Takes the splat at `position` of the list off the pixels, and adds up its gradients.
  DEVICE void unblend(const Staged splat, int position, bool real, float* sums) {
    Terms terms;
    for (int p = 0; p < PIXELS; p++) unblend_pixel(splat, real & (position < stop[p]), p, terms);
    UNROLL
    for (int slot = 0; slot < SLOTS; slot++) sums[slot] = sum_by_halves<PIXELS>(terms[slot]);
  }

  // It has no branch, so that visits overlap and a loop over it can be vectorised. Choosing, unlike multiplying by 0,
  // keeps a NaN to the splats of its pixel.
  DEVICE void unblend_pixel(const Staged& splat, bool reached, int p, Terms& terms) {
    const float dx = splat.bell.x - x[p], dy = splat.bell.y - y[p], uncapped = splat.alpha_at(dx, dy, reached);
    const float alpha = min(uncapped, MOST_ALPHA), undo = fast_reciprocal(1.f - alpha);
    through[p] *= undo;
    const float weight = alpha * through[p];
    const bool has = weight > 0.f;
    float shade = 0.f;
    UNROLL
    for (int c = 0; c < FEATURES; c++) {
      shade += splat.features[c] * pull[c][p];
      terms[COLOR + c][p] = weight * (has ? pull[c][p] : 0.f);
    }
    // Inria's gradient ignores the cap, and gsplat's stops at it.
    const bool passes = (INRIA || uncapped <= MOST_ALPHA ? weight : 0.f) > 0.f;
    const float grad_log_alpha = (through[p] * shade - behind[p] * undo) * uncapped;
    add_to_geometry(splat.bell, dx, dy, passes ? grad_log_alpha : 0.f, p, terms);
    behind[p] += weight * (has ? shade : 0.f);
  }

  static DEVICE void add_to_geometry(const Bell& bell, float dx, float dy, float grad_log_alpha, int p, Terms& terms) {
    const float along_x = -grad_log_alpha * dx, along_y = -grad_log_alpha * dy;
    const float grad_x = 2.f * bell.xx * along_x + bell.xy * along_y;
    const float grad_y = 2.f * bell.yy * along_y + bell.xy * along_x;
    terms[SHAPE][p] = along_x * dx, terms[SHAPE + 1][p] = along_x * dy, terms[SHAPE + 2][p] = along_y * dy;
    terms[SHAPE + 3][p] = grad_log_alpha;
    terms[MEAN][p] = grad_x, terms[MEAN + 1][p] = grad_y;
    if (ABSGRAD) terms[ABSOLUTE][p] = fabsf(grad_x), terms[ABSOLUTE + 1][p] = fabsf(grad_y);
  }
};

// `group` holds a splat for each lane, going back through the list from `position`.
DEVICE void visit(const Staged* group, int position, const Visits visits, Pixels& pixels,
                  const Target (&targets)[Sums::KEPT], FloatSum* grads) {
  float sums[VISITS * SLOTS];
  UNROLL
  for (int v = 0; v < VISITS; v++)
    pixels.unblend(group[visits.lane[v]], position - visits.lane[v], visits.real[v], sums + v * SLOTS);
  Sums::reduce(sums);
  UNROLL
  for (int i = 0; i < Sums::KEPT; i++) {
    int lane = visits.lane[0];
    UNROLL
    for (int v = 1; v < VISITS; v++) lane = targets[i].visit == v ? visits.lane[v] : lane;
    targets[i].add(grads, group[lane], sums[i]);
  }
}

// Either of `grad_image` and `grad_alphas` may be null.
KERNEL blend_backward(const float2* __restrict__ means2d, const float4* __restrict__ shapes,
                      const float* __restrict__ colors, const float* __restrict__ depths,
                      const float* __restrict__ backgrounds, const float2* __restrict__ offsets,
                      const float* __restrict__ jitter, const i64* __restrict__ ranges, const i64* __restrict__ keys,
                      const float* __restrict__ remaining, const int* __restrict__ stops,
                      const float* __restrict__ grad_image, const float* __restrict__ grad_alphas,
                      FloatSum* __restrict__ grads, i64 entries, i64 stride, int splats, int images, int width,
                      int height, int tile_size, int columns, int rows) {
  __shared__ Staged batch[BLOCK];
  __shared__ int wave_stop[WAVES_PER_BLOCK];
  const Region region(width, height, tile_size, columns, rows);
  if (region.image >= images) return;
  const Splats source = {means2d, shapes, colors, depths, splats};
  const i64 start = TileList(ranges, region.tile, entries).start;
  const float margin = jitter ? *jitter : 0.f;
  Target targets[Sums::KEPT];
  UNROLL
  for (int i = 0; i < Sums::KEPT; i++) targets[i] = Target::of(Sums::slot(i), stride);

  Pixels pixels[PATCHES];
  const auto begin = [&](int patch) {
    return pixels[patch].start(region, patch, offsets, backgrounds, remaining, stops, grad_image, grad_alphas);
  };
  const auto visit_all = [&](int patch, const Staged* group, int position, LaneMask hits) {
    while (hits) visit(group, position, Visits(hits), pixels[patch], targets, grads);
  };
  walk_backward(region, source, keys + start, margin, batch, wave_stop, begin, visit_all);
}

// Blending splats that each pixel meets along its own ray. blend.h and walk.h have the scheme. The including file
// defines:
//
// - Body, a splat's geometry, from a row of BODY floats whose last is the opacity. `meet` gives a Hit, with the squared
//   distance in standard deviations, and `pull` adds the gradient of that to terms.
// - Probe, what a pixel knows of its ray.
// - Layers and LayersBehind, which keep the images beyond the colours, forward and backward.

#include "walk.h"
#include "wave_sums.h"

// A splat's gradients: its row, its place on the screen, the magnitudes of that, and its colours.
constexpr int OPACITY = BODY - 1, COLOR = PLACE + PLACE_TERMS, SLOTS = COLOR + CHANNELS;

struct alignas(16) Traced {
  Body body;
  float opacity;
  float colors[CHANNELS];
  int place, index;

  // Before the cap. It is 0 where the splat is skipped.
  DEVICE float alpha_at(const Hit& hit) const {
    const float alpha = opacity * fast_exp2(-.5f * LOG2_E * hit.squared);
    return hit.is_real && alpha >= LEAST_ALPHA ? alpha : 0.f;
  }
};

struct Scene {
  const float *bodies, *colors, *backgrounds;
  const float2* means2d;  // for a kind that has a place on the screen
  const float* rays;      // for a kind that needs them
  int count;

  DEVICE Reach stage(int index, Traced& staged) const {
    staged.opacity = bodies[(i64)BODY * index + OPACITY], staged.index = index;
    UNROLL
    for (int c = 0; c < CHANNELS; c++) staged.colors[c] = colors[(i64)index * CHANNELS + c];
    return staged.body.load(bodies + (i64)BODY * index, means2d, index);
  }
};

// A pixel that is finished keeps its transmittance with the sign turned.
struct Pixel {
  Probe probe;
  Layers layers;
  float through, sums[CHANNELS];
  int stop;

  DEVICE void blend(const Traced& splat) {
    if (through < 0) return;
    const Hit hit = splat.body.meet(probe);
    const float alpha = min(splat.alpha_at(hit), MOST_ALPHA), after = through * (1 - alpha);
    if (alpha == 0) return;
    if (!(after > LEAST_TRANSMITTANCE)) {
      through = -through;
      return;
    }
    UNROLL
    for (int c = 0; c < CHANNELS; c++) sums[c] += alpha * through * splat.colors[c];
    layers.add(splat.body, hit, splat.colors[CHANNELS - 1], alpha * through, through, splat.place);
    through = after, stop = splat.place;
  }
};

// `remaining` and `stops`, unless null, get what the backward pass starts from.
DEVICE void trace_forward(const Region& region, const Scene& scene, const i64* keys, int length, Batch<Traced>& batch,
                          float* image, float* maps, float* kept, float* remaining, int* stops) {
  Pixel pixels[PATCHES][PIXELS] = {};
  for (int patch = 0; patch < PATCHES; patch++)
    for (int p = 0; p < PIXELS; p++) {
      const Sample sample(region, patch, p, nullptr);
      pixels[patch][p].probe = Probe::of(sample, scene.rays), pixels[patch][p].through = sample.inside ? 1.f : -1.f;
    }
  const auto is_open = [&](int patch) {
    bool any = false;
    for (int p = 0; p < PIXELS; p++) any |= pixels[patch][p].through > 0;
    return any;
  };
  const auto visit = [&](int patch, Visits<Traced, 1> visits) {
    for (int p = 0; p < PIXELS; p++) pixels[patch][p].blend(visits[0]);
  };
  walk_forward<1>(region, scene, keys, length, 0.f, batch, is_open, visit);

  for (int patch = 0; patch < PATCHES; patch++)
    for (int p = 0; p < PIXELS; p++) {
      const Sample sample(region, patch, p, nullptr);
      const Pixel& pixel = pixels[patch][p];
      if (!sample.inside) continue;
      const float left_over = fabsf(pixel.through);
      UNROLL
      for (int c = 0; c < CHANNELS; c++)
        image[sample.first_value + c * sample.channel_step] =
            pixel.sums[c] + left_over * region.background(scene.backgrounds, c);
      pixel.layers.store(region, sample, 1 - left_over, maps, kept);
      if (remaining) remaining[sample.pixel] = left_over, stops[sample.pixel] = pixel.stop;
    }
}

// `pull` is a pixel's gradient, and `behind` its product with all that lies behind the current splat.
struct PixelBehind {
  Probe probe;
  LayersBehind layers;
  float through, behind, pull[CHANNELS];
  int stop;

  // Takes the splat off the pixel, and adds to its gradients. False if the pixel did not have it.
  DEVICE bool unblend(const Traced& splat, float* terms) {
    if (splat.place > stop) return false;
    const Hit hit = splat.body.meet(probe);
    const float uncapped = splat.alpha_at(hit), alpha = min(uncapped, MOST_ALPHA), undo = fast_reciprocal(1 - alpha);
    if (alpha == 0) return false;
    through *= undo;
    const float weight = alpha * through;
    float grad_depth = 0;
    float shade =
        layers.take(splat.body, hit, splat.colors[CHANNELS - 1], weight, through, splat.place, terms, grad_depth);
    UNROLL
    for (int c = 0; c < CHANNELS; c++) shade += splat.colors[c] * pull[c], terms[COLOR + c] += weight * pull[c];
    // Inria's gradient ignores the cap, and gsplat's stops at it. Their depths are the hit's, and the last colour.
    const float grad_log_alpha = INRIA || uncapped <= MOST_ALPHA ? (through * shade - behind * undo) * uncapped : 0.f;
    terms[OPACITY] += grad_log_alpha * fast_reciprocal(splat.opacity);
    if (!INRIA) terms[COLOR + CHANNELS - 1] += grad_depth;
    splat.body.pull(probe, hit, -.5f * grad_log_alpha, INRIA ? grad_depth : 0.f, terms);
    behind += weight * shade;
    return true;
  }
};

struct Gradients {
  FloatSum *bodies, *means2d, *absolute, *colors;

  DEVICE Target of(int slot) const {
    const int place = slot - PLACE;
    if (slot < 0) return {bodies, 0};
    if (slot < PLACE) return {bodies + slot, BODY};
    if (slot >= COLOR || !PLACE_TERMS) return {colors + (slot - COLOR), CHANNELS};
    return {place < 2 || PLACE_TERMS == 2 ? means2d + place : absolute + (place - 2), 2};
  }
};

// Either of `grad_image` and `grad_maps` may be null.
DEVICE void trace_backward(const Region& region, const Scene& scene, const i64* keys, int length, Batch<Traced>& batch,
                           const float* kept, const float* remaining, const int* stops, const float* grad_image,
                           const float* grad_maps, Gradients grads) {
  typedef WaveSums<SLOTS> Sums;
  Target targets[Sums::KEPT];
  UNROLL
  for (int i = 0; i < Sums::KEPT; i++) targets[i] = grads.of(Sums::slot(i));
  PixelBehind pixels[PATCHES][PIXELS] = {};
  const auto start = [&](int patch) {
    int farthest = 0;
    for (int p = 0; p < PIXELS; p++) {
      const Sample sample(region, patch, p, nullptr);
      PixelBehind& pixel = pixels[patch][p];
      if (!sample.inside) continue;
      pixel.probe = Probe::of(sample, scene.rays), pixel.through = remaining[sample.pixel];
      float far_end = -pixel.layers.start(region, sample, 1 - pixel.through, kept, grad_maps);
      UNROLL
      for (int c = 0; c < CHANNELS; c++) {
        pixel.pull[c] = grad_image ? grad_image[sample.first_value + c * sample.channel_step] : 0.f;
        far_end += pixel.pull[c] * region.background(scene.backgrounds, c);
      }
      pixel.behind = far_end * pixel.through, pixel.stop = stops[sample.pixel];
      farthest = max(farthest, pixel.stop);
    }
    return farthest;
  };
  const auto visit = [&](int patch, Visits<Traced, 1> visits) {
    const Traced& splat = visits[0];
    float terms[SLOTS] = {};
    bool has = false;
    for (int p = 0; p < PIXELS; p++) has |= pixels[patch][p].unblend(splat, terms);
    if (!wave_any(has)) return;
    Sums::reduce(terms);
    UNROLL
    for (int i = 0; i < Sums::KEPT; i++) targets[i].add(splat.index, terms[i]);
  };
  walk_backward<1>(region, scene, keys, length, 0.f, batch, start, visit);
}

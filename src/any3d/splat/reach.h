// Which pixels a splat can touch. Pixel (x, y) has its centre at (x + 0.5, y + 0.5).

constexpr int TILE = 16;  // tiles.py knows this
constexpr float LEAST_ALPHA = 1.f / 255.f;
constexpr i64 NO_ROOM = -(1ll << 62);  // the start and the end of every tile's list, where the keys did not fit
constexpr float LOG2_E = 1.44269504f;

// Right and bottom are exclusive.
struct TileBox {
  int left, top, right, bottom;

  // The tiles that each original gives a splat. Inria's radius can cut a splat short, so its rounding shows.
  static DEVICE TileBox around(float2 mean, int2 radii, int columns, int rows, bool inria) {
    return {first(mean.x, radii.x, columns, inria), first(mean.y, radii.y, rows, inria),
            end(mean.x, radii.x, columns, inria), end(mean.y, radii.y, rows, inria)};
  }

  static DEVICE int first(float centre, int radius, int count, bool inria) {
    return (int)clamp((centre - (inria ? 0.5f : 0.f) - (float)radius) / TILE, 0.f, (float)count);
  }

  static DEVICE int end(float centre, int radius, int count, bool inria) {
    const float edge = centre + (float)radius;
    return (int)clamp(inria ? (edge + (TILE - 1.5f)) / TILE : ceilf(edge / TILE), 0.f, (float)count);
  }

  DEVICE int count() const { return max(right - left, 0) * max(bottom - top, 0); }
};

// A splat's alpha at an offset (dx, dy) from its centre is opacity * 2^-falloff(dx, dy).
struct Bell {
  float x, y, xx, xy, yy;

  // `shape` is the conic's three numbers and the opacity.
  static DEVICE Bell of(float2 mean, float4 shape) {
    return {mean.x, mean.y, 0.5f * LOG2_E * shape.x, LOG2_E * shape.y, 0.5f * LOG2_E * shape.z};
  }

  // Fused by hand, so that the forward and the backward pass agree to the bit about which pixels a splat has.
  DEVICE float falloff(float dx, float dy) const { return fused(fused(xx, dx, xy * dy), dx, yy * dy * dy); }
};

// The part of the image in which a splat may be visible. All zeros stand for the whole image.
struct Reach {
  Bell bell;
  float cutoff;  // the falloff beyond which alpha is below LEAST_ALPHA

  static DEVICE Reach of(float2 mean, float4 shape) {
    return {Bell::of(mean, shape), fast_log2(shape.w * (1.f / LEAST_ALPHA))};
  }

  // Whether it may be visible anywhere in a rectangle, which is measured from its centre. The least falloff is on one
  // of the two sides that face the centre.
  DEVICE bool touches(float left, float top, float right, float bottom) const {
    const float xx = bell.xx, xy = bell.xy, yy = bell.yy;
    const float near_x = clamp(0.f, left, right), near_y = clamp(0.f, top, bottom);
    const float best_y = clamp(-0.5f * xy * near_x * fast_reciprocal(yy), top, bottom);
    const float best_x = clamp(-0.5f * xy * near_y * fast_reciprocal(xx), left, right);
    const bool is_ellipse = xx > 0.f && 4.f * xx * yy > xy * xy;
    return !is_ellipse | (fminf(least_falloff(near_x, best_y), least_falloff(best_x, near_y)) <= cutoff + 1e-3f);
  }

  // Allows for rounding, which is large far along a thin splat.
  DEVICE float least_falloff(float dx, float dy) const {
    return (bell.xx * dx * dx + bell.yy * dy * dy) * (1.f - 2e-6f) + bell.xy * dx * dy;
  }
};

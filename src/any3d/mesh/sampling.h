// From a texture coordinate to texels and weights, for the FILTER and BOUNDARY that it is compiled with.

#include "cube.h"
#include "pyramid.h"

enum Filter { NEAREST, LINEAR, MIPMAP_NEAREST, MIPMAP_LINEAR };
enum Boundary { WRAP, CLAMP, ZERO, CUBE };

constexpr bool MIPMAPPED = FILTER == MIPMAP_NEAREST || FILTER == MIPMAP_LINEAR;
constexpr bool CUBE_MAP = BOUNDARY == CUBE;
constexpr int FACES = CUBE_MAP ? 6 : 1;

// How a point moves across the texture per pixel along X and Y.
struct Jacobian {
  float s_x, s_y, t_x, t_y;
};

// A pixel's place in the texture. An invalid one samples zeros and has no gradient.
struct Coordinate {
  bool valid;
  int face;
  float s, t;     // 0 to 1 across the face
  float inverse;  // cube maps only: 1 / the direction's length along the face's axis

  static DEVICE Coordinate load(const float* uv, Offset index) {
    if (!CUBE_MAP) {
      const float2 at = ((const float2*)uv)[index];
      const bool valid = is_finite(at.x) && is_finite(at.y);
      if (BOUNDARY == WRAP) return {valid, 0, at.x - floorf(at.x), at.y - floorf(at.y), 0.f};
      return {valid, 0, at.x, at.y, 0.f};
    }
    const WorldVector<float> direction = {uv[index * 3], uv[index * 3 + 1], uv[index * 3 + 2]};
    const int face = face_of(direction);
    const FaceVector<float> v = to_face(face, direction);
    const float inverse = 1.f / v.m, s = v.s * inverse, t = v.t * inverse;
    return {is_finite(s) && is_finite(t) && is_finite(v.m), face, 0.5f * s + 0.5f, 0.5f * t + 0.5f, inverse};
  }

  // Cube maps: how (s, t) follows a small change of the direction, and the transpose of that for gradients.
  DEVICE float2 project(FaceVector<float> change) const {
    return make_float2((0.5f * change.s - (s - 0.5f) * change.m) * inverse,
                       (0.5f * change.t - (t - 0.5f) * change.m) * inverse);
  }
  DEVICE FaceVector<float> project_backward(float grad_s, float grad_t) const {
    return {0.5f * grad_s * inverse, 0.5f * grad_t * inverse, -((s - 0.5f) * grad_s + (t - 0.5f) * grad_t) * inverse};
  }

  // Cube maps: the direction's change per pixel along X (0) or Y (1).
  DEVICE FaceVector<float> motion(const float* uv_da, Offset index, int axis) const {
    const float* row = uv_da + index * 6 + axis;
    return to_face(face, WorldVector<float>{row[0], row[2], row[4]});
  }

  DEVICE Jacobian jacobian(const float* uv_da, Offset index) const {
    if (!CUBE_MAP) {
      const float4 da = ((const float4*)uv_da)[index];
      return {da.x, da.y, da.z, da.w};
    }
    const float2 along_x = project(motion(uv_da, index, 0)), along_y = project(motion(uv_da, index, 1));
    return {along_x.x, along_y.x, along_x.y, along_y.y};
  }
};

// The ellipse that a pixel covers in level 0. Its major axis chooses the mip level.
struct Ellipse {
  Jacobian texels;
  float width, height;
  float half_difference, shear, spread, major_squared;

  DEVICE Ellipse(Jacobian j, Pyramid pyramid) : width(pyramid.width), height(pyramid.height) {
    texels = {j.s_x * width, j.s_y * width, j.t_x * height, j.t_y * height};
    const float xx = texels.s_x * texels.s_x + texels.t_x * texels.t_x,
                yy = texels.s_y * texels.s_y + texels.t_y * texels.t_y;
    half_difference = 0.5f * (xx - yy);
    shear = texels.s_x * texels.s_y + texels.t_x * texels.t_y;
    spread = sqrtf(half_difference * half_difference + shear * shear);
    major_squared = 0.5f * (xx + yy) + spread;
  }

  DEVICE float level() const { return 0.5f * fast_log2(major_squared); }

  DEVICE Jacobian level_backward(float grad_level) const {
    const float g = grad_level * fast_reciprocal(0.69314718f * major_squared);
    // A circle has no major axis, and shares the gradient between both.
    const float inverse = spread > 0.f ? fast_reciprocal(spread) : 0.f;
    const float cosine = half_difference * inverse, sine = shear * inverse;
    const float xx = 0.5f * g * (1.f + cosine), yy = 0.5f * g * (1.f - cosine), xy = 0.5f * g * sine;
    return {(xx * texels.s_x + xy * texels.s_y) * width, (yy * texels.s_y + xy * texels.s_x) * width,
            (xx * texels.t_x + xy * texels.t_y) * height, (yy * texels.t_y + xy * texels.t_x) * height};
  }
};

struct LevelChoice {
  int finer;
  float blend;  // the weight of the level after it
  bool free;    // not clamped, so that it has a gradient

  // `uv_da` and `bias` may be null.
  static DEVICE LevelChoice make(Coordinate at, const float* uv_da, const float* bias, Offset index, Pyramid pyramid,
                                 int last) {
    if (!MIPMAPPED || !at.valid) return {0, 0.f, false};
    float level = uv_da ? Ellipse(at.jacobian(uv_da, index), pyramid).level() : 0.f;
    if (bias) level += bias[index];
    level = clamp(level, 0.f, (float)last);
    const float finer = floorf(level);
    if (FILTER == MIPMAP_NEAREST) return {(int)finer, 0.f, false};
    return {(int)finer, level - finer, level > 0.f && level < (float)last};
  }
};

// The two texels around a coordinate along one axis. They may lie one step outside the level.
struct Span {
  int first, second;
  float fraction;  // the weight of the second
  float slope;     // of the fraction, per unit of the coordinate

  DEVICE Span(float coordinate, int size) {
    const float wanted = coordinate * (float)size - 0.5f;
    const float low = BOUNDARY == CLAMP ? 0.f : -1.f, high = (float)(BOUNDARY == CLAMP ? size - 1 : size);
    const float position = clamp(wanted, low, high), base = floorf(position);
    first = min((int)base, BOUNDARY == ZERO ? size : size - 1), second = first + 1;
    fraction = position - base;
    slope = (BOUNDARY == CLAMP ? wanted > low && wanted < high : wanted == position) ? (float)size : 0.f;
    if (BOUNDARY == CLAMP) second = min(second, size - 1);
    if (BOUNDARY == WRAP) first = first < 0 ? size - 1 : first, second = second == size ? 0 : second;
  }
};

constexpr int TAPS = FILTER == NEAREST ? 1 : 4;

constexpr bool HAS_ALL_TAPS = BOUNDARY == WRAP || BOUNDARY == CLAMP;

// The texels that one level contributes. A tap without a texel has index -1.
struct Footprint {
  Offset texel[TAPS];
  float weight[TAPS], per_s[TAPS], per_t[TAPS];
  bool used;
  i64 key;  // equal for footprints of the same level that have the same texels, where not all have all taps

  DEVICE Footprint(Coordinate at, bool used, Level level, Offset first_layer) : used(used) {
    key = -1;
    UNROLL
    for (int i = 0; i < TAPS; i++) texel[i] = -1, weight[i] = per_s[i] = per_t[i] = 0.f;
    if (used && FILTER == NEAREST) nearest(at, level, first_layer);
    if (used && FILTER != NEAREST) bilinear(at, level, first_layer);
  }

  DEVICE bool has(int tap) const { return HAS_ALL_TAPS ? used : texel[tap] >= 0; }

  DEVICE void nearest(Coordinate at, Level level, Offset first_layer) {
    if (BOUNDARY == ZERO && (at.s < 0.f || at.s >= 1.f || at.t < 0.f || at.t >= 1.f)) return;
    const int x = min((int)(clamp(at.s, 0.f, 1.f) * (float)level.width), level.width - 1);
    const int y = min((int)(clamp(at.t, 0.f, 1.f) * (float)level.height), level.height - 1);
    key = texel[0] = level.texel(first_layer + at.face, x, y);
    weight[0] = 1.f;
  }

  DEVICE void bilinear(Coordinate at, Level level, Offset first_layer) {
    const Span across(at.s, level.width), up(at.t, level.height);
    key = ((i64)(first_layer + at.face) * (level.height + 2) + up.first + 1) * (level.width + 2) + across.first + 1;
    UNROLL
    for (int i = 0; i < TAPS; i++) {
      const bool right = i & 1, top = i & 2;
      const float along_s = right ? across.fraction : 1.f - across.fraction,
                  along_t = top ? up.fraction : 1.f - up.fraction;
      texel[i] =
          find_texel(level, first_layer, at.face, right ? across.second : across.first, top ? up.second : up.first);
      weight[i] = along_s * along_t;
      per_s[i] = (right ? across.slope : -across.slope) * along_t;
      per_t[i] = (top ? up.slope : -up.slope) * along_s;
    }
    if (CUBE_MAP) share_corner(weight), share_corner(per_s), share_corner(per_t);
  }

  static DEVICE Offset find_texel(Level level, Offset first_layer, int face, int x, int y) {
    const bool past_x = (u32)x >= (u32)level.width, past_y = (u32)y >= (u32)level.height;
    if (BOUNDARY == ZERO && (past_x || past_y)) return -1;
    if (CUBE_MAP && past_x && past_y) return -1;
    if (CUBE_MAP && (past_x || past_y)) fold_over_edge(face, x, y, level.width);
    return level.texel(first_layer + face, x, y);
  }

  // Only three texels meet at a cube's corner. The fourth is their mean.
  DEVICE void share_corner(float (&factor)[TAPS]) const {
    float missing = 0.f;
    UNROLL
    for (int i = 0; i < TAPS; i++) missing += texel[i] < 0 ? factor[i] : 0.f;
    UNROLL
    for (int i = 0; i < TAPS; i++) factor[i] += missing * (1.f / 3.f);
  }
};

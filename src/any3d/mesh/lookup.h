// One filtered lookup and its gradient, for CHANNELS, FILTER and BOUNDARY.

#include "channels.h"
#include "runs.h"
#include "sampling.h"

constexpr int LEVELS_BLENDED = FILTER == MIPMAP_LINEAR ? 2 : 1;

DEVICE Group gather(const float* texels, const Footprint& footprint, int group) {
  Group sum = {};
  UNROLL
  for (int i = 0; i < TAPS; i++)
    if (footprint.has(i)) sum = sum + load_group(texels, footprint.texel[i], group) * footprint.weight[i];
  return sum;
}

DEVICE bool has_gradient(const float* grad_out, Offset index) {
  bool any = false;
  for (int group = 0; group < GROUPS; group++) any |= !is_zero(load_group(grad_out, index, group));
  return any;
}

// Adds `weight` times the pixel's gradient to the footprint's texels. The whole wave calls this.
DEVICE void scatter(FloatSum* grad_texels, Offset first_texel, const Footprint& footprint, int level, float weight,
                    const float* grad_out, Offset index) {
  constexpr int MAX_LEVELS = 32;
  const Run run = HAS_ALL_TAPS ? find_run(footprint.used ? first_texel + footprint.texel[0] : -1)
                               : find_run(footprint.key < 0 ? -1 : footprint.key * MAX_LEVELS + level);
  for (int group = 0; group < GROUPS; group++) {
    Group g = {}, shares[TAPS];
    Offset offsets[TAPS];
    if (footprint.used) g = load_group(grad_out, index, group) * weight;
    UNROLL
    for (int i = 0; i < TAPS; i++) {
      shares[i] = g * footprint.weight[i];
      offsets[i] = !HAS_ALL_TAPS && !footprint.has(i) ? -1 : group_offset(first_texel + footprint.texel[i], group);
    }
    run.add(grad_texels, offsets, shares);
  }
}

struct CoordinateGradient {
  float s, t, level;

  // `weight` is the level's share of the result, and `per_level` how that share changes with the level chosen.
  DEVICE void add(const float* texels, const Footprint& footprint, float weight, float per_level, const float* grad_out,
                  Offset index) {
    UNROLL
    for (int i = 0; i < TAPS; i++) {
      if (!footprint.has(i)) continue;
      float pull = 0.f;
      for (int group = 0; group < GROUPS; group++)
        pull += dot(load_group(grad_out, index, group), load_group(texels, footprint.texel[i], group));
      s += pull * weight * footprint.per_s[i];
      t += pull * weight * footprint.per_t[i];
      level += pull * per_level * footprint.weight[i];
    }
  }
};

DEVICE void store_flat_gradients(CoordinateGradient grad, Jacobian grad_j, float* grad_uv, float* grad_uv_da,
                                 Offset index) {
  if (grad_uv) ((float2*)grad_uv)[index] = make_float2(grad.s, grad.t);
  if (grad_uv_da) ((float4*)grad_uv_da)[index] = make_float4(grad_j.s_x, grad_j.s_y, grad_j.t_x, grad_j.t_y);
}

DEVICE void store_direction(float* row, int stride, bool valid, int face, FaceVector<float> grad) {
  const WorldVector<float> world = to_world(face, grad);
  row[0] = valid ? world.x : 0.f, row[stride] = valid ? world.y : 0.f, row[2 * stride] = valid ? world.z : 0.f;
}

// On a cube the Jacobian depends on the direction too, so the level's gradient reaches both inputs.
DEVICE void store_cube_gradients(Coordinate at, CoordinateGradient grad, Jacobian grad_j, bool through_level,
                                 const float* uv_da, float* grad_uv, float* grad_uv_da, Offset index) {
  float grad_length = 0.f;
  UNROLL
  for (int axis = 0; axis < 2; axis++) {
    const float grad_s = axis ? grad_j.s_y : grad_j.s_x, grad_t = axis ? grad_j.t_y : grad_j.t_x;
    if (through_level) {
      const FaceVector<float> motion = at.motion(uv_da, index, axis);
      const float2 moved = at.project(motion);
      grad.s -= grad_s * motion.m * at.inverse, grad.t -= grad_t * motion.m * at.inverse;
      grad_length -= (grad_s * moved.x + grad_t * moved.y) * at.inverse;
    }
    if (grad_uv_da)
      store_direction(grad_uv_da + index * 6 + axis, 2, through_level, at.face, at.project_backward(grad_s, grad_t));
  }
  FaceVector<float> grad_direction = at.project_backward(grad.s, grad.t);
  grad_direction.m += grad_length;
  if (grad_uv) store_direction(grad_uv + index * 3, 1, at.valid, at.face, grad_direction);
}

// Its functions read and write row `index` of their arguments. `uv_da` and `bias` may be null.
struct Lookup {
  const float *tex, *mips;
  Pyramid pyramid;
  Offset first_layer;
  int last_level;

  // `texels` is the gradient of `tex` followed by that of `mips`. Each may be null.
  struct Gradients {
    FloatSum* texels;
    float *uv, *uv_da, *bias;

    DEVICE void clear(Offset index) const {
      if (uv) ((Floats < CUBE_MAP ? 3 : 2 > *)uv)[index] = {};
      if (uv_da) ((Floats < CUBE_MAP ? 6 : 4 > *)uv_da)[index] = {};
      if (bias) bias[index] = 0.f;
    }
  };

  DEVICE void forward(const float* uv, const float* uv_da, const float* bias, float* out, Offset index) const {
    const Coordinate at = Coordinate::load(uv, index);
    const LevelChoice choice = LevelChoice::make(at, uv_da, bias, index, pyramid, last_level);
    const Level level = pyramid.level(choice.finer);
    const Footprint finer(at, at.valid, level, first_layer);
    const Footprint coarser(at, choice.blend > 0.f, pyramid.after(level, choice.finer), first_layer);

    for (int group = 0; group < GROUPS; group++) {
      Group value = gather(choice.finer ? mips : tex, finer, group);
      if (choice.blend > 0.f) value = value + (gather(mips, coarser, group) - value) * choice.blend;
      store_group(out, index, group, value);
    }
  }

  // The whole wave calls this. A lane whose row does not `exist` only helps the others.
  DEVICE void backward(const float* uv, const float* uv_da, const float* bias, const float* grad_out, Gradients wanted,
                       Offset index, bool exists) const {
    Coordinate at = {};
    if (exists) at = Coordinate::load(uv, index);
    const LevelChoice choice = LevelChoice::make(at, uv_da, bias, index, pyramid, last_level);

    CoordinateGradient grad = {};
    Level level = pyramid.level(choice.finer);
    NO_UNROLL
    for (int coarser = 0; coarser < LEVELS_BLENDED; coarser++) {
      const bool used = coarser ? choice.free : at.valid;
      if (!wave_any(used)) break;
      const int number = choice.finer + coarser;
      const float weight = coarser ? choice.blend : 1.f - choice.blend;
      const Footprint footprint(at, used, level, first_layer);
      if (wanted.uv || wanted.uv_da || wanted.bias)
        grad.add(number ? mips : tex, footprint, weight, coarser ? 1.f : -1.f, grad_out, index);
      if (wanted.texels)
        scatter(wanted.texels, number ? pyramid.base_texels() : 0, footprint, number, weight, grad_out, index);
      level = pyramid.after(level, number);
    }
    if (!exists) return;

    const bool through_level = choice.free && uv_da;
    Jacobian grad_j = {};
    if (through_level) grad_j = Ellipse(at.jacobian(uv_da, index), pyramid).level_backward(grad.level);
    if (wanted.bias) wanted.bias[index] = choice.free ? grad.level : 0.f;
    if (CUBE_MAP)
      store_cube_gradients(at, grad, grad_j, through_level, uv_da, wanted.uv, wanted.uv_da, index);
    else
      store_flat_gradients(grad, grad_j, wanted.uv, wanted.uv_da, index);
  }
};

// Gaussians to splats: each one's place, depth, conic, opacity and radii in each image.
//
// There are `scenes` sets of `count` Gaussians, each with `cameras` cameras. A splat that is culled is all zeros.
// With MODEL INRIA, `lenses` is the full projection matrix and both matrices are transposed.
#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "MODEL=PINHOLE COMPENSATION=NONE"
#pragma any3d variant "MODEL=PINHOLE COMPENSATION=AREA"
#pragma any3d variant "MODEL=ORTHO COMPENSATION=NONE"
#pragma any3d variant "MODEL=FISHEYE COMPENSATION=NONE"
#pragma any3d variant "MODEL=INRIA COMPENSATION=NONE"
#pragma any3d variant "MODEL=INRIA COMPENSATION=MIP"
#pragma any3d variant "MODEL=INRIA COMPENSATION=FLOORED"

#include "color.h"
#include "lens.h"
#include "pose.h"
#include "reach.h"
#include "wave_sums.h"

// How the opacity makes up for the blur that was added: gsplat's way, Mip-Splatting's, and Inria's.
enum Compensation { NONE, AREA, MIP, FLOORED };

constexpr bool IS_INRIA = MODEL == INRIA;
constexpr float MAX_RADIUS = 1 << 30;
// Stands in for an opacity that was not given. It has the widest radii, which an opacity of 1 just misses.
constexpr float ANY_OPACITY = 2.f;

// A function of the determinants before (x) and after (y) the blur.
template <class T> DEVICE T compensation(Point<T> determinants) {
  const T before = determinants.x, after = determinants.y;
  if (COMPENSATION == NONE) return 1.f;
  if (COMPENSATION == MIP) {
    if (value_of(before) <= 1e-6f || value_of(after) <= 1e-6f) return 0.f;
    return root(before * reciprocal(after + 1e-6f) + 1e-6f);
  }
  const T ratio = before * reciprocal(after);
  const float floor = COMPENSATION == FLOORED ? 2.5e-5f : 0.f;
  if (value_of(ratio) <= floor) return sqrtf(floor);
  return root(ratio);
}

struct Camera {
  Pose view, clip;
  Lens lens;

  DEVICE Camera(const float* viewmats, const float* lenses, i64 index, int width, int height, float tan_x,
                float tan_y) {
    view = Pose::load(viewmats, index, IS_INRIA);
    if (IS_INRIA) {
      clip = Pose::load(lenses, index, true, 3);
      lens = {0.5f * width / tan_x, 0.5f * height / tan_y, 0.5f * width, 0.5f * height, (float)width, (float)height};
    } else {
      lens = Lens::load(lenses, index, width, height);
    }
  }

  // Inria's place for a splat, from its clip-space (x, y, w).
  template <class T> DEVICE Point<T> place(Point<T> p) const {
    const T inverse = reciprocal(p.z + 1e-7f);
    return {lens.cx * (p.x * inverse + 1.f), lens.cy * (p.y * inverse + 1.f), 0.f};
  }
};

// How the stored scales and opacities become the real ones. Raw ones are logarithms and logits.
struct Activation {
  float scale_factor;
  bool is_raw;

  DEVICE Vec3 scale(const float* scales, i64 i) const {
    const Vec3 stored = load_vec3(scales, i);
    return (is_raw ? Vec3{expf(stored.x), expf(stored.y), expf(stored.z)} : stored) * scale_factor;
  }

  DEVICE float opacity(float stored) const { return is_raw ? 1.f / (1.f + expf(-stored)) : stored; }
};

DEVICE Symmetric covariance_of(const float4* quats, const float* scales, const float* covars, i64 i,
                               Activation activation) {
  if (covars) return Symmetric::load(covars, i);
  return Ellipsoid(quats[i], activation.scale(scales, i), !IS_INRIA).covariance();
}

// Zero if the splat is too small or off the image.
DEVICE int2 radii_of(float2 mean, Flat flat, float opacity, float radius_clip, int width, int height) {
  if (IS_INRIA) {
    const float middle = 0.5f * (flat.xx + flat.yy),
                major = middle + sqrtf(fmaxf(0.1f, middle * middle - flat.determinant()));
    const int radius = (int)fminf(ceilf(3.f * sqrtf(major)), MAX_RADIUS);
    const int2 radii = make_int2(radius, radius);
    const bool seen = TileBox::around(mean, radii, (width + TILE - 1) / TILE, (height + TILE - 1) / TILE, true).count();
    return make_int2(seen * radius, seen * radius);
  }
  const float sigmas = fminf(3.33f, sqrtf(2.f * logf(opacity / LEAST_ALPHA)));
  const float x = fminf(ceilf(sigmas * sqrtf(flat.xx)), MAX_RADIUS),
              y = fminf(ceilf(sigmas * sqrtf(flat.yy)), MAX_RADIUS);
  const bool seen = opacity >= LEAST_ALPHA && (x > radius_clip || y > radius_clip) && x > 0.f && y > 0.f &&
                    mean.x + x > 0.f && mean.x - x < width && mean.y + y > 0.f && mean.y - y < height;
  return make_int2(seen ? (int)x : 0, seen ? (int)y : 0);
}

// Either `covars` is null, or `quats` and `scales` are. Without `opacities` all are 1, and the radii are the widest.
// With `keeps_opacity_apart`, the opacities decide the radii, but `shapes` gets the compensation alone.
// `constants` is null, or the only harmonic of each Gaussian, whose `colors` then need no launch of their own.
KERNEL project_forward(const float* __restrict__ means, const float4* __restrict__ quats,
                       const float* __restrict__ scales, const float* __restrict__ covars,
                       const float* __restrict__ opacities, const float* __restrict__ viewmats,
                       const float* __restrict__ lenses, const float* __restrict__ constants, int2* __restrict__ radii,
                       float2* __restrict__ means2d, float* __restrict__ depths, float4* __restrict__ shapes,
                       float* __restrict__ colors, int scenes, int cameras, int count, int width, int height,
                       float blur, float scale_factor, float tan_x, float tan_y, bool keeps_opacity_apart, bool is_raw,
                       float near, float far, float radius_clip) {
  if (thread_index() >= (i64)scenes * cameras * count) return;
  const int index = thread_index(), image = index / count, i = image / cameras * count + index % count;
  const Camera camera(viewmats, lenses, image, width, height, tan_x, tan_y);
  const Activation activation = {scale_factor, is_raw};
  const Vec3 mean = load_vec3(means, i), point = camera.view.apply(mean);

  int2 reach = make_int2(0, 0);
  float2 place = make_float2(0.f, 0.f);
  float4 shape = make_float4(0.f, 0.f, 0.f, 0.f);
  if (IS_INRIA ? point.z > near : point.z >= near && point.z <= far) {
    const Image<float> seen = camera.lens.project(plain(point));
    const Flat sharp =
        Flat::of(covariance_of(quats, scales, covars, i, activation), camera.view.rotate_back(value_of(seen.across)),
                 camera.view.rotate_back(value_of(seen.down)));
    const Flat flat = {sharp.xx + blur, sharp.xy, sharp.yy + blur};
    const float determinant = flat.determinant(), inverse = 1.f / determinant;
    const float kept = compensation(Point<float>{sharp.determinant(), determinant, 0.f});
    const float opacity = opacities ? activation.opacity(opacities[i]) * kept : ANY_OPACITY;
    const Point<float> at = IS_INRIA ? camera.place(plain(camera.clip.apply(mean))) : Point<float>{seen.x, seen.y, 0.f};
    place = make_float2(at.x, at.y);
    shape = make_float4(flat.yy * inverse, -flat.xy * inverse, flat.xx * inverse,
                        opacities && !keeps_opacity_apart ? opacity : kept);
    const bool finite =
        is_finite(shape) && is_finite(Vec3{at.x, at.y, point.z}) && is_finite(determinant) && is_finite(opacity);
    if (finite && determinant > 0.f && flat.xx > 0.f)
      reach = radii_of(place, flat, opacity, radius_clip, width, height);
  }
  const bool visible = reach.x;
  radii[index] = reach;
  means2d[index] = make_float2(visible ? place.x : 0.f, visible ? place.y : 0.f);
  depths[index] = visible ? point.z : 0.f;
  shapes[index] =
      make_float4(visible ? shape.x : 0.f, visible ? shape.y : 0.f, visible ? shape.z : 0.f, visible ? shape.w : 0.f);
  if (constants) store_vec3(colors, index, visible ? constant_color(load_vec3(constants, i)) : Vec3{});
}

// The gradient of the blurred covariance, given those of the conic and of the two determinants.
DEVICE Flat flat_backward(Flat sharp, Flat flat, float4 grad_shape, Vec3 grad_determinants) {
  const float inverse = 1.f / flat.determinant(), a = flat.yy * inverse, b = -flat.xy * inverse, c = flat.xx * inverse;
  const float ga = grad_shape.x, gb = grad_shape.y, gc = grad_shape.z, before = grad_determinants.x,
              after = grad_determinants.y;
  return {before * sharp.yy + after * flat.yy - (a * a * ga + a * b * gb + b * b * gc),
          -2.f * (before + after) * flat.xy - (2.f * a * b * ga + (a * c + b * b) * gb + 2.f * b * c * gc),
          before * sharp.xx + after * flat.xx - (b * b * ga + b * c * gb + c * c * gc)};
}

// What a trainer densifies by. Inria's is the gradient in device coordinates, and `render_raw` describes the other.
DEVICE Vec3 probe_of(float2 grad_place, int2 radii, int width, int height, int cameras) {
  const float x = 0.5f * width * grad_place.x, y = 0.5f * height * grad_place.y;
  return IS_INRIA ? Vec3{x, y, 0.f} : Vec3{cameras * sqrtf(x * x + y * y), 1.f, (float)max(radii.x, radii.y)};
}

// A row of the gradient of a pose.
DEVICE void set_row(float* row, Vec3 rotation, float shift) {
  row[0] = rotation.x, row[1] = rotation.y, row[2] = rotation.z, row[3] = shift;
}

// The gradient of a Gaussian's only harmonic, whose splat in the first camera is `first`.
DEVICE Vec3 constant_gradient(const int2* radii, const float* colors, const float* grad_colors, i64 first, int cameras,
                              int count) {
  Vec3 sum = {};
  for (i64 index = first; index < first + (i64)cameras * count; index += count)
    if (radii[index].x) sum = sum + unless_clamped(load_vec3(grad_colors, index), load_vec3(colors, index));
  return sum * CONSTANT_BASIS;
}

// A thread sums one Gaussian's gradient over the cameras, so only those of the poses need atomics. A block stays within
// one scene. The incoming gradients, `grad_viewmats` and `grad_probe` may be null. `grad_means` is added to if
// `continues_means`. `colors` and their gradient are read only if there is a `grad_constants`.
KERNEL project_backward(
    const float* __restrict__ means, const float4* __restrict__ quats, const float* __restrict__ scales,
    const float* __restrict__ covars, const float* __restrict__ opacities, const float* __restrict__ viewmats,
    const float* __restrict__ lenses, const int2* __restrict__ radii, const float* __restrict__ colors,
    const float2* __restrict__ grad_means2d, const float* __restrict__ grad_depths,
    const float4* __restrict__ grad_shapes, const float* __restrict__ grad_colors, float* __restrict__ grad_means,
    float4* __restrict__ grad_quats, float* __restrict__ grad_scales, float* __restrict__ grad_covars,
    float* __restrict__ grad_opacities, FloatSum* __restrict__ grad_viewmats, float* __restrict__ grad_probe,
    float* __restrict__ grad_constants, int scenes, int cameras, int count, int width, int height, float blur,
    float scale_factor, float tan_x, float tan_y, bool keeps_opacity_apart, bool is_raw, bool continues_means) {
  const i64 padded = ((i64)count + BLOCK - 1) / BLOCK * BLOCK, scene = thread_index() / padded,
            n = thread_index() % padded;
  if (scene >= scenes) return;
  const i64 i = scene * count + n;
  const Activation activation = {scale_factor, is_raw};
  Vec3 grad_mean = {}, probed = {};
  Symmetric grad_covariance = {};
  float grad_opacity = 0.f;
  bool ever_seen = false;

  for (i64 image = scene * cameras; image < (scene + 1) * cameras; image++) {
    const i64 index = image * count + n;
    float grad_pose[12] = {};
    if (n < count && radii[index].x) {
      ever_seen = true;
      float2 grad_place = make_float2(0.f, 0.f);
      float4 grad_shape = make_float4(0.f, 0.f, 0.f, 0.f);
      if (grad_means2d) grad_place = grad_means2d[index];
      if (grad_shapes) grad_shape = grad_shapes[index];
      if (grad_probe) probed = probed + probe_of(grad_place, radii[index], width, height, cameras);

      const Camera camera(viewmats, lenses, image, width, height, tan_x, tan_y);
      const Vec3 mean = load_vec3(means, i);
      const Symmetric covariance = covariance_of(quats, scales, covars, i, activation);
      const Image<Dual> seen = camera.lens.project(with_slopes(camera.view.apply(mean)));
      const Vec3 across = value_of(seen.across), down = value_of(seen.down);
      const Vec3 world_across = camera.view.rotate_back(across), world_down = camera.view.rotate_back(down);
      const Flat sharp = Flat::of(covariance, world_across, world_down),
                 flat = {sharp.xx + blur, sharp.xy, sharp.yy + blur};
      const Dual kept = compensation(with_slopes({sharp.determinant(), flat.determinant(), 0.f}));
      const float opacity = opacities && !keeps_opacity_apart ? activation.opacity(opacities[i]) : 1.f;
      grad_opacity += grad_shape.w * kept.value * (is_raw ? opacity * (1.f - opacity) : 1.f);

      Vec3 grad_across, grad_down;
      flat_backward(sharp, flat, grad_shape, kept.slope * (grad_shape.w * opacity))
          .backward(covariance, world_across, world_down, grad_covariance, grad_across, grad_down);
      if (IS_INRIA) {
        const Point<Dual> at = camera.place(with_slopes(camera.clip.apply(mean)));
        grad_mean = grad_mean + camera.clip.rotate_back(at.x.slope * grad_place.x + at.y.slope * grad_place.y);
        grad_place = make_float2(0.f, 0.f);
      }
      Vec3 grad_point = pull_back(seen, grad_place, camera.view.rotate(grad_across), camera.view.rotate(grad_down));
      if (grad_depths) grad_point.z += grad_depths[index];
      grad_mean = grad_mean + camera.view.rotate_back(grad_point);
      set_row(grad_pose, mean * grad_point.x + grad_across * across.x + grad_down * down.x, grad_point.x);
      set_row(grad_pose + 4, mean * grad_point.y + grad_across * across.y + grad_down * down.y, grad_point.y);
      set_row(grad_pose + 8, mean * grad_point.z + grad_across * across.z + grad_down * down.z, grad_point.z);
    }
    if (grad_viewmats) add_wave_sums(grad_viewmats + 16 * image, grad_pose);
  }
  if (n >= count) return;

  if (grad_constants)
    store_vec3(grad_constants, i,
               constant_gradient(radii, colors, grad_colors, scene * cameras * count + n, cameras, count));
  store_vec3(grad_means, i, continues_means ? load_vec3(grad_means, i) + grad_mean : grad_mean);
  if (grad_opacities) grad_opacities[i] = grad_opacity;
  if (grad_probe) store_vec3(grad_probe, i, probed);
  if (covars) {
    grad_covariance.store(grad_covars, i, 2.f);
    return;
  }
  float4 grad_quat = make_float4(0.f, 0.f, 0.f, 0.f);
  Vec3 grad_scale = {};  // as in the original, that of the scaled scales
  if (ever_seen) {
    const Vec3 scale = activation.scale(scales, i);
    Ellipsoid(quats[i], scale, !IS_INRIA).backward(grad_covariance, !IS_INRIA, grad_quat, grad_scale);
    if (is_raw) grad_scale = {grad_scale.x * scale.x, grad_scale.y * scale.y, grad_scale.z * scale.z};
  }
  grad_quats[i] = grad_quat;
  store_vec3(grad_scales, i, grad_scale);
}

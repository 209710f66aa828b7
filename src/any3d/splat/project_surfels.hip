// Surfels onto the screen, under gsplat's rules or those of diff_surfel_rasterization. surfel.h describes a disc.
#pragma any3d generic
#pragma any3d variant "INRIA=0"
#pragma any3d variant "INRIA=1"

#include "covariance.h"
#include "pose.h"
#include "surfel.h"
#include "wave_sums.h"

constexpr float OUTLINE = INRIA ? 9.f : 1.f;  // the squared radius of the circle whose picture gives the centre
constexpr float MOST_RADIUS = 1e9f;

struct Camera {
  Pose view, to_pixels;
  Vec3 lens_x, lens_y;  // the first two rows of K, under gsplat's rules

  DEVICE Camera(const float* viewmats, const float* lenses, i64 image, int width, int height)
      : view(Pose::load(viewmats, image, INRIA)) {
    const float* K = lenses + 9 * image;
    lens_x = INRIA ? Vec3{.5f * width, 0, .5f * (width - 1)} : Vec3{K[0], 0, K[2]};
    lens_y = INRIA ? Vec3{0, .5f * height, .5f * (height - 1)} : Vec3{0, K[4], K[5]};
    const Pose from = Pose::load(INRIA ? lenses : viewmats, image, INRIA, INRIA ? 3 : 2);
    to_pixels = {from.rotate_back(lens_x),
                 from.rotate_back(lens_y),
                 from.z,
                 {dot(lens_x, from.shift), dot(lens_y, from.shift), from.shift.z}};
  }

  DEVICE Disc disc_of(Vec3 mean, const Ellipsoid& turned) const {
    const Vec3 u = to_pixels.rotate(turned.axes[0] * turned.scale.x),
               v = to_pixels.rotate(turned.axes[1] * turned.scale.y);
    const Vec3 centre = to_pixels.apply(mean);
    return {{u.x, v.x, centre.x}, {u.y, v.y, centre.y}, {u.z, v.z, centre.z}};
  }
};

// Where `given` holds the matrices, there is no rotation and no scale.
DEVICE Ellipsoid axes_of(const float4* quats, const float* scales, i64 i, float factor) {
  if (!quats) return Ellipsoid(make_float4(1, 0, 0, 0), {0, 0, 0}, true);
  return Ellipsoid(quats[i], {scales[2 * i] * factor, scales[2 * i + 1] * factor, 0}, true);
}

DEVICE float2 centre_of(Disc disc) {
  const float inverse = 1 / in_circle(disc.depth, disc.depth, OUTLINE);
  return make_float2(in_circle(disc.x, disc.depth, OUTLINE) * inverse,
                     in_circle(disc.y, disc.depth, OUTLINE) * inverse);
}

// Zero for a surfel that no tile gets. `local` is about its centre.
DEVICE int2 radii_of(Disc local, float2 centre, int width, int height, float radius_clip) {
  const float inverse = -1 / in_circle(local.depth, local.depth, OUTLINE);
  const float xx = in_circle(local.x, local.x, OUTLINE) * inverse, yy = in_circle(local.y, local.y, OUTLINE) * inverse;
  const float x = ceilf(INRIA ? sqrtf(fmaxf(fmaxf(xx, yy), 9.f)) : 3.33f * sqrtf(fmaxf(xx, 1e-4f)));
  const float y = INRIA ? x : ceilf(3.33f * sqrtf(fmaxf(yy, 1e-4f)));
  const int2 radii = make_int2((int)clamp(x, 0.f, MOST_RADIUS), (int)clamp(y, 0.f, MOST_RADIUS));
  const int tiles = TileBox::around(centre, radii, (width + TILE - 1) / TILE, (height + TILE - 1) / TILE, true).count();
  const bool is_inside = centre.x + x > 0 && centre.x - x < width && centre.y + y > 0 && centre.y - y < height;
  const bool is_shown = INRIA ? tiles > 0 : is_inside && fmaxf(x, y) > radius_clip;
  return is_shown && is_finite(xx) && is_finite(yy) ? radii : make_int2(0, 0);
}

// A thread serves a surfel in one image. All results of one that is culled are zero. `opacities` may be null.
KERNEL project_surfels_forward(const float* __restrict__ means, const float4* __restrict__ quats,
                               const float* __restrict__ scales, const float* __restrict__ given,
                               const float* __restrict__ opacities, const float* __restrict__ viewmats,
                               const float* __restrict__ lenses, int2* __restrict__ radii, float2* __restrict__ means2d,
                               float* __restrict__ depths, float4* __restrict__ shapes, float* __restrict__ discs,
                               int scenes, int cameras, int count, int width, int height, float scale_factor,
                               float near, float far, float radius_clip) {
  const i64 index = thread_index();
  if (index >= (i64)scenes * cameras * count) return;
  const i64 image = index / count, i = image / cameras * count + index % count;
  const Camera camera(viewmats, lenses, image, width, height);
  const Ellipsoid turned = axes_of(quats, scales, i, scale_factor);
  const Vec3 mean = load_vec3(means, i), seen = camera.view.apply(mean);
  Disc disc = camera.disc_of(mean, turned);
  Vec3 normal = camera.view.rotate(turned.axes[2]);
  const float facing = given ? 1.f : dot(normal, seen), opacity = opacities ? opacities[i] : 1.f;
  if (given) disc = Disc::load(given + 9 * i), normal = {0, 0, 1};

  const float2 centre = centre_of(disc), place = make_float2(centre.x + PIXEL_SHIFT, centre.y + PIXEL_SHIFT);
  const Disc local = disc.about(centre.x, centre.y);
  const int2 reach = radii_of(local, place, width, height, radius_clip);
  const bool is_kept = reach.x > 0 && seen.z > near && seen.z < far && is_finite(normal) && is_finite(opacity) &&
                       !(INRIA && facing == 0);
  radii[index] = make_int2(is_kept ? reach.x : 0, is_kept ? reach.y : 0);
  means2d[index] = make_float2(is_kept ? place.x : 0.f, is_kept ? place.y : 0.f);
  depths[index] = is_kept ? seen.z : 0.f;
  shapes[index] = bounding_shape(local, is_kept ? opacity : 0.f);
  float* row = discs + DISC * index;
  const Vec3 zero = {0, 0, 0};
  store_vec3(row, 0, select(is_kept, disc.x, zero)), store_vec3(row, 1, select(is_kept, disc.y, zero));
  store_vec3(row, 2, select(is_kept, disc.depth, zero));
  store_vec3(row, 3, select(is_kept, normal * (facing < 0 ? 1.f : -1.f), zero));
  row[DISC_OPACITY] = is_kept ? opacity : 0.f;
}

// Adds to `grad` what the centre passes on.
DEVICE void pull_centre(Disc disc, float2 pull, Disc& grad) {
  const float inverse = 1 / in_circle(disc.depth, disc.depth, OUTLINE);
  const float2 centre = centre_of(disc);
  const auto weighted = [&](Vec3 a) { return Vec3{OUTLINE * a.x, OUTLINE * a.y, -a.z} * inverse; };
  const Disc twice = disc.about(2 * centre.x, 2 * centre.y);
  grad.x = grad.x + weighted(disc.depth) * pull.x, grad.y = grad.y + weighted(disc.depth) * pull.y;
  grad.depth = grad.depth + weighted(twice.x) * pull.x + weighted(twice.y) * pull.y;
}

DEVICE void add_outer(float* grad_pose, Vec3 pull, Vec3 source, float shift) {
  const float pulls[] = {pull.x, pull.y, pull.z};
  UNROLL
  for (int row = 0; row < 3; row++) {
    grad_pose[4 * row] += pulls[row] * source.x, grad_pose[4 * row + 1] += pulls[row] * source.y;
    grad_pose[4 * row + 2] += pulls[row] * source.z, grad_pose[4 * row + 3] += pulls[row] * shift;
  }
}

// A thread serves a surfel in all images, and a block stays within a scene. As in diff_surfel_rasterization, the factor
// on the scales is taken for 1, and under its rules the quaternion gets the gradient of the normalised one.
KERNEL project_surfels_backward(const float* __restrict__ means, const float4* __restrict__ quats,
                                const float* __restrict__ scales, const float* __restrict__ given,
                                const float* __restrict__ viewmats, const float* __restrict__ lenses,
                                const int2* __restrict__ radii, const float2* __restrict__ grad_means2d,
                                const float* __restrict__ grad_depths, const float* __restrict__ grad_discs,
                                float* __restrict__ grad_means, float4* __restrict__ grad_quats,
                                float2* __restrict__ grad_scales, float* __restrict__ grad_given,
                                float* __restrict__ grad_opacities, FloatSum* __restrict__ grad_viewmats,
                                float* __restrict__ grad_probe, int scenes, int cameras, int count, int width,
                                int height, bool continues_means) {
  const i64 padded = ((i64)count + BLOCK - 1) / BLOCK * BLOCK, scene = thread_index() / padded,
            n = thread_index() % padded, i = scene * count + min(n, (i64)count - 1);
  if (scene >= scenes) return;
  Ellipsoid turned = axes_of(quats, scales, i, 1.f);
  const Vec3 mean = load_vec3(means, i);
  Vec3 grad_mean = {}, grad_u = {}, grad_v = {}, grad_axis = {}, probed = {};
  Disc grad_all = {};
  float grad_opacity = 0.f;
  bool ever_seen = false;

  for (i64 image = scene * cameras; image < (scene + 1) * cameras; image++) {
    const i64 index = image * count + n;
    float grad_pose[12] = {};
    if (n < count && radii[index].x) {
      ever_seen = true;
      const Camera camera(viewmats, lenses, image, width, height);
      Disc disc = camera.disc_of(mean, turned), grad = {};
      if (given) disc = Disc::load(given + 9 * i);
      Vec3 grad_normal = {};
      if (grad_discs) {
        const float* row = grad_discs + DISC * index;
        grad = Disc::load(row), grad_normal = load_vec3(row, 3), grad_opacity += row[DISC_OPACITY];
      }
      probed = probed + Vec3{grad.x.z * width, grad.y.z * height, 0} * (.5f * disc.depth.z);
      if (grad_means2d) pull_centre(disc, grad_means2d[index], grad);
      if (given) grad_all = {grad_all.x + grad.x, grad_all.y + grad.y, grad_all.depth + grad.depth}, grad = {};

      const Vec3 to_u = {grad.x.x, grad.y.x, grad.depth.x}, to_v = {grad.x.y, grad.y.y, grad.depth.y};
      const Vec3 to_centre = {grad.x.z, grad.y.z, grad.depth.z},
                 to_depth = {0, 0, grad_depths ? grad_depths[index] : 0};
      const bool faces_eye = dot(camera.view.rotate(turned.axes[2]), camera.view.apply(mean)) < 0;
      grad_normal = grad_normal * (faces_eye ? 1.f : -1.f);
      grad_u = grad_u + camera.to_pixels.rotate_back(to_u), grad_v = grad_v + camera.to_pixels.rotate_back(to_v);
      grad_mean = grad_mean + camera.to_pixels.rotate_back(to_centre) + camera.view.rotate_back(to_depth);
      grad_axis = grad_axis + camera.view.rotate_back(grad_normal);

      const auto in_view = [&](Vec3 a) { return camera.lens_x * a.x + camera.lens_y * a.y + Vec3{0, 0, a.z}; };
      add_outer(grad_pose, in_view(to_u), turned.axes[0] * turned.scale.x, 0);
      add_outer(grad_pose, in_view(to_v), turned.axes[1] * turned.scale.y, 0);
      add_outer(grad_pose, in_view(to_centre) + to_depth, mean, 1);
      add_outer(grad_pose, grad_normal, turned.axes[2], 0);
    }
    if (grad_viewmats) add_wave_sums(grad_viewmats + 16 * image, grad_pose);
  }
  if (n >= count) return;

  store_vec3(grad_means, i, continues_means ? load_vec3(grad_means, i) + grad_mean : grad_mean);
  if (grad_opacities) grad_opacities[i] = grad_opacity;
  if (grad_probe) store_vec3(grad_probe, i, probed);
  if (given) {
    store_vec3(grad_given, 3 * i, grad_all.x), store_vec3(grad_given, 3 * i + 1, grad_all.y);
    store_vec3(grad_given, 3 * i + 2, grad_all.depth);
    return;
  }
  grad_quats[i] = make_float4(0, 0, 0, 0), grad_scales[i] = make_float2(0, 0);
  if (!ever_seen) return;
  if (INRIA) turned.inverse_length = 1;
  grad_quats[i] = turned.turned_by(grad_u * (2 * turned.scale.x), grad_v * (2 * turned.scale.y), grad_axis * 2, !INRIA);
  grad_scales[i] = make_float2(dot(grad_u, turned.axes[0]), dot(grad_v, turned.axes[1]));
}

// From a point in the camera's frame to the image, for the MODEL that the kernel is compiled with.

#include "covariance.h"
#include "dual.h"

// INRIA is the pinhole of diff_gaussian_rasterization, which places a splat by a separate matrix.
enum Model { PINHOLE, ORTHO, FISHEYE, INRIA };

// Where a point lands, in pixels, and the rows of the Jacobian that carries a covariance along.
template <class T> struct Image {
  T x, y;
  Point<T> across, down;
};

struct Lens {
  float fx, fy, cx, cy, width, height;

  static DEVICE Lens load(const float* Ks, i64 camera, int width, int height) {
    const float* K = Ks + 9 * camera;
    return {K[0], K[4], K[2], K[5], (float)width, (float)height};
  }

  template <class T> DEVICE Image<T> project(Point<T> p) const {
    if (MODEL == ORTHO) return {fx * p.x + cx, fy * p.y + cy, {fx, 0.f, 0.f}, {0.f, fy, 0.f}};
    if (MODEL == FISHEYE) return fisheye(p);
    const T inverse = reciprocal(p.z), u = p.x * inverse, v = p.y * inverse;
    return {fx * u + cx,
            fy * v + cy,
            {fx * inverse, 0.f, -fx * limited(u, p.z, inverse, fx, cx, width) * inverse},
            {0.f, fy * inverse, -fy * limited(v, p.z, inverse, fy, cy, height) * inverse}};
  }

  // The Jacobian stops following a point 15% of the image beyond its border, where it would stretch a splat across it.
  template <class T> static DEVICE T limited(T tangent, T z, T inverse, float focal, float centre, float size) {
    const float held = clamp(value_of(tangent), (-0.15f * size - centre) / focal, (1.15f * size - centre) / focal);
    if (held == value_of(tangent)) return tangent;
    return MODEL == INRIA ? held * value_of(z) * inverse
                          : T(held);  // Inria holds the coordinate, and gsplat the tangent
  }

  // Equidistant: the distance from the centre is the angle from the axis.
  template <class T> DEVICE Image<T> fisheye(Point<T> p) const {
    constexpr float TINY = 1e-7f;  // keeps the axis itself regular
    const T length = root(p.x * p.x + p.y * p.y) + TINY, bend = angle(length, p.z) * reciprocal(length);
    const T xx = p.x * p.x + TINY, yy = p.y * p.y, per_square = reciprocal(xx + yy),
            per_distance = reciprocal(xx + yy + p.z * p.z);
    const T radial = p.z * per_distance * per_square, around = bend * per_square, mixed = p.x * p.y * (radial - around);
    return {fx * p.x * bend + cx,
            fy * p.y * bend + cy,
            {fx * (xx * radial + yy * around), fx * mixed, -fx * p.x * per_distance},
            {fy * mixed, fy * (yy * radial + xx * around), -fy * p.y * per_distance}};
  }
};

template <class T> DEVICE Vec3 value_of(Point<T> p) { return {value_of(p.x), value_of(p.y), value_of(p.z)}; }

// The gradient of the point that `image` was made from.
DEVICE Vec3 pull_back(const Image<Dual>& image, float2 grad_position, Vec3 grad_across, Vec3 grad_down) {
  return image.x.slope * grad_position.x + image.y.slope * grad_position.y + image.across.x.slope * grad_across.x +
         image.across.y.slope * grad_across.y + image.across.z.slope * grad_across.z +
         image.down.x.slope * grad_down.x + image.down.y.slope * grad_down.y + image.down.z.slope * grad_down.z;
}

// A covariance seen through two rows of a Jacobian.
struct Flat {
  float xx, xy, yy;

  static DEVICE Flat of(Symmetric covariance, Vec3 across, Vec3 down) {
    return {dot(across, covariance * across), dot(down, covariance * across), dot(down, covariance * down)};
  }

  DEVICE float determinant() const { return xx * yy - xy * xy; }

  // For a Flat that holds gradients. Adds to `grad_covariance`, and sets the other two.
  DEVICE void backward(Symmetric covariance, Vec3 across, Vec3 down, Symmetric& grad_covariance, Vec3& grad_across,
                       Vec3& grad_down) const {
    grad_covariance.add_outer(across, across * xx + down * xy);
    grad_covariance.add_outer(down, down * yy);
    grad_across = covariance * (across * (2.f * xx) + down * xy);
    grad_down = covariance * (down * (2.f * yy) + across * xy);
  }
};

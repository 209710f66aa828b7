// A number with its derivatives by the three coordinates of a point. A formula that is written once for any number
// type then gives its value with floats, and its gradient with these.

#include "vec3.h"

struct Dual {
  float value;
  Vec3 slope;

  DEVICE Dual(float value = 0.f, Vec3 slope = {0.f, 0.f, 0.f}) : value(value), slope(slope) {}
};

DEVICE Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
DEVICE Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
DEVICE Dual operator*(Dual a, Dual b) { return {a.value * b.value, a.slope * b.value + b.slope * a.value}; }
DEVICE Dual operator+(Dual a, float b) { return {a.value + b, a.slope}; }
DEVICE Dual operator-(Dual a, float b) { return {a.value - b, a.slope}; }
DEVICE Dual operator*(float a, Dual b) { return {a * b.value, b.slope * a}; }

DEVICE float value_of(float a) { return a; }
DEVICE float value_of(Dual a) { return a.value; }

DEVICE float reciprocal(float a) { return 1.f / a; }
DEVICE Dual reciprocal(Dual a) {
  const float r = 1.f / a.value;
  return {r, a.slope * -r * r};
}

// The slope at 0 is taken as 0.
DEVICE float root(float a) { return sqrtf(a); }
DEVICE Dual root(Dual a) {
  const float r = sqrtf(a.value);
  return {r, a.slope * (r > 0.f ? 0.5f / r : 0.f)};
}

DEVICE float angle(float y, float x) { return atan2f(y, x); }
DEVICE Dual angle(Dual y, Dual x) {
  return {atan2f(y.value, x.value),
          (y.slope * x.value - x.slope * y.value) * (1.f / (x.value * x.value + y.value * y.value))};
}

template <class T> struct Point {
  T x, y, z;
};

DEVICE Point<float> plain(Vec3 p) { return {p.x, p.y, p.z}; }
DEVICE Point<Dual> with_slopes(Vec3 p) {
  return {{p.x, {1.f, 0.f, 0.f}}, {p.y, {0.f, 1.f, 0.f}}, {p.z, {0.f, 0.f, 1.f}}};
}

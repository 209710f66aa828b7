// What the visibility buffer works on, under any rules of sampling.

constexpr int NARROW_SIDE = 2000;  // up to this many pixels, an edge function fits 32 bits, which is faster

struct Triangle {
  Offset image;
  int index;
  float4 a, b, c;
  bool crosses_frustum;
};

// Inclusive bounds in pixels.
struct Box {
  int left, bottom, right, top;
  DEVICE bool empty() const { return right < left || top < bottom; }
  DEVICE int width() const { return right - left + 1; }
  DEVICE int height() const { return top - bottom + 1; }
};

template <class Point> DEVICE void swap_if(bool condition, Point& a, Point& b) {
  const Point first = a;
  a = {condition ? b.x : a.x, condition ? b.y : a.y, condition ? b.z : a.z};
  b = {condition ? first.x : b.x, condition ? first.y : b.y, condition ? first.z : b.z};
}

template <class Point> DEVICE bool precedes(Point a, Point b) { return a.y < b.y || (a.y == b.y && a.x < b.x); }

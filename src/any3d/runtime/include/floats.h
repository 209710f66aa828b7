// A few floats that travel together, aligned so that one instruction can load them.

template <int N> struct alignas(N % 4 == 0 ? 16 : N % 2 == 0 ? 8 : 4) Floats {
  float value[N];
};

template <int N> DEVICE Floats<N> operator+(Floats<N> a, Floats<N> b) {
  UNROLL
  for (int i = 0; i < N; i++) a.value[i] += b.value[i];
  return a;
}

template <int N> DEVICE Floats<N> operator-(Floats<N> a, Floats<N> b) {
  UNROLL
  for (int i = 0; i < N; i++) a.value[i] -= b.value[i];
  return a;
}

template <int N> DEVICE Floats<N> operator*(Floats<N> a, float s) {
  UNROLL
  for (int i = 0; i < N; i++) a.value[i] *= s;
  return a;
}

template <int N> DEVICE float dot(Floats<N> a, Floats<N> b) {
  float sum = 0.f;
  UNROLL
  for (int i = 0; i < N; i++) sum += a.value[i] * b.value[i];
  return sum;
}

template <int N> DEVICE bool is_zero(Floats<N> a) {
  bool zero = true;
  UNROLL
  for (int i = 0; i < N; i++) zero &= a.value[i] == 0.f;
  return zero;
}

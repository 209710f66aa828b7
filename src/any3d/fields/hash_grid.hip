// The multiresolution hash encoding (Müller and others, 2022). A thread serves a point at one level, and the threads of
// a level follow each other, so that its part of the table stays in the cache.
#pragma any3d generic
#pragma any3d variant "DIMS=3 FEATURES=2 IS_SMOOTH=0"
#pragma any3d variant "DIMS=3 FEATURES=2 IS_SMOOTH=1"

constexpr int CORNERS = 1 << DIMS;

DEVICE u32 prime_of(int axis) { return axis == 0 ? 1 : axis == 1 ? 2654435761u : axis == 2 ? 805459861u : 3674653429u; }

// hash_grid.py writes these.
struct Level {
  int start, rows, side;  // the side is 0 where the level is hashed
  float scale;
};

struct Cell {
  Level level;
  i64 point, output;  // where the point's coordinates start, and its features at this level
  u32 low[DIMS];
  float share[DIMS], slope[DIMS], bend[DIMS];  // of the upper corner along each axis, and its two derivatives
  bool is_real;

  DEVICE Cell(const float* points, const int* levels, i64 count, int level_count) {
    const i64 row = thread_index() % count, number = thread_index() / count;
    const int* at = levels + 4 * number;
    level = {at[0], at[1], at[2], __int_as_float(at[3])};
    point = row * DIMS, output = (row * level_count + number) * FEATURES, is_real = true;
    UNROLL
    for (int axis = 0; axis < DIMS; axis++) {
      const float place = fused(level.scale, points[point + axis], .5f), whole = floorf(clamp(place, -2e9f, 2e9f)),
                  t = place - whole;
      is_real &= fabsf(place) < 2e9f, low[axis] = (int)whole;
      share[axis] = IS_SMOOTH ? t * t * (3 - 2 * t) : t;
      slope[axis] = level.scale * (IS_SMOOTH ? 6 * t * (1 - t) : 1);
      bend[axis] = IS_SMOOTH ? level.scale * level.scale * (6 - 12 * t) : 0;
    }
  }

  // Where a corner's features start in the table.
  DEVICE i64 entry(int corner) const {
    u32 dense = 0, hashed = 0;
    UNROLL
    for (int axis = DIMS - 1; axis >= 0; axis--) {
      const u32 at = low[axis] + (corner >> axis & 1);
      dense = dense * level.side + at, hashed ^= at * prime_of(axis);
    }
    return ((i64)level.start + (level.side ? dense : hashed) % (u32)level.rows) * FEATURES;
  }

  // A corner's weight, or its derivative along one axis or two.
  DEVICE float weight(int corner, int first = -1, int second = -1) const {
    float product = 1;
    UNROLL
    for (int axis = 0; axis < DIMS; axis++) {
      const int order = (axis == first) + (axis == second);
      const float upper = order == 0 ? share[axis] : order == 1 ? slope[axis] : bend[axis];
      product *= corner >> axis & 1 ? upper : (order == 0) - upper;
    }
    return product;
  }
};

DEVICE float dot_features(const float* a, const float* b) {
  float sum = 0;
  UNROLL
  for (int f = 0; f < FEATURES; f++) sum += a[f] * b[f];
  return sum;
}

template <int N> DEVICE void add_times(FloatSum* sums, float factor, const float* values) {
  UNROLL
  for (int i = 0; i < N; i++) atomicAdd(sums + i, factor * values[i]);
}

KERNEL hash_grid(const float* __restrict__ points, const float* __restrict__ table, const int* __restrict__ levels,
                 float* __restrict__ features, i64 count, int level_count) {
  if (thread_index() >= count * level_count) return;
  const Cell cell(points, levels, count, level_count);
  float sums[FEATURES] = {};
  UNROLL
  for (int corner = 0; corner < CORNERS; corner++) {
    UNROLL
    for (int f = 0; f < FEATURES; f++) sums[f] += cell.weight(corner) * table[cell.entry(corner) + f];
  }
  UNROLL
  for (int f = 0; f < FEATURES; f++) features[cell.output + f] = cell.is_real ? sums[f] : 0.f;
}

// `pulls` is the gradient of the features. Either result may be null.
KERNEL hash_grid_gradients(const float* __restrict__ points, const float* __restrict__ table,
                           const int* __restrict__ levels, const float* __restrict__ pulls, FloatSum* to_points,
                           FloatSum* to_table, i64 count, int level_count) {
  if (thread_index() >= count * level_count) return;
  const Cell cell(points, levels, count, level_count);
  if (!cell.is_real) return;
  float sums[DIMS] = {};
  UNROLL
  for (int corner = 0; corner < CORNERS; corner++) {
    if (to_table) add_times<FEATURES>(to_table + cell.entry(corner), cell.weight(corner), pulls + cell.output);
    const float value = to_points ? dot_features(table + cell.entry(corner), pulls + cell.output) : 0.f;
    UNROLL
    for (int axis = 0; axis < DIMS; axis++) sums[axis] += value * cell.weight(corner, axis);
  }
  if (to_points) add_times<DIMS>(to_points + cell.point, 1, sums);
}

// The gradients of the kernel above. Any of the five may be null, but for `grad_pulls`.
KERNEL hash_grid_gradients_backward(const float* __restrict__ points, const float* __restrict__ table,
                                    const int* __restrict__ levels, const float* __restrict__ pulls,
                                    const float* __restrict__ grad_to_points, const float* __restrict__ grad_to_table,
                                    FloatSum* grad_points, FloatSum* grad_table, float* __restrict__ grad_pulls,
                                    i64 count, int level_count) {
  if (thread_index() >= count * level_count) return;
  const Cell cell(points, levels, count, level_count);
  const float* pull = pulls + cell.output;
  float way[DIMS], by_point[DIMS] = {}, by_pull[FEATURES] = {};
  UNROLL
  for (int axis = 0; axis < DIMS; axis++) way[axis] = grad_to_points ? grad_to_points[cell.point + axis] : 0.f;
  for (int corner = 0; corner < CORNERS && cell.is_real; corner++) {
    const i64 entry = cell.entry(corner);
    const float value = dot_features(table + entry, pull),
                other = grad_to_table ? dot_features(grad_to_table + entry, pull) : 0.f;
    float along = 0;  // the weight's derivative along `way`
    UNROLL
    for (int axis = 0; axis < DIMS; axis++) {
      along += way[axis] * cell.weight(corner, axis), by_point[axis] += other * cell.weight(corner, axis);
      UNROLL
      for (int second = 0; second < DIMS; second++)
        by_point[axis] += value * way[second] * cell.weight(corner, axis, second);
    }
    UNROLL
    for (int f = 0; f < FEATURES; f++)
      by_pull[f] += along * table[entry + f] + (grad_to_table ? cell.weight(corner) * grad_to_table[entry + f] : 0.f);
    if (grad_table && grad_to_points) add_times<FEATURES>(grad_table + entry, along, pull);
  }
  if (grad_points) add_times<DIMS>(grad_points + cell.point, 1, by_point);
  UNROLL
  for (int f = 0; f < FEATURES; f++) grad_pulls[cell.output + f] = by_pull[f];
}

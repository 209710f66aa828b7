// The value of sparse voxels at any point. One thread serves one point, so that its voxels are looked up once.
#pragma any3d generic
#pragma any3d block 128

#include "vec3.h"
#include "voxels.h"

constexpr float LEAST_WEIGHT = 1e-12f;
constexpr int CHUNK = 8;

// The voxels round a point. Bits 2, 1 and 0 of a corner's number say whether it is the upper one along x, y and z.
struct Stencil {
  int rows[8];
  Vec3 fraction;
  float total;

  DEVICE Vec3 shares(int corner) const {
    return {corner & 4 ? fraction.x : 1 - fraction.x, corner & 2 ? fraction.y : 1 - fraction.y,
            corner & 1 ? fraction.z : 1 - fraction.z};
  }

  DEVICE float weight(int corner) const {
    const Vec3 s = shares(corner);
    return s.x * s.y * s.z;
  }

  // The derivative of `weight` by the point.
  DEVICE Vec3 slope(int corner) const {
    const Vec3 s = shares(corner);
    return {(corner & 4 ? 1 : -1) * s.y * s.z, (corner & 2 ? 1 : -1) * s.x * s.z, (corner & 1 ? 1 : -1) * s.x * s.y};
  }

  DEVICE float value(const float* features, int channels, int channel) const {
    float sum = 0.f;
    UNROLL
    for (int corner = 0; corner < 8; corner++)
      if (rows[corner] >= 0) sum += weight(corner) * features[(i64)rows[corner] * channels + channel];
    return sum / total;
  }
};

DEVICE Stencil stencil_at(const Voxels& voxels, int item, Vec3 point, bool nearest) {
  const bool in_range = is_finite(point) && largest(point) < 0x1p30f;
  const Vec3 at = select(in_range, nearest ? point : point - Vec3{.5f, .5f, .5f}, {-2, -2, -2});
  const Vec3 low = {floorf(at.x), floorf(at.y), floorf(at.z)};
  Stencil stencil;
  stencil.fraction = select(nearest, {0, 0, 0}, at - low), stencil.total = 0.f;
  u64 keys[8];
  i64 slots[8];
  UNROLL
  for (int corner = 0; corner < 8; corner++) {
    const int x = (int)low.x + (corner >> 2), y = (int)low.y + (corner >> 1 & 1), z = (int)low.z + (corner & 1);
    keys[corner] = nearest && corner ? 0 : voxels.key_of(x, y, z, item);
  }
  KeySet{voxels.keys, voxels.bits}.find_all(keys, slots);
  UNROLL
  for (int corner = 0; corner < 8; corner++) stencil.rows[corner] = voxels.row_in(slots[corner]);
  UNROLL
  for (int corner = 0; corner < 8; corner++) stencil.total += stencil.rows[corner] < 0 ? 0.f : stencil.weight(corner);
  stencil.total = fmaxf(stencil.total, LEAST_WEIGHT);
  return stencil;
}

KERNEL sample_voxels_forward(const float* __restrict__ features, const float* __restrict__ points,
                             float* __restrict__ out, i64 count, i64 per_item, int channels, bool nearest,
                             u64* __restrict__ keys, const u32* __restrict__ owners, int bits, int size_x, int size_y,
                             int size_z) {
  const i64 i = thread_index();
  if (i >= count) return;
  const Voxels voxels = {keys, owners, bits, size_x, size_y, size_z};
  const Stencil stencil = stencil_at(voxels, i / per_item, load_vec3(points, i), nearest);
  // A row's channels are read one after another, while their line is still in the cache.
  for (int first = 0; first < channels; first += CHUNK) {
    float sums[CHUNK] = {};
    UNROLL
    for (int corner = 0; corner < 8; corner++) {
      if (stencil.rows[corner] < 0) continue;
      const float* row = features + (i64)stencil.rows[corner] * channels + first;
      const float weight = stencil.weight(corner) / stencil.total;
      UNROLL
      for (int k = 0; k < CHUNK; k += 2) {
        if (first + k >= channels) break;
        const float2 pair =
            channels % 2 ? float2{row[k], first + k + 1 < channels ? row[k + 1] : 0} : *(const float2*)(row + k);
        sums[k] += weight * pair.x, sums[k + 1] += weight * pair.y;
      }
    }
    UNROLL
    for (int k = 0; k < CHUNK; k++)
      if (first + k < channels) out[i * channels + first + k] = sums[k];
  }
}

// Either gradient may be null.
KERNEL sample_voxels_backward(const float* __restrict__ features, const float* __restrict__ points,
                              const float* __restrict__ grad_out, FloatSum* grad_features,
                              float* __restrict__ grad_points, i64 count, i64 per_item, int channels, bool nearest,
                              u64* __restrict__ keys, const u32* __restrict__ owners, int bits, int size_x, int size_y,
                              int size_z) {
  const i64 i = thread_index();
  if (i >= count) return;
  const Voxels voxels = {keys, owners, bits, size_x, size_y, size_z};
  const Stencil stencil = stencil_at(voxels, i / per_item, load_vec3(points, i), nearest);
  const bool moves = grad_points && !nearest && stencil.total > LEAST_WEIGHT;
  Vec3 pull = {0, 0, 0};
  for (int channel = 0; channel < channels; channel++) {
    const float grad = grad_out[i * channels + channel] / stencil.total;
    const float value = moves ? stencil.value(features, channels, channel) : 0.f;
    UNROLL
    for (int corner = 0; corner < 8; corner++) {
      if (stencil.rows[corner] < 0 || grad == 0.f) continue;
      const i64 place = (i64)stencil.rows[corner] * channels + channel;
      if (grad_features) atomicAdd(grad_features + place, stencil.weight(corner) * grad);
      if (moves) pull = pull + stencil.slope(corner) * (grad * (features[place] - value));
    }
  }
  if (grad_points) store_vec3(grad_points, i, pull);
}

// Colours from real spherical harmonics up to DEGREE, of which each Gaussian stores STORED coefficients per channel.
//
// The layout is that of project.hip. A direction runs from the camera's eye to the mean. The eyes come from `eyes`, or
// else from `viewmats`, or else lie at the origin. With `is_color` the result is max(value + 0.5, 0).
// With IS_SPLIT, `coefficients` has only the first of each Gaussian, and `further` the others.
#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "DEGREE=3 STORED=16 IS_SPLIT=0"
#pragma any3d variant "DEGREE=0 STORED=1 IS_SPLIT=0"
#pragma any3d variant "DEGREE=0 STORED=16 IS_SPLIT=0"
#pragma any3d variant "DEGREE=1 STORED=16 IS_SPLIT=0"
#pragma any3d variant "DEGREE=2 STORED=16 IS_SPLIT=0"
#pragma any3d variant "DEGREE=3 STORED=16 IS_SPLIT=1"
#pragma any3d variant "DEGREE=4 STORED=25 IS_SPLIT=0"

#include "color.h"
#include "dual.h"
#include "floats.h"
#include "pose.h"
#include "wave_sums.h"

constexpr int BASES = (DEGREE + 1) * (DEGREE + 1);
constexpr int ROW = 3 * STORED;
// Coefficients are read four at a time where the rows allow it.
constexpr int CHUNK = ROW % 4 == 0 && !IS_SPLIT ? 4 : 1, CHUNKS = (3 * BASES + CHUNK - 1) / CHUNK;

// Calls use(k, the value of basis function k) for a unit direction, with the signs that splat files use.
template <class T, class Use> DEVICE void for_each_basis(Point<T> d, Use use) {
  use(0, T(CONSTANT_BASIS));
  if (DEGREE < 1) return;
  use(1, -0.48860251190f * d.y), use(2, 0.48860251190f * d.z), use(3, -0.48860251190f * d.x);
  if (DEGREE < 2) return;
  // The real and imaginary parts of the powers of x + iy.
  const T zz = d.z * d.z, cos2 = d.x * d.x - d.y * d.y, sin2 = 2.f * d.x * d.y;
  use(4, 0.54627421530f * sin2), use(8, 0.54627421530f * cos2);
  use(5, -1.09254843059f * d.z * d.y), use(7, -1.09254843059f * d.z * d.x);
  use(6, 0.31539156525f * (3.f * zz - 1.f));
  if (DEGREE < 3) return;
  const T cos3 = d.x * cos2 - d.y * sin2, sin3 = d.x * sin2 + d.y * cos2, third = -0.45704579946f * (5.f * zz - 1.f);
  use(9, -0.59004358993f * sin3), use(15, -0.59004358993f * cos3);
  use(10, 1.44530572132f * d.z * sin2), use(14, 1.44530572132f * d.z * cos2);
  use(11, third * d.y), use(13, third * d.x);
  use(12, 0.37317633259f * d.z * (5.f * zz - 3.f));
  if (DEGREE < 4) return;
  const T even = 0.47308734788f * (7.f * zz - 1.f), odd = -0.66904654356f * d.z * (7.f * zz - 3.f);
  use(16, 0.62583573545f * (d.x * sin3 + d.y * cos3)), use(24, 0.62583573545f * (d.x * cos3 - d.y * sin3));
  use(17, -1.77013076978f * d.z * sin3), use(23, -1.77013076978f * d.z * cos3);
  use(18, even * sin2), use(22, even * cos2);
  use(19, odd * d.y), use(21, odd * d.x);
  use(20, 0.10578554692f * (zz * (35.f * zz - 30.f) + 3.f));
}

struct Coefficients {
  Floats<CHUNK> chunks[CHUNKS];

  DEVICE Coefficients(const float* coefficients, const float* further, i64 i) {
    UNROLL
    for (int k = 0; k < CHUNKS; k++) {
      const float* row = !IS_SPLIT ? coefficients + i * ROW : k < 3 ? coefficients + i * 3 : further + i * (ROW - 3);
      chunks[k] = ((const Floats<CHUNK>*)row)[IS_SPLIT && k >= 3 ? k - 3 : k];
    }
  }

  DEVICE float at(int k) const { return chunks[k / CHUNK].value[k % CHUNK]; }
  DEVICE Vec3 of_basis(int k) const { return {at(3 * k), at(3 * k + 1), at(3 * k + 2)}; }
};

struct Direction {
  Vec3 unit;
  float inverse_length;

  DEVICE Direction(const float* means, const float* eyes, const float* viewmats, i64 i, i64 image) {
    unit = {}, inverse_length = 0.f;
    if (DEGREE == 0) return;
    Vec3 offset = load_vec3(means, i);
    if (eyes)
      offset = offset - load_vec3(eyes, image);
    else if (viewmats)
      offset = offset - Pose::load(viewmats, image).eye();
    const float length = sqrtf(dot(offset, offset));
    inverse_length = length > 0.f ? 1.f / length : 0.f;
    unit = offset * inverse_length;
  }
};

// Gives zeros where `radii`, unless it is null, is zero.
KERNEL harmonics_forward(const float* __restrict__ means, const float* __restrict__ coefficients,
                         const float* __restrict__ further, const float* __restrict__ eyes,
                         const float* __restrict__ viewmats, const int2* __restrict__ radii, float* __restrict__ colors,
                         int scenes, int cameras, int count, bool is_color) {
  if (thread_index() >= (i64)scenes * cameras * count) return;
  const int index = thread_index(), image = index / count, i = image / cameras * count + index % count;
  Vec3 sum = {};
  if (!radii || radii[index].x) {
    const Coefficients own(coefficients, further, i);
    for_each_basis(plain(Direction(means, eyes, viewmats, i, image).unit),
                   [&](int k, float basis) { sum = sum + own.of_basis(k) * basis; });
    if (is_color) sum = to_color(sum);
  }
  store_vec3(colors, index, sum);
}

// A Gaussian's basis values, and then the gradient of its colour. An odd length spreads them over the banks.
typedef float Factors[(BASES + 3) | 1];

// A wave writes the gradient of its Gaussians' coefficients from FROM to TO, or adds to it. `grads` holds only those.
template <int FROM, int TO>
DEVICE void write_products(float* grads, i64 first, int rows, const Factors* factors, bool adds) {
  constexpr int PER_ROW = (TO - FROM) / CHUNK;
  Floats<CHUNK>* out = (Floats<CHUNK>*)(grads + first * (TO - FROM));
  for (int chunk = lane_index(); chunk < rows * PER_ROW; chunk += WAVE) {
    const float* row = factors[chunk / PER_ROW];
    Floats<CHUNK> value = {};
    if (adds) value = out[chunk];
    UNROLL
    for (int k = 0; k < CHUNK; k++) {
      const int place = FROM + chunk % PER_ROW * CHUNK + k;
      if (place < 3 * BASES) value.value[k] += row[place / 3] * row[BASES + place % 3];
    }
    out[chunk] = value;
  }
}

// A thread has one Gaussian, and a block stays within one scene. The gradient of the coefficients is most of the memory
// that a training step writes, so a wave shares its factors and writes it in order. `colors` is null unless the
// forward pass had `is_color`. `grad_means` and `grad_eyes` may be null.
KERNEL harmonics_backward(const float* __restrict__ means, const float* __restrict__ coefficients,
                          const float* __restrict__ further, const float* __restrict__ eyes,
                          const float* __restrict__ viewmats, const int2* __restrict__ radii,
                          const float* __restrict__ colors, const float* __restrict__ grad_colors,
                          float* __restrict__ grad_means, float* grad_coefficients, float* grad_further,
                          FloatSum* __restrict__ grad_eyes, int scenes, int cameras, int count) {
  __shared__ Factors factors[BLOCK];
  const i64 padded = ((i64)count + BLOCK - 1) / BLOCK * BLOCK, scene = thread_index() / padded,
            n = thread_index() % padded;
  if (scene >= scenes) return;
  const i64 i = scene * count + n;
  const int first_thread = threadIdx.x - lane_index(), rows = min(count - (n - lane_index()), (i64)WAVE);
  float* own = factors[threadIdx.x];
  Vec3 grad_mean = {};

  for (int camera = 0; camera < cameras; camera++) {
    const i64 image = scene * cameras + camera, index = image * count + n;
    Vec3 g = {}, grad_offset = {};
    if (n < count && (!radii || radii[index].x)) {
      g = load_vec3(grad_colors, index);
      if (colors) g = unless_clamped(g, load_vec3(colors, index));
    }
    own[BASES] = g.x, own[BASES + 1] = g.y, own[BASES + 2] = g.z;
    if (g.x != 0.f || g.y != 0.f || g.z != 0.f) {
      const Direction direction(means, eyes, viewmats, i, image);
      const Coefficients stored(coefficients, further, i);
      Vec3 pull = {};
      for_each_basis(with_slopes(direction.unit), [&](int k, Dual basis) {
        own[k] = basis.value;
        if (k) pull = pull + basis.slope * dot(stored.of_basis(k), g);
      });
      grad_offset = (pull - direction.unit * dot(pull, direction.unit)) * direction.inverse_length;
    } else {
      UNROLL
      for (int k = 0; k < BASES; k++) own[k] = 0.f;
    }
    grad_mean = grad_mean + grad_offset;
    float grad_eye[3] = {-grad_offset.x, -grad_offset.y, -grad_offset.z};
    if (grad_eyes) add_wave_sums(grad_eyes + 3 * image, grad_eye);

    wave_sync();
    const i64 first = i - lane_index();
    write_products<0, IS_SPLIT ? 3 : ROW>(grad_coefficients, first, rows, factors + first_thread, camera);
    if (IS_SPLIT) write_products<IS_SPLIT ? 3 : 0, ROW>(grad_further, first, rows, factors + first_thread, camera);
    wave_sync();
  }
  if (grad_means && n < count) store_vec3(grad_means, i, grad_mean);
}

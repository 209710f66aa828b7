// The second factor of Karis's split sum: what GGX reflects of a white sky, as a scale and a bias of the specular
// colour.
#pragma any3d generic
#pragma any3d block 64

#include "vec3.h"

// A Fibonacci lattice of directions, which needs no sine: each is the one before, turned by the golden angle.
constexpr int SAMPLES = 987;
constexpr float GOLDEN_COSINE = -0.73736888f, GOLDEN_SINE = 0.67549029f;

DEVICE Vec3 unit(Vec3 v) { return v * rsqrtf(dot(v, v)); }

// Smith's masking, from which G1 = 2 * cosine / (cosine + this).
DEVICE float masking(float cosine, float alpha2) { return sqrtf(alpha2 + (1 - alpha2) * cosine * cosine); }

// Half vectors are drawn from the normals that the eye sees, by Dupuy and Benyoub's spherical caps (2023). All that is
// left of the integrand is then G2 / G1, which is smooth.
KERNEL split_sum(const float* __restrict__ cosines, const float* __restrict__ roughness, float2* __restrict__ out,
                 i64 count) {
  const i64 i = thread_index();
  if (i >= count) return;
  const float cosine = clamp(cosines[i], 1e-4f, 1.f), rough = clamp(roughness[i], 1e-3f, 1.f), alpha = rough * rough;
  const Vec3 eye = {sqrtf(1 - cosine * cosine), 0, cosine}, stretched = unit({alpha * eye.x, 0, eye.z});
  const float eye_masking = masking(cosine, alpha * alpha);
  float scale = 0.f, bias = 0.f, x = 1.f, y = 0.f;
  for (int k = 0; k < SAMPLES; k++) {
    const float z = 1 - (k + .5f) / SAMPLES * (1 + stretched.z), radius = sqrtf(1 - z * z);
    const Vec3 half = unit({alpha * (radius * x + stretched.x), alpha * radius * y, z + stretched.z});
    const float facing = clamp(dot(eye, half), 0.f, 1.f), light = fmaxf(2 * facing * half.z - cosine, 0.f);
    const float seen = light * (cosine + eye_masking) / (light * eye_masking + cosine * masking(light, alpha * alpha));
    const float grazing = 1 - facing, fresnel = grazing * grazing * grazing * grazing * grazing;
    scale += (1 - fresnel) * seen, bias += fresnel * seen;
    const float turned = GOLDEN_COSINE * x - GOLDEN_SINE * y;
    y = GOLDEN_SINE * x + GOLDEN_COSINE * y, x = turned;
  }
  out[i] = {scale / SAMPLES, bias / SAMPLES};
}

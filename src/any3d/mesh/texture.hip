// Filtered texture lookups. `last_level` is the number of levels in `mips`. `pixels_per_texture` is the number of
// pixels in a row that use the same texture of the batch.
#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "CHANNELS=3 FILTER=MIPMAP_LINEAR BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=3 FILTER=MIPMAP_LINEAR BOUNDARY=CUBE NARROW=1"
#pragma any3d variant "CHANNELS=4 FILTER=MIPMAP_LINEAR BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=1 FILTER=MIPMAP_LINEAR BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=3 FILTER=MIPMAP_NEAREST BOUNDARY=ZERO NARROW=1"
#pragma any3d variant "CHANNELS=3 FILTER=LINEAR BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=3 FILTER=LINEAR BOUNDARY=CLAMP NARROW=1"
#pragma any3d variant "CHANNELS=2 FILTER=LINEAR BOUNDARY=CLAMP NARROW=1"
#pragma any3d variant "CHANNELS=3 FILTER=LINEAR BOUNDARY=CUBE NARROW=1"
#pragma any3d variant "CHANNELS=3 FILTER=NEAREST BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=3 FILTER=MIPMAP_LINEAR BOUNDARY=WRAP NARROW=0"

#include "lookup.h"
#include "spans.h"

DEVICE Offset first_layer_of(Offset index, Pyramid pyramid, Offset pixels_per_texture) {
  return pyramid.layers == FACES ? 0 : quotient(index, pixels_per_texture) * FACES;
}

KERNEL texture_forward(const float* __restrict__ tex, const float* __restrict__ mips, const float* __restrict__ uv,
                       const float* __restrict__ uv_da, const float* __restrict__ bias, float* __restrict__ out,
                       int width, int height, i64 layers, int last_level, i64 pixels_per_texture, i64 pixels) {
  const Offset index = thread_index();
  if (index >= pixels) return;
  const Pyramid pyramid = {width, height, (Offset)layers};
  const Lookup lookup = {tex, mips, pyramid, first_layer_of(index, pyramid, pixels_per_texture), last_level};
  lookup.forward(uv, uv_da, bias, out, index);
}

// `grad_texels` is the gradient of `tex` followed by that of `mips`. Each of the four gradients may be null.
KERNEL texture_backward(const float* __restrict__ tex, const float* __restrict__ mips, const float* __restrict__ uv,
                        const float* __restrict__ uv_da, const float* __restrict__ bias,
                        const float* __restrict__ grad_out, FloatSum* __restrict__ grad_texels,
                        float* __restrict__ grad_uv, float* __restrict__ grad_uv_da, float* __restrict__ grad_bias,
                        int width, int height, i64 layers, int last_level, i64 pixels_per_texture, i64 pixels,
                        int span) {
  const Pyramid pyramid = {width, height, (Offset)layers};
  const Lookup::Gradients wanted = {grad_texels, grad_uv, grad_uv_da, grad_bias};
  const auto is_pulled = [&](Offset index) { return has_gradient(grad_out, index); };
  const auto pass_over = [&](Offset index) { wanted.clear(index); };
  for_wanted_pixels(pixels, span, is_pulled, pass_over, [&](Offset index, bool exists) {
    const Lookup lookup = {tex, mips, pyramid, first_layer_of(index, pyramid, pixels_per_texture), last_level};
    lookup.backward(uv, uv_da, bias, grad_out, wanted, index, exists);
  });
}

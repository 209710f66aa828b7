"""A kernel with RLX's fixed signature, written as plain HIP."""

TRIPLE = """#include <hip/hip_runtime.h>
extern "C" __global__ void rlx_custom(float* arena, unsigned out_off, unsigned out_len, unsigned n_inputs,
    unsigned in0_off, unsigned in0_len, unsigned in1_off, unsigned in1_len,
    unsigned in2_off, unsigned in2_len, unsigned in3_off, unsigned in3_len) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < out_len) arena[out_off + i] = 3.0f * arena[in0_off + i];
}"""

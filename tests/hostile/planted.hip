// Deliberate faults, which show that the sanitizers see what the kernels do.
#pragma any3d generic
#pragma any3d block 64

KERNEL write_at(float* values, int index) {
  __syncthreads();  // so that a fiber has been left and resumed
  values[index] = 1.f;
}

KERNEL read_at(float* values, int index) {
  __syncthreads();
  values[0] = values[index];
}

KERNEL write_shared_at(float* values, int index) {
  __shared__ float shared[8];
  float* volatile hidden = shared;  // as when a helper is given the array, whose size it cannot know
  hidden[index] = 1.f;
  __syncthreads();
  values[0] = shared[0];
}

KERNEL convert(float* values, int index) { values[0] = (int)values[index]; }

// Exercises the prelude's wave and block primitives. Not generic, so that the CPU runs it with real waves too.

// Each thread writes its wave's votes, its wave's running sum, and the value of its mirror image in the block.
KERNEL wave_primitives(const int* values, i64* votes, int* sums, int* mirrored) {
  __shared__ int exchanged[BLOCK];
  const i64 index = thread_index();
  const int value = values[index];
  votes[index] = wave_ballot(value & 1);
  sums[index] = wave_prefix_sum(value);
  exchanged[threadIdx.x] = value;
  __syncthreads();
  mirrored[index] = exchanged[BLOCK - 1 - threadIdx.x];
}

// For a user's kernel that is launched with a grid. Every back end starts a block as one row of threads, which is
// given its shape here. As on a GPU, x varies fastest, so each wave has the threads that CUDA would give it.

namespace any3d {
struct Place {
  u32 x, y, z;
};

constexpr u32 BLOCK_SHAPE_X = ANY3D_BLOCK_X, BLOCK_SHAPE_Y = ANY3D_BLOCK_Y;
DEVICE Place block_shape() { return {BLOCK_SHAPE_X, BLOCK_SHAPE_Y, BLOCK / (BLOCK_SHAPE_X * BLOCK_SHAPE_Y)}; }
DEVICE Place place_in_block() {
  const u32 flat = threadIdx.x;
  return {flat % BLOCK_SHAPE_X, flat / BLOCK_SHAPE_X % BLOCK_SHAPE_Y, flat / (BLOCK_SHAPE_X * BLOCK_SHAPE_Y)};
}
}  // namespace any3d

// The prelude's versions leave out z, which our own launches never have.
DEVICE i64 any3d_block_index() { return (i64)blockIdx.z * gridDim.y * gridDim.x + block_index(); }
DEVICE i64 any3d_thread_index() { return any3d_block_index() * BLOCK + threadIdx.x; }
DEVICE i64 any3d_thread_count() { return thread_count() * gridDim.z; }
#define block_index any3d_block_index
#define thread_index any3d_thread_index
#define thread_count any3d_thread_count

#if ANY3D_BLOCK_X != BLOCK
#undef threadIdx
#undef blockDim
#define threadIdx (any3d::place_in_block())
#define blockDim (any3d::block_shape())
#endif

// What `extern __shared__ TYPE name[];` has been rewritten to.
#ifdef ANY3D_ON_CPU
ANY3D_EXPORT char* any3d_dynamic_shared() {
  alignas(64) static char bytes[any3d::DYNAMIC_SHARED_ROOM];
  return bytes;
}
#define ANY3D_DYNAMIC_SHARED(name, ...) __VA_ARGS__* const name = (__VA_ARGS__*)any3d_dynamic_shared()
#else
#define ANY3D_DYNAMIC_SHARED(name, ...) extern __shared__ __align__(16) __VA_ARGS__ name[]
#endif

// The structural similarity of two pictures or volumes. A block blurs four values over a tile of one slice, first
// across the slices if there is a third axis, and then along the rows and the columns in shared memory.
#pragma any3d generic
#pragma any3d variant "IS_VOLUME=0"
#pragma any3d variant "IS_VOLUME=1"

constexpr int REACH = 5, TAPS = 2 * REACH + 1, TILE_WIDTH = 32, TILE_HEIGHT = 16;  // ssim.py knows the tile
constexpr int HALO_WIDTH = TILE_WIDTH + 2 * REACH, HALO_HEIGHT = TILE_HEIGHT + 2 * REACH;
constexpr int ROW_RUN = 4, COLUMN_RUN = 2;  // neighbouring results of one thread, which share what it reads

// A Gaussian with a sigma of 1.5, summing to 1.
DEVICE float weight_of(int tap) {
  const int d = tap < REACH ? REACH - tap : tap - REACH;
  return d == 0   ? .26601172f
         : d == 1 ? .21300554f
         : d == 2 ? .10936069f
         : d == 3 ? .03600077f
         : d == 4 ? .00759876f
                  : .00102838f;
}

DEVICE void add_weighted(float4& sum, float weight, float4 a) {
  sum.x += weight * a.x, sum.y += weight * a.y, sum.z += weight * a.z, sum.w += weight * a.w;
}

template <int RUN> DEVICE void blur_run(const float4* from, int step, float4 (&sums)[RUN]) {
  UNROLL
  for (int i = 0; i < RUN + TAPS - 1; i++) {
    const float4 value = from[i * step];
    UNROLL
    for (int k = 0; k < RUN; k++)
      if (i - k >= 0 && i - k < TAPS) add_weighted(sums[k], weight_of(i - k), value);
  }
}

// The odd lengths of the rows spread a column over the banks.
struct Workspace {
  float4 halo[HALO_HEIGHT][HALO_WIDTH + 1], rows[HALO_HEIGHT][TILE_WIDTH + 1];
};

// `read(index)` gives the four values of a pixel, which are zero outside, and `write(index, blurred)` takes the
// results.
template <class Read, class Write>
DEVICE void blur_tile(Workspace& space, i64 slices, int depth, int height, int width, Read read, Write write) {
  const int columns = (width + TILE_WIDTH - 1) / TILE_WIDTH, rows = (height + TILE_HEIGHT - 1) / TILE_HEIGHT;
  const i64 slice = block_index() / ((i64)columns * rows), tile = block_index() % ((i64)columns * rows);
  if (slice >= slices) return;
  const int left = tile % columns * TILE_WIDTH, top = tile / columns * TILE_HEIGHT, z = slice % depth;

  for (int i = threadIdx.x; i < HALO_WIDTH * HALO_HEIGHT; i += BLOCK) {
    const int x = left + i % HALO_WIDTH - REACH, y = top + i / HALO_WIDTH - REACH;
    const i64 index = (slice * height + y) * width + x;
    float4 value = make_float4(0, 0, 0, 0);
    if (x >= 0 && x < width && y >= 0 && y < height) {
      if (!IS_VOLUME) value = read(index);
      for (int d = max(-REACH, -z); IS_VOLUME && d <= min(REACH, depth - 1 - z); d++)
        add_weighted(value, weight_of(d + REACH), read(index + (i64)d * height * width));
    }
    space.halo[i / HALO_WIDTH][i % HALO_WIDTH] = value;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < HALO_HEIGHT * TILE_WIDTH / ROW_RUN; i += BLOCK) {
    const int y = i % HALO_HEIGHT, x = i / HALO_HEIGHT * ROW_RUN;
    float4 sums[ROW_RUN] = {};
    blur_run(&space.halo[y][x], 1, sums);
    UNROLL
    for (int k = 0; k < ROW_RUN; k++) space.rows[y][x + k] = sums[k];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < TILE_WIDTH * TILE_HEIGHT / COLUMN_RUN; i += BLOCK) {
    const int x = i % TILE_WIDTH, y = i / TILE_WIDTH * COLUMN_RUN;
    float4 sums[COLUMN_RUN] = {};
    blur_run(&space.rows[0][0] + y * (TILE_WIDTH + 1) + x, TILE_WIDTH + 1, sums);
    UNROLL
    for (int k = 0; k < COLUMN_RUN; k++)
      if (left + x < width && top + y + k < height) write((slice * height + top + y + k) * width + left + x, sums[k]);
  }
}

// `slopes`, unless null, gets the derivatives by the blurred a, b, a² + b² and ab.
KERNEL ssim_forward(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ similarity,
                    float4* __restrict__ slopes, float c1, float c2, i64 slices, int depth, int height, int width) {
  __shared__ Workspace space;
  const auto read = [&](i64 i) { return make_float4(a[i], b[i], a[i] * a[i] + b[i] * b[i], a[i] * b[i]); };
  const auto write = [&](i64 i, float4 mean) {
    const float product = mean.x * mean.y, squares = mean.x * mean.x + mean.y * mean.y;
    const float brightness = 2 * product + c1, structure = 2 * (mean.w - product) + c2;
    const float per_brightness = 1 / (squares + c1), per_structure = 1 / (mean.z - squares + c2);
    const float scale = per_brightness * per_structure, value = brightness * structure * scale;
    similarity[i] = value;
    const float by_other = 2 * (structure - brightness) * scale, by_own = 2 * value * (per_structure - per_brightness);
    if (slopes)
      slopes[i] = make_float4(by_other * mean.y + by_own * mean.x, by_other * mean.x + by_own * mean.y,
                              -value * per_structure, 2 * brightness * scale);
  };
  blur_tile(space, slices, depth, height, width, read, write);
}

// The blur is its own transpose. Either of `grad_a` and `grad_b` may be null.
KERNEL ssim_backward(const float* __restrict__ a, const float* __restrict__ b, const float4* __restrict__ slopes,
                     const float* __restrict__ grad_similarity, float* __restrict__ grad_a, float* __restrict__ grad_b,
                     i64 slices, int depth, int height, int width) {
  __shared__ Workspace space;
  const auto read = [&](i64 i) {
    float4 pull = make_float4(0, 0, 0, 0);
    add_weighted(pull, grad_similarity[i], slopes[i]);
    return pull;
  };
  const auto write = [&](i64 i, float4 pull) {
    if (grad_a) grad_a[i] = pull.x + 2 * a[i] * pull.z + b[i] * pull.w;
    if (grad_b) grad_b[i] = pull.y + 2 * b[i] * pull.z + a[i] * pull.w;
  };
  blur_tile(space, slices, depth, height, width, read, write);
}

// SSIM's window and formula. A block blurs four values over a tile of one slice, first across the slices with
// IS_VOLUME, and then along the rows and the columns in shared memory.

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

// The odd length of a row spreads a column over the banks.
constexpr int STRIDE = HALO_WIDTH + 1;
struct Workspace {
  float4 halo[HALO_HEIGHT][STRIDE];
};

// In place, since a second array would leave room for only two blocks on a compute unit of CDNA.
DEVICE void blur_rows(Workspace& space) {
  constexpr int RUNS = HALO_HEIGHT * TILE_WIDTH / ROW_RUN, ROUNDS = (RUNS + BLOCK - 1) / BLOCK;
  float4 sums[ROUNDS][ROW_RUN] = {};
  const auto start = [&](int run) { return &space.halo[run % HALO_HEIGHT][run / HALO_HEIGHT * ROW_RUN]; };
  for (int round = 0, run = threadIdx.x; round < ROUNDS; round++, run += BLOCK)
    if (run < RUNS) blur_run(start(run), 1, sums[round]);
  __syncthreads();
  for (int round = 0, run = threadIdx.x; round < ROUNDS; round++, run += BLOCK) {
    UNROLL
    for (int k = 0; k < ROW_RUN; k++)
      if (run < RUNS) start(run)[k] = sums[round][k];
  }
}

struct Tile {
  i64 slice;
  int left, top, z, depth, height, width;

  // The blocks of `interleaved` slices take turns, since those share their memory.
  DEVICE Tile(int depth, int height, int width, int interleaved = 1) : depth(depth), height(height), width(width) {
    const int columns = (width + TILE_WIDTH - 1) / TILE_WIDTH, rows = (height + TILE_HEIGHT - 1) / TILE_HEIGHT;
    const i64 turn = block_index() / interleaved, tile = turn % ((i64)columns * rows);
    slice = turn / ((i64)columns * rows) * interleaved + block_index() % interleaved, z = slice % depth;
    left = tile % columns * TILE_WIDTH, top = tile / columns * TILE_HEIGHT;
  }

  DEVICE i64 area() const { return (i64)height * width; }

  // `read(pixel)` gives the four values of a pixel, counted from the start of the slice. They are zero outside.
  // `write(pixel, blurred)` takes the results.
  template <class Read, class Write> DEVICE void blur(Workspace& space, Read read, Write write) const {
    const auto load = [&](int i) {
      const int x = left + i % HALO_WIDTH - REACH, y = top + i / HALO_WIDTH - REACH;
      const i64 pixel = (i64)y * width + x;
      const bool is_inside = ((u32)x < (u32)width) & ((u32)y < (u32)height);
      float4 value = make_float4(0, 0, 0, 0);
      if (!IS_VOLUME) {
        const float4 found = read(is_inside ? pixel : 0);
        if (is_inside) value = found;
      }
      for (int d = max(-REACH, -z); IS_VOLUME && is_inside && d <= min(REACH, depth - 1 - z); d++)
        add_weighted(value, weight_of(d + REACH), read(pixel + d * area()));
      return value;
    };
    // On a GPU all of a thread's reads are in flight at once.
    constexpr int HALO = HALO_WIDTH * HALO_HEIGHT, AT_ONCE = BLOCK == 1 || IS_VOLUME ? 1 : (HALO + BLOCK - 1) / BLOCK;
    for (int first = 0; first < HALO; first += AT_ONCE * BLOCK) {
      float4 values[AT_ONCE];
      UNROLL
      for (int k = 0; k < AT_ONCE; k++) values[k] = load(min(first + k * BLOCK + (int)threadIdx.x, HALO - 1));
      UNROLL
      for (int k = 0; k < AT_ONCE; k++) {
        const int i = first + k * BLOCK + threadIdx.x;
        if (i < HALO) space.halo[i / HALO_WIDTH][i % HALO_WIDTH] = values[k];
      }
    }
    __syncthreads();
    blur_rows(space);
    __syncthreads();
    for (int i = threadIdx.x; i < TILE_WIDTH * TILE_HEIGHT / COLUMN_RUN; i += BLOCK) {
      const int x = i % TILE_WIDTH, y = i / TILE_WIDTH * COLUMN_RUN;
      float4 sums[COLUMN_RUN] = {};
      blur_run(&space.halo[0][0] + y * STRIDE + x, STRIDE, sums);
      UNROLL
      for (int k = 0; k < COLUMN_RUN; k++)
        if (left + x < width && top + y + k < height) write((i64)(top + y + k) * width + left + x, sums[k]);
    }
  }
};

// The four values that are blurred.
DEVICE float4 moments(float a, float b) { return make_float4(a, b, a * a + b * b, a * b); }

DEVICE float2 moments_backward(float a, float b, float4 pull) {
  return make_float2(pull.x + 2 * a * pull.z + b * pull.w, pull.y + 2 * b * pull.z + a * pull.w);
}

struct Similarity {
  float value;
  float4 slopes;  // by the blurred moments

  DEVICE Similarity(float4 mean, float c1, float c2) {
    const float product = mean.x * mean.y, squares = mean.x * mean.x + mean.y * mean.y;
    const float brightness = 2 * product + c1, structure = 2 * (mean.w - product) + c2;
    const float per_brightness = 1 / (squares + c1), per_structure = 1 / (mean.z - squares + c2);
    const float scale = per_brightness * per_structure;
    value = brightness * structure * scale;
    const float by_other = 2 * (structure - brightness) * scale, by_own = 2 * value * (per_structure - per_brightness);
    slopes = make_float4(by_other * mean.y + by_own * mean.x, by_other * mean.x + by_own * mean.y,
                         -value * per_structure, 2 * brightness * scale);
  }
};

// What every kernel may use, on every platform. WAVE and BLOCK are macros: the lanes in a wave and the threads in a
// block. Every lane of a wave must reach each wave_* call, and every thread of a block each __syncthreads().
// Each platform also gives fast_exp2, fast_log2 and fast_reciprocal, which are right to about two units in the last
// place, and fused(a, b, c), which rounds a * b + c the same way wherever it is used. It has any3d::widen_f16 and
// narrow_to_f16 too, and any3d::load_fresh and store_fresh for an integer that other threads change during the launch.

#if WAVE == 64
typedef u64 LaneMask;
#else
typedef u32 LaneMask;
#endif

constexpr int WAVES_PER_BLOCK = (BLOCK + WAVE - 1) / WAVE;

// A launch that is too long for one row of the grid is folded into several.
DEVICE i64 block_index() { return (i64)blockIdx.y * gridDim.x + blockIdx.x; }
DEVICE i64 thread_index() { return block_index() * BLOCK + threadIdx.x; }
DEVICE i64 thread_count() { return (i64)gridDim.y * gridDim.x * BLOCK; }
DEVICE int lane_index() { return threadIdx.x % WAVE; }
DEVICE int wave_in_block() { return threadIdx.x / WAVE; }

DEVICE int count_lanes(LaneMask mask) { return WAVE == 64 ? __popcll(mask) : __popc((u32)mask); }
// The lowest lane of a mask that is not empty.
DEVICE int first_lane(LaneMask mask) { return (WAVE == 64 ? __ffsll((u64)mask) : __ffs((u32)mask)) - 1; }
DEVICE LaneMask lanes_below() { return ((LaneMask)1 << lane_index()) - 1; }

DEVICE LaneMask wave_ballot(bool vote, Site site = Site::here()) { return (LaneMask)any3d::ballot(vote, site); }
DEVICE bool wave_any(bool vote, Site site = Site::here()) { return wave_ballot(vote, site) != 0; }
// Makes the shared memory that each lane wrote visible to the rest of its wave.
DEVICE void wave_sync(Site site = Site::here()) { any3d::sync_wave(site); }

// `value` as another lane holds it. The lane's number wraps around the wave.
DEVICE u32 wave_read(u32 value, int lane, Site site = Site::here()) { return any3d::shuffle(value, lane, site); }
DEVICE int wave_read(int value, int lane, Site site = Site::here()) { return wave_read((u32)value, lane, site); }
DEVICE float wave_read(float value, int lane, Site site = Site::here()) {
  return __uint_as_float(wave_read(__float_as_uint(value), lane, site));
}
DEVICE u64 wave_read(u64 value, int lane, Site site = Site::here()) {
  const u64 high = wave_read((u32)(value >> 32), lane, site);
  return high << 32 | wave_read((u32)value, lane, site);
}
DEVICE i64 wave_read(i64 value, int lane, Site site = Site::here()) { return wave_read((u64)value, lane, site); }

// The sum of `value` over this lane and those below it.
template <class T> DEVICE T wave_prefix_sum(T value, Site site = Site::here()) {
  UNROLL
  for (int step = 1; step < WAVE; step *= 2) {
    const T below = wave_read(value, lane_index() - step, site);
    if (lane_index() >= step) value += below;
  }
  return value;
}

DEVICE bool is_finite(float value) { return fabsf(value) <= 3.40282347e38f; }
DEVICE bool is_finite(float4 v) { return is_finite(v.x) && is_finite(v.y) && is_finite(v.z) && is_finite(v.w); }
// A NaN becomes `low`, so the result is always safe to turn into an index.
DEVICE float clamp(float value, float low, float high) { return fminf(fmaxf(value, low), high); }
DEVICE int clamp(int value, int low, int high) { return min(max(value, low), high); }

// A float that a kernel only ever adds to, with atomicAdd. Under PyTorch's deterministic algorithms the kernel runs
// twice with another type here: ordered_sums.py says how.
#ifdef ORDERED_SUMS
struct FloatSum {
  u64 total;         // in units of 2^-30 of the largest term's power of two
  u32 top_exponent;  // as a float stores it
  u32 unused;
};

DEVICE void atomicAdd(FloatSum* sum, float term) {
  const u32 bits = __float_as_uint(term), stored = bits >> 23 & 0xff, exponent = max(stored, 1u);
  if (term == 0.f) return;
  if (exponent > sum->top_exponent) {  // which only the first run can find
    atomicMax(&sum->top_exponent, exponent);
    return;
  }
  const u32 digits = (bits & 0x7fffff) | (stored ? 0x800000 : 0), drop = sum->top_exponent - exponent;
  const i64 units = drop < 32 ? digits << 7 >> drop : 0;
  atomicAdd(&sum->total, (u64)(bits >> 31 ? -units : units));
}
#else
typedef float FloatSum;
#endif

// Part of lanes.h. HIP's own *_sync functions take masks of the whole wave, and trap unless every lane named is active.
// CUDA's allow lanes that have returned, so these are built on the instructions, which pass over inactive lanes.

namespace any3d_port {
namespace wave {

using Bits = unsigned long long;

ANY3D_PORT_LANE unsigned lane() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
ANY3D_PORT_LANE Bits ballot(bool predicate) { return __builtin_amdgcn_ballot_w64(predicate); }
ANY3D_PORT_LANE unsigned own_half(Bits lanes) { return static_cast<unsigned>(lanes >> (lane() & 32)); }

// `source` counts within the caller's warp.
ANY3D_PORT_LANE unsigned read(unsigned word, unsigned source) {
  return __builtin_amdgcn_ds_bpermute(((lane() & 32) | source) * 4, word);
}

// CUDA has overloads from int upwards, so a narrower value comes back as an int.
template <class T, bool = __is_class(T) || __is_union(T)> struct Promoted {
  using type = decltype(+T());
};
template <class T> struct Promoted<T, true> {
  using type = T;
};

// Every lane goes round once for each distinct value, so no vote lies in a branch that the compiler could move.
ANY3D_PORT_LANE Bits peers(unsigned word) {
  Bits result = 0;
  for (Bits left = ballot(true); left;) {
    const bool is_same = word == static_cast<unsigned>(__builtin_amdgcn_readlane(word, __builtin_ctzll(left)));
    const Bits same = ballot(is_same);
    result = is_same ? same : result;
    left &= ~same;
  }
  return result;
}

template <class T, class Combine> ANY3D_PORT_LANE T reduce(unsigned mask, T value, Combine combine) {
  const unsigned members = own_half(ballot(true)) & mask;
  T result = value;
  if (!ballot(members != ~0u)) {
    for (unsigned step = 16; step; step /= 2)
      result = combine(result, static_cast<T>(read(result, (lane() & 31) ^ step)));
    return result;
  }
  const Bits others = static_cast<Bits>(members) << (lane() & 32) & ~(1ull << lane());
  for (Bits left = ballot(true); left; left &= left - 1) {
    const int source = __builtin_ctzll(left);
    const T other = static_cast<T>(__builtin_amdgcn_readlane(value, source));
    result = others >> source & 1 ? combine(result, other) : result;
  }
  return result;
}

}  // namespace wave

ANY3D_PORT_LANE unsigned lane_id() { return wave::lane() & 31; }

// The lanes of a wave run in step, so only the compiler has to be kept from moving memory accesses.
ANY3D_PORT_LANE void syncwarp(unsigned = ~0u) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

ANY3D_PORT_LANE unsigned ballot_sync(unsigned mask, int predicate) {
  return wave::own_half(wave::ballot(predicate)) & mask;
}
ANY3D_PORT_LANE unsigned activemask() { return ballot_sync(~0u, 1); }
ANY3D_PORT_LANE int any_sync(unsigned mask, int predicate) { return ballot_sync(mask, predicate) != 0; }
ANY3D_PORT_LANE int all_sync(unsigned mask, int predicate) { return ballot_sync(mask, !predicate) == 0; }
ANY3D_PORT_LANE int uni_sync(unsigned mask, int predicate) {
  const int is_any = any_sync(mask, predicate), is_all = all_sync(mask, predicate);
  return is_all || !is_any;
}

// Bits are compared, as on NVIDIA: a NaN matches itself, and 0 does not match -0.
template <class T> ANY3D_PORT_LANE unsigned match_any_sync(unsigned mask, T value) {
  by_words(static_cast<typename wave::Promoted<T>::type>(value), [&](unsigned word) {
    mask &= wave::own_half(wave::peers(word));
    return word;
  });
  return mask;
}

template <class T> ANY3D_PORT_LANE unsigned match_all_sync(unsigned mask, T value, int* is_same) {
  const unsigned members = ballot_sync(mask, 1);
  *is_same = any3d_port::match_any_sync(mask, value) == members;
  return *is_same ? members : 0;
}

// As in PTX's shfl, only five bits of the operand count, and a lane whose source is out of range reads itself.
#define ANY3D_PORT_SHUFFLE(name, source)                                                              \
  template <class T> ANY3D_PORT_LANE auto name(unsigned, T value, unsigned operand, int width = 32) { \
    const unsigned self = lane_id(), within = (width - 1) & 31, other = operand & 31;                 \
    const unsigned from = (source);                                                                   \
    return by_words(static_cast<typename wave::Promoted<T>::type>(value),                             \
                    [=](unsigned word) { return wave::read(word, from); });                           \
  }
ANY3D_PORT_SHUFFLE(shfl_sync, (self & ~within) | (other & within))
ANY3D_PORT_SHUFFLE(shfl_up_sync, other <= (self & within) ? self - other : self)
ANY3D_PORT_SHUFFLE(shfl_down_sync, self + other <= (self | within) ? self + other : self)
ANY3D_PORT_SHUFFLE(shfl_xor_sync, (self ^ other) <= (self | within) ? self ^ other : self)
#undef ANY3D_PORT_SHUFFLE

#define ANY3D_PORT_REDUCE(name, T, combined)                                    \
  ANY3D_PORT_LANE T name(unsigned mask, T value) {                              \
    return wave::reduce(mask, value, [](T a, T b) -> T { return (combined); }); \
  }
ANY3D_PORT_REDUCE(reduce_add_sync, unsigned, a + b)
ANY3D_PORT_REDUCE(reduce_add_sync, int, static_cast<unsigned>(a) + b)
ANY3D_PORT_REDUCE(reduce_min_sync, unsigned, a < b ? a : b)
ANY3D_PORT_REDUCE(reduce_min_sync, int, a < b ? a : b)
ANY3D_PORT_REDUCE(reduce_max_sync, unsigned, a < b ? b : a)
ANY3D_PORT_REDUCE(reduce_max_sync, int, a < b ? b : a)
ANY3D_PORT_REDUCE(reduce_and_sync, unsigned, (a & b))
ANY3D_PORT_REDUCE(reduce_or_sync, unsigned, a | b)
ANY3D_PORT_REDUCE(reduce_xor_sync, unsigned, a ^ b)
#undef ANY3D_PORT_REDUCE

}  // namespace any3d_port

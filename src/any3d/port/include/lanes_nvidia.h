// Part of lanes.h. On NVIDIA each function is the intrinsic that it stands for.

namespace any3d_port {

ANY3D_PORT_LANE unsigned lane_id() {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

ANY3D_PORT_LANE void syncwarp(unsigned mask = ~0u) { __syncwarp(mask); }
ANY3D_PORT_LANE unsigned activemask() { return __activemask(); }
ANY3D_PORT_LANE unsigned ballot_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate); }
ANY3D_PORT_LANE int any_sync(unsigned mask, int predicate) { return __any_sync(mask, predicate); }
ANY3D_PORT_LANE int all_sync(unsigned mask, int predicate) { return __all_sync(mask, predicate); }
ANY3D_PORT_LANE int uni_sync(unsigned mask, int predicate) { return __uni_sync(mask, predicate); }

// As templates, these find the overloads of later headers, and ask nothing of an older GPU unless they are used.
#define ANY3D_PORT_FORWARD(name) \
  template <class... Rest> ANY3D_PORT_LANE auto name(unsigned mask, Rest... rest) { return __##name(mask, rest...); }
ANY3D_PORT_FORWARD(match_any_sync)
ANY3D_PORT_FORWARD(match_all_sync)
ANY3D_PORT_FORWARD(shfl_sync)
ANY3D_PORT_FORWARD(shfl_up_sync)
ANY3D_PORT_FORWARD(shfl_down_sync)
ANY3D_PORT_FORWARD(shfl_xor_sync)
ANY3D_PORT_FORWARD(reduce_add_sync)
ANY3D_PORT_FORWARD(reduce_min_sync)
ANY3D_PORT_FORWARD(reduce_max_sync)
ANY3D_PORT_FORWARD(reduce_and_sync)
ANY3D_PORT_FORWARD(reduce_or_sync)
ANY3D_PORT_FORWARD(reduce_xor_sync)
#undef ANY3D_PORT_FORWARD

}  // namespace any3d_port

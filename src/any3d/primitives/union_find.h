// Sets that many threads join at once. A set's root is its lowest member, whatever the order of the threads.
//
// A link is 2 * parent + parity. The parity says whether a node is turned against its parent, for users that need it.

struct Forest {
  u32* links;

  // 2 * root + the node's parity against that root. Each node on the way is moved up to its grandparent.
  DEVICE u32 find(u32 node) const {
    for (u32 parity = 0;;) {
      const u32 up = any3d::load_fresh(links + node);  // a cached link could show a node as a root for ever
      if (up / 2 == node) return 2 * node + parity;
      const u32 beyond = any3d::load_fresh(links + up / 2) ^ (up & 1);
      if (beyond != up) any3d::store_fresh(links + node, beyond);
      parity ^= beyond & 1, node = beyond / 2;
    }
  }

  DEVICE u32 root_of(u32 node) const { return find(node) / 2; }

  // `differ` is the parity of `a` against `b`. It is ignored if they are in one set already.
  DEVICE void join(u32 a, u32 b, u32 differ = 0) const {
    for (;;) {
      const u32 found_a = find(a), found_b = find(b);
      differ ^= (found_a ^ found_b) & 1, a = found_a / 2, b = found_b / 2;
      const u32 high = max(a, b);
      if (a == b || atomicCAS(links + high, 2 * high, 2 * min(a, b) + differ) == 2 * high) return;
    }
  }
};

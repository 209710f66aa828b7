// A set of 64-bit keys that many threads fill at once. hash_set.py makes room for it.

// Open addressing in 2^bits slots, at most half of them used. 0 is an empty slot.
struct KeySet {
  u64* keys;
  int bits;

  // Four keys in a row get neighbouring slots, since cells are looked up together. The step of a probe is longer than
  // such a run, and odd, so that it reaches every slot.
  static constexpr int RUN = 4, STEP = 5;

  DEVICE i64 wrap(u64 slot) const { return slot & (((u64)1 << bits) - 1); }
  DEVICE i64 first_slot(u64 key) const {
    u64 mixed = key / RUN * 0x9e3779b97f4a7c15ull;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ull;  // one product alone maps some lattices onto few slots
    return wrap((mixed >> (64 - bits)) + key % RUN);
  }

  DEVICE i64 insert(u64 key) const {
    for (i64 slot = first_slot(key);; slot = wrap(slot + STEP)) {
      const u64 found = atomicCAS(keys + slot, (u64)0, key);
      if (!found || found == key) return slot;
    }
  }

  // The slot of `key`, or -1.
  DEVICE i64 find(u64 key) const {
    for (i64 slot = first_slot(key);; slot = wrap(slot + STEP)) {
      const u64 found = keys[slot];
      if (found == key) return slot;
      if (!found) return -1;
    }
  }

  // `find` for several keys, where a key of 0 is not sought. They probe in step, so that their reads overlap.
  template <int N> DEVICE void find_all(const u64 (&sought)[N], i64 (&slots)[N]) const {
    u32 pending = 0;
    UNROLL
    for (int k = 0; k < N; k++)
      slots[k] = sought[k] ? first_slot(sought[k]) : -1, pending |= (u32)(sought[k] != 0) << k;
    while (pending) {
      u64 found[N];
      UNROLL
      for (int k = 0; k < N; k++) found[k] = pending >> k & 1 ? keys[slots[k]] : sought[k];
      UNROLL
      for (int k = 0; k < N; k++) {
        if (found[k] != sought[k]) slots[k] = found[k] ? wrap(slots[k] + STEP) : -1;
        if (found[k] == sought[k] || !found[k]) pending &= ~(1u << k);
      }
    }
  }
};

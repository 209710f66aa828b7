#pragma any3d generic

// Clears four words, with one store where it can.
DEVICE void clear_words(void* memory, i64 words) {
  const i64 first = 4 * thread_index();
  if (first + 4 <= words)
    ((int4*)memory)[first / 4] = make_int4(0, 0, 0, 0);
  else
    for (i64 word = first; word < words; word++) ((int*)memory)[word] = 0;
}

// All the buffers but the first may be null. spares.py knows their number.
KERNEL clear(void* a, void* b, void* c, void* d, void* e, void* f, i64 words) {
  clear_words(a, words);
  if (!b) return;
  void* others[] = {b, c, d, e, f};
  UNROLL
  for (int i = 0; i < 5; i++)
    if (others[i]) clear_words(others[i], words);
}

#pragma any3d generic

// Each thread clears four words, with one store where it can.
KERNEL clear(void* memory, i64 words) {
  const i64 first = 4 * thread_index();
  if (first + 4 <= words)
    ((int4*)memory)[first / 4] = make_int4(0, 0, 0, 0);
  else
    for (i64 word = first; word < words; word++) ((int*)memory)[word] = 0;
}

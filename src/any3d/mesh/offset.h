// The type of every index into a mesh op's tensors. Sums and products of 64 bits take a GPU several instructions each,
// so a plan defines NARROW where all its tensors are small: see inputs.py.
#if NARROW
typedef int Offset;
#else
typedef i64 Offset;
#endif

// For two numbers that are not negative, which spares the work on their signs.
DEVICE Offset quotient(Offset a, Offset b) { return sizeof a == 4 ? (u32)a / (u32)b : (u64)a / (u64)b; }

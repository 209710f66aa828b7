// The order in which blocks take the tiles. Long lists come first, since one that started last would keep its block
// busy after all the others were done.
//
// The order lies in the unused word after each of the cursors of primitives/lists.h, as the distance from a turn to its
// tile. With a `spread` of 0 there is none, and the tiles come as they lie.

DEVICE i64 tile_of_turn(const i64* ranges, i64 turn, i64 tiles, int spread) {
  if (!spread || turn >= tiles) return turn;
  return min((u64)turn + (u64)ranges[2 * tiles + turn * spread + 1], (u64)tiles - 1);  // `ranges` may be a user's
}

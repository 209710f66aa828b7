"""The shape of a user's launch, and whether it has what the kernel reads."""

import math
import re
from typing import Any, NamedTuple

from any3d.op.arguments import integer
from any3d.runtime.backend import MOST_SHARED_BYTES, Grid

MOST_THREADS = 1024
KEYWORDS = frozenset({"grid", "block", "shared_bytes"})

_PIECE = re.compile(r"^[ \t]*#[ \t]*define(?:\\\n|.)*|[{}]", re.MULTILINE)
# This gives a block its number whether or not the grid has rows, so it does not call for any.
_FLAT_BLOCK = re.compile(r"blockIdx\.y\*gridDim\.x|gridDim\.x\*blockIdx\.y")


class Needs(NamedTuple):
    """What a kernel takes for granted about its launch."""

    grid_axes: int
    block_axes: int
    has_dynamic_shared: bool

    @classmethod
    def of(cls, code: str, kernel: str) -> "Needs":
        """`code` has no comments."""
        used = _FLAT_BLOCK.sub("", re.sub(r"\s", "", _reached_from(code, kernel)))
        grid, block = (
            max("xyz".index(axis) for axis in ["x", *re.findall(rf"{name}\.([yz])", used)]) + 1
            for name in ("blockIdx", "threadIdx")
        )
        return cls(grid, block, "ANY3D_DYNAMIC_SHARED" in used)

    def check(self, where: str, grid: tuple[int, ...], block: tuple[int, ...], shared_bytes: Any) -> None:
        """`grid` is empty for a launch by its number of threads."""
        for name, keyword, wanted, given in (
            ("blockIdx", "grid", self.grid_axes, grid),
            ("threadIdx", "block", self.block_axes, block),
        ):
            if wanted > max(len(given), 1):
                raise ValueError(
                    f"{where} reads {name}.{'xyz'[wanted - 1]}, an axis that this launch lacks; "
                    f"pass {keyword}= with {wanted} sizes, of which any may be 1"
                )
        if len(block) > 1 and not grid:
            raise ValueError(f"{where}: a block of several dimensions needs grid=, the number of blocks on each axis")
        if self.has_dynamic_shared and shared_bytes is None:
            raise ValueError(f"{where} declares extern __shared__ memory; pass its size as shared_bytes=")


def _reached_from(code: str, kernel: str) -> str:
    """The kernel's own text, and that of each function, type and macro that it names, directly or through another."""
    pieces, start, depth = [], 0, 0
    for found in _PIECE.finditer(code):
        depth += {"{": 1, "}": -1}.get(found[0], 0)
        if depth <= 0:
            pieces.append(code[start : found.end()])
            start = found.end()
    reached = [piece for piece in pieces if re.search(rf"\bKERNEL\s+{kernel}\b", piece)]
    others = [(piece, _declared(piece)) for piece in pieces if "KERNEL" not in piece]
    for piece in reached:  # which grows on the way
        words = set(re.findall(r"\w+", piece))
        reached += [other for other, names in others if names & words]
        others = [(other, names) for other, names in others if not names & words]
    # A declaration outside any function lies in the piece of whatever follows it.
    text, words = "\n".join(reached), {word for piece in reached for word in re.findall(r"\w+", piece)}
    outer = (name for piece in pieces for name in re.findall(r"ANY3D_DYNAMIC_SHARED\((\w+)", piece.partition("{")[0]))
    return text + "ANY3D_DYNAMIC_SHARED" * any(name in words for name in outer)


def _declared(piece: str) -> set[str]:
    head, _, body = piece.partition("{")
    names = re.findall(r"\w+(?=\s*\()", piece if "namespace" in head else head) if body else []
    return {*names, *re.findall(r"(?:define|struct|class|namespace)\s+(\w+)", head)}


def read_sizes(where: str, keyword: str, given: Any) -> tuple[int, ...]:
    sizes = given if isinstance(given, tuple | list) else [given]
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"{where}: {keyword} must have one to three sizes, got {given!r}")
    return tuple(integer(where, keyword, size) for size in sizes)


def read_block(where: str, given: Any) -> tuple[int, ...]:
    if min(block := read_sizes(where, "block", given)) < 1 or math.prod(block) > MOST_THREADS:
        raise ValueError(f"{where}: block must have 1 to {MOST_THREADS} threads, got {given!r}")
    return block


def make_grid(where: str, sizes: tuple[int, ...], shared_bytes: Any) -> Grid:
    if not 0 <= (shared := integer(where, "shared_bytes", shared_bytes or 0)) <= MOST_SHARED_BYTES:
        raise ValueError(f"{where}: shared_bytes must be 0 to {MOST_SHARED_BYTES}, as on AMD's cards, got {shared}")
    x, y, z, *_ = *sizes, 1, 1
    return Grid(x, y, z, shared)

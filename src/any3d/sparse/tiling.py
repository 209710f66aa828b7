"""The tile sizes of the implicit GEMM: those that we ship, and a search for better ones."""

import itertools
import json
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from any3d.errors import CompileError, LaunchError
from any3d.runtime.cache import cached

_LEAST_SIDE = 16  # of a product on the matrix cores


class Tiling(NamedTuple):
    """A program makes m by n values of the result, and takes k terms of their sums at a time."""

    m: int
    n: int
    k: int
    waves: int
    stages: int


class Problem(NamedTuple):
    kernel: str
    dtype: torch.dtype
    precision: str
    """Triton's "ieee" or "tf32"."""
    inputs: int
    outputs: int
    transposed: bool = False


def shipped(problem: Problem, arch: str) -> Tiling:
    """Measured on an H100 for 16-bit values. The rest is untuned, and on AMD well within 64 KB of LDS."""
    inputs, outputs, half = problem.inputs, problem.outputs, problem.dtype.itemsize == 2
    if arch.startswith("gfx") or not half:
        return fitted(Tiling(64, 64, 32 if half or problem.precision == "tf32" else 16, 4, 2), problem)
    if problem.kernel == "weight_gradient":
        if max(inputs, outputs) <= 32:
            return Tiling(64, 32, 128, 4, 5)  # half of it empty, since Hopper's fastest product needs 64 rows
        return fitted(Tiling(128, 256, 64, 8, 5) if inputs % 256 == 0 else Tiling(128, 128, 64, 4, 5), problem)
    return fitted(Tiling(128, 256, 64, 8, 5) if outputs % 256 == 0 else Tiling(128, 128, 64, 4, 5), problem)


def fitted(tiling: Tiling, problem: Problem) -> Tiling:
    """No larger than the layer, and with no step along the channels that is partly empty for want of a shorter one."""

    def cover(side: int, size: int) -> int:
        return min(side, max(1 << (size - 1).bit_length(), _LEAST_SIDE))

    if problem.kernel == "weight_gradient":
        return tiling._replace(m=cover(tiling.m, problem.outputs), n=cover(tiling.n, problem.inputs))
    k = min(cover(tiling.k, problem.inputs), max(math.gcd(problem.inputs, tiling.k), 32))
    return tiling._replace(n=cover(tiling.n, problem.outputs), k=k)


def wants_tuning() -> bool:
    return os.environ.get("ANY3D_TUNE", "") not in ("", "0")


def candidates(problem: Problem, arch: str) -> Iterator[Tiling]:
    stages = (1, 2) if arch.startswith("gfx") else (3, 5)
    shapes = (64, 64, 4), (128, 64, 4), (128, 128, 4), (128, 128, 8), (128, 256, 8)
    depths = (32, 64) if problem.dtype.itemsize == 2 else (16, 32)
    tilings = (Tiling(m, n, k, waves, count) for (m, n, waves), k, count in itertools.product(shapes, depths, stages))
    yield from dict.fromkeys([shipped(problem, arch), *(fitted(tiling, problem) for tiling in tilings)])


def tuned(problem: Problem, arch: str, key: list[str], run: Callable[[Tiling], torch.Tensor]) -> Tiling:
    """The candidate with which `run` is fastest, or the one that was under the same `key`."""

    def seconds(tiling: Tiling) -> float:
        try:
            run(tiling).flatten()[0].item()  # compiles, and waits for the device
        except (CompileError, LaunchError):
            return math.inf
        start = time.perf_counter()
        for _ in range(9):
            run(tiling)
        run(tiling).flatten()[0].item()
        return time.perf_counter() - start

    def search() -> bytes:
        return json.dumps(min(candidates(problem, arch), key=seconds)).encode()

    return Tiling(*json.loads(cached(f"tuned-{arch}", [*key, repr(problem)], search)))

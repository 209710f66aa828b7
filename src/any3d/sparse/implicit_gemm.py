"""Choosing, compiling and launching the kernels in implicit_gemm_triton.py."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d.errors import CompileError, LaunchError
from any3d.runtime import planner, triton_program
from any3d.runtime.backend import Backend
from any3d.runtime.devices import backends
from any3d.runtime.memory import rows_allocator
from any3d.runtime.triton_program import Variant
from any3d.sparse.links import Links
from any3d.sparse.sum_rows import plan_sum_rows
from any3d.sparse.tiling import Problem, Tiling, shipped, tuned, wants_tuning

_KERNELS = f"{__name__}_triton"
_DTYPES = torch.float16, torch.bfloat16, torch.float32
_MAX_WEIGHT_BYTES = 2**31  # weights are addressed with 32 bits
_TILES_THAT_FILL_A_GPU = 512
_ROOM_FOR_PARTS = 1.25  # times the features, whose own gradient takes that memory afterwards
_TRELLIS_LAYERS = (128, 128), (128, 1024), (1024, 1024), (2048, 128), (256, 128), (768, 192), (192, 192), (96, 96)

Product = Callable[..., Tensor | None]
"""It gives None where Triton cannot do it."""
_chosen: dict[tuple[Backend, Problem], Tiling | None] = {}


@planner
def plan_convolve(shape: torch.Size, dtype: torch.dtype, device: torch.device, tf32: bool, transposed: bool) -> Product:
    """For a weight of this shape, [out, ..., in], or if `transposed` [in, ..., out]. It takes what `run` does."""
    if shape.numel() * dtype.itemsize >= _MAX_WEIGHT_BYTES:
        return lambda *_: None
    inputs, outputs = (shape[0], shape[-1]) if transposed else (shape[-1], shape[0])
    problem = Problem("convolve", dtype, _precision(dtype, tf32), inputs, outputs, transposed)
    backend, new_out = backends[device], rows_allocator((outputs,), dtype, device)

    def run(
        tiling: Tiling, features: Tensor, weight: Tensor, bias: Tensor | None, links: Links, mirrored: bool
    ) -> Tensor:
        launch, tiles = _kernel(backend, device, problem, tiling, dtype), links.tiles(tiling.m)
        rows, taps, out = links.rows, links.taps, new_out(links.rows)
        sizes = rows, taps, *((taps - 1, -1) if mirrored else (0, 1)), bias is not None
        launch(-(-rows // tiling.m) * -(-outputs // tiling.n), features, weight, bias, out, *tiles, *sizes)
        return out

    return _with_tiling(problem, device, run)


@planner
def plan_weight_gradient(shape: torch.Size, dtype: torch.dtype, device: torch.device, tf32: bool) -> Product:
    """For a weight of this shape, [out, ..., in]. It takes what `run` does."""
    outputs, taps, inputs, backend = shape[0], shape[1:-1].numel(), shape[-1], backends[device]
    problem = Problem("weight_gradient", dtype, _precision(dtype, tf32), inputs, outputs)
    new_parts = {stored: rows_allocator(shape, stored, device) for stored in (dtype, torch.float32)}
    sum_rows = plan_sum_rows(shape, torch.float32, dtype, device)

    def run(tiling: Tiling, features: Tensor, grad: Tensor, links: Links) -> Tensor:
        *pairs, segments = links.pairs
        tiles, splits, stored = taps * -(-outputs // tiling.m) * -(-inputs // tiling.n), 1, dtype
        if tiles < _TILES_THAT_FILL_A_GPU:  # then each sum is split, and the parts are added in a fixed order
            room = int(_ROOM_FOR_PARTS * max(features.nbytes, grad.nbytes)) // (4 * outputs * taps * inputs)
            splits, stored = max(min(_count_splits(links.rows, tiles, backend), room), 1), torch.float32
        launch, parts = _kernel(backend, device, problem, tiling, stored), new_parts[stored](splits)
        launch(splits * tiles, features, grad, parts, *pairs, taps, segments, splits)
        return sum_rows(parts) if splits > 1 else parts[0].to(dtype)

    return _with_tiling(problem, device, run)


def variants(arch: str) -> list[Variant]:
    """What is compiled ahead of time: a training step, odd sizes in each dtype, and the layers of TRELLIS."""
    forward = Problem("convolve", torch.float16, "ieee", 192, 96)
    problems = [forward, forward._replace(kernel="weight_gradient"), Problem(*forward[:3], 96, 192, transposed=True)]
    problems += [forward._replace(dtype=dtype, inputs=18, outputs=40) for dtype in _DTYPES]
    problems += [forward._replace(inputs=inputs, outputs=outputs) for inputs, outputs in _TRELLIS_LAYERS]
    return [_variant(problem, shipped(problem, arch), torch.float32) for problem in problems]


def _count_splits(rows: int, tiles: int, backend: Backend) -> int:
    """More make each sum shorter and the adding up longer. The factor of their balance was measured on an H100."""
    return min(math.isqrt(rows) // 12, backend.resident_threads // (128 * tiles))


def _precision(dtype: torch.dtype, tf32: bool) -> str:
    return "tf32" if tf32 and dtype is torch.float32 else "ieee"


def _with_tiling(problem: Problem, device: torch.device, run: Callable[..., Tensor]) -> Product:
    """`run` without its first argument. That is chosen at the first call, since tuning needs real tensors."""
    key = backends[device], problem

    def product(*operands: Any) -> Tensor | None:
        if (tiling := _chosen.get(key)) is None and key not in _chosen:
            tiling = _chosen[key] = _choose(problem, device, lambda candidate: run(candidate, *operands))
        return None if tiling is None else run(tiling, *operands)

    return product


def _choose(problem: Problem, device: torch.device, run: Callable[[Tiling], Tensor]) -> Tiling | None:
    arch = backends[device].arch
    if problem.dtype not in _DTYPES or not triton_program.has_matrix_cores(arch):
        return None
    try:
        if triton_program.triton_version() is None:
            raise CompileError(triton_program.MISSING)
        if wants_tuning():
            card = torch.cuda.get_device_name(device) if device.type == "cuda" else ""
            return tuned(problem, arch, [card, *triton_program.identity(_KERNELS)], run)
        run(tiling := shipped(problem, arch))
    except (CompileError, LaunchError) as error:
        warnings.warn(f"any3d's sparse convolution falls back to torch.mm, which is slower: {error}", stacklevel=1)
        return None
    return tiling


@functools.cache
def _kernel(backend: Backend, device: torch.device, problem: Problem, tiling: Tiling, stored: torch.dtype) -> Any:
    """`stored` is the dtype of a weight gradient. A card with less shared memory gets a shorter pipeline."""
    variant, limit = _variant(problem, tiling, stored), triton_program.shared_limit(backend.arch)
    while variant.stages > 1 and triton_program.build(variant, backend.arch).shared_bytes > limit:
        variant = variant._replace(stages=variant.stages - 1)
    return triton_program.load(variant, device)


def _variant(problem: Problem, tiling: Tiling, stored: torch.dtype) -> Variant:
    dtype, int32, int64 = problem.dtype, torch.int32, torch.int64
    constants: dict[str, int | str] = {"IN": problem.inputs, "OUT": problem.outputs}
    if problem.kernel == "convolve":
        tensors = {"features": dtype, "weight": dtype, "bias": dtype, "out": dtype, "order": int64}
        tensors |= {"tile_sources": int32, "tile_taps": int32, "tile_counts": int32}
        integers: tuple[str, ...] = "rows", "taps", "first_tap", "tap_step", "has_bias"
        constants["TRANSPOSED"] = problem.transposed
    else:
        tensors = {"features": dtype, "grad": dtype, "out": stored, "sources": int32, "targets": int32, "starts": int64}
        integers = "taps", "segments_per_tap", "splits"
    constants |= {"PRECISION": problem.precision, "M": tiling.m, "N": tiling.n, "K": tiling.k}
    return Variant(_KERNELS, problem.kernel, tensors, integers, constants, tiling.waves, tiling.stages)

"""Kernels for the matrix cores, written in Triton.

Triton is used as a compiler only. Its machine code goes through our cache and our launch path, which needs no C
compiler and can be checked without a GPU like any other kernel's.
"""

import functools
import importlib
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from any3d.errors import CompileError, LaunchError
from any3d.runtime import host
from any3d.runtime.binding import Kernel
from any3d.runtime.cache import cached
from any3d.runtime.devices import backends
from any3d.runtime.signature import Parameter, Signature
from any3d.runtime.source import Source

_OLDEST_VERSION = 3, 2
MISSING = f"Triton 3.2 or later is not installed; {host.TRITON_ADVICE}"
_ALIGNMENT = 16
_ELEMENTS = {
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float32: "fp32",
    torch.int32: "i32",
    torch.int64: "i64",
}
# Depending on its version, Triton appends up to two pointers to scratch memory, which these kernels do not use.
_SCRATCH = [Parameter(name, "void*", "P", (torch.uint8,)) for name in ("global_scratch", "profile_scratch")]
_SHARED_KILOBYTES = {"sm_80": 163, "sm_87": 163, "sm_90": 227, "sm_100": 227, "sm_103": 227}


class Variant(NamedTuple):
    """One kernel with everything that is fixed when it is compiled."""

    module: str
    """The name of the module that defines it. Only compiling imports that, and so Triton."""
    name: str
    tensors: Mapping[str, torch.dtype]
    """The kernel's first parameters, in order."""
    integers: tuple[str, ...]
    """Its next ones, of 32 bits."""
    constants: Mapping[str, int | str]
    waves: int
    stages: int


class Binary(NamedTuple):
    code: bytes
    block: int
    shared_bytes: int


def has_matrix_cores(arch: str) -> bool:
    """Of a kind that Triton uses: Ampere, CDNA2, RDNA3, and what came after them."""
    if arch.startswith("sm_"):
        return int(arch[3:]) >= 80
    return re.fullmatch(r"gfx(90a|9[45].|1[12]..)", arch) is not None


def shared_limit(arch: str) -> int:
    """The bytes of shared memory that one block may have."""
    return 1024 * (64 if arch.startswith("gfx") else _SHARED_KILOBYTES.get(arch, 99))


@functools.cache
def triton_version() -> str | None:
    """None unless a Triton that we can use is installed."""
    try:
        version: str = importlib.import_module("triton").__version__
    except (ImportError, AttributeError):
        return None
    return version if tuple(map(int, re.findall(r"\d+", version)[:2])) >= _OLDEST_VERSION else None


def identity(module: str) -> list[str]:
    """What the machine code of a module's kernels depends on, besides the variant and the target."""
    return [f"Triton {triton_version()}", _path(module).read_text(encoding="utf-8")]


def build(variant: Variant, arch: str) -> Binary:
    key = [*identity(variant.module), repr(variant)]
    header, _, code = cached(f"{variant.name}-{arch}", key, lambda: _entry(variant, arch)).partition(b"\n")
    return Binary(code, *json.loads(header))


def load(variant: Variant, device: torch.device) -> Callable[..., None]:
    """Gives `launch(programs, *tensors, *integers)`, which trusts its tensors as a bound launch does."""
    backend = backends[device]
    code, block, shared_bytes = build(variant, backend.arch)
    tensors = [Parameter(name, f"{dtype}*", "P", (dtype,), _ALIGNMENT) for name, dtype in variant.tensors.items()]
    signature = Signature(
        variant.name, (*tensors, *(Parameter(name, "int", "i") for name in variant.integers), *_SCRATCH)
    )
    source = Source(_path(variant.module), "", {variant.name: signature}, block, False, (), shared_bytes)
    launcher = backend.load(source, code)[variant.name]
    launch = Kernel(signature, launcher, device, backend, block, block // variant.waves).launch_unchecked
    most = backend.max_grid(block)[0]

    def launch_programs(programs: int, *arguments: Any) -> None:
        if programs > most:  # these kernels do not unfold a grid of several rows
            raise LaunchError(f"kernel {variant.name}: a launch takes at most {most} programs, got {programs}")
        launch(programs * block, *arguments, None, None)

    return launch_programs


def _path(module: str) -> Path:
    return Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")


def _entry(variant: Variant, arch: str) -> bytes:
    """The block size and the shared memory as a line of JSON, and then the machine code."""
    compiled = compile_variant(variant, arch)
    header = json.dumps([compiled.metadata.num_warps * compiled.metadata.target.warp_size, compiled.metadata.shared])
    return header.encode() + b"\n" + compiled.asm["hsaco" if arch.startswith("gfx") else "cubin"]


def compile_variant(variant: Variant, arch: str) -> Any:
    """Triton's own result, past our cache."""
    try:
        import triton
        from triton.backends.compiler import GPUTarget

        amd = arch.startswith("gfx")
        wave = 64 if arch.startswith("gfx9") else 32
        target = GPUTarget("hip", arch, wave) if amd else GPUTarget("cuda", int(arch[3:]), wave)
        # Triton 3.2 cannot pipeline a gather on AMD, and prints an error when it tries.
        stages = 1 if amd and triton.__version__.startswith("3.2.") else variant.stages
        options = {"num_warps": variant.waves, "num_stages": stages, "enable_fp_fusion": True}
        return triton.compile(_triton_source(variant), target=target, options=options)
    except Exception as error:  # Triton has no common class for its failures
        raise CompileError(
            f"Triton {triton_version()} cannot compile {variant.name} {dict(variant.constants)} for {arch}:\n{error}"
        ) from error


def _triton_source(variant: Variant) -> Any:
    from triton.backends import compiler
    from triton.compiler import ASTSource

    kernel = getattr(importlib.import_module(variant.module), variant.name)
    types = {name: f"*{_ELEMENTS[dtype]}" for name, dtype in variant.tensors.items()}
    types |= dict.fromkeys(variant.integers, "i32")
    pointers, constants = range(len(variant.tensors)), dict(variant.constants)
    if hasattr(compiler, "AttrsDescriptor"):  # Triton 3.2
        return ASTSource(
            kernel, types, constants, compiler.AttrsDescriptor.from_hints(dict.fromkeys(pointers, _ALIGNMENT))
        )
    aligned = {(i,): [["tt.divisibility", _ALIGNMENT]] for i in pointers}
    return ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants, aligned)

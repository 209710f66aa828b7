"""The compiler commands of torch.utils.cpp_extension on ROCm, cut down to what proves that a source compiles."""

import functools
import inspect
import os
import re
import shutil
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from torch.utils import cpp_extension

from any3d.port.check.recipes import Recipe
from any3d.runtime.compilers import command_in

# A script's other flags are left out: some load plugins, start programs or write files.
_HARMLESS = re.compile(
    r"-[DUI].+ | --?std=[\w+]+ | -O\w? | -W[\w+=-]+ | -w | -m(?!llvm)[\w=.-]+"
    r"| -f(no-)?(openmp|fast-math|permissive|fp-contract=\w+|gpu-flush-denormals-to-zero|gpu-default-stream=[\w-]+)",
    re.VERBOSE,
)


def harmless(flags: Sequence[str]) -> Iterator[str]:
    rest = iter(flags)
    for flag in rest:
        if flag in ("-D", "-U", "-I"):
            flag += next(rest, "")
        if flag in ("-include", "-isystem"):
            yield from (flag, next(rest, ""))
        elif flag.startswith("-X"):
            next(rest, "")
        elif _HARMLESS.fullmatch(flag):
            yield flag


def common_flags(recipe: Recipe, hipcc: Path, include_dirs: Sequence[str]) -> list[str]:
    folders = [*include_dirs, *cpp_extension.include_paths(), sysconfig.get_path("include")]
    if (rocm := hipcc.parents[1] / "include") != Path("/usr/include"):
        folders.append(str(rocm))
    macros = [f"-DTORCH_EXTENSION_NAME={recipe.name}", "-DTORCH_API_INCLUDE_EXTENSION_H"]
    return [*(f"-I{folder}" for folder in folders), *macros, *cpp_extension.COMMON_HIP_FLAGS, _standard()]


@functools.cache
def _standard() -> str:
    """PyTorch has no constant for it."""
    return f"-std=c++{max(re.findall(r'-std=c[+][+]([0-9]+)', inspect.getsource(cpp_extension)), default='17')}"


def hipcc_command(hipcc: Path, flags: Sequence[str], source: str, arch: str, is_host: bool, stem: Path) -> list[str]:
    """hipcc hands its arguments to a shell, so all that comes from the tree goes into a file that only clang reads."""
    words = ["-O3", *cpp_extension.COMMON_HIPCC_FLAGS, *flags, f"--offload-arch={arch}", "-fno-gpu-rdc"]
    words += "-x", "hip", source
    (options := stem.with_suffix(".cfg")).write_text(
        "\n".join(re.sub(r"""([\s\\"'])""", r"\\\1", word) for word in words), errors="surrogateescape"
    )
    goal = ["--offload-host-only", "-fsyntax-only"] if is_host else ["--offload-device-only", "-o", f"{stem.name}.co"]
    return [str(hipcc), f"--config={options}", f"--offload-arch={arch}", "-c", *goal]


def host_compiler() -> list[str] | None:
    """The one that a build gives the sources other than .cu."""
    command = command_in(os.environ.get("CXX", "").strip() or "c++")
    return command if shutil.which(command[0]) else None

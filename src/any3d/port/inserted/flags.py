"""Flags are translated as the build runs, since scripts put them together from versions, devices and variables."""

import functools
from typing import Any


def _any3d_hipcc_flags(flags: Any) -> list:
    """What hipcc needs to do as nvcc does with these. -ffast-math is no twin of --use_fast_math: it rules out NaN."""
    no_effect = """use_fast_math lineinfo generate-line-info G device-debug expt-relaxed-constexpr expt-extended-lambda
        extended-lambda allow-unsupported-compiler use-local-env Wno-deprecated-gpu-targets res-usage resource-usage
        keep src-in-ptx forward-unknown-to-host-compiler extra-device-vectorization restrict"""
    with_value = """gencode generate-code arch gpu-architecture code gpu-code Xptxas ptxas-options Xcudafe Xfatbin
        Xnvlink maxrregcount t threads diag-suppress ccbin compiler-bindir compress-mode split-compile cudart prec-div
        prec-sqrt fmad ftz default-stream Xcompiler compiler-options static-global-template-stub"""
    twins = {
        ("fmad", "false"): ["-ffp-contract=off"],
        ("ftz", "true"): ["-fgpu-flush-denormals-to-zero"],
        ("default-stream", "per-thread"): ["-fgpu-default-stream=per-thread"],
    }
    result, rest = [], iter(flags)
    for flag in rest:
        name, _, value = flag.strip().lstrip("-").replace(" ", "=", "=" not in flag.split(" ")[0]).partition("=")
        if not flag.startswith("-") or name not in no_effect.split() + with_value.split():
            result.append(flag.replace("__CUDA_NO_", "__HIP_NO_"))
            if flag.startswith("-D") and "CUDA" in result[-1].partition("=")[0]:
                result[-1:] = "-D", flag[2:]  # or PyTorch renames the macro in the flag, and not in the code
        elif name in ("Xcompiler", "compiler-options"):
            for option in (value or next(rest, "")).strip("'\"").replace(",", " ").split():
                if option.startswith("-"):
                    result += [option] if option[1:2] in "DUI" else ["-Xarch_host", option]
        elif name in with_value.split():
            result += twins.get((name, value or next(rest, "")), [])
    return result


@functools.cache
def _any3d_flags(build: Any) -> Any:
    """Added by `any3d port`. On ROCm, `build` gets hipcc's flags in place of nvcc's."""
    import torch

    def build_with_hipcc(*arguments: Any, **options: Any) -> Any:
        given = options.get("extra_compile_args")
        if given:
            given = given if isinstance(given, dict) else {"cxx": given, "nvcc": given}
            options["extra_compile_args"] = {**given, "nvcc": _any3d_hipcc_flags(given.get("nvcc", []))}
        if options.get("extra_cuda_cflags"):
            options["extra_cuda_cflags"] = _any3d_hipcc_flags(options["extra_cuda_cflags"])
        return build(*arguments, **options)

    return build_with_hipcc if torch.version.hip else build

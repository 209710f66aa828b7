"""`any3d compile`: compile the package's kernels ahead of time, with no GPU, into the cache."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from any3d.errors import CommandError, CompileError
from any3d.runtime import host, triton_program
from any3d.runtime.cache import cache_dir
from any3d.runtime.catalog import package_sources, target_named, triton_variants
from any3d.runtime.code_object import kernel_resources
from any3d.runtime.rtc import HipTarget
from any3d.runtime.source import Defines, Source
from any3d.runtime.triton_program import Variant

_ROW = "{:<9}{:<24}{:>5}{:>6}{:>6}{:>7}{:>9}  {}"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--arch", action="append", required=True, help="such as gfx1201, gfx942, sm_90 or cpu; may be repeated"
    )
    parser.add_argument("--quick", action="store_true", help="only the first variant of each kernel")
    parser.epilog = "ANY3D_HIPRTC or ANY3D_NVRTC names a compiler library to use instead of PyTorch's."


def main(args: argparse.Namespace) -> int:
    sources = package_sources()
    jobs = [(source, variant) for source in sources for variant in source.variants[: 1 if args.quick else None]]
    try:
        compilers = {arch: target_named(arch, sources[0]).compiler for arch in args.arch}
    except ValueError as error:
        raise CommandError(error) from None

    print(_ROW.format("target", "kernel", "wave", "VGPR", "SGPR", "LDS", "scratch", "variant"), flush=True)
    failed = [arch for arch, compiler in compilers.items() if not _compile_all(arch, compiler, jobs, args.quick)]
    if failed:
        raise CommandError(f"could not compile for {', '.join(failed)}")
    print(f"the kernels for {', '.join(compilers)} are in {cache_dir()}")
    return 0


def _compile_all(arch: str, compiler: str, jobs: list[tuple[Source, Defines]], quick: bool) -> bool:
    """In other processes, because a compiler that does not know a target may crash instead of refusing it."""
    base = arch.partition(":")[0]
    variants = triton_variants(base, quick)
    if variants and triton_program.triton_version() is None:
        print(f"{base}: Triton 3.2 or later is not installed, so its kernels are left out", file=sys.stderr)
        variants = []
    context = multiprocessing.get_context(host.START_METHOD)
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8), context) as pool:
        try:
            results = [pool.submit(_compile_one, arch, *job) for job in jobs]
            for result in results + [pool.submit(_compile_triton, base, variant) for variant in variants]:
                print("\n".join(result.result()), flush=True)
        except CompileError as error:
            print(error, file=sys.stderr)
        except BrokenProcessPool:
            print(f"the compiler ({compiler}) crashed on {arch}, which is probably newer than it", file=sys.stderr)
        else:
            return True
        pool.shutdown(cancel_futures=True)
    return False


def _compile_one(arch: str, source: Source, variant: Defines) -> list[str]:
    target = target_named(arch, source)
    binary = target.build(source, variant)
    label = " ".join(f"{name}={value}" for name, value in variant.items())
    if isinstance(target, HipTarget):
        return [
            _ROW.format(target.name, name, *used, label).rstrip() for name, used in kernel_resources(binary).items()
        ]
    return [_ROW.format(arch, name, target.wave, *"----", label).rstrip() for name in source.signatures]


def _compile_triton(arch: str, variant: Variant) -> list[str]:
    code, block, shared_bytes = triton_program.build(variant, arch)
    dtype = str(next(iter(variant.tensors.values()))).removeprefix("torch.")
    label = " ".join([dtype, *(f"{name}={value}" for name, value in variant.constants.items())])
    if arch.startswith("gfx"):
        used = kernel_resources(code)[variant.name]._replace(lds_bytes=shared_bytes)
        return [_ROW.format(arch, variant.name, *used, label)]
    return [_ROW.format(arch, variant.name, block // variant.waves, "-", "-", shared_bytes, "-", label)]

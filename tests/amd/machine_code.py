"""Finds, in AMD machine code, what is slow there and costs nothing on NVIDIA, and float sums that cannot repeat.

python -m amd.machine_code ARCH[,ARCH...] first|all [FILE.hip ...]   prints one JSON object
python -m amd.machine_code ARCH[,ARCH...] first|all triton           the same for the Triton kernels
python -m amd.machine_code ARCH[,ARCH...] first|all ordered          the same for the kernels with ORDERED_SUMS
"""

import ctypes
import json
import re
import sys
from pathlib import Path

from any3d.runtime import triton_program
from any3d.runtime.catalog import package_sources, triton_variants
from any3d.runtime.code_object import kernel_resources, sections
from any3d.runtime.libraries import find_library
from any3d.runtime.rtc import HipTarget
from any3d.runtime.source import read_source

EXECUTABLE = 4
WITHOUT_FLOAT_ATOMIC_ADD = ("gfx1030",)
FLOAT_ADD = re.compile(r"(atomic|ds)_(pk_)?add_(rtn_)?b?f\d\d")


def disassemble(elf, arch):
    """Each instruction's mnemonic, from the code object manager that lies beside hipRTC."""
    comgr = ctypes.CDLL(str(min(find_library("hiprtc").parent.glob("libamd_comgr.so*"))))
    (text,) = (section for section in sections(elf) if section.flags & EXECUTABLE)
    code, mnemonics = elf[text.offset :][: text.size], []

    @ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p)
    def read(address, destination, size, _):
        chunk = code[address : address + size]
        ctypes.memmove(destination, chunk, len(chunk))
        return len(chunk)

    on_instruction = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(
        lambda line, _: mnemonics.append(line.split()[0].decode())
    )
    on_address = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_void_p)(lambda *_: None)
    info, size, address = ctypes.c_uint64(), ctypes.c_uint64(), 0
    isa = f"amdgcn-amd-amdhsa--{arch}".encode()
    assert not comgr.amd_comgr_create_disassembly_info(isa, read, on_instruction, on_address, ctypes.byref(info))
    while address < len(code):
        failed = comgr.amd_comgr_disassemble_instruction(info, ctypes.c_uint64(address), None, ctypes.byref(size))
        assert not failed, f"cannot decode the instruction at {address}"
        address += size.value
    comgr.amd_comgr_destroy_disassembly_info(info)
    return mnemonics


def has_sums(source):
    return any(parameter.is_sum for signature in source.signatures.values() for parameter in signature.parameters)


def faults_of(source, variant, arch):
    target = HipTarget(arch)
    elf = target.build(source, variant)
    resources, mnemonics = kernel_resources(elf), disassemble(elf, arch)
    assert set(resources) == set(source.signatures) and mnemonics.count("s_endpgm") >= len(resources)
    faults = [
        f"{name} uses {used.scratch_bytes} bytes of scratch" for name, used in resources.items() if used.scratch_bytes
    ]
    faults += [f"{name} has waves of {used.wave}" for name, used in resources.items() if used.wave != target.wave]
    # Only a source that asks for a compare-and-swap may have one. Any other stands in for a missing atomic.
    swaps = (
        {name for name in mnemonics if "cmpswap" in name or "cmpst" in name}
        if "atomicCAS" not in source.text
        else set()
    )
    if "ORDERED_SUMS" in variant or not has_sums(source):
        faults += [f"a sum in the order of the threads ({name})" for name in set(mnemonics) if FLOAT_ADD.search(name)]
    if arch in WITHOUT_FLOAT_ATOMIC_ADD:
        swaps -= {"global_atomic_cmpswap"}
    return faults + [f"a compare-and-swap loop ({name})" for name in sorted(swaps)]


def triton_faults_of(variant, arch):
    elf, _, lds_bytes = triton_program.build(variant, arch)
    used = kernel_resources(elf)[variant.name]
    # Triton's own listing, since its compiler is newer than ROCm's disassembler.
    mnemonics = re.findall(r"(?m)^\s+([a-z]\w+)", triton_program.compile_variant(variant, arch).asm["amdgcn"])
    is_half = next(iter(variant.tensors.values())).itemsize == 2
    faults = {
        f"{used.scratch_bytes} bytes of scratch": used.scratch_bytes,
        f"{lds_bytes} bytes of LDS": lds_bytes > triton_program.shared_limit(arch),
        "neither MFMA nor WMMA": is_half and not any(name.startswith(("v_mfma", "v_wmma")) for name in mnemonics),
        "float32 at reduced precision": any("xf32" in name for name in mnemonics),
    }
    return [fault for fault, found in faults.items() if found]


if __name__ == "__main__":
    _, archs, which, *files = sys.argv
    if files == ["triton"]:
        report = {
            f"{arch} {variant.name} {variant.tensors} {variant.constants}": triton_faults_of(variant, arch)
            for arch in archs.split(",")
            for variant in triton_variants(arch, quick=which == "first")
        }
    elif files == ["ordered"]:
        report = {
            f"{arch} {source.path} {variant}": faults_of(source, {**variant, "ORDERED_SUMS": 1}, arch)
            for arch in archs.split(",")
            for source in filter(has_sums, package_sources())
            for variant in source.variants[: 1 if which == "first" else None]
        }
    else:
        report = {
            f"{arch} {source.path} {variant}": faults_of(source, variant, arch)
            for arch in archs.split(",")
            for source in [read_source(Path(file)) for file in files] or package_sources()
            for variant in source.variants[: 1 if which == "first" else None]
        }
    print(json.dumps(report))

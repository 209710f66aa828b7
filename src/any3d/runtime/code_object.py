"""What an AMD code object says about its kernels."""

import struct
from typing import Any, NamedTuple

import msgpack

_NOTE_SECTION, _AMDGPU_METADATA = 7, 32


class Section(NamedTuple):
    """An ELF64 section header."""

    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Resources(NamedTuple):
    wave: int
    vector_registers: int
    scalar_registers: int
    lds_bytes: int
    scratch_bytes: int
    """Per lane. Scratch is off-chip, so any in a hot kernel is slow."""


def sections(elf: bytes) -> list[Section]:
    table, stride, count = struct.unpack_from("<40xQ10xHH", elf)
    return [Section(*struct.unpack_from("<IIQQQQI", elf, table + stride * i)) for i in range(count)]


def kernel_metadata(elf: bytes) -> dict[str, dict[str, Any]]:
    """Each kernel's record in the metadata note, which LLVM's "User Guide for AMDGPU Backend" specifies."""
    for section in sections(elf):
        at = section.offset
        while section.kind == _NOTE_SECTION and at < section.offset + section.size:
            name_bytes, size, kind = struct.unpack_from("<III", elf, at)
            at += 12 + _padded(name_bytes)
            if kind == _AMDGPU_METADATA:
                return {kernel[".name"]: kernel for kernel in msgpack.unpackb(elf[at : at + size])["amdhsa.kernels"]}
            at += _padded(size)
    raise ValueError("this is not an AMD code object: it has no metadata note")


def kernel_resources(elf: bytes) -> dict[str, Resources]:
    keys = ".wavefront_size", ".vgpr_count", ".sgpr_count", ".group_segment_fixed_size", ".private_segment_fixed_size"
    return {name: Resources(*(record[key] for key in keys)) for name, record in kernel_metadata(elf).items()}


def _padded(size: int) -> int:
    return (size + 3) // 4 * 4

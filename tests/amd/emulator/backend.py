"""A backend that compiles with hipRTC and runs the code object on CPU tensors, with no ROCm runtime."""

import ctypes
import struct

import numpy as np

from amd.emulator.waves import dispatch
from any3d.runtime.backend import Backend
from any3d.runtime.code_object import kernel_metadata, sections
from any3d.runtime.rtc import HipTarget

ALLOCATED, NO_BITS, DYNAMIC_SYMBOLS = 2, 8, 11


class EmulatedBackend(Backend):
    resident_threads = 256
    poisons = True

    def __init__(self, arch):
        self._target, self.arch = HipTarget(arch), arch

    def target(self, source):
        return self._target

    def load(self, source, binary):
        image, symbols = load_image(binary)
        return {
            name: self._launcher(image, symbols[f"{name}.kd"], record, source)
            for name, record in kernel_metadata(binary).items()
        }

    def _launcher(self, image, descriptor, record, source):
        def launch(width, height, pointers, depth=1, shared_bytes=source.shared_bytes):
            arguments = pack_arguments(record, pointers, (width, height, depth), (source.block, 1, 1))
            addresses = image.ctypes.data + descriptor, arguments.ctypes.data
            dispatch(self.arch, *addresses, (width, height, depth), source.block, shared_bytes)

        return launch


def load_image(elf):
    """The code object as it lies in memory, and the address of each symbol within it."""
    table = sections(elf)
    image = np.zeros(max(section.address + section.size for section in table) + 64, np.uint8)
    for section in table:
        if section.flags & ALLOCATED and section.kind != NO_BITS:
            image[section.address :][: section.size] = np.frombuffer(elf, np.uint8, section.size, section.offset)
    symbols = next(section for section in table if section.kind == DYNAMIC_SYMBOLS)
    names = elf[table[symbols.link].offset :]
    entries = struct.iter_unpack("<I4xQ8x", elf[symbols.offset :][: symbols.size])
    return image, {names[at : names.index(0, at)].decode(): address for at, address in entries}


def pack_arguments(record, pointers, grid, block):
    """The kernel's argument segment, laid out as its metadata says."""
    hidden = {f"hidden_block_count_{axis}": size for axis, size in zip("xyz", grid, strict=True)}
    hidden |= {f"hidden_group_size_{axis}": size for axis, size in zip("xyz", block, strict=True)}
    segment = np.zeros(record[".kernarg_segment_size"] + 64, np.uint8)
    for i, argument in enumerate(record[".args"]):
        kind, size = argument[".value_kind"], argument[".size"]
        is_hidden = kind.startswith("hidden")
        value = hidden.get(kind, 0).to_bytes(size, "little") if is_hidden else ctypes.string_at(pointers[i], size)
        segment[argument[".offset"] :][:size] = np.frombuffer(value, np.uint8)
    return segment

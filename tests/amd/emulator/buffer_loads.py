"""Loads through a buffer descriptor, which Triton's code uses. The emulator cannot decode them."""

import ctypes
from typing import NamedTuple

import numpy as np

BYTES_BY_OPCODE = {16: 1, 18: 2, 20: 4, 21: 8, 22: 12, 23: 16}
SCALAR_REGISTERS = 106  # an operand past these is null or the constant 0 here

# Each family's mark in bits 26 to 31, and the (first bit, width) of its opcode and of the fields below.
ENCODINGS = {
    "cdna": (0b111000, (18, 7), (40, 8), (32, 8), (12, 1), (0, 12), (56, 8), (48, 5)),
    "rdna3": (0b111000, (18, 8), (40, 8), (32, 8), (54, 1), (0, 12), (56, 8), (48, 5)),
    "rdna4": (0b110001, (14, 8), (32, 8), (64, 8), (62, 1), (72, 24), (0, 7), (43, 7)),
}


class BufferLoad(NamedTuple):
    size: int
    destination: int
    address: int
    uses_address: int
    offset: int
    scalar_offset: int
    descriptor_quad: int

    @staticmethod
    def decode(code, family):
        bits, (mark, *layout) = int.from_bytes(code, "little"), ENCODINGS[family]
        opcode, *fields = (bits >> first & (1 << width) - 1 for first, width in layout)
        return (
            BufferLoad(BYTES_BY_OPCODE[opcode], *fields)
            if bits >> 26 & 63 == mark and opcode in BYTES_BY_OPCODE
            else None
        )

    def execute(self, registers):
        low, high, length, _ = map(int, registers.scalar[4 * self.descriptor_quad :][:4])
        base = low | (high & 0xFFFF) << 32
        base += int(registers.scalar[self.scalar_offset]) if self.scalar_offset < SCALAR_REGISTERS else 0
        for lane in np.flatnonzero(registers.active):
            offset = self.offset + self.uses_address * int(registers.vector[self.address, lane])
            data = ctypes.string_at(base + offset, self.size) if offset < length else bytes(self.size)  # how masks work
            words = np.frombuffer(data.ljust(4, b"\0"), np.uint32)
            registers.vector[self.destination :][: len(words), lane] = words

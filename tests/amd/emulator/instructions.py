"""The instructions that the emulator lacks or gets wrong, from AMD's instruction set guides."""

import ctypes
import functools
import mmap
import re

import numpy as np
from test.mockgpu.amd import emu

from amd.emulator import arithmetic
from amd.emulator.buffer_loads import BufferLoad

# The emulator also reads LDS for inactive lanes, whose addresses are garbage, so all 32 bits must be mapped.
MAP_NORESERVE = 0x4000
LDS = np.frombuffer(mmap.mmap(-1, (1 << 32) + (1 << 17), mmap.MAP_PRIVATE | MAP_NORESERVE), np.uint8)

EXEC, NO_SCALAR_BASE, CONSTANT_ZERO = 126, 124, 128
RDNA3_CACHE_INVALIDATIONS = (0xE0AC0000, 0xE0B00000)  # the emulator cannot decode these
CACHE_CONTROL = ("GLOBAL_INV", "GLOBAL_WB", "BUFFER_INV", "BUFFER_WBL2")
ATOMICS = {
    "ADD": lambda old, data: old + data,
    "SWAP": lambda old, data: data,
    "OR": lambda old, data: old | data,
    "UMIN": min,
    "UMAX": max,
    "MIN_U": min,
    "MAX_U": max,
}


class Registers:
    def __init__(self, state):
        self.lanes = state.wave_size
        self.scalar, self.vector = np.asarray(state._sgpr_mv), np.asarray(state._vgpr_mv).reshape(256, self.lanes)
        self._state = state

    @functools.cached_property
    def accumulators(self):
        memory = ctypes.c_uint32 * (256 * self.lanes)
        return np.ctypeslib.as_array(memory.from_address(self._state.accvgpr_buf._buf.va_addr)).reshape(256, self.lanes)

    @property
    def counter(self):
        return self._state.pc

    @property
    def active(self):
        return np.unpackbits(self.scalar[EXEC : EXEC + 2].view(np.uint8), bitorder="little")[: self.lanes].astype(bool)


def lookup(code, family):
    """(a function of the registers, the instruction's size), or None to leave the instruction to the emulator."""
    if family == "rdna3" and int.from_bytes(code[:4], "little") in RDNA3_CACHE_INVALIDATIONS:
        return do_nothing, 8
    if load := BufferLoad.decode(code, family):
        return load.execute, 12 if family == "rdna4" else 8
    instruction = emu.decode_inst(code, family)
    name = emu._op_name(instruction)
    if execute := arithmetic.lookup(instruction, name):
        return execute, instruction.size()
    for pattern, handler in HANDLERS:
        if match := re.fullmatch(pattern, name):
            return functools.partial(handler, instruction, family, *match.groups()), instruction.size()
    return None


def do_nothing(*_):
    pass


def operand(instruction, *names):
    """The register number of the first of the fields that this encoding has."""
    return next(getattr(instruction, name) for name in names if hasattr(instruction, name)).offset & 255


def integer(registers, first, words):
    return int.from_bytes(registers[first : first + words].tobytes(), "little")


def read_counter(instruction, family, registers):
    """Code finds its constant tables from the address of the next instruction."""
    registers.scalar[operand(instruction, "sdst") :][:2] = np.uint64([registers.counter + 4]).view(np.uint32)


def swizzle(instruction, family, registers):
    """In its mode of three masks, which rocPRIM uses."""
    offset, lane, active = instruction.offset1 << 8 | instruction.offset0, np.arange(registers.lanes), registers.active
    assert offset < 0x8000
    source = lane & 32 | ((lane & offset | offset >> 5) ^ offset >> 10) & 31
    values = np.where(active[source], registers.vector[operand(instruction, "addr"), source], 0)
    registers.vector[operand(instruction, "vdst"), active] = values[active]


def permute(instruction, family, registers):
    vector, active = registers.vector, registers.active
    source = (
        (vector[operand(instruction, "addr")] + (instruction.offset1 << 8 | instruction.offset0)) // 4 % registers.lanes
    )
    values = np.where(active[source], vector[operand(instruction, "data0"), source], 0)
    vector[operand(instruction, "vdst"), active] = values[active]


def move_lds(instruction, family, direction, paired, strided, bits, registers):
    vector, active, size = registers.vector, registers.active, int(bits) // 8
    offsets = [instruction.offset1 << 8 | instruction.offset0]
    if paired:
        offsets = [offset * size * (64 if strided else 1) for offset in (instruction.offset0, instruction.offset1)]
    address, words = vector[operand(instruction, "addr"), active], max(size // 4, 1)
    for i, offset in enumerate(offsets):
        places = (address + np.uint32(offset))[:, None] + np.arange(size)
        if direction in ("STORE", "WRITE"):
            data = vector[operand(instruction, f"data{i}") :][:words, active]
            LDS[places] = np.ascontiguousarray(data.T).view(np.uint8)[:, :size]
        else:
            vector[operand(instruction, "vdst") + i * words :][:words, active] = LDS[places].view(np.uint32).T


def load_lds_half(instruction, family, high, registers):
    """Into one half of a register, whose other half stays."""
    address = registers.vector[operand(instruction, "addr"), registers.active]
    places = (address + np.uint32(instruction.offset1 << 8 | instruction.offset0))[:, None] + np.arange(2)
    halves = registers.vector[operand(instruction, "vdst")].view(np.uint16).reshape(-1, 2)
    halves[registers.active, int(bool(high))] = LDS[places].view(np.uint16)[:, 0]


def global_integer_atomic(instruction, family, operation, suffix, registers):
    words = 2 if suffix.endswith(("64", "X2")) else 1
    returns = getattr(instruction, {"rdna3": "glc", "rdna4": "th", "cdna": "sc0"}[family]) & 1
    bits, offset = (24, instruction.ioffset) if family == "rdna4" else (13, instruction.offset)
    offset = (offset + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    base, at, data = (operand(instruction, *names) for names in (["saddr"], ["vaddr", "addr"], ["vsrc", "data"]))
    for lane in np.flatnonzero(registers.active):
        own = registers.vector[:, lane]
        address = (
            integer(registers.scalar, base, 2) + integer(own, at, 1) if base < NO_SCALAR_BASE else integer(own, at, 2)
        )
        cell = (ctypes.c_uint64 if words == 2 else ctypes.c_uint32).from_address(address + offset)
        old, value = cell.value, integer(own, data, words)
        if operation != "CMPSWAP":
            cell.value = ATOMICS[operation](old, value)
        elif old == integer(own, data + words, words):
            cell.value = value
        if returns:
            own[operand(instruction, "vdst") :][:words] = [old & 0xFFFFFFFF, old >> 32][:words]


def multiply_matrices(instruction, family, side, element, registers):
    """CDNA's square products of one block. A lane holds a run of one row of A, and of one column of B."""
    side, encoding = int(side), int.from_bytes(instruction.to_bytes(), "little")
    a_file, b_file, c_file = (
        registers.accumulators if encoding >> bit & 1 else registers.vector for bit in (59, 60, 15)
    )

    def factor(file, name):
        words = np.ascontiguousarray(file[operand(instruction, name) :][: 1 if element == "F32" else 2].T)
        if element == "BF16":
            words = words.view(np.uint16).astype(np.uint32) << 16
        values = words.view(np.float16 if element == "F16" else np.float32).astype(np.float32)
        return values.reshape(64 // side, side, -1).transpose(1, 0, 2).reshape(side, -1)

    product = factor(a_file, "src0") @ factor(b_file, "src1").T
    word, lane, results = np.arange(side * side // 64)[:, None], np.arange(64), c_file.view(np.float32)
    assert instruction.src2.offset == CONSTANT_ZERO or instruction.src2.offset >= 256
    start = 0 if instruction.src2.offset == CONSTANT_ZERO else results[operand(instruction, "src2") :][: len(word)]
    rows = word // 4 * (256 // side) + lane // side * 4 + word % 4
    results[operand(instruction, "vdst") :][: len(word)] = start + product[rows, lane % side]


HANDLERS = [
    (r"V_MFMA_F32_(16|32)X\1X\d+_(F32|F16|BF16)", multiply_matrices),
    ("|".join(CACHE_CONTROL), do_nothing),
    ("S_GETPC_B64", read_counter),
    ("DS_SWIZZLE_B32", swizzle),
    ("DS_BPERMUTE_B32", permute),
    (r"DS_(LOAD|READ|STORE|WRITE)(2|_2ADDR)?(ST64|_STRIDE64)?_B(\d+)", move_lds),
    ("DS_LOAD_U16_D16(_HI)?", load_lds_half),
    (rf"GLOBAL_ATOMIC_({'|'.join(ATOMICS)}|CMPSWAP)((?!_F).*)", global_integer_atomic),
]

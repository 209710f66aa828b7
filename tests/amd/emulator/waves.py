"""Starting the waves of a launch, and stepping them from barrier to barrier."""

import ctypes
import functools
import itertools
import struct

import numpy as np
from test.mockgpu.amd import emu

from amd.emulator import instructions

MAX_STEPS = 5_000_000
ONE_OVER_TWO_PI = 248
PRELOAD_PROLOGUE_BYTES = 256
WAVE_IN_GROUP_REGISTER = 116  # ttmp8 on RDNA4, from bit 25 up


def family_of(arch):
    return "cdna" if arch.startswith("gfx9") else "rdna4" if arch.startswith("gfx12") else "rdna3"


def dispatch(arch, descriptor, arguments, grid, block, shared_bytes, memory=0):
    """`descriptor` and `arguments` are the addresses of the kernel's descriptor and of its argument segment.

    The GPU's address 0 is the host's `memory`. The instructions that we supply know only of a `memory` of 0.
    """
    family = family_of(arch)
    fields = struct.unpack("<III4xq20xIIIHH4x", ctypes.string_at(memory + descriptor, 64))
    lds_bytes, scratch_bytes, _, entry, _, _, resources, properties, preload = fields
    lanes = 32 if properties >> 10 & 1 else 64
    assert lanes == emu._wave_size(family)

    # The user registers that the descriptor's property bits ask for, as (value, words).
    offered = [(0, 4), (0, 2), (0, 2), (arguments, 2), (0, 2), (0, 2), (scratch_bytes, 1)]
    asked = [item for bit, item in enumerate(offered) if properties >> bit & 1]
    user = [value >> 32 * word & 0xFFFFFFFF for value, words in asked for word in range(words)]
    if (
        words := preload & 127
    ):  # the first arguments come in registers too, and the code that would load them is skipped
        user += struct.unpack(f"<{words}I", ctypes.string_at(memory + arguments + 4 * (preload >> 7), 4 * words))
        entry += PRELOAD_PROLOGUE_BYTES

    for z, y, x in itertools.product(*map(range, (*grid, 1)[2::-1])):
        instructions.LDS[: lds_bytes + shared_bytes] = 0xFF
        waves = []
        for first in range(0, block, lanes):
            shape = first, block, block, 1, 1
            state = emu._init_wave(
                descriptor + entry, *shape, arguments, resources, scratch_bytes, family, x, y, z, user, lanes
            )
            # The emulator keeps a hardware register, which no kernel of ours reads, in the place of this constant.
            state._write_sgpr(ONE_OVER_TWO_PI, emu.F32_INLINE[ONE_OVER_TWO_PI])
            if family == "rdna4":
                state._write_sgpr(WAVE_IN_GROUP_REGISTER, first // lanes << 25)
            waves.append(Wave(state, family, scratch_bytes * lanes, memory))
        while waves := [wave for wave in waves if wave.run_to_barrier()]:
            pass


class Wave:
    def __init__(self, state, family, scratch_bytes, memory):
        self.memory = memory
        self.state, self.family, self.scratch = state, family, np.zeros(scratch_bytes + 64, np.uint8)
        scalars, vectors, accumulators = (
            buffer._buf.va_addr for buffer in (state.sgpr_buf, state.vgpr_buf, state.accvgpr_buf)
        )
        memories = scalars, vectors, memory, instructions.LDS.ctypes.data, self.scratch.ctypes.data, accumulators
        self.memories = [ctypes.c_uint64(address) for address in memories]
        self.registers = instructions.Registers(state)

    def run_to_barrier(self):
        """False once the wave has ended."""
        for _ in range(MAX_STEPS):
            if (address := self.state.pc) == emu.ENDPGM_PC:
                return False
            step, is_barrier = decode(ctypes.string_at(self.memory + address, 16), self.family)
            step(self)
            if is_barrier:
                return True
        raise RuntimeError("a wave does not end")


@functools.cache
def decode(code, family):
    """A function that executes the first instruction of `code` on a wave, and whether that is a barrier."""
    if supplied := instructions.lookup(code, family):
        execute, size = supplied

        def step(wave):
            execute(wave.registers)
            wave.state.pc += size

        return step, False
    buffer = ctypes.create_string_buffer(code, 32)
    (program, runtime), instruction = emu._decode_at(ctypes.addressof(buffer), family)
    function, used = runtime.fxn, program.arg.globals
    is_barrier = emu._op_name(instruction) in ("S_BARRIER", "S_BARRIER_WAIT")
    return lambda wave: function(*[wave.memories[i] for i in used]), is_barrier

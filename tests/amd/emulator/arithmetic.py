"""Vector arithmetic that the emulator gets wrong: 24-bit products, some doubles and zeros, and parts of registers."""

import functools
import re

import numpy as np

VCC, FIRST_CONSTANT, LITERAL, FIRST_VECTOR, WHOLE_WORD = 106, 128, 255, 256, 6
# The emulator ignores the sign of a part in these, and loses the carry.
ON_PARTS = {
    "V_ADD_CO_U32": lambda a, b: a + b,
    "V_SUB_CO_U32": lambda a, b: a - b,
    "V_SUBREV_CO_U32": lambda a, b: b - a,
    "V_ASHRREV_I32": lambda a, b: extended(b, 32, True) >> (a & 31),
}


def lookup(instruction, name):
    """A function of the registers, or None."""
    name, encoding = re.sub("_E(32|64)$", "", name), type(instruction).__name__
    if "DPP" in encoding or any(getattr(instruction, modifier, 0) for modifier in ("clmp", "neg", "abs", "omod")):
        return None
    if match := re.fullmatch("V_(MUL|MUL_HI|MAD)_([IU])32_[IU]24", name):
        return functools.partial(multiply_24_bits, instruction, match[1], match[2] == "I")
    if name in ("V_RNDNE_F32", "V_RNDNE_F64") and encoding == "VOP1":
        return functools.partial(round_to_even, instruction, np.dtype(f"f{int(name[-2:]) // 8}"))
    if name == "V_DIV_FIXUP_F64":
        return functools.partial(finish_division, instruction)
    if name in ON_PARTS and "SDWA" in encoding:
        return functools.partial(combine_parts, instruction, name)
    return None


def extended(values, bits, is_signed):
    values = values & (1 << bits) - 1
    return values - (values >> bits - 1 << bits) * is_signed


def source(instruction, place, registers):
    """Each lane's 32 bits, as int64."""
    is_part = "SDWA" in type(instruction).__name__
    number = getattr(instruction, f"vsrc{place}" if hasattr(instruction, f"vsrc{place}") else f"src{place}")
    number = number.offset & 255 if is_part and getattr(instruction, f"s{place}") else number.offset
    if number >= FIRST_VECTOR:
        values = registers.vector[number - FIRST_VECTOR].astype(np.int64)
    else:  # the emulator keeps the inline constants among the scalar registers
        values = np.full(registers.lanes, instruction.literal if number == LITERAL else registers.scalar[number], "i8")
    if is_part and (part := getattr(instruction, f"src{place}_sel")) != WHOLE_WORD:
        bits, start = (8, 8 * part) if part < 4 else (16, 16 * (part - 4))
        values = extended(values >> start, bits, getattr(instruction, f"src{place}_sext"))
    return values & 0xFFFFFFFF


def store(instruction, values, registers):
    assert getattr(instruction, "dst_sel", WHOLE_WORD) == WHOLE_WORD
    active = registers.active
    registers.vector[instruction.vdst.offset & 255, active] = values[active]


def multiply_24_bits(instruction, operation, is_signed, registers):
    a, b = (extended(source(instruction, place, registers), 24, is_signed) for place in (0, 1))
    addend = source(instruction, 2, registers) if operation == "MAD" else 0
    store(instruction, a * b + addend >> 32 * (operation == "MUL_HI"), registers)


def floats(field, dtype, registers):
    number, words = field.offset, dtype.itemsize // 4
    if number >= FIRST_VECTOR:
        return np.ascontiguousarray(registers.vector[number - FIRST_VECTOR :][:words].T).view(dtype)[:, 0]
    assert number != LITERAL
    value = registers.scalar[number:][:words].view(dtype if number < FIRST_CONSTANT else np.float32)[0]
    return np.full(registers.lanes, value, dtype)


def store_floats(instruction, values, registers):
    words, active = values[:, None].view(np.uint32).T, registers.active
    registers.vector[instruction.vdst.offset & 255 :][: len(words), active] = words[:, active]


@np.errstate(all="ignore")
def round_to_even(instruction, dtype, registers):
    """The emulator drops the sign of a zero."""
    store_floats(instruction, np.rint(floats(instruction.src0, dtype, registers)), registers)


@np.errstate(all="ignore")
def finish_division(instruction, registers):
    """The last of the steps that make a correctly rounded quotient. The emulator's earlier ones lose subnormals."""
    below, above = (floats(field, np.dtype("f8"), registers) for field in (instruction.src1, instruction.src2))
    store_floats(instruction, above / below, registers)


def combine_parts(instruction, name, registers):
    result = ON_PARTS[name](source(instruction, 0, registers), source(instruction, 1, registers))
    store(instruction, result, registers)
    if "_CO_" in name:
        carries = np.packbits((result >> 32 != 0) & registers.active, bitorder="little")
        registers.scalar[VCC : VCC + 2] = carries.view(np.uint32)

"""Which function translates each instruction, and why the others have none."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from any3d.port.rules.ptx import floats, integers, selection, video
from any3d.port.rules.ptx.program import Instruction
from any3d.port.rules.ptx.reader import Reader
from any3d.port.rules.ptx.registers import Registers

_T = TypeVar("_T")
_Translator = Callable[[Reader], str | list[tuple[str, str]]]


def _by_opcode(groups: Mapping[str, _T]) -> dict[str, _T]:
    return {opcode: value for opcodes, value in groups.items() for opcode in opcodes.split()}


_ON_FLOATS: dict[str, _Translator] = _by_opcode(
    {"add sub mul fma mad div rcp sqrt": floats.arithmetic, "abs neg min max copysign": floats.exact}
)
_TRANSLATORS: dict[str, _Translator] = _by_opcode(
    {
        "add sub abs neg min max div rem": integers.arithmetic,
        "mul mad mul24 mad24": integers.multiply,
        "sad": integers.sad,
        "dp4a dp2a": integers.dot,
        "and or xor not cnot": integers.logic,
        "lop3": integers.lop3,
        "shl shr": integers.shift,
        "shf": integers.funnel_shift,
        "popc clz brev bfind": integers.count_bits,
        "bfe bfi": integers.bit_field,
        "prmt": integers.prmt,
        "cvt": floats.convert,
        "mov": selection.mov,
        "setp": selection.setp,
        "set": selection.set_,
        "selp": selection.selp,
        "slct": selection.slct,
        "vadd vsub vabsdiff vmin vmax": video.arithmetic,
        "vshl vshr": video.shift,
        "vset": video.vset,
        "vmad": video.vmad,
    }
)
_REASONS = _by_opcode(
    {
        "ld ldu st atom red cp prefetch cvta isspacep tex tld4 suld sust": "depends on NVIDIA's memory spaces",
        "bar barrier membar fence mbarrier": "synchronizes threads or memory; CUDA's function for it would be ported",
        "shfl vote match redux activemask": "works across lanes; CUDA's function for it would be ported",
        "mma wmma wgmma ldmatrix stmatrix movmatrix tcgen05": "is for NVIDIA's tensor cores, whose layouts AMD's lack",
        "bra brx call ret exit trap brkpt": "changes the flow of control",
        "addc subc madc": "reads the carry flag, which is not translated",
    }
)


def _translator(it: Reader) -> _Translator:
    if it.option("approx", "full"):
        return floats.approximate
    if it.opcode in _ON_FLOATS and any("f" in type_ for type_ in it.all_types):
        return _ON_FLOATS[it.opcode]
    return _TRANSLATORS.get(it.opcode) or it.refuse(
        _REASONS.get(it.opcode, "is an instruction that any3d does not know")
    )


def assignments(instruction: Instruction, registers: Registers) -> list[tuple[str, str]]:
    """Each variable that the instruction writes, and the C++ for its value from the variables as they were before."""
    it = Reader(instruction, registers)
    result = _translator(it)(it)
    it.check_all_read()
    pairs = [(it.destination, result)] if isinstance(result, str) else result
    return [(registers.write(destination), value) for destination, value in pairs if destination != "_"]

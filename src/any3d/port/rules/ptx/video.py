"""The scalar video instructions. Each function returns the C++ for the value of the destination.

They follow the results of a real GPU, which are not always those of NVIDIA's manual: see include/ptx_video.h.
"""

import re
from typing import NamedTuple

from any3d.port.rules.ptx.integers import WORDS
from any3d.port.rules.ptx.reader import C_TYPES, Reader, call
from any3d.port.rules.ptx.selection import RELATIONS

_FUNCTIONS = {"min": "minimum", "max": "maximum"}


class _Selected(NamedTuple):
    """The part of a register that a selector such as .h1 names, or all of it."""

    register: str
    c_type: str
    position: str


def arithmetic(it: Reader) -> str:
    """vadd, vsub, vabsdiff, vmin and vmax."""
    to, a, b = it.types(WORDS, WORDS, WORDS)
    function = _FUNCTIONS.get(it.opcode[1:], it.opcode[1:])
    value = call(f"{function}<long long>", _source(it, it.text(1), a), _source(it, it.text(2), b))
    if it.option("sat"):
        value = call(f"video_sat<{_selected(it.destination, to).c_type}>", value)
    return _finish(it, to, value, wraps=function in ("add", "sub"))


def shift(it: Reader) -> str:
    to, a, b = it.types(WORDS, WORDS, ["u32"])
    count = call(f"{it.choice('clamp', 'wrap')}_shift", _source(it, it.text(2), b))
    value = call(f"{it.opcode[1:]}<long long>", _source(it, it.text(1), a), count)
    return _finish(it, to, call(f"shift_sat<{C_TYPES[to]}>", value) if it.option("sat") else value)


def vset(it: Reader) -> str:
    a, b = it.types(WORDS, WORDS)
    sources = _source(it, it.text(1), a), _source(it, it.text(2), b)
    return _finish(it, a, call(f"compare<long long, ptx::{it.choice(*RELATIONS)}>", *sources))


def vmad(it: Reader) -> str:
    _, a, b = it.types(WORDS, WORDS, WORDS)
    texts = [it.text(place) for place in (1, 2, 3)]
    if any(re.match(r"-\d", text) for text in texts):
        it.refuse("has a negative constant, whose sign may belong to the number or to the instruction")
    minus_a, minus_b, minus_c = (text.startswith("-") for text in texts)
    x, y, z = (text.removeprefix("-") for text in texts)
    product = call("video_product", _source(it, x, a), _source(it, y, b))
    if minus_a != minus_b:
        product = call("neg<long long>", product)
    value = call("sub<long long>" if minus_c else "add<long long>", product, _source(it, z, "s32"))
    if it.option("po"):
        value = call("add<long long>", value, "1")
    sign = "s" if "s32" in (a, b) or minus_a != minus_b or minus_c else "u"
    if scale := it.option("shr7", "shr15"):
        value = call(f"shr<{C_TYPES[f'{sign}64']}>", value, scale[3:])
    return call(f"saturate<{C_TYPES[f'{sign}32']}>", value) if it.option("sat") else value


def _selected(text: str, type_: str) -> _Selected:
    if match := re.fullmatch(r"(.+)\.(b[0-3]|h[01])", text):
        return _Selected(match[1], C_TYPES[type_[0] + ("8" if match[2][0] == "b" else "16")], match[2][1])
    return _Selected(text, C_TYPES[type_], "")


def _source(it: Reader, text: str, type_: str) -> str:
    register, c_type, position = _selected(text, type_)
    return call(f"part<{c_type}, {position}>" if position else f"part<{c_type}>", it.registers.read(register, type_))


def _finish(it: Reader, type_: str, value: str, wraps: bool = False) -> str:
    """Merges with the last operand, or applies the second operation. A value that `wraps` meets that as an int."""
    it.destination, c_type, position = _selected(it.destination, type_)
    if position:
        return call(f"merge<{c_type}, {position}>", value, it.source(3, type_))
    if it.option("add"):
        return call("add<int>", value, it.source(3, type_))
    if second := it.option(*_FUNCTIONS):
        function = f"{_FUNCTIONS[second]}<{C_TYPES[f'{type_[0]}64']}>"
        return call(function, call("part<int>", value) if wraps else value, _source(it, it.text(3), type_))
    return value

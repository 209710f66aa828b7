"""The scalar video instructions. Each function returns the C++ for the value of the destination."""

import re

from any3d.port.rules.ptx.integers import WORDS
from any3d.port.rules.ptx.reader import C_TYPES, Reader, call
from any3d.port.rules.ptx.selection import RELATIONS

_FUNCTIONS = {"min": "minimum", "max": "maximum"}


def arithmetic(it: Reader) -> str:
    """vadd, vsub, vabsdiff, vmin and vmax."""
    to, a, b = it.types(WORDS, WORDS, WORDS)
    function = _FUNCTIONS.get(it.opcode[1:], it.opcode[1:])
    return _finish(it, to, call(f"{function}<long long>", _source(it, it.text(1), a), _source(it, it.text(2), b)))


def shift(it: Reader) -> str:
    to, a, b = it.types(WORDS, WORDS, ["u32"])
    count = call(f"{it.choice('clamp', 'wrap')}_shift", _source(it, it.text(2), b))
    return _finish(it, to, call(f"{it.opcode[1:]}<long long>", _source(it, it.text(1), a), count))


def vset(it: Reader) -> str:
    a, b = it.types(WORDS, WORDS)
    sources = _source(it, it.text(1), a), _source(it, it.text(2), b)
    return _finish(it, "u32", call(f"compare<long long, ptx::{it.choice(*RELATIONS)}>", *sources))


def vmad(it: Reader) -> str:
    _, a, b = it.types(WORDS, WORDS, WORDS)
    texts = [it.text(place) for place in (1, 2, 3)]
    minus_a, minus_b, minus_c = (bool(re.match(r"-\D", text)) for text in texts)
    x, y, z = (re.sub(r"^-(?=\D)", "", text) for text in texts)
    is_signed = "s32" in (a, b) or minus_a != minus_b or minus_c
    type_ = "s32" if is_signed else "u32"
    product = call("mul_lo<long long>", _source(it, x, a), _source(it, y, b))
    if minus_a != minus_b:
        product = call("neg<long long>", product)
    value = call("sub<long long>" if minus_c else "add<long long>", product, _source(it, z, type_))
    if it.option("po"):
        value = call("add<long long>", value, "1")
    wide = C_TYPES[f"{type_[0]}64"]
    if scale := it.option("shr7", "shr15"):
        value = call(f"shr<{wide}>", value, scale[3:])
    return call(f"saturate<{C_TYPES[type_]}, {wide}>", value) if it.option("sat") else value


def _selected(text: str, type_: str) -> tuple[str, str, str]:
    """The register, and the C++ type and the index of the part of it that a selector such as .h1 names."""
    if match := re.fullmatch(r"(.+)\.(b[0-3]|h[01])", text):
        return match[1], C_TYPES[type_[0] + ("8" if match[2][0] == "b" else "16")], match[2][1]
    return text, C_TYPES[type_], ""


def _source(it: Reader, text: str, type_: str) -> str:
    register, c_type, index = _selected(text, type_)
    return call(f"part<{c_type}, {index}>" if index else f"part<{c_type}>", it.registers.read(register, type_))


def _finish(it: Reader, type_: str, value: str) -> str:
    """Saturates, and then merges with the last operand or applies the second operation to it."""
    it.destination, c_type, index = _selected(it.destination, type_)
    if it.option("sat"):
        value = call(f"saturate<{c_type}>", value)
    if index:
        return call(f"merge<{c_type}, {index}>", value, it.source(3, type_))
    if second := it.option("add", "min", "max"):
        return call(f"{_FUNCTIONS.get(second, second)}<long long>", value, _source(it, it.text(3), type_))
    return value

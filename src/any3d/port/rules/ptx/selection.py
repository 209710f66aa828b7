"""Moves, comparisons and choices. Each function returns the C++ for the value of the destination."""

from any3d.port.rules.ptx.floats import FLOATS, flushed
from any3d.port.rules.ptx.integers import BITS, NUMBERS, WORDS
from any3d.port.rules.ptx.reader import C_TYPES, Reader, call

RELATIONS = "eq", "ne", "lt", "le", "gt", "ge"

_VALUES = BITS + NUMBERS + FLOATS
_ANY_OUTCOMES = {relation: f"ptx::{relation}" for relation in RELATIONS}
_UNSIGNED_OUTCOMES = {"lo": "ptx::lt", "ls": "ptx::le", "hi": "ptx::gt", "hs": "ptx::ge"}
_FLOAT_OUTCOMES = {f"{relation}u": f"ptx::{relation} | ptx::unordered" for relation in RELATIONS}
_FLOAT_OUTCOMES |= {"num": "ptx::num", "nan": "ptx::unordered"}


def mov(it: Reader) -> str | list[tuple[str, str]]:
    """One that unpacks has several destinations, each with its value."""
    (type_,) = it.types((*_VALUES, "pred"))
    if it.destination.startswith("{"):
        elements, element_type = _vector(it, it.destination)
        whole = it.source(1, type_)
        return [(name, call(f"part<{C_TYPES[element_type]}, {i}>", whole)) for i, name in enumerate(elements)]
    if it.text(1).startswith("{"):
        elements, element_type = _vector(it, it.text(1))
        return call(f"pack<{C_TYPES[element_type]}>", *(it.registers.read(name, element_type) for name in elements))
    return call("Reg", it.source(1, type_))


def _vector(it: Reader, text: str) -> tuple[list[str], str]:
    elements = text[1:-1].split(",")
    element_type = f"b{int(it.types(BITS)[0][1:]) // len(elements)}"
    if len(elements) not in (2, 4) or element_type not in C_TYPES:
        it.refuse()
    return elements, element_type


def setp(it: Reader) -> list[tuple[str, str]]:
    """A second destination gets the opposite comparison."""
    holds = _comparison(it, *it.types(_VALUES))
    return list(zip(it.destination.split("|", 1), _combined(it, holds, call("cnot<bool>", holds)), strict=False))


def set_(it: Reader) -> str:
    to, from_ = it.types((*WORDS, "f32"), _VALUES)
    return call("selp", "1.0f" if to == "f32" else "-1", "0", *_combined(it, _comparison(it, from_)))


def _comparison(it: Reader, type_: str) -> str:
    outcomes = _ANY_OUTCOMES | {"f": _FLOAT_OUTCOMES, "u": _UNSIGNED_OUTCOMES}.get(type_[0], {})
    ftz = type_ == "f32" and it.option("ftz")
    sources = (flushed(source, ftz) for source in it.sources(type_, type_))
    return call(f"compare<{C_TYPES[type_]}, {outcomes[it.choice(*outcomes)]}>", *sources)


def _combined(it: Reader, *predicates: str) -> list[str]:
    logic = it.option("and", "or", "xor")
    return [call(f"{logic}_bits", holds, it.source(3, "pred")) if logic else holds for holds in predicates]


def selp(it: Reader) -> str:
    return call("selp", *it.sources(*it.types(_VALUES) * 2, "pred"))


def slct(it: Reader) -> str:
    type_, sign_type = it.types(_VALUES, ("s32", "f32"))
    a, b, c = it.sources(type_, type_, sign_type)
    return call(f"slct<{C_TYPES[sign_type]}>", a, b, flushed(c, sign_type == "f32" and it.option("ftz")))

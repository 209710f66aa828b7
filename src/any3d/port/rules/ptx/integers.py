"""Instructions on integers and bits. Each function returns the C++ for the value of the destination."""

from any3d.port.rules.ptx.reader import C_TYPES, Reader, call

NUMBERS = "s16", "s32", "s64", "u16", "u32", "u64"
BITS = "b16", "b32", "b64"
WORDS = "s32", "u32"

_FUNCTIONS = {"abs": "absolute", "min": "minimum", "max": "maximum", "div": "quotient"}
# The selectors that each mode of prmt takes for c = 3, 2, 1 and 0.
_PRMT_MODES = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


def arithmetic(it: Reader) -> str:
    (type_,) = it.types(NUMBERS)
    sources = it.sources(*[type_] * (1 if it.opcode in ("abs", "neg") else 2))
    if it.opcode in ("add", "sub") and type_ == "s32" and it.option("sat"):
        return _saturated(it.opcode, *sources)
    return call(f"{_FUNCTIONS.get(it.opcode, it.opcode)}<{C_TYPES[type_]}>", *sources)


def _saturated(function: str, a: str, b: str) -> str:
    return call("saturate<int>", call(f"{function}<long long>", call("part<int>", a), call("part<int>", b)))


def multiply(it: Reader) -> str:
    """mul, mad, mul24 and mad24."""
    narrow = it.opcode[3:]
    (type_,) = it.types(WORDS if narrow else NUMBERS)
    half = it.choice("lo", "hi") if narrow or "64" in type_ else it.choice("lo", "hi", "wide")
    product = call(f"mul{narrow}_{half}<{C_TYPES[type_]}>", *it.sources(type_, type_))
    if it.opcode.startswith("mul"):
        return product
    if (half, type_) == ("hi", "s32") and it.option("sat"):
        return _saturated("add", product, it.source(3, type_))
    return call(f"add<{'long long' if half == 'wide' else C_TYPES[type_]}>", product, it.source(3, type_))


def sad(it: Reader) -> str:
    (type_,) = it.types(NUMBERS)
    a, b, c = it.sources(type_, type_, type_)
    return call(f"add<{C_TYPES[type_]}>", call(f"absdiff<{C_TYPES[type_]}>", a, b), c)


def dot(it: Reader) -> str:
    a, b = it.types(WORDS, WORDS)
    width, first = (8, 0) if it.opcode == "dp4a" else (16, 2 * (it.choice("lo", "hi") == "hi"))
    return call(f"dot<{C_TYPES[f'{a[0]}{width}']}, {C_TYPES[f'{b[0]}8']}, {first}>", *it.sources(a, b, a))


def logic(it: Reader) -> str:
    (type_,) = it.types((*BITS, "pred"))
    if it.opcode == "cnot" or (it.opcode, type_) == ("not", "pred"):
        return call(f"cnot<{C_TYPES[type_]}>", *it.sources(type_))
    return call(f"{it.opcode}_bits", *it.sources(*[type_] * (1 if it.opcode == "not" else 2)))


def lop3(it: Reader) -> str:
    return call("lop3", *it.sources(*it.types(["b32"]) * 4))


def shift(it: Reader) -> str:
    (type_,) = it.types(BITS + NUMBERS)
    return call(f"{it.opcode}<{C_TYPES[type_]}>", *it.sources(type_, "u32"))


def funnel_shift(it: Reader) -> str:
    a, b, count = it.sources(*it.types(["b32"]) * 3)
    return call(f"shf_{it.choice('l', 'r')}", a, b, call(f"{it.choice('clamp', 'wrap')}_shift", count))


def count_bits(it: Reader) -> str:
    """popc, clz, brev and bfind."""
    (type_,) = it.types(BITS + NUMBERS)
    function = "bfind_shiftamt" if it.opcode == "bfind" and it.option("shiftamt") else it.opcode
    return call(f"{function}<{C_TYPES[type_]}>", *it.sources(type_))


def bit_field(it: Reader) -> str:
    (type_,) = it.types(BITS + NUMBERS)
    return call(f"{it.opcode}<{C_TYPES[type_]}>", *it.sources(*[type_] * (1 + (it.opcode == "bfi")), "u32", "u32"))


def prmt(it: Reader) -> str:
    mode = it.option(*_PRMT_MODES)
    return call(f"prmt_mode<{_PRMT_MODES[mode]:#x}>" if mode else "prmt", *it.sources(*it.types(["b32"]) * 3))

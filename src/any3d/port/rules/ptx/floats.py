"""Arithmetic on floats, and conversions. Each function returns the C++ for the value of the destination."""

from any3d.port.rules.ptx.reader import C_TYPES, INTEGER_TYPES, Reader, call

FLOATS = "f32", "f64"

_ROUNDINGS = "rn", "rz", "rm", "rp"
_FORMATS = {name: f"ptx::{name.upper()}" for name in ("f16", "bf16", *FLOATS)}
_SOURCES = {"rcp": 1, "sqrt": 1, "abs": 1, "neg": 1, "fma": 3, "mad": 3}


def flushed(value: str, flushes: object) -> str:
    return call("ftz", value) if flushes else value


def arithmetic(it: Reader) -> str:
    """Without a rounding suffix, PTX lets add, sub and mul be fused or not. Here they never are."""
    (type_,) = it.types(FLOATS)
    function = "fma" if it.opcode == "mad" else it.opcode
    rounding = (it.option(*_ROUNDINGS) or "rn") if function in ("add", "sub", "mul") else it.choice(*_ROUNDINGS)
    sources = it.sources(*[type_] * _SOURCES.get(function, 2))
    if type_ == "f64":
        if rounding != "rn":
            it.refuse("rounds a double in one direction, and only rounding to the nearest is translated")
        return call(f"{function}_f64", *sources)
    ftz = it.option("ftz")
    function += f"_f32<ptx::{rounding}, ptx::F32Ftz>" if ftz else f"_f32<ptx::{rounding}>"
    value = call(function, *(flushed(source, ftz) for source in sources))
    return call("sat<ptx::F32>", value) if it.option("sat") else value


def approximate(it: Reader) -> str:
    if it.opcode != "rcp" or not it.option("ftz"):
        it.refuse("is approximate, and its bits come from tables inside NVIDIA's chips")
    (type_,) = it.types(FLOATS)
    return call(f"rcp_approx_{type_}", *it.sources(type_))


def exact(it: Reader) -> str:
    """abs, neg, min, max and copysign."""
    (type_,) = it.types(FLOATS)
    ftz = type_ == "f32" and it.option("ftz")
    sources = it.sources(*[type_] * _SOURCES.get(it.opcode, 2))
    return call(f"float_{it.opcode}<{_FORMATS[type_]}>", *(flushed(source, ftz) for source in sources))


def convert(it: Reader) -> str:
    if it.all_types[:1] in (["f16x2"], ["bf16x2"]):
        return _to_pair(it)
    to, from_ = it.types(*[INTEGER_TYPES | _FORMATS] * 2)
    ftz, sat = "f32" in (to, from_) and "bf16" not in (to, from_) and it.option("ftz"), it.option("sat")
    value = flushed(it.source(1, from_), ftz and from_ == "f32" and to != "f16")  # a half sees subnormals anyway
    if to in INTEGER_TYPES:
        return _to_integer(it, to, from_, value, bool(sat))
    value = _to_float(it, to, from_, value, bool(ftz))
    return call(f"sat<{_FORMATS[to]}>", value) if sat else value


def _to_pair(it: Reader) -> str:
    to, from_ = it.types(["f16x2", "bf16x2"], ["f32"])
    function = f"float_to_float<{_FORMATS[to[:-2]]}, ptx::F32, ptx::{it.choice('rn', 'rz')}>"
    high, low = (call(function, source) for source in it.sources(from_, from_))
    return call("pack<short>", low, high)


def _to_integer(it: Reader, to: str, from_: str, value: str, saturates: bool) -> str:
    if from_ in INTEGER_TYPES:
        if saturates:
            return call(f"saturate<{C_TYPES[to]}, {C_TYPES[from_]}>", value)
        return call(f"part<{C_TYPES[to]}>", call(f"part<{C_TYPES[from_]}>", value))
    if from_ not in FLOATS:
        from_, value = "f32", call(f"float_to_float<ptx::F32, {_FORMATS[from_]}>", value)
    rounding = it.choice(*(f"{rounding}i" for rounding in _ROUNDINGS))
    return call(f"float_to_integer<{C_TYPES[to]}, {C_TYPES[from_]}, ptx::{rounding[:2]}>", value)


def _to_float(it: Reader, to: str, from_: str, value: str, flushes: bool) -> str:
    if from_ in INTEGER_TYPES:
        return call(f"integer_to_float<{_FORMATS[to]}, {C_TYPES[from_]}, ptx::{it.choice(*_ROUNDINGS)}>", value)
    if to == from_ and to in FLOATS and (rounding := it.option(*(f"{rounding}i" for rounding in _ROUNDINGS))):
        return call(f"float_to_whole<{C_TYPES[to]}, ptx::{rounding[:2]}>", value)
    if to == "f32" and from_ in ("f32", "bf16") and not flushes:  # these move bits, even those of a NaN
        return call("Reg", value) if from_ == "f32" else call("pack<short>", "0", value)
    format_ = "ptx::F32Ftz" if flushes and to == "f32" else _FORMATS[to]
    return call(f"float_to_float<{format_}, {_FORMATS[from_]}, ptx::{it.option(*_ROUNDINGS) or 'rn'}>", value)

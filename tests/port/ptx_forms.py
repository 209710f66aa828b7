"""The forms of PTX and the intrinsics that are compared with the real ones."""

import zlib
from itertools import product
from typing import NamedTuple

NUMBERS = "s16", "u16", "s32", "u32", "s64", "u64"
INTEGERS = "s8", "u8", *NUMBERS
BITS = "b16", "b32", "b64"
WORDS = "s32", "u32"
FLOATS = "f32", "f64"
ROUNDINGS = "rn", "rz", "rm", "rp"
RELATIONS = "eq", "ne", "lt", "le", "gt", "ge"
SELECTORS = ".b0", ".b1", ".b2", ".b3", ".h0", ".h1"
SAT, FTZ = ("", ".sat"), ("", ".ftz")


class Form(NamedTuple):
    code: str
    """It sets `out` from `a`, `b`, `c` and `d`."""
    letters: str
    """The constraint that fits `out`, and then that of each input."""

    @property
    def key(self):
        return zlib.crc32(self.code.encode())


def asm(template, letters):
    inputs = ", ".join(f'"{letter}"({name})' for letter, name in zip(letters[1:], "abcd", strict=False))
    return Form(f'asm("{template}" : "={letters[0]}"(out) : {inputs});', letters)


def letter(type_):
    return {"f32": "f", "f64": "d"}.get(type_) or ("l" if "64" in type_ else "h" if type_.endswith("16") else "r")


def plain(name, *types):
    """One instruction, with the type of its destination and of each source."""
    return asm(f"{name} {', '.join(f'%{i}' for i in range(len(types)))};", "".join(map(letter, types)))


def integers():
    for t in NUMBERS:
        yield from (plain(f"{op}.{t}", t, t, t) for op in ("add", "sub", "min", "max", "div", "rem"))
        yield from (plain(f"mul.{half}.{t}", t, t, t) for half in ("lo", "hi"))
        yield from (plain(f"{op}.{t}", t, t, t, t) for op in ("mad.lo", "mad.hi", "sad"))
        yield from (plain(f"{op}.{t}", t, t) for op in ("abs", "neg") if t[0] == "s")
        if wide := {"16": "u32", "32": "u64"}.get(t[1:]):
            yield from (plain(f"mul.wide.{t}", wide, t, t), plain(f"mad.wide.{t}", wide, t, t, wide))
    for t, half in product(WORDS, ("lo", "hi")):
        yield from (plain(f"mul24.{half}.{t}", t, t, t), plain(f"mad24.{half}.{t}", t, t, t, t))
    yield from (plain(f"{op}.sat.s32", *["s32"] * 3) for op in ("add", "sub"))
    yield from (plain(f"{op}.hi.sat.s32", *["s32"] * 4) for op in ("mad", "mad24"))
    for op, a, b in product(("dp4a", "dp2a.lo", "dp2a.hi"), WORDS, WORDS):
        yield plain(f"{op}.{a}.{b}", a, a, b, a)


def bits():
    for t in BITS:
        yield from (plain(f"{op}.{t}", t, t, t) for op in ("and", "or", "xor"))
        yield from (plain(f"not.{t}", t, t), plain(f"cnot.{t}", t, t), plain(f"shl.{t}", t, t, "u32"))
    yield from (plain(f"shr.{t}", t, t, "u32") for t in BITS + NUMBERS)
    for t in BITS[1:]:
        yield from (plain(f"popc.{t}", "u32", t), plain(f"clz.{t}", "u32", t), plain(f"brev.{t}", t, t))
        yield plain(f"bfi.{t}", t, t, t, "u32", "u32")
    for t in NUMBERS[2:]:
        yield from (plain(f"bfind.{t}", "u32", t), plain(f"bfind.shiftamt.{t}", "u32", t))
        yield from (plain(f"bfe.{t}", t, t, "u32", "u32"), asm(f"bfe.{t} %0, %1, 5, 9;", letter(t) * 2))
    yield from (plain(f"shf.{way}.{mode}.b32", *["b32"] * 4) for way, mode in product("lr", ("clamp", "wrap")))
    for mode in "", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16":
        yield plain(f"prmt.b32{mode}", *["b32"] * 4)
    yield from (asm(f"lop3.b32 %0, %1, %2, %3, {table:#x};", "rrrr") for table in (0, 0x1A, 0x96, 0xCA, 0xE8, 0xFF))


def floats():
    for ftz in FTZ:
        for mode in ROUNDINGS:
            for sat, (op, count) in product(SAT, {"add": 3, "sub": 3, "mul": 3, "fma": 4}.items()):
                yield plain(f"{op}.{mode}{ftz}{sat}.f32", *["f32"] * count)
            for op, count in {"div": 3, "rcp": 2, "sqrt": 2, "mad": 4}.items():
                yield plain(f"{op}.{mode}{ftz}.f32", *["f32"] * count)
    for t, ftz in ("f32", ""), ("f32", ".ftz"), ("f64", ""):
        yield from (plain(f"{op}{ftz}.{t}", t, t, t) for op in ("add", "sub", "mul", "min", "max"))
        yield from (plain(f"{op}{ftz}.{t}", t, t) for op in ("abs", "neg"))
    for t in FLOATS:
        yield from (plain(f"copysign.{t}", t, t, t), plain(f"rcp.approx.ftz.{t}", t, t))
    yield asm("{ .reg .f64 t; rcp.approx.ftz.f64 t, %1; mov.b64 %0, t; }", "ld")  # with the bits of its NaN
    for op, count in {"add": 3, "sub": 3, "mul": 3, "fma": 4, "mad": 4, "div": 3, "rcp": 2, "sqrt": 2}.items():
        yield plain(f"{op}.rn.f64", *["f64"] * count)


def integer_conversions():
    for to, from_ in product(INTEGERS, INTEGERS):
        yield plain(f"cvt.{to}.{from_}", to, from_)
        fits = (to[0] == from_[0] and int(to[1:]) >= int(from_[1:])) or (to < from_ and int(to[1:]) > int(from_[1:]))
        if not fits or (to[0], from_[0]) == ("u", "s"):
            yield plain(f"cvt.sat.{to}.{from_}", to, from_)
    for t in INTEGERS[:6]:  # registers may be wider than the types
        yield from (plain(f"cvt.{t}.u32", "b64", "u32"), plain(f"cvt.s32.{t}", "s32", "b64"))
    yield from (plain(f"cvt.{t}.{from_}", "b32", from_) for t, from_ in product(("s16", "u16"), WORDS))
    for t, mode in product(INTEGERS, ROUNDINGS):
        yield from (plain(f"cvt.{mode}i.{t}.{from_}", t, from_) for from_ in ("f16", *FLOATS))
        yield from (plain(f"cvt.{mode}i{option}.{t}.f32", t, "f32") for option in (".sat", ".ftz"))
        yield from (plain(f"cvt.{mode}.{to}.{t}", to, t) for to in ("f16", *FLOATS))
    for t, mode in product(NUMBERS, ROUNDINGS):
        yield from (plain(f"cvt.{mode}i.{t}.bf16", t, "bf16"), plain(f"cvt.{mode}.bf16.{t}", "bf16", t))
    yield from (plain(f"cvt.rn.sat.{to}.s32", to, "s32") for to in ("f16", *FLOATS))


def float_conversions():
    for (to, from_), sat in product(product(("f16", *FLOATS), repeat=2), SAT):
        modes = [f".{mode}" for mode in ROUNDINGS] if to < from_ else [""]
        modes += [f".{mode}i" for mode in ROUNDINGS if to == from_ != "f16"]
        for mode, ftz in product(modes, FTZ if "f32" in (to, from_) else [""]):
            yield plain(f"cvt{mode}{ftz}{sat}.{to}.{from_}", to, from_)
    for mode, from_ in product(ROUNDINGS, ("f16", *FLOATS)):
        yield plain(f"cvt.{mode}.bf16.{from_}", "bf16", from_)
    yield from (plain(f"cvt.{to}.bf16", to, "bf16") for to in FLOATS)
    for mode, to in product(("rn", "rz"), ("f16x2", "bf16x2")):
        yield plain(f"cvt.{mode}.{to}.f32", "b32", "f32", "f32")


def choices():
    for t in BITS + NUMBERS + FLOATS:
        extra = {"u": ("lo", "ls", "hi", "hs"), "f": (*(f"{r}u" for r in RELATIONS), "num", "nan")}.get(t[0], ())
        for relation in RELATIONS[:2] if t in BITS else RELATIONS + extra:
            yield plain(f"set.{relation}.u32.{t}", "u32", t, t)
        yield asm(f"{{ .reg .pred p; setp.eq.{t} p, %1, %2; selp.{t} %0, %3, %4, p; }}", letter(t) * 5)
        yield from (plain(f"slct.{t}.{sign}", t, t, t, sign) for sign in ("s32", "f32"))
        yield plain(f"mov.{t}", t, t)
    yield from (plain(f"set.lt{ftz}.{to}.f32", to, "f32", "f32") for ftz, to in product(FTZ, ("s32", "f32")))
    yield plain("slct.ftz.b32.f32", "b32", "b32", "b32", "f32")
    for logic, sign in product(("and", "or", "xor"), ("", "!")):
        start = "{ .reg .pred p, q; .reg .b32 t; setp.lt.s32 p, %3, 0;"
        yield asm(f"{start} set.gt.{logic}.u32.s32 %0, %1, %2, {sign}p; }}", "rrrr")
        yield asm(
            f"{start} setp.le.{logic}.f32 p|q, %1, %2, {sign}p; selp.b32 t, 1, 2, p; selp.b32 %0, t, 0, q; }}", "rffr"
        )
        yield asm(
            f"{start} setp.lt.u32 q, %1, %2; {logic}.pred q, p, q; not.pred p, q; selp.b32 %0, 3, 4, {sign}p; }}",
            "rrrr",
        )


def statements():
    """Of several instructions, or with operands that are more than variables."""
    yield asm("mov.b64 %0, {%1, %2};", "lrr")
    yield asm("mov.b64 %0, {%1, %2, %3, %4};", "lhhhh")
    yield asm("mov.b32 %0, { %1, 0x7f };", "rh")
    yield asm("mov.b32 %0, %1;", "rf")
    yield asm("mov.b64 {_, %0}, %1;", "rd")
    yield asm("{ .reg .b16 t<4>; mov.b64 {t0, t1, t2, t3}, %1; mov.b64 %0, {t2, t0, t3, t1}; }", "ll")
    yield asm("{ .reg .b8 w, x, y, z; mov.b32 {w, x, y, z}, %1; mov.b32 %0, {z, w, y, x}; }", "rr")
    yield asm(
        "{ .reg.u32 t; not.b32 t, %1; { .reg .u32 t; add.u32 t, %2, 1; mov.b32 %0, t; } sub.u32 %0, %0, t; }", "rrr"
    )
    yield asm(
        r"{\n\t.reg .pred %%p; // a; comment\n setp.gt.s32 %%p, %1, %2; @%%p neg.s32 %0, %1; @!%%p not.b32 %0, %2; }",
        "rrr",
    )
    yield asm("{ .reg .f32 t; mul.rn.f32 t, %1, %2; add.rn.f32 %0, t, %3; }", "ffff")
    yield asm("{ .reg .f64 t; mul.rn.f64 t, %1, %2; add.rn.f64 %0, t, %3; }", "dddd")
    for number in "-1", "017", "0b101", "0xFFFFFFF0U", "-100000", "WARP_SZ":
        yield from (asm(f"add.s32 %0, %1, {number};", "rr"), asm(f"max.s64 %0, %1, {number};", "ll"))
    yield from (asm(f"mul.rn.f32 %0, %1, {number};", "ff") for number in ("0f3FB8AA3B", "0.1", "-2.5e-3"))
    yield from (asm(f"mul.rn.f64 %0, %1, {number};", "dd") for number in ("0d3FF71547652B82FE", "0.1"))
    for code in (
        'asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(out) : "r"(a), "r"(b), "r"(c), "n"((0xf0 & 0xcc) | 0xaa));',
        'out = a; asm volatile("mad.lo.u32 %0, %0, %1, %0;" : "+r"(out) : "r"(b) : "memory");',
        'asm("sub.u32 %0, %2, %3;" "xor.b32 %1, %2, %3;" : "=r"(a), "=r"(b) : "r"(a), "r"(b)); out = a * b;',
        'asm("mad.lo.u32 %0, %1, %1, %1;" : "=r"(out) : "r"(a++)); out += a;',
        'unsigned v[] = {a, b}, *p = v; asm("shl.b32 %0, %1, 3;" : "=r"(*p++) : "r"(c)); out = v[0] - *p;',
        'unsigned v[] = {a, b}, i = 0; asm("mov.b32 %0, 1; not.b32 %1, %1;" : "=r"(i), "+r"(v[i])); out = v[0] - v[i];',
        'out = a; asm("{ .reg .pred p; setp.lt.u32 p, %1, %2; @p mov.b32 %0, 7; }" : "+r"(out) : "r"(b), "r"(c));',
        'asm("min.s32 %0, %1, %2;" : "=r"(out) : "r"(a > b ? a : c), "n"(-7));',
    ):
        yield Form(code, "rrrr")
    for number in "-5", "0xfffffff0u", "0xfffffff0ull", "(unsigned char)200", "true":
        yield Form(f'asm("add.u64 %0, %1, %2;" : "=l"(out) : "l"(a), "n"({number}));', "ll")
    yield Form('asm("not.b64 %0, %1; add.u64 %0, %0, %2;" : "=l"(out) : "l"(a), "n"(1u << 31));', "ll")
    yield Form('char v[8], *p; asm("add.u64 %0, %1, %2;" : "=l"(p) : "l"(&v[0]), "l"(a & 7)); out = p - v;', "ll")


def with_selectors(name, destination, operands):
    """Without selectors, and with some that the rest of the text picks."""
    pick, choices = zlib.crc32(f"{name}{destination}{operands}".encode()), ("", *SELECTORS)
    for first, second in ("", ""), (choices[pick % 7], choices[pick // 7 % 7]):
        yield asm(f"{name} %0{destination}, {operands.format(first, second)};", "rrrr"[: 1 + operands.count("%")])


def with_endings(name):
    yield from with_selectors(name, "", "%1{}, %2{}")
    for second in "add", "min", "max":
        yield from with_selectors(f"{name}.{second}", "", "%1{}, %2{}, %3")
    for selector in SELECTORS:
        yield from with_selectors(name, selector, "%1{}, %2{}, %3")


def video_arithmetic(op):
    for to, a, b, sat in product(WORDS, WORDS, WORDS, SAT):
        yield from with_endings(f"{op}.{to}.{a}.{b}{sat}")
    for types, first, second in product(("s32.s32.s32", "s32.u32.u32", "u32.u32.u32"), *[("", *SELECTORS)] * 2):
        if op in ("vadd", "vsub"):
            yield asm(f"{op}.{types} %0, %1{first}, %2{second};", "rrr")


def video_shifts():
    for op, to, a, sat, mode in product(("vshl", "vshr"), WORDS, WORDS, SAT, ("clamp", "wrap")):
        yield from with_endings(f"{op}.{to}.{a}.u32{sat}.{mode}")


def video_comparisons():
    for a, b, relation in product(WORDS, WORDS, RELATIONS):
        yield from with_endings(f"vset.{a}.{b}.{relation}")


def video_products():
    for to, a, b, sat, scale in product(WORDS, WORDS, WORDS, SAT, ("", ".shr7", ".shr15")):
        yield from with_selectors(f"vmad.{to}.{a}.{b}.po{sat}{scale}", "", "%1{}, %2{}, %3")
        for x, y, z in "   ", "-  ", " - ", "-- ", "  -", "---":
            yield from with_selectors(f"vmad.{to}.{a}.{b}{sat}{scale}", "", f"{x}%1{{}},{y}%2{{}},{z}%3")
    for first, second in product(("", *SELECTORS), repeat=2):
        yield asm(f"vmad.u32.u32.u32 %0, %1{first}, %2{second}, %3;", "rrrr")


def intrinsic(name, letters):
    return Form(f"out = __{name}({', '.join('abcd'[: len(letters) - 1])});", letters)


def intrinsics():
    for mode in "rn", "rz", "rd", "ru":
        yield from (intrinsic(f"f{op}_{mode}", "fff") for op in ("add", "sub", "mul"))
        yield from (intrinsic(f"fsqrt_{mode}", "ff"), intrinsic(f"fmaf_ieee_{mode}", "ffff"))
        if mode != "rn":
            yield from (intrinsic(f"{op}_{mode}", "f" * n) for op, n in {"fdiv": 3, "frcp": 2, "fmaf": 4}.items())
        for from_, to in product(("float", "double"), ("int", "uint", "ll", "ull")):
            yield intrinsic(f"{from_}2{to}_{mode}", ("l" if "ll" in to else "r") + from_[0])
    yield from (intrinsic(f"d{op}_rn", "ddd") for op in ("add", "sub", "mul"))
    yield from (intrinsic("frsqrt_rn", "ff"), intrinsic("saturatef", "ff"))
    yield from (Form(f"out = __{t}add_rn(__{t}mul_rn(a, b), c);", t * 4) for t in "fd")
    for name in "dp4a", "dp2a_lo", "dp2a_hi":
        yield from (intrinsic(name, "rrrr"), Form(f"out = __{name}(int(a), int(b), int(c));", "rrrr"))
    ordered = [f"{kind}{relation}" for kind, relation in product(("cmp", "set"), RELATIONS[2:])]
    pairs = ["add", "sub", "addss", "addus", "subss", "subus", "haddu", "cmpeq", "cmpne", "seteq", "setne"]
    pairs += [op + sign for op, sign in product(("absdiff", "avg", "min", "max", "sad", *ordered), "su")]
    yield from (intrinsic(f"v{op}{count}", "rrr") for op, count in product(pairs, "24"))
    yield from (intrinsic(f"v{op}{count}", "rr") for op, count in product(("abs", "absss", "neg", "negss"), "24"))


def _family(forms):
    return list(dict.fromkeys(forms))


FAMILIES = {
    family.__name__: _family(family())
    for family in (integers, bits, floats, integer_conversions, float_conversions, choices, statements, intrinsics)
}
FAMILIES |= {op: _family(video_arithmetic(op)) for op in ("vadd", "vsub", "vabsdiff", "vmin", "vmax")}
FAMILIES |= {"vshift": _family(video_shifts()), "vset": _family(video_comparisons()), "vmad": _family(video_products())}

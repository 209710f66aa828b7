"""The values that instructions are tried on. Each row follows from its number alone, whatever NumPy's version."""

import numpy as np

LETTERS = "hrlfd"
EDGES = 32
EDGE_ROWS = EDGES**3
"""The first rows hold each triple of edge values."""
ALL_ROWS = np.arange(EDGE_ROWS + 2**20, dtype=np.uint64)

SMALL = [0, 1, 2, 7, 8, 15, 16, 31, 32, 33, 63, 64, 127, 128, 255, 256, -1, -2, -128, -129]
INTEGER_EDGES = {
    16: [*SMALL, 0x7FFF, 0x8000, 0x8001, 0x3C00, 0x3800, 0x3E00, 0x7C00, 0xFC00, 0x7BFF, 0x03FF, 0x7F80, 0x3F80],
    32: [*SMALL, 2**15 - 1, 2**15, -(2**15), 2**16 - 1, 2**16, 2**23, 2**24 + 1, 2**31 - 1, 2**31, 2**31 + 1,
         0x7F80_807F, 0x8000_7FFF],
    64: [*SMALL, 2**15, 65520, 2**24 + 1, 2**31 - 1, 2**31, -(2**31) - 1, 2**32 - 1, 2**32, 2**53 + 1, 2**63 - 1,
         2**63, 2**63 + 1],
}  # fmt: skip


def float_edges(dtype):
    limits = np.finfo(dtype)
    both_signs = [0, 0.5, 1, 2**31, 2**63, limits.smallest_subnormal, limits.tiny, limits.max, np.inf, np.nan]
    others = [1.5, 2.5, 3, 255.5, 65520, 2**32, 2**64, 1 + limits.eps, 1 - limits.epsneg, limits.epsneg]
    others += [limits.tiny - limits.smallest_subnormal, 2**-25 if dtype == np.float32 else 2**-126 - 2**-151]
    values = np.array([*both_signs, *(-x for x in both_signs), *others], dtype)
    return values.view(f"u{values.itemsize}").astype(np.uint64)


def scrambled(rows, stream):
    """SplitMix64."""
    x = (rows * np.uint64(256) + np.uint64(stream + 1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def sample_rows():
    """Each pair of edge values and as many random rows, shuffled."""
    pairs = np.arange(EDGES**2, dtype=np.uint64)
    rows = np.concatenate([pairs + scrambled(pairs, 8) % EDGES * EDGES**2, pairs + EDGE_ROWS])
    return rows[np.argsort(scrambled(rows, 9))]


def random_integers(noise, dice, width):
    """Of any bits, of any length and sign, and as small as a shift."""
    short = noise >> (64 - width + (dice >> 8) % width)
    return [noise, noise, short, ~short, noise % 70]


def random_floats(noise, dice, width):
    """Of any bits; near 1, in the integers' range or near float's least; and with few digits, so that ties occur."""
    fraction, bias = (23, 127) if width == 32 else (52, 1023)
    digits, sign, spread = noise % (1 << fraction), noise >> 63 << (width - 1), dice >> 8
    few = digits >> (dice >> 24) % fraction << (dice >> 24) % fraction
    exponents = bias - 2 + spread % 4, bias - 28 + spread % 96, max(bias - 152, 0) + spread % 30
    return [noise, *(sign | exponent << fraction | some for exponent in exponents for some in (digits, few))]


def column(rows, letter, place):
    width, is_float = {"h": 16, "r": 32, "f": 32}.get(letter, 64), letter in "fd"
    noise, dice = scrambled(rows, 2 * place), scrambled(rows, 2 * place + 1)
    edges = float_edges(np.dtype(f"f{width // 8}")) if is_float else [x % 2**64 for x in INTEGER_EDGES[width]]
    edges = np.array(edges, np.uint64)
    kinds = (random_floats if is_float else random_integers)(noise, dice, width)
    kinds.append(edges[noise % EDGES] + (dice >> 8) % 5 - 2)
    random = np.choose((dice % 251 % len(kinds)).astype(np.intp), kinds)
    edge = edges[(rows // EDGES**place if place < 3 else noise) % EDGES]
    return np.where(rows < EDGE_ROWS, edge, random) & np.uint64(2**width - 1)


def inputs(rows):
    """The bits of [letter, operand, row]."""
    return np.array([[column(rows, letter, place) for place in range(4)] for letter in LETTERS])

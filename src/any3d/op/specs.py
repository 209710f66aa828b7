"""What an op's declaration says of each tensor.

A shape is a row of words. A number is that size. A name is any size, but the same wherever the name recurs, and `*name`
is any number of axes. `?name` is a size that depends on the data, on which no plan may depend. Several shapes that are
all accepted stand between bars, as in "batch vertices 4 | vertices 4".
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import torch

from any3d.op.arguments import ALL_FLOATS, FLOATS, INDICES, shape_error


@dataclass(frozen=True)
class Input:
    shape: str
    accepts: tuple[torch.dtype, ...]
    dtype: torch.dtype | None = None
    """What it is converted to. None leaves each accepted dtype as it is."""
    is_trained: bool = False
    """Whether it can get a gradient."""
    is_optional: bool = False
    is_raw: bool = False
    """Whether `forward` gets it as it came, which may be on the CPU or not contiguous."""
    is_written: bool = False
    """Whether the op changes it in place. That goes with `is_raw`, since a change to a copy would be lost."""

    @property
    def optional(self) -> "Input":
        """The same, where None is accepted too."""
        return replace(self, is_optional=True)

    @property
    def raw(self) -> "Input":
        return replace(self, is_raw=True)


@dataclass(frozen=True)
class Output:
    shape: str
    dtype: torch.dtype | str
    when: str
    is_kept: bool


def floats(shape: str) -> Input:
    """float32, or half precision that is converted to it. It gets no gradient."""
    return Input(shape, FLOATS, torch.float32)


def trained(shape: str) -> Input:
    """`floats` that get a gradient."""
    return replace(floats(shape), is_trained=True)


def any_floats(shape: str) -> Input:
    """Floats of any precision, which stay in it and get a gradient. The plan finds the dtype in `dtypes`."""
    return Input(shape, ALL_FLOATS, is_trained=True)


def indices(shape: str) -> Input:
    """int32, or int64 that is converted to it. A value that does not fit stays out of range."""
    return Input(shape, INDICES, torch.int32)


def long_indices(shape: str) -> Input:
    return Input(shape, INDICES, torch.int64)


def output(shape: str, dtype: torch.dtype | str = torch.float32, *, when: str = "", kept: bool = False) -> Output:
    """A result, whose shape may also use the sizes that `measure` sets.

    Args:
        dtype: A dtype, or the name of a tensor whose dtype it has.
        when: The name of an attribute of the plan. Where that is false, the result is None.
        kept: Whether it is only for the backward pass. Such results come last, and are None if no gradient is needed.
    """
    return Output(shape, dtype, when, kept)


@functools.cache
def _forms(shape: str) -> list[list[str]]:
    return [form.split() for form in shape.split("|")]


def match_shape(op: str, name: str, pattern: str, shape: torch.Size, sizes: dict[str, Any]) -> None:
    """Adds the sizes that `shape` gives to `sizes`, or raises if it fits no form of `pattern`."""
    for words in _forms(pattern):
        if (found := _match(words, shape, sizes)) is not None:
            sizes.update(found)
            return
    raise shape_error(op, name, " or ".join(_describe(words, sizes) for words in _forms(pattern)), shape)


def _match(words: list[str], shape: torch.Size, known: dict[str, Any]) -> dict[str, Any] | None:
    spare, axis = len(shape) - len(words), 0
    if spare != 0 and (spare < -1 or not any(word[0] == "*" for word in words)):
        return None
    found: dict[str, Any] = {}
    for word in words:
        size = shape[axis : axis + spare + 1] if word[0] == "*" else shape[axis]
        axis += spare + 1 if word[0] == "*" else 1
        if word[0] != "?":
            key = word.lstrip("*")
            if size != (int(key) if key.isdigit() else known[key] if key in known else found.setdefault(key, size)):
                return None
    return found


def _describe(words: list[str], known: dict[str, Any]) -> str:
    parts: list[str] = []
    for word in words:
        key = word.lstrip("*?")
        if word[0] == "*":
            parts += map(str, known.get(key, ["..."]))
        else:
            parts.append(str(known.get(key, key)))
    return f"[{', '.join(parts)}]"


def resolve_shape(pattern: str, sizes: dict[str, Any], unknown: Any = None) -> tuple[Any, ...]:
    """The shape that `pattern` stands for. `unknown` makes a size that depends on the data, from its name."""
    shape: list[Any] = []
    for word in _forms(pattern)[0]:
        if word[0] == "*":
            shape += sizes[word[1:]]
        else:
            shape.append(int(word) if word.isdigit() else unknown(word) if word[0] == "?" else sizes[word])
    return tuple(shape)

"""Rows of numbers that differ in length, as text and as arrays."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LINES_AT_ONCE = 2**15
"""Parsing takes many times the memory of its result, so it goes in parts."""

_MICROSOFT_NAN = re.compile(r"-?1\.#\w+|-?nan\(\w*\)")


class Rows(NamedTuple):
    values: np.ndarray
    """Those of all rows, end to end."""
    counts: np.ndarray

    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def columns(self, width: int, skip: int | np.ndarray = 0, missing: float = np.nan) -> np.ndarray:
        """[rows, width]: the values of each row after the first `skip`, and `missing` where it has no more."""
        found = np.full((len(self.counts), width), missing, np.float64)
        first, left = self.starts() + skip, self.counts - skip
        for column in range(width):
            found[left > column, column] = self.values[first[left > column] + column]
        return found


def runs(firsts: np.ndarray, counts: np.ndarray, step: int = 1) -> np.ndarray:
    """So many places from each of `firsts` on, end to end."""
    return np.repeat(firsts - step * (counts.cumsum() - counts), counts) + step * np.arange(counts.sum())


def parse_rows(lines: Sequence[str], least: int = 0, prefix: str = "") -> Rows:
    """Each line has at least `least` numbers. An error quotes the line at fault, after `prefix`."""
    counts = np.fromiter((len(line.split()) for line in lines), np.int64, len(lines))
    if (counts < least).any():
        raise invalid_line(prefix + lines[int((counts < least).argmax())])
    parts = [np.zeros(0)]
    for first in range(0, len(lines), LINES_AT_ONCE):
        if (values := parse_numbers(" ".join(part := lines[first : first + LINES_AT_ONCE]))) is None:
            raise invalid_line(prefix + next(line for line in part if parse_numbers(line) is None))
        parts.append(values)
    return Rows(np.concatenate(parts), counts)


def parse_numbers(line: str) -> np.ndarray | None:
    """None if a word is no number."""
    if "#" in line or "(" in line:
        line = _MICROSOFT_NAN.sub("nan", line)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a blank line has no data
            return np.loadtxt([line], comments=None, ndmin=1)
    except ValueError:
        return None


def invalid_line(line: str) -> ValueError:
    quoted = repr(line.strip()[:80])
    if re.search(r"\d,\d", line):
        return ValueError(f"numbers must have decimal points, not commas: {quoted}")
    return ValueError(f"{quoted} is not a valid line")


def whole(values: np.ndarray, what: str) -> np.ndarray:
    """As int64, for counts and indices."""
    if values.dtype.kind == "f" and not ((values == np.rint(values)) & (np.abs(values) < 2**53)).all():
        raise ValueError(f"{what} is not a whole number")
    return values.astype(np.int64)

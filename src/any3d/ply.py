"""The tables of a PLY file, whatever they stand for."""

import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from any3d.rows import Rows, parse_rows, runs, whole
from any3d.text import decode_text

_KINDS = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_NAMES = {np.dtype(code).name: name for name, code in _KINDS.items()}
_KINDS |= {np.dtype(code).name: code for code in _KINDS.values()}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": ""}
_START = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r\n|\n|\r)")

Element = dict[str, Any]
"""For each property, an array, or `Rows` if it is a list."""


class Ply(NamedTuple):
    elements: dict[str, Element]
    comments: list[str]


class _Property(NamedTuple):
    name: str
    kind: np.dtype
    counter: np.dtype | None
    """The type of a list's length."""


class _Table(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def write_vertices(columns: dict[str, np.ndarray]) -> bytes:
    """A binary file that has a property for each column."""
    for name, column in columns.items():
        if column.dtype.name not in _NAMES or not re.fullmatch(r"[!-~]+", name):
            raise ValueError(
                f"a PLY property has one word of ASCII for a name, and one of the types {', '.join(_NAMES)}; "
                f"got {name!r} of {column.dtype}"
            )
    row = np.dtype([(name, column.dtype.newbyteorder("<")) for name, column in columns.items()])
    table = np.rec.fromarrays(list(columns.values()), dtype=row)
    properties = "".join(f"property {_NAMES[column.dtype.name]} {name}\n" for name, column in columns.items())
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(table)}\n{properties}end_header\n"
    return header.encode() + table.tobytes()


def split_header(data: bytes) -> tuple[str, memoryview]:
    if b"\0" in data[:4]:  # a text file that an editor has saved as UTF-16
        data = decode_text(data).encode()
    if not (start := _START.match(data)):
        raise ValueError("it does not start with 'ply'")
    # Binary data may start with a line feed, which is no part of the header if its lines end without one.
    ending = rb"\r" if start[1] == b"\r" else rb"\r?\n|\Z"
    if not (end := re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:%s)" % ending).search(data)):
        raise ValueError("its header has no end")
    return decode_text(data[start.end() : end.start()]), memoryview(data)[end.end() :]


def read_ply(data: bytes, noun: str = "vertex rows", keeps_digits: bool = False) -> Ply:
    """No more is allocated than the file can fill. `noun` is what an error calls the vertices.

    With `keeps_digits`, floats in text become float64, since scans in map coordinates are often declared as float.
    """
    header, body = split_header(data)
    is_text, tables, comments = _read_header(header)
    lines = [line for line in decode_text(bytes(body)).split("\n") if line.strip()] if is_text else []
    elements, used = {}, 0
    for table in (each for each in tables if each.properties):
        try:
            element, length = (
                _from_text(table, lines[used : used + table.rows], keeps_digits)
                if is_text
                else _from_bytes(table, body[used:])
            )
        except EOFError as end:
            promise = f"{table.rows} {noun if table.name == 'vertex' else f'{table.name} rows'}"
            raise ValueError(f"it is cut short: its header promises {promise}, and it ends after {end}") from None
        elements[table.name], used = element, used + length
    if "vertex" not in elements:
        raise ValueError("its header has no element vertex line")
    return Ply(elements, comments)


def _read_header(text: str) -> tuple[bool, list[_Table], list[str]]:
    order, comments = None, []
    tables: list[_Table] = []
    for line in text.split("\n"):
        match line.split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, number] if number.isdecimal():
                tables.append(_Table(name, int(number), []))
            case ["property", kind, name] if tables and kind in _KINDS:
                tables[-1].properties.append(_Property(name, np.dtype(f"{order or ''}{_KINDS[kind]}"), None))
            case ["property", "list", counter, kind, name] if (
                tables and kind in _KINDS and _KINDS.get(counter, "f")[0] != "f"
            ):
                items, length = (np.dtype(f"{order or ''}{_KINDS[each]}") for each in (kind, counter))
                tables[-1].properties.append(_Property(name, items, length))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {line.strip()[:80]!r}")
            case _:  # some programs write their name without the word comment
                comments.append(line.strip().removeprefix("comment").strip())
    if order is None:
        raise ValueError("its header has no format line")
    return not order, tables, comments


def _from_text(table: _Table, lines: list[str], keeps_digits: bool) -> tuple[Element, int]:
    if len(lines) < table.rows:
        raise EOFError(len(lines))
    rows = parse_rows(lines, len(table.properties))

    def fetch(places: np.ndarray, kind: np.dtype) -> np.ndarray:
        values = rows.values[places]
        if kind.kind == "f":
            return values if keeps_digits else values.astype(kind)
        if not (((as_declared := whole(values, f"a {table.name}'s {kind}").astype(kind)) == values).all()):
            raise ValueError(f"a {table.name} has a value that does not fit its type, {kind}")
        return as_declared

    return _columns(table, rows.starts(), rows.counts.cumsum(), lambda _: 1, fetch), table.rows


def _from_bytes(table: _Table, body: memoryview) -> tuple[Element, int]:
    if (fixed := _fixed_rows(table, body)) is not None:
        return fixed
    bounds, octets = np.fromiter(_row_ends(table, body), np.int64), np.frombuffer(body, np.uint8)

    def fetch(places: np.ndarray, kind: np.dtype) -> np.ndarray:
        return np.stack([octets[places + byte] for byte in range(kind.itemsize)], 1).view(kind)[:, 0]

    return _columns(table, bounds[:-1], bounds[1:], lambda kind: kind.itemsize, fetch), int(bounds[-1])


def _fixed_rows(table: _Table, body: memoryview) -> tuple[Element, int] | None:
    """The usual case, in which every list is as long as it is in the first row. Nothing is copied but the lists."""
    fields: list[tuple[Any, ...]] = []
    offset, has_lists = 0, any(each.counter for each in table.properties)
    for number, (_, kind, counter) in enumerate(table.properties):
        length = 1
        if counter is not None:
            if not table.rows or offset + counter.itemsize > len(body):
                return None
            if not 0 <= (length := int(np.frombuffer(body, counter, 1, offset)[0])) <= 2**16:
                return None
            fields.append((f"count{number}", counter))
            offset += counter.itemsize
        fields.append((f"value{number}", kind) if counter is None else (f"value{number}", kind, (length,)))
        offset += length * kind.itemsize
    if offset * table.rows > len(body):
        if has_lists:
            return None
        raise EOFError(len(body) // offset)
    rows, element = np.frombuffer(body, fields, table.rows), Element()
    for number, (name, _, counter) in enumerate(table.properties):
        element[name] = values = rows[f"value{number}"]
        if counter is not None:
            if ((counts := rows[f"count{number}"]) != values.shape[1]).any():
                return None
            element[name] = Rows(values.ravel(), counts.astype(np.int64))
    return element, rows.nbytes


def _row_ends(table: _Table, body: memoryview) -> Any:
    """0, and then where each row ends. Each depends on the one before."""
    steps = [
        (kind.itemsize, 0, None) if counter is None else (kind.itemsize, counter.itemsize, _unpacker(counter))
        for _, kind, counter in table.properties
    ]
    yield (end := 0)
    for row in range(table.rows):
        for size, counter_size, unpack in steps:
            if end + counter_size > len(body):
                raise EOFError(row)
            end += counter_size + size * (max(unpack(body, end)[0], 0) if unpack else 1)
        if end > len(body):
            raise EOFError(row)
        yield end


def _unpacker(kind: np.dtype) -> Callable[..., tuple[int, ...]]:
    code = {1: "b", 2: "h", 4: "i"}[kind.itemsize]
    return struct.Struct(kind.str[0].replace("|", "<") + (code.upper() if kind.kind == "u" else code)).unpack_from


def _columns(
    table: _Table, at: np.ndarray, ends: np.ndarray, size: Callable[[np.dtype], int], fetch: Callable[..., np.ndarray]
) -> Element:
    """Walks along all rows at once, from `at` to `ends`."""

    def advanced(step: Any) -> np.ndarray:
        if (wrong := (step < 0) | (at + step > ends)).any():
            raise ValueError(f"its {table.name} row {wrong.argmax() + 1} has fewer values than it should")
        return at + step

    element = Element()
    for name, kind, counter in table.properties:
        first, at = at, advanced(size(kind if counter is None else counter))
        if counter is None:
            element[name] = fetch(first, kind)
        else:
            counts = fetch(first, counter).astype(np.int64)
            first, at = at, advanced(counts * size(kind))
            element[name] = Rows(fetch(runs(first, counts, size(kind)), kind), counts)
    return element


def stack(element: Element, names: list[str], dtype: Any = np.float32) -> np.ndarray:
    """[rows, names], of properties that are no lists."""
    if missing := [name for name in names if not isinstance(element.get(name), np.ndarray)]:
        raise ValueError(f"its vertices lack {', '.join(missing)}")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.stack([element[name].astype(dtype) for name in names], 1)

"""The table of vertices that a PLY file starts with."""

import io
import re

import numpy as np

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
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*ply\s(.*?)^[ \t]*end_header[ \t]*\r?\n", re.DOTALL | re.MULTILINE)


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


def read_vertices(data: bytes, noun: str) -> np.ndarray:
    """A structured array, with a field for each property. `noun` is what an error calls the rows."""
    header = _HEADER.match(data)
    if header is None:
        raise ValueError("its header has no end" if b"ply" in data[:16] else "it does not start with 'ply'")
    order, count, fields = _read_header(header[1].decode(errors="replace"))
    row, body = np.dtype([(name, order + kind) for name, kind in fields]), memoryview(data)[header.end() :]
    if order:
        present = len(body) // max(row.itemsize, 1)
        table = np.frombuffer(body, row, min(count, present))
    else:
        lines = [line for line in bytes(body).splitlines() if line.strip()][:count]
        table = np.loadtxt(io.BytesIO(b"\n".join(lines)), row, ndmin=1) if lines else np.zeros(0, row)
    if len(table) < count:
        raise ValueError(f"it is cut short: its header promises {count} {noun}, and it ends after {len(table)}")
    return table


def _read_header(text: str) -> tuple[str, int, list[tuple[str, str]]]:
    """The byte order, and the number and the properties of the vertices."""
    order, count, fields = None, None, []
    for line in text.splitlines():
        match line.split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", "vertex", number] if count is None and number.isdecimal():
                count = int(number)
            case ["element", "chunk", _]:
                raise ValueError("it is a compressed PLY; export it again without compression")
            case ["element", _, _] if count is not None:
                break
            case ["property", kind, name] if count is not None and kind in _KINDS:
                fields.append((name, _KINDS[kind]))
            case [] | ["comment" | "obj_info", *_]:
                pass
            case _:
                raise ValueError(f"its header has the line {line.strip()!r}")
    if order is None or count is None:
        raise ValueError(f"its header has no {'format' if order is None else 'element vertex'} line")
    return order, count, fields

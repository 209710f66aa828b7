"""STL, as text or binary."""

import re

import numpy as np

from any3d.io.model import PLAIN_COLOR, Part, check_size, make_part
from any3d.io.neighbours import Neighbours
from any3d.io.polygons import triangulate
from any3d.rows import Rows, parse_rows
from any3d.text import decode_text

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("color", "<u2")])


def read_stl(data: bytes, neighbours: Neighbours) -> list[Part]:
    count, present = (
        int.from_bytes(data[80:_HEADER_BYTES], "little"),
        max(len(data) - _HEADER_BYTES, 0) / _FACET.itemsize,
    )
    # Many binary files start with the word solid too.
    if count != present and re.search(rb"(?i)facet\s+normal|endsolid", data[:4096].replace(b"\0", b"")):
        return _read_text(decode_text(data).lower(), neighbours)
    if len(data) < _HEADER_BYTES or count > present:
        raise ValueError(
            f"it is cut short, or no STL: its header promises {count} triangles, and it ends after {int(present)}"
        )
    check_size(count := count or int(present))  # a program that streams its output leaves the count at 0
    facets = np.frombuffer(data, _FACET, count, _HEADER_BYTES)
    return [make_part(facets["corners"].astype(np.float64), colors=_colors(facets["color"], data[:80]))]


def _read_text(text: str, neighbours: Neighbours) -> list[Part]:
    loops = re.sub(r"(?m)^[ \t]*(end)?solid.*", "", text).split("endloop")
    lines = [found for loop in loops for found in re.findall(r"vertex\s+(\S+[ \t]+\S+[ \t]+\S+|\S+)", loop)]
    counts = np.array([loop.count("vertex") for loop in loops], np.int64)
    if counts[-1] or counts.sum() != len(lines):
        raise ValueError("it is cut short, in the middle of a facet")
    if "endsolid" not in text[-4096:]:
        neighbours.warn(f"{neighbours.path} has no endsolid at its end, so it may have been cut short")
    points = parse_rows(lines, 3, "vertex ").columns(3)
    return [make_part(points[triangulate(points, Rows(np.arange(len(points)), counts))[0]])]


def _colors(words: np.ndarray, header: bytes) -> np.ndarray | None:
    """Five bits for each channel. Magics, which names a default in the header, and VisCAM disagree on all the rest."""
    _, is_magics, default = header.partition(b"COLOR=")
    has_color = (words >> 15 == 0) if is_magics else (words >> 15 == 1)
    if not (is_magics or has_color.any()):
        return None
    colors = np.ones((len(words), 1, 4), np.float32)
    colors[..., :3] = np.frombuffer(default[:3].ljust(3, b"\xcc"), np.uint8) / 255 if is_magics else PLAIN_COLOR[:3]
    colors[has_color, 0, :3] = (words[has_color, None] >> np.array([0, 5, 10] if is_magics else [10, 5, 0]) & 31) / 31
    return colors

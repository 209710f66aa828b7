"""A glTF file's JSON, and the bytes and numbers that it points at."""

import base64
import functools
import json
import struct
from typing import Any
from urllib.parse import unquote

import numpy as np
from PIL import Image

from any3d.io.model import check_indices, check_inflated
from any3d.io.neighbours import Neighbours
from any3d.text import decode_text

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


class Document:
    def __init__(self, data: bytes, neighbours: Neighbours) -> None:
        text, self._binary = _chunks(data) if data.startswith(b"glTF") else (data, None)
        try:
            self.json = json.loads(decode_text(text).rstrip("\0"), strict=False)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is neither GLB nor JSON: {error}") from None
        if not (version := str(self.json.get("asset", {}).get("version", "1.0"))).startswith("2"):
            raise ValueError(f"it is glTF {version}, and only 2.0 is read")
        self.neighbours = neighbours
        self.buffer, self.image = functools.cache(self._buffer), functools.cache(self._image)
        self._zeros = 0
        for each in (*self.json.get("buffers", []), *self.json.get("images", [])):
            if not each.get("uri", "data:").startswith("data:"):
                neighbours.find(self._name(each["uri"]))

    def item(self, kind: str, index: Any) -> Any:
        items = self.json.get(kind, [])
        if type(index) is not int or not 0 <= index < len(items):
            raise ValueError(f"it names number {index!r} of its {len(items)} {kind}")
        return items[index]

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        start, length = natural(view, "byteOffset", 0), natural(view, "byteLength")
        if start + length > len(buffer := self.buffer(view["buffer"])):
            raise ValueError(f"it is cut short: buffer view {index} ends at byte {start + length} of {len(buffer)}")
        return memoryview(buffer)[start : start + length]

    def accessor(self, index: int, decoded: np.ndarray | None = None) -> np.ndarray:
        """[count, width]. Normalised integers become floats. `decoded` stands for values that were compressed."""
        accessor = self.item("accessors", index)
        count, width, kind = (
            natural(accessor, "count"),
            _WIDTHS[accessor["type"]],
            _COMPONENTS[accessor["componentType"]],
        )
        if decoded is not None:
            values = decoded.reshape(len(decoded), -1)
        elif "bufferView" in accessor:
            values = self._table(accessor, count, width, kind)
        else:
            self._zeros += count * width * 4
            check_inflated(self._zeros)
            values = np.zeros((count, width), kind)
        if sparse := accessor.get("sparse"):
            changes = natural(sparse, "count")
            rows = self._table(sparse["indices"], changes, 1, _COMPONENTS[sparse["indices"]["componentType"]])[:, 0]
            check_indices(rows, len(values))
            values = values.copy()
            values[rows] = self._table(sparse["values"], changes, width, kind)
        if accessor.get("normalized") and values.dtype.kind != "f":
            return (values / np.float32(np.iinfo(values.dtype).max)).astype(np.float32).clip(min=-1)
        return values

    def _table(self, place: dict[str, Any], count: int, width: int, kind: str) -> np.ndarray:
        view, size, start = self.view(place["bufferView"]), np.dtype(kind).itemsize, natural(place, "byteOffset", 0)
        stride = natural(self.item("bufferViews", place["bufferView"]), "byteStride", 0) or size * width
        if count and start + (count - 1) * stride + size * width > len(view):
            raise ValueError(f"an accessor promises {count} values, and its buffer view has only {len(view)} bytes")
        return np.ndarray((count, width), kind, view, start if count else 0, (stride, size))

    def _name(self, uri: str) -> str:
        """Not every exporter escapes a name."""
        return unquote(uri) if self.neighbours.find(uri) is None else uri

    def _buffer(self, index: int) -> bytes | memoryview:
        uri = self.item("buffers", index).get("uri")
        if uri is None:
            if self._binary is None or index:
                raise ValueError(f"its buffer {index} has no data")
            return self._binary
        if uri.startswith("data:"):
            return _embedded(uri)
        if (path := self.neighbours.find(self._name(uri))) is None:
            raise ValueError(self.neighbours.missing(uri))
        return path.read_bytes()

    def _image(self, index: int) -> Image.Image | None:
        image = self.item("images", index)
        if not image.get("uri", "data:").startswith("data:"):
            return self.neighbours.image(self._name(image["uri"]))
        data = _embedded(image["uri"]) if "uri" in image else bytes(self.view(image["bufferView"]))
        return self.neighbours.embedded_image(data, image.get("name") or f"number {index}")


def natural(owner: dict[str, Any], key: str, default: int | None = None) -> int:
    value = owner[key] if default is None else owner.get(key, default)
    if not isinstance(value, int | float) or not 0 <= value < 2**53 or value % 1:
        raise ValueError(f"its {key} must be a whole number, got {value!r}")
    return int(value)


def numbers(owner: dict[str, Any], key: str, default: Any) -> Any:
    """An array of the default's shape."""
    values = np.array(owner.get(key, default), np.float64)
    if values.shape != np.shape(default) or not np.isfinite(values).all():
        raise ValueError(f"its {key} must be like {default}, got {str(owner[key])[:80]}")
    return values


def _embedded(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2] + "==")


def _chunks(data: bytes) -> tuple[bytes, memoryview | None]:
    if len(data) < 20 or (version := struct.unpack_from("<I", data, 4)[0]) != 2:
        raise ValueError("it is cut short" if len(data) < 20 else f"it is glTF {version}.0, and only 2.0 is read")
    found: dict[bytes, memoryview] = {}
    at, end = 12, min(struct.unpack_from("<I", data, 8)[0], len(data))
    while at + 8 <= end and len(found) < 16:
        length, kind = struct.unpack_from("<I4s", data, at)
        if (at := at + 8 + length) > len(data):
            raise ValueError(f"it is cut short: a chunk ends at byte {at} of {len(data)}")
        found.setdefault(kind, memoryview(data)[at - length : at])
    if b"JSON" not in found:
        raise ValueError("it has no JSON chunk")
    return bytes(found[b"JSON"]), found.get(b"BIN\0")

"""The vertices and triangles of one glTF primitive."""

from typing import Any

import numpy as np

from any3d.io.gltf.document import Document, natural
from any3d.io.model import check_indices, check_size
from any3d.rows import whole

TRIANGLES, STRIP, FAN = 4, 5, 6
_DRACO = "KHR_draco_mesh_compression"
_WIDTHS = {"POSITION": (3,), "NORMAL": (3,), "TEXCOORD": (2,), "COLOR": (3, 4), "JOINTS": (4,), "WEIGHTS": (4,)}


def count_triangles(document: Document, primitive: dict[str, Any]) -> int:
    """What the accessors promise, so that too many are refused before any is read."""
    counted = primitive["indices"] if "indices" in primitive else primitive["attributes"]["POSITION"]
    corners = natural(document.item("accessors", counted), "count")
    return corners // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else max(corners - 2, 0)


def read_geometry(document: Document, primitive: dict[str, Any]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The attributes by glTF's names, and [triangles, 3] indices."""
    named = {name: index for name, index in primitive["attributes"].items() if name.partition("_")[0] in _WIDTHS}
    decoded, faces = (
        _decompress(document, packed) if (packed := primitive.get("extensions", {}).get(_DRACO)) else ({}, None)
    )
    attributes = {name: document.accessor(index, decoded.get(name)) for name, index in named.items()}
    count = len(attributes["POSITION"])
    for name, values in attributes.items():
        if len(values) < count or values.shape[1] not in _WIDTHS[name.partition("_")[0]]:
            raise ValueError(f"its {name} has the shape {list(values.shape)}, beside {count} vertices")
    if faces is None:
        order = (
            whole(document.accessor(primitive["indices"]).ravel(), "an index")
            if "indices" in primitive
            else np.arange(count)
        )
        faces = _triangles(order, primitive.get("mode", TRIANGLES))
    check_indices(faces, count)
    return {name: values[:count] for name, values in attributes.items()}, faces


def _triangles(order: np.ndarray, mode: int) -> np.ndarray:
    if mode == TRIANGLES:
        if len(order) % 3:
            raise ValueError(f"a primitive has {len(order)} corners, which make no whole number of triangles")
        return order.reshape(-1, 3)
    step = np.arange(max(len(order) - 2, 0))
    corners = (step, step + 1 + step % 2, step + 2 - step % 2) if mode == STRIP else (step + 1, step + 2, 0 * step)
    return order[np.stack(corners, 1)]


def _decompress(document: Document, packed: dict[str, Any]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    try:
        import DracoPy
    except ImportError:
        raise ValueError(
            "it is compressed with Draco, which needs any3d's extra 'formats', or: pip install DracoPy"
        ) from None
    data = bytes(document.view(packed["bufferView"]))
    try:
        mesh = DracoPy.decode(data)
        decoded = {
            name: mesh.get_attribute_by_unique_id(number)["data"] for name, number in packed["attributes"].items()
        }
        faces = np.asarray(mesh.faces, np.int64).reshape(-1, 3)
    except Exception as error:  # DracoPy has errors of its own, and gives None for what it lacks
        raise ValueError(f"its Draco data is damaged: {error}") from None
    check_size(len(faces))
    return decoded, faces

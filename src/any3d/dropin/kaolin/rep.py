"""A mesh whose attributes are derived from each other on demand."""

from typing import Any

from torch import Tensor

from any3d.op.arguments import shape_error

from ._holder import Holder
from .ops import mesh as ops

# In the order of kaolin's constructor.
_OPTIONAL = (
    *("normals", "uvs", "face_uvs_idx", "face_normals_idx", "material_assignments", "materials"),
    *("vertex_normals", "vertex_tangents", "vertex_colors", "vertex_features"),
    *("face_normals", "face_uvs", "face_vertices", "face_tangents", "face_colors", "face_features"),
)


class SurfaceMesh(Holder):
    """One mesh, without kaolin's batching. An attribute that is neither set nor derivable is None.

    `face_*` attributes have a value for each corner. Derived ones are not kept, so they never go stale.
    """

    def __init__(self, vertices: Tensor, faces: Tensor, *attributes: Any, **named: Any) -> None:
        if not isinstance(vertices, Tensor) or vertices.ndim != 2 or not isinstance(faces, Tensor):
            raise NotImplementedError(
                "SurfaceMesh: any3d has no batches; pass [vertices, 3] and [faces, corners] tensors"
            )
        if faces.ndim != 2:
            raise shape_error("SurfaceMesh", "faces", "[faces, corners]", faces)
        if unknown := named.keys() - {*_OPTIONAL}:
            raise TypeError(f"SurfaceMesh: any3d does not take {', '.join(sorted(unknown))}")
        self.vertices, self.faces = vertices, faces
        for name, value in (*zip(_OPTIONAL, attributes, strict=False), *named.items()):
            setattr(self, name, value)

    def __len__(self) -> int:
        return 1

    def __repr__(self) -> str:
        sizes = (
            f"{name}={list(value.shape) if isinstance(value, Tensor) else len(value)}"
            for name, value in vars(self).items()
        )
        return f"SurfaceMesh({', '.join(sizes)})"

    def __setattr__(self, name: str, value: Any) -> None:
        if value is None:
            vars(self).pop(name, None)
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in _OPTIONAL:
            raise AttributeError(f"any3d's SurfaceMesh has no {name}")
        return self._derive(name)

    def has_attribute(self, attr: str) -> bool:
        return attr in vars(self)

    def has_or_can_compute_attribute(self, attr: str) -> bool:
        return getattr(self, attr) is not None

    def get_attributes(self, only_tensors: bool = False) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, Tensor) or not only_tensors]

    def is_triangular(self) -> bool:
        return self.faces.shape[1] == 3

    def _derive(self, name: str) -> Tensor | None:
        known = vars(self)
        match name.split("_"):
            case ["face", "vertices"]:
                return _at_corners(self.vertices, self.faces)
            case ["face", "normals" | "uvs" as kind] if kind in known and f"{name}_idx" in known:
                return _at_corners(known[kind], known[f"{name}_idx"].clamp_min(0)) if len(known[kind]) else None
            case ["face", "normals" | "colors" | "features" as kind] if f"vertex_{kind}" in known:
                return _at_corners(known[f"vertex_{kind}"], self.faces)
            case ["face", "normals"] if self.is_triangular():
                return ops.face_normals(self.face_vertices[None], unit=True)[0, :, None].repeat(1, 3, 1)
            case ["face", "tangents"] if (tangents := self.vertex_tangents) is not None:
                return _at_corners(tangents, self.faces)
            case ["vertex", "tangents"] if self.is_triangular() and (uvs := self.face_uvs) is not None:
                return ops.vertex_tangents(self.faces, self.face_vertices, uvs, self.vertex_normals)
            case ["vertex", "normals" | "colors" | "features" as kind] if (
                values := getattr(self, f"face_{kind}")
            ) is not None:
                return ops.average_face_vertex_features(self.faces, values[None], len(self.vertices))[0]
        return None


def _at_corners(values: Tensor, indices: Tensor) -> Tensor:
    return ops.index_vertices_by_faces(values[None], indices)[0]

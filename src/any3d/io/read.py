"""Choosing a file's reader by its name, and what holds for all of them."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from any3d.io.gltf import read_gltf
from any3d.io.model import Material, Model, Part, Texture
from any3d.io.neighbours import Neighbours
from any3d.io.obj import read_obj
from any3d.io.off import read_off
from any3d.io.ply import read_ply_mesh
from any3d.io.splats import read_splat, read_spz
from any3d.io.stl import read_stl
from any3d.splat.ply import Gaussians, is_splat_ply, parse_ply

_MESHES = {"obj": read_obj, "ply": read_ply_mesh, "stl": read_stl, "off": read_off, "gltf": read_gltf, "glb": read_gltf}
_SPLATS = {".ply": parse_ply, ".splat": read_splat, ".spz": read_spz}
_HEADER_BYTES = 2**16


@contextlib.contextmanager
def reading(path: Path, kind: str, may_be_empty: bool = False) -> Iterator[bytes]:
    """Gives the file's bytes, and turns whatever goes wrong with them into a ValueError that names it."""
    try:
        data = path.read_bytes()
        if not may_be_empty and (not data or data.isspace()):
            raise EOFError
        if data.startswith(b"version https://git-lfs"):
            raise ValueError("it is only a pointer of Git LFS; run 'git lfs pull'")
        with np.errstate(all="ignore"):  # values that are not finite are dealt with afterwards
            yield data
    except EOFError:
        raise ValueError(f"{path} is empty") from None
    except OSError as error:
        raise ValueError(f"cannot read {error.filename or path}: {error.strerror}") from None
    except (ValueError, MemoryError) as error:
        cause = "there is not enough memory" if isinstance(error, MemoryError) else error
        raise ValueError(f"cannot read {path} as {kind}: {cause}") from None


def read_model(path: Path, texture: Texture | None = None) -> Model:
    """`texture`, if given, replaces the model's own on every part that has texture coordinates."""
    kind, neighbours = path.suffix.lower()[1:], Neighbours(path)
    read, parts = _MESHES.get(kind) or _other_reader(path, kind), []
    with reading(path, kind.upper().replace("GLTF", "glTF")) as data:
        bare: dict[int, tuple[Material, Material]] = {}
        replacement = None if texture is None else Material({"baseColor": texture})
        for part in read(data, neighbours):
            if not (is_finite := np.isfinite(part.corners).all((1, 2))).all():
                neighbours.warn(f"{path}: left out {(~is_finite).sum()} triangles with a vertex that is not finite")
                part = part.only(is_finite)
            if replacement and 0 in part.uv_sets:
                part = part._replace(material=replacement, colors=np.broadcast_to(np.float32(1), part.colors.shape))
            elif part.material.textures and not part.uv_sets:
                neighbours.warn(f"{path} has faces with a texture and no texture coordinates")
                own = part.material
                part = part._replace(material=bare.setdefault(id(own), (own, own._replace(textures={})))[1])
            parts += [part] if len(part.corners) else []
    if all((part.corners == parts[0].corners[0, 0]).all() for part in parts):
        raise ValueError("; ".join([f"{path} has no triangles to draw", *neighbours.warnings()]))
    if texture is not None and not any(part.material is replacement for part in parts):
        raise ValueError(f"--texture needs texture coordinates, and {path} has none")
    return Model(parts, neighbours.files, neighbours.warnings())


def _other_reader(path: Path, kind: str) -> Callable[[bytes, Neighbours], list[Part]]:
    from any3d.io import others  # trimesh is slow to import

    if not others.is_known(kind):
        raise ValueError(
            f"a model's name must end in .obj, .glb, .gltf, .ply, .stl, .off, .dae, .3mf, .splat or .spz, got {path}"
        )
    return others.read_other


def holds_gaussians(path: Path) -> bool:
    if path.suffix.lower() != ".ply":
        return path.suffix.lower() in _SPLATS
    try:
        with path.open("rb") as file:
            return is_splat_ply(file.read(_HEADER_BYTES))
    except OSError:
        return False  # the mesh reader says why


def read_gaussians(path: Path) -> Gaussians:
    with reading(path, "Gaussians") as data:
        return _SPLATS[path.suffix.lower()](data)

"""A glTF scene in its rest pose: each primitive where its nodes, instances, morphs and skin put it."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from any3d.io.gltf.document import Document, numbers
from any3d.io.gltf.geometry import FAN, STRIP, TRIANGLES, count_triangles, read_geometry
from any3d.io.gltf.materials import read_material
from any3d.io.images import to_srgb
from any3d.io.model import Material, Part, check_indices, check_size, make_part
from any3d.io.neighbours import Neighbours
from any3d.rows import whole

_INSTANCING = "EXT_mesh_gpu_instancing"
_HONOURED = {
    *(_INSTANCING, "EXT_texture_webp", "EXT_texture_avif", "KHR_draco_mesh_compression", "KHR_mesh_quantization"),
    *("KHR_texture_transform", "KHR_materials_pbrSpecularGlossiness", "KHR_node_visibility"),
    *("KHR_lights_punctual", "KHR_xmp_json_ld"),  # these two say nothing about the surface
}
_ONLY_LOOKS = (
    "KHR_materials_",
    "KHR_technique",
    "KHR_texture_basisu",
    "MSFT_texture_dds",
    "KHR_animation_pointer",
    "EXT_lights_",
)


class Primitive(NamedTuple):
    """The arrays have a row for each vertex."""

    positions: np.ndarray
    faces: np.ndarray
    uv_sets: dict[int, np.ndarray]
    """v runs upward."""
    colors: np.ndarray | None
    normals: np.ndarray | None
    material: Material | None


def read_gltf(data: bytes, neighbours: Neighbours) -> list[Part]:
    parts = []
    for positions, faces, uv_sets, colors, normals, material in read_primitives(data, neighbours):
        uv = {number: each[faces] for number, each in uv_sets.items()}
        colors, normals = None if colors is None else colors[faces], None if normals is None else normals[faces]
        parts.append(make_part(positions[faces], uv, colors, normals, material))
    return parts


def read_primitives(data: bytes, neighbours: Neighbours, scene: int | None = None) -> list[Primitive]:
    try:
        return _Scene(Document(data, neighbours), scene).primitives()
    except KeyError as error:
        raise ValueError(f"its JSON lacks {error}, or has it where glTF does not") from None
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"its JSON has a value of the wrong kind: {error}") from None


class _Scene:
    def __init__(self, document: Document, scene: int | None) -> None:
        self._document, self._say, tree = document, document.neighbours, document.json
        for name in (*tree.get("extensionsRequired", []), *tree.get("extensionsUsed", [])):
            if name not in _HONOURED:
                if name in tree.get("extensionsRequired", []) and not name.startswith(_ONLY_LOOKS):
                    raise ValueError(f"it requires {name}, which is not read")
                self._say.pass_over(name)
        if tree.get("animations"):
            self._say.pass_over("animations")
        self._nodes = tree.get("nodes") or [{"mesh": number} for number in range(len(tree.get("meshes", [])))]
        tree["nodes"], children = self._nodes, [child for node in self._nodes for child in node.get("children", [])]
        tops = sorted({*range(len(self._nodes))} - {*children})
        self._matrices = dict(self._walk(tops, False))
        if scene is not None or tree.get("scenes"):
            tops = document.item("scenes", tree.get("scene", 0) if scene is None else scene).get("nodes", [])
        self._shown = [
            (self._nodes[index], matrix) for index, matrix in self._walk(tops, True) if "mesh" in self._nodes[index]
        ]
        self._material = functools.cache(functools.partial(read_material, document))
        self._geometries: dict[int, Any] = {}

    def _walk(self, tops: list[int], skips_hidden: bool) -> Iterator[tuple[int, np.ndarray]]:
        pending, seen = [(index, np.eye(4)) for index in reversed(tops)], set()
        while pending:
            index, above = pending.pop()
            node = self._document.item("nodes", index)
            if index in seen:
                raise ValueError(f"its node {index} has two parents, or is its own ancestor")
            seen.add(index)
            if not skips_hidden or node.get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True):
                yield index, (matrix := above @ _local_matrix(node))
                pending += [(child, matrix) for child in reversed(node.get("children", []))]

    def primitives(self) -> list[Primitive]:
        drawn, total = [], 0
        for node, matrix in self._shown:
            mesh, instances = self._document.item("meshes", node["mesh"]), self._instances(node)
            for primitive in mesh["primitives"]:
                if primitive.get("mode", TRIANGLES) not in (TRIANGLES, STRIP, FAN):
                    self._say.pass_over("points" if primitive["mode"] == 0 else "lines")
                elif "POSITION" in primitive["attributes"]:
                    check_size(total := total + len(instances) * max(count_triangles(self._document, primitive), 1))
                    drawn.append((node, matrix @ instances, primitive, node.get("weights", mesh.get("weights", []))))
        return [self._placed(*each) for each in drawn]

    def _instances(self, node: dict[str, Any]) -> np.ndarray:
        """[instances, 4, 4]"""
        named = node.get("extensions", {}).get(_INSTANCING, {}).get("attributes", {})
        defaults = {"TRANSLATION": [[0, 0, 0]], "ROTATION": [[0, 0, 0, 1]], "SCALE": [[1, 1, 1]]}
        return _compose(
            *(self._document.accessor(named[key]) if key in named else np.array(each) for key, each in defaults.items())
        )

    def _placed(
        self, node: dict[str, Any], matrices: np.ndarray, primitive: dict[str, Any], weights: list[float]
    ) -> Primitive:
        if id(primitive) not in self._geometries:
            self._geometries[id(primitive)] = read_geometry(self._document, primitive)
        attributes, faces = self._geometries[id(primitive)]
        moved = {name: attributes[name].astype(np.float64) for name in ("POSITION", "NORMAL") if name in attributes}
        for weight, target in zip(weights, primitive.get("targets", []), strict=False):
            for name in moved.keys() & target.keys() if weight else ():
                moved[name] += weight * self._document.accessor(target[name])
        count, is_mirrored = len(moved["POSITION"]), np.linalg.det(matrices) < 0
        check_size(len(matrices) * count // 3)
        if "skin" in node and "JOINTS_0" in attributes:  # then the node's own place does not count
            matrices, is_mirrored = self._skinning(node["skin"], attributes)[None], np.zeros(1, bool)
        else:
            matrices = matrices[:, None]
        positions = (matrices[..., :3, :3] @ moved["POSITION"][..., None])[..., 0] + matrices[..., :3, 3]
        normals = _turned(moved["NORMAL"], matrices[..., :3, :3]).reshape(-1, 3) if "NORMAL" in moved else None
        copies = (
            np.where(is_mirrored[:, None, None], faces[:, ::-1], faces)
            + count * np.arange(len(matrices))[:, None, None]
        )
        uv_sets = {
            int(name[9:]): np.tile((values * np.array([1, -1]) + [0, 1]).astype(np.float32), (len(matrices), 1))
            for name, values in attributes.items()
            if name.startswith("TEXCOORD_")
        }
        colors = np.tile(_srgb(attributes["COLOR_0"]), (len(matrices), 1)) if "COLOR_0" in attributes else None
        material = self._material(primitive["material"]) if "material" in primitive else None
        return Primitive(positions.reshape(-1, 3), copies.reshape(-1, 3), uv_sets, colors, normals, material)

    def _skinning(self, index: int, attributes: dict[str, np.ndarray]) -> np.ndarray:
        """[vertices, 4, 4]"""
        skin = self._document.item("skins", index)
        joints = np.array([self._matrices[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            joints = joints @ self._document.accessor(skin["inverseBindMatrices"])[: len(joints)].reshape(
                -1, 4, 4
            ).swapaxes(1, 2)
        total = np.zeros((len(attributes["JOINTS_0"]), 4, 4))
        for name in (name for name in attributes if name.startswith("JOINTS_")):
            bones, shares = whole(attributes[name], "a joint"), attributes[name.replace("JOINTS", "WEIGHTS")]
            check_indices(bones := bones * (shares != 0), len(joints), "joint")
            for bone, share in zip(bones.T, shares.T, strict=True):
                total += joints[bone] * share[:, None, None]
        return np.where(total[:, 3:, 3:] > 0, total / total[:, 3:, 3:], np.eye(4))


def _local_matrix(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return numbers(node, "matrix", [0] * 16).reshape(4, 4).T
    defaults = {"translation": [0, 0, 0], "rotation": [0, 0, 0, 1], "scale": [1, 1, 1]}
    if not defaults.keys() & node.keys():
        return np.eye(4)
    return _compose(*(numbers(node, key, each)[None] for key, each in defaults.items()))[0]


def _compose(shifts: np.ndarray, quats: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """[rows, 4, 4]. A quaternion has w last."""
    units = (quats / np.linalg.norm(quats, axis=1, keepdims=True).clip(min=1e-30))[:, None]
    axes = scales[:, None] * np.eye(3)
    swept = np.cross(units[..., :3], axes)
    axes = axes + 2 * (units[..., 3:] * swept + np.cross(units[..., :3], swept))
    matrices = np.tile(np.eye(4), (max(len(axes), len(shifts)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = axes.swapaxes(1, 2), shifts
    return matrices


def _turned(normals: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """By the cofactors, which exist where the inverse does not."""
    cofactors = np.cross(np.roll(linear, -1, -2), np.roll(linear, -2, -2))
    turned = (cofactors @ normals[..., None])[..., 0] * np.where(np.linalg.det(linear) < 0, -1, 1)[..., None]
    return np.nan_to_num(turned / np.linalg.norm(turned, axis=-1, keepdims=True))


def _srgb(linear: np.ndarray) -> np.ndarray:
    """Some exporters do not say that their integers are normalised."""
    linear = linear / np.float32(1 if linear.dtype.kind == "f" else np.iinfo(linear.dtype).max)
    colors = np.ones((len(linear), 4), np.float32)
    colors[:, :3], colors[:, 3 : linear.shape[1]] = to_srgb(linear[:, :3]), linear[:, 3:]
    return colors

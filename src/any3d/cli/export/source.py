"""The model that is exported, as one welded surface with the paints that `surface.bake` reads."""

import math
from collections.abc import Container, Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from any3d import mesh
from any3d.errors import CommandError
from any3d.io import Material, Part, Texture
from any3d.io.images import folded, pixels, to_linear, to_srgb
from any3d.surface import Paint, Spots, Surface
from any3d.surface.bake import smooth_normals
from any3d.surface.normals import face_crosses, unit
from any3d.surface.paints import blend
from any3d.surface.tangents import frames, vertex_tangents

CHANNELS = {
    "base_color": slice(0, 3),
    "alpha": slice(3, 4),
    "metallic": slice(4, 5),
    "roughness": slice(5, 6),
    "emission": slice(6, 9),
    "occlusion": slice(9, 10),
}
"""Those of the paint."""

_FAR = 16  # times its own size from the origin, past which float32 would lose a model's detail
_EXTENTS = 1e-6, 1e9


class Source:
    def __init__(self, parts: list[Part], device: torch.device) -> None:
        def joined(arrays: Iterator[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate([*arrays], dtype=np.float32)).flatten(0, 1).to(device)

        self.origin = _origin(parts)
        """What has been taken off the positions, as [3]."""
        self.surface = _welded(joined(part.corners - self.origin for part in parts))
        self.materials = list({id(part.material): part.material for part in parts}.values())
        numbers = {id(material): number for number, material in enumerate(self.materials)}
        counts = torch.tensor([len(part.corners) for part in parts])
        self.material_ids = torch.tensor([numbers[id(p.material)] for p in parts]).repeat_interleave(counts).to(device)
        """[faces]."""

        self._corners = torch.arange(self.surface.faces.numel(), dtype=torch.int32, device=device).view(-1, 3)
        self._colors, self._uvs = joined(part.colors for part in parts), dict[str, Tensor]()
        for slot in {slot for material in self.materials for slot in material.textures}:
            own = joined(part.uv(slot) for part in parts)
            self._uvs[slot] = next((other for other in self._uvs.values() if torch.equal(other, own)), own)
        self._texels: dict[tuple[int, str, tuple[int, int]], Tensor] = {}
        self._normals = joined(part.normals for part in parts) if any(part.normals.any() for part in parts) else None

    def paints(self, texels: float) -> tuple[Paint, Paint]:
        """The `CHANNELS` and the normals, for an atlas that uses so many texels."""
        density = texels / float(face_crosses(*self.surface).double().norm(dim=1).sum())
        textures = {n: self._textures(n, density) for n, material in enumerate(self.materials) if material.textures}
        rows = [[*m.color, m.metallic, m.roughness, *m.emission, 1.0] for m in self.materials]
        factors, smooth = self._colors.new_tensor(rows), smooth_normals(*self.surface)
        cutoffs = self._colors.new_tensor([material.least_alpha() for material in self.materials])

        def paint(spots: Spots) -> Tensor:
            ids = self.material_ids.index_select(0, spots.faces)
            values, tints = factors.index_select(0, ids), self._at(self._colors, spots)
            values[:, :3], values[:, 3] = _tinted(values[:, :3], tints[:, :3]), values[:, 3] * tints[:, 3]
            for number, chosen, own in _by_material(spots, ids, textures):
                values[chosen] = _textured(values[chosen], self.materials[number], textures[number], own)
            cutoff = cutoffs.index_select(0, ids)
            values[:, 3] = values[:, 3].where(cutoff.isnan(), values[:, 3] >= cutoff)
            return values

        def normals(spots: Spots) -> Tensor:
            found = smooth(spots)
            if self._normals is not None:
                stated = self._at(self._normals, spots)
                found = stated.where(stated.any(1, keepdim=True), found)
            bumpy = {number: maps["normal"] for number, maps in textures.items() if "normal" in maps}
            for number, chosen, own in _by_material(spots, self.material_ids[spots.faces], bumpy):
                bumps = (2 * bumpy[number](own) - 1) * found.new_tensor([self.materials[number].normal_scale] * 2 + [1])
                found[chosen] = self._bumped(unit(found[chosen]), bumps, own)
            return found

        return paint, normals

    def _at(self, per_corner: Tensor, spots: Spots) -> Tensor:
        return blend(per_corner, self._corners.index_select(0, spots.faces), spots.weights)

    def _bumped(self, normals: Tensor, bumps: Tensor, spots: Spots) -> Tensor:
        """Each spot takes the tangent of its own face."""
        points, uvs = (
            self.surface.vertices[self.surface.faces[spots.faces]],
            self._uvs["normal"].view(-1, 3, 2)[spots.faces],
        )
        alone = torch.arange(normals.numel(), device=normals.device).view(-1, 3)
        tangents = vertex_tangents(points.view(-1, 3), alone, uvs.view(-1, 2), normals.repeat_interleave(3, 0))[::3]
        return (torch.stack(frames(normals, tangents), 1) * bumps[..., None]).sum(1)

    def _textures(self, number: int, density: float) -> dict[str, Paint]:
        faces = (self.material_ids == number).nonzero()[:, 0]
        return {slot: self._paint(slot, each, faces, density) for slot, each in self.materials[number].textures.items()}

    def _paint(self, slot: str, texture: Texture, faces: Tensor, density: float) -> Paint:
        """A texture that is much finer than the atlas is averaged down first, or it would alias."""
        areas = face_crosses(self.surface.vertices, self.surface.faces[faces]).norm(dim=1)
        flat = self._uvs[slot].view(-1, 3, 2)[faces]
        ratios, order = ((flat[:, 1:] - flat[:, :1]).det().abs() / areas / density).nan_to_num(0, 0, 0).sort()
        totals = areas[order].double().cumsum(0)
        size = _reduced_size(texture.image, float(ratios[torch.searchsorted(totals, totals[-1] / 4)]))
        if (key := (id(texture.image), "RGBA" if slot == "baseColor" else "RGB", size)) not in self._texels:
            self._texels[key] = _reduced(texture.image, *key[1:]).to(faces.device)[None]
        texels = self._texels[key]
        return lambda spots: mesh.texture(texels, folded(self._at(self._uvs[slot], spots), texture, size)[None, None])[
            0, 0
        ]


def _origin(parts: list[Part]) -> np.ndarray:
    low = np.min([part.corners.min((0, 1)) for part in parts], 0)
    high = np.max([part.corners.max((0, 1)) for part in parts], 0)
    if not _EXTENTS[0] <= (extent := (high - low).max()) <= _EXTENTS[1]:
        raise CommandError(f"the model must be from {_EXTENTS[0]:g} to {_EXTENTS[1]:g} units across, got {extent:g}")
    return (low + high) / 2 * (np.abs(low).max() > _FAR * extent)


def _welded(corners: Tensor) -> Surface:
    """Files split vertices at seams and between parts. Equal positions are joined, by their bits."""
    x, y, z = ((corners + 0.0).view(torch.int32).long() & 0xFFFFFFFF).unbind(1)  # adding 0 turns -0 into 0
    distinct, rows = ((x << 32 | y).unique(return_inverse=True)[1] << 32 | z).unique(return_inverse=True)
    return Surface(corners.new_empty(len(distinct), 3).index_put_((rows,), corners), rows.int().view(-1, 3))


def _reduced_size(image: Image.Image, share_of_a_texel: float) -> tuple[int, int]:
    """`share_of_a_texel` is how much of the image a texel of the atlas covers. It is sampled twice along each side.

    There are only two sizes to an octave, so that materials which share a picture share its texels too.
    """
    factor = max(math.sqrt(share_of_a_texel * image.width * image.height) / 2, 1)
    factor = 2 ** (math.floor(2 * math.log2(factor)) / 2) if factor > 1.5 else 1
    return math.ceil(image.width / factor), math.ceil(image.height / factor)


def _reduced(image: Image.Image, mode: str, size: tuple[int, int]) -> Tensor:
    bands = [
        np.asarray(band.resize(size, Image.Resampling.BOX)) for band in Image.fromarray(pixels(image, mode)).split()
    ]
    return torch.from_numpy(np.stack(bands, 2)).flip(0) / 255


def _by_material(spots: Spots, ids: Tensor, numbers: Container[int]) -> Iterator[tuple[int, Tensor, Spots]]:
    """For each of those materials that has spots: its number, their rows, and the spots."""
    if not numbers:
        return
    ordered, order = ids.sort()
    present, counts = ordered.unique_consecutive(return_counts=True)
    for number, rows in zip(present.tolist(), order.split(counts.tolist()), strict=True):
        if number in numbers:
            yield number, rows, Spots(*(part[rows] for part in spots))


def _tinted(color: Tensor, tint: Tensor) -> Tensor:
    return to_srgb(to_linear(color) * to_linear(tint))


def _textured(values: Tensor, material: Material, textures: dict[str, Paint], spots: Spots) -> Tensor:
    if "baseColor" in textures:
        found = textures["baseColor"](spots)
        values[:, :3], values[:, 3] = _tinted(values[:, :3], found[:, :3]), values[:, 3] * found[:, 3]
    if "metallicRoughness" in textures:
        values[:, 4:6] *= textures["metallicRoughness"](spots)[:, [2, 1]]
    if "emissive" in textures:
        values[:, 6:9] = _tinted(values[:, 6:9], textures["emissive"](spots))
    if "occlusion" in textures:
        values[:, 9] = 1 + material.occlusion_strength * (textures["occlusion"](spots)[:, 0] - 1)
    return values

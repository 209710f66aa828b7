"""Shading a mesh for a preview: its own colours under lights that move with the camera."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import mesh
from any3d.cli.render.camera import Camera
from any3d.io import Part, Texture
from any3d.io.images import folded, pixels
from any3d.mesh import shapes

_SUPERSAMPLED_UP_TO = 2048  # `antialias` smooths silhouettes, but not creases or the borders between colours
_MOST_LAYERS = 12
_CREASE_COSINE = 0.85
_GAMMA = 2.2
_AMBIENT = 0.16
_LIGHTS = [((-0.45, 0.6, 0.66), 0.8), ((0.75, -0.05, 0.66), 0.22)]  # direction in the camera's frame, strength


class _Sampler(NamedTuple):
    texture: Texture
    texels: Tensor
    mip: mesh.Mip


class MeshView:
    def __init__(self, parts: list[Part], device: torch.device) -> None:
        def joined(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays)).flatten(0, 1)

        def for_each_face(values: list[float] | list[int]) -> Tensor:
            return (
                torch.tensor(values).repeat_interleave(torch.tensor([len(part.corners) for part in parts])).to(device)
            )

        # Files split vertices along texture seams, which must be neither silhouettes nor creases.
        corners = _fit_unit_ball(joined([part.corners for part in parts]))
        vertices, indices = _weld(corners)
        self._vertices, self._tri = vertices.to(device), indices.view(-1, 3).int().to(device)
        self._topology = mesh.build_topology(self._tri)
        self._normals = _corner_normals(corners, indices).to(device).view(-1, 3, 3)
        self._corner_tri = torch.arange(len(corners), dtype=torch.int32, device=device).view(-1, 3)
        self._is_opaque = all(part.material.alpha_mode == "OPAQUE" for part in parts)
        colors = joined([part.colors * np.array(part.material.color, np.float32) for part in parts])
        self._colors = colors[:, : 3 if self._is_opaque else 4].to(device)
        self._cutoffs = for_each_face([part.material.least_alpha() for part in parts])
        self._uv = joined([part.uv("baseColor") for part in parts]).to(device)

        self._samplers: list[_Sampler] = []
        self._sampler_ids = for_each_face(list(self._number_samplers(parts, device)))

    def _number_samplers(self, parts: list[Part], device: torch.device) -> Iterator[int]:
        """Each part's, or -1. A picture is held once, however many parts and samplers share it."""
        numbers: dict[object, int] = {None: -1}
        loaded: dict[int, tuple[Tensor, mesh.Mip]] = {}
        for texture in (part.material.textures.get("baseColor") for part in parts):
            key = texture and (id(texture.image), texture.wraps, texture.is_nearest)
            if texture and key not in numbers:
                if id(texture.image) not in loaded:
                    array = pixels(texture.image, "RGB" if self._is_opaque else "RGBA")
                    texels = torch.from_numpy(array).to(device).flip(0)[None] / 255  # v = 0 is the last row
                    loaded[id(texture.image)] = texels, mesh.build_mip(texels)
                numbers[key] = len(self._samplers)
                self._samplers.append(_Sampler(texture, *loaded[id(texture.image)]))
            yield numbers[key]

    def strips(self, camera: Camera, background: Tensor) -> Iterator[Tensor]:
        """[rows, width, 3] each, from the top down."""
        scale = 2 if max(camera.width, camera.height) <= _SUPERSAMPLED_UP_TO else 1
        pos = shapes.transform(self._vertices, (camera.projection() @ camera.view()).to(background.device))
        tints = self._lit(camera.view()[0].to(background.device))
        for top, rows in camera.strips(scale):
            # A strip has one more row on either side, so that edges are blended across its borders.
            own, middle = pos.clone(), 1 - (2 * top + rows) / camera.height
            own[..., 1] = (pos[..., 1] - middle * pos[..., 3]) * (camera.height / (rows + 2))
            image = self._draw(own, tints, ((rows + 2) * scale, camera.width * scale), background)
            yield F.avg_pool2d(image.movedim(-1, 1), scale)[0].movedim(0, -1)[1:-1].flip(0)

    def _lit(self, view: Tensor) -> Tensor:
        """The corners' colours. Both sides are lit alike, since many files wind their triangles either way."""
        a, b, c = self._vertices[self._tri].unbind(1)
        faces_away = (torch.linalg.cross(b - a, c - a) * (view.inverse()[:3, 3] - a)).sum(1) < 0
        normals = (self._normals * torch.where(faces_away, -1, 1)[:, None, None]).view(-1, 3)
        light = torch.full_like(normals[:, :1], _AMBIENT)
        for direction, strength in _LIGHTS:
            light += strength * (normals * (view.new_tensor(direction) @ view[:3, :3])).sum(1, keepdim=True).relu()
        return torch.cat([self._colors[:, :3] * light ** (1 / _GAMMA), self._colors[:, 3:]], 1)

    def _draw(self, pos: Tensor, tints: Tensor, size: tuple[int, int], background: Tensor) -> Tensor:
        only = self._samplers[0] if len(self._samplers) == 1 and not self._sampler_ids.any() else None
        is_plain = only is not None and only.texture.wraps == ("repeat", "repeat") and not only.texture.is_nearest
        if not self._is_opaque or (self._samplers and not is_plain):
            return self._draw_layers(pos, tints, size, background)
        look = {"tex": only.texels, "mip": only.mip, "uv": self._uv, "uv_tri": self._corner_tri} if only else {}
        options = {"colors": tints, "color_tri": self._corner_tri, "alpha": True, "topology": self._topology, **look}
        color, alpha = mesh.render(pos, self._tri, size, **options).split(3, -1)  # type: ignore[arg-type]
        return color + (1 - alpha) * background

    def _draw_layers(self, pos: Tensor, tints: Tensor, size: tuple[int, int], background: Tensor) -> Tensor:
        """Front to back, for several textures or for transparency, which `mesh.render` does not have."""
        image, through = pos.new_zeros(1, *size, 3), pos.new_ones(1, *size, 1)
        with mesh.DepthPeeler(pos, self._tri, size) as peeler:
            front = peeler.rasterize_next_layer()
            for layer in range(1 if self._is_opaque else _MOST_LAYERS):
                rast, rast_db = peeler.rasterize_next_layer() if layer else front
                if not (shown := (rast[..., 3] > 0) & (through[..., 0] > 1 / 255)).any():
                    break
                color, alpha = self._shade(tints, rast[shown][None, None], rast_db[shown][None, None])
                image[shown] += through[shown] * alpha * color
                through[shown] *= 1 - alpha
        return mesh.antialias(image + through * background, front[0], pos, self._tri, self._topology)

    def _shade(self, tints: Tensor, rast: Tensor, rast_db: Tensor) -> tuple[Tensor, Tensor]:
        """The colours and alphas of one row of pixels."""
        color, faces = mesh.interpolate(tints, rast, self._corner_tri)[0][0, 0], rast[0, 0, :, 3].long() - 1
        uv, uv_da = mesh.interpolate(self._uv, rast, self._corner_tri, rast_db, "all")
        ids, order = self._sampler_ids[faces].sort()
        present, counts = ids.unique_consecutive(return_counts=True)
        for number, rows in zip(present.tolist(), order.split(counts.tolist()), strict=True):
            if number >= 0:
                texture, texels, mip = self._samplers[number]
                places = folded(uv[:, :, rows], texture, texture.image.size)
                color[rows] *= mesh.texture(texels, places, uv_da[:, :, rows], mip=mip)[0, 0]
        if self._is_opaque:
            return color, color.new_ones(())
        cutoffs = self._cutoffs[faces, None]
        return color[:, :3], color[:, 3:].where(cutoffs.isnan(), color[:, 3:] >= cutoffs)


def _fit_unit_ball(points: Tensor) -> Tensor:
    """In float64 until it is centred, so that a scan in map coordinates keeps its detail."""
    centred = points - (points.amin(0) + points.amax(0)) / 2
    centred = centred / centred.abs().max()
    return (centred / centred.norm(dim=1).max()).float()


def _weld(corners: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct points, and each corner's index among them."""
    rows = np.ascontiguousarray((corners + 0.0).numpy()).view("V12")[:, 0]  # adding 0 turns -0 into 0
    _, first, indices = np.unique(rows, return_index=True, return_inverse=True)
    return corners[torch.from_numpy(first)], torch.from_numpy(indices)


def _corner_normals(corners: Tensor, indices: Tensor) -> Tensor:
    """The mean normal of the faces around each corner's vertex, or the face's own at a crease."""
    points = corners.view(-1, 3, 3)
    ahead, behind = (F.normalize(points.roll(step, 1) - points, dim=-1).view(-1, 3) for step in (-1, 1))
    own = F.normalize(torch.linalg.cross(ahead, behind), dim=1)
    angle = (ahead * behind).sum(1, keepdim=True).clamp(-1, 1).acos()
    smooth = F.normalize(torch.zeros_like(corners).index_add(0, indices, own * angle), dim=1)[indices]
    return torch.where((smooth * own).sum(1, keepdim=True) > _CREASE_COSINE, smooth, own)

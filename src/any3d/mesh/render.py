"""The four steps of drawing a mesh as one op, which keeps only the visibility buffer."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.mesh.antialias import count_blocks, table_of
from any3d.mesh.inputs import MAX_EXTENT, bind_spans, check_mesh, is_narrow, vertices_per_image
from any3d.mesh.mip import Mip, Pyramid, TexelGradients, lay_out, plan_levels, read_max_level
from any3d.mesh.texture import levels_of
from any3d.mesh.topology import Topology
from any3d.mesh.visibility import count_tiles, plan_drawing
from any3d.op import Op, Zeros, floats, indices, op, output, trained
from any3d.op.arguments import check_limit, choose, read_resolution, shape_error
from any3d.primitives.edge_table import EdgeTables, table_sizes
from any3d.runtime import Program, allocator

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_DRAWING = Program(Path(__file__).with_name("rasterize.hip"))
_OP = "render"
_BOUNDARIES = {"wrap": "WRAP", "clamp": "CLAMP", "zero": "ZERO"}
_MOST_CHANNELS = 8  # a pixel's channels stay in registers


def render(
    pos: Tensor,
    tri: Tensor,
    resolution: Sequence[int],
    *,
    colors: Tensor | None = None,
    color_tri: Tensor | None = None,
    tex: Tensor | None = None,
    uv: Tensor | None = None,
    uv_tri: Tensor | None = None,
    alpha: bool = False,
    boundary_mode: str = "wrap",
    max_mip_level: int | None = None,
    mip: Mip | None = None,
    topology: Topology | None = None,
) -> Tensor:
    """`rasterize`, `interpolate`, a mipmapped `texture` and `antialias` at once, with their conventions.

    A pixel is its texel times its interpolated colour, or whichever of the two is given. The background is zero.

    Args:
        pos: Clip-space vertices, [batch, vertices, 4].
        colors: [rows, channels] or [batch, rows, channels]. Beside a texture, one channel will do.
        tex: [batch or 1, height, width, channels], with at most 8 channels.
        uv: [places, 2] or [batch, places, 2].
        color_tri, uv_tri: [triangles, 3], which index `colors` and `uv`. By default they are `tri`.
        alpha: Whether the coverage follows as one more channel.
        boundary_mode: "wrap", "clamp" or "zero".
        mip, topology: From `build_mip` and `build_topology`. By default they are built on each call.

    Returns:
        [batch, height, width, channels]. Gradients reach `colors`, `tex`, `uv`, and the x, y and w of `pos`.
    """
    size, boundary = (
        read_resolution(_OP, resolution, MAX_EXTENT),
        choose(_OP, "boundary_mode", boundary_mode, _BOUNDARIES),
    )
    mips, max_level = None, read_max_level(_OP, max_mip_level)
    if mip is not None and not isinstance(mip, Mip):
        raise TypeError(f"{_OP}: mip must come from build_mip, got {type(mip).__name__}")
    if tex is not None and mip is not None:
        mips, max_level, _ = levels_of(_OP, tex, mip, False, max_level)
    look = colors, tri if color_tri is None else color_tri, uv, tri if uv_tri is None else uv_tri, tex, mips
    return Render.call(pos, tri, *look, table_of(_OP, topology, tri), *size, bool(alpha), boundary, max_level)


@op(
    _OP,
    pos=trained("batch vertices 4"),
    tri=indices("triangles 3"),
    colors=trained("colored rows tints | rows tints").optional,
    color_tri=indices("triangles 3"),
    uv=trained("mapped places 2 | places 2").optional,
    uv_tri=indices("triangles 3"),
    tex=trained("*texture").optional,
    mips=floats("mip_floats").optional,
    table=indices("length").optional,
    height=int,
    width=int,
    alpha=False,
    boundary="WRAP",
    max_level=0,
    returns={
        "picture": output("batch height width layers"),
        "cells": output("pixels", torch.int64, kept=True),
        "blends": output("pixels", torch.uint8, kept=True),
        "levels": output("level_floats", when="builds_levels", kept=True),  # in place of `mips`
    },
)
class Render(Op):
    def measure(self) -> None:
        read_resolution(_OP, (self.height, self.width), MAX_EXTENT)
        choose(_OP, "boundary", self.boundary, dict.fromkeys(_BOUNDARIES.values()))
        check_mesh(_OP, self.triangles, "pos", self.vertices)
        count_tiles(_OP, self.height, self.width)
        self.is_textured, self.tints = "tex" in self.shapes, self.shapes.get("colors", [0])[-1]
        if self.is_textured != ("uv" in self.shapes) or not (self.is_textured or self.tints):
            raise ValueError(f"{_OP}: give colors with at least one channel, or tex and uv, or all three")
        self.pyramid = self.measure_texture() if self.is_textured else Pyramid(1, 1, 1, 0, self.tints)
        check_limit(_OP, "the number of channels", channels := self.pyramid.channels, _MOST_CHANNELS)
        if "colors" in self.shapes and self.tints not in (1, channels):
            raise shape_error(_OP, "colors", f"[..., 1 or {channels}] to go with tex", self.shapes["colors"])
        check_mesh(_OP, self.triangles, "colors", self.rows if self.tints else 0)
        self.buckets, length = table_sizes(self.triangles)
        if "table" in self.shapes and self.length != length:
            raise shape_error(_OP, "table", f"[{length}], from build_topology for tri", self.shapes["table"])
        self.layers, self.pixels = channels + int(self.alpha), self.batch * self.height * self.width
        self.builds_levels, self.level_floats = self.is_textured and "mips" not in self.shapes, self.pyramid.mip_floats
        self.strides = {
            f"{label}_per_image": vertices_per_image(_OP, name, self.shapes[name], self.batch)
            if name in self.shapes
            else 0
            for name, label in (("colors", "tints"), ("uv", "uv"))
        }

    def measure_texture(self) -> Pyramid:
        check_mesh(_OP, self.triangles, "uv", self.places)
        pyramid = lay_out(_OP, self.texture, False, self.max_level)
        if self.texture[0] not in (1, self.batch):
            raise ValueError(
                f"{_OP}: the batch size of tex must be 1 or {self.batch} like that of pos, got {self.texture[0]}"
            )
        if "mips" in self.shapes and self.mip_floats < pyramid.mip_floats:
            raise shape_error(_OP, "mip.texels", f"[at least {pyramid.mip_floats}]", self.shapes["mips"])
        return pyramid

    def plan(self) -> None:
        scene = {"triangles": self.triangles, "vertices": self.vertices, "width": self.width, "height": self.height}
        counts = 2 * self.pixels, max(self.batch, 6) * self.triangles, self.pyramid.all_floats
        offsets = {"NARROW": is_narrow(*self.shapes.values(), *counts)}
        self.new_cells, self.drawing = plan_drawing(
            _DRAWING, "rasterize", self.device, self.batch, self.triangles, offsets, **scene
        )
        self.tables, pyramid = EdgeTables(self.triangles, self.device), self.pyramid
        defines = {"CHANNELS": pyramid.channels, "IS_TEXTURED": self.is_textured, "TINTS": self.tints}
        defines |= {"HAS_ALPHA": self.alpha, "BOUNDARY": self.boundary} | offsets
        scene |= self.strides | {"uv_count": self.places if self.is_textured else 0, "images": self.batch}
        scene["tint_count"] = self.rows if self.tints else 0
        scene |= {"tex_width": pyramid.width, "tex_height": pyramid.height, "layers": pyramid.layers}

        scene["last_level"] = pyramid.last_level
        shade, antialias, shade_back, antialias_back = (
            _KERNELS.kernel(f"{_OP}_{step}", self.device, **defines)
            for step in ("shade", "antialias", "shade_backward", "antialias_backward")
        )
        in_tiles = count_blocks(self.batch, self.height, self.width) * antialias.block
        self.shade, self.shade_back = shade.bind(self.pixels, **scene), bind_spans(shade_back, self.pixels, **scene)
        self.antialias = antialias.bind(in_tiles, **scene, buckets=self.buckets)
        self.antialias_back = antialias_back.bind(in_tiles, **scene)
        self.build_levels = plan_levels(pyramid, self.device) if self.builds_levels else None
        self.new_levels = allocator((self.level_floats,), torch.float32, self.device)
        self.new_weights = allocator((self.pixels, 2), torch.float32, self.device)

    def forward(
        self,
        pos: Tensor,
        tri: Tensor,
        colors: Tensor | None,
        color_tri: Tensor,
        uv: Tensor | None,
        uv_tri: Tensor,
        tex: Tensor | None,
        mips: Tensor | None,
        table: Tensor | None,
        picture: Tensor,
        blends: Tensor | None,
    ) -> dict[str, Tensor | None]:
        cells = self.new_cells()
        for draw in self.drawing:
            draw(pos, tri, None, None, cells)
        levels = self.new_levels() if self.builds_levels else None
        if self.build_levels:
            self.build_levels(tex, levels)
        surface = pos, tri, colors, color_tri, uv, uv_tri, tex, levels if mips is None else mips, cells
        self.shade(*surface, picture)
        self.antialias(*surface, self.tables.build(tri) if table is None else table, picture, blends)
        return {"cells": cells[: self.pixels], "levels": levels}

    @functools.cached_property
    def texel_gradients(self) -> TexelGradients:
        return TexelGradients(self.texture, self.pyramid, self.pyramid.mip_floats, True, self.device)

    def backward(
        self,
        wanted: set[str],
        pos: Tensor,
        tri: Tensor,
        colors: Tensor | None,
        color_tri: Tensor,
        uv: Tensor | None,
        uv_tri: Tensor,
        tex: Tensor | None,
        mips: Tensor | None,
        cells: Tensor,
        blends: Tensor,
        levels: Tensor | None,
        grad_picture: Tensor,
        grad_pos: Zeros | None,
        grad_colors: Zeros | None,
        grad_uv: Zeros | None,
    ) -> dict[str, Any]:
        mips = levels if mips is None else mips
        inputs = pos, tri, colors, color_tri, uv, uv_tri, tex, mips, cells, blends, grad_picture, self.new_weights()
        grad_texels = self.texel_gradients.new() if "tex" in wanted else None
        self.antialias_back(*inputs, grad_pos)
        self.shade_back(*inputs, grad_pos, grad_colors, grad_uv, grad_texels)
        return {} if grad_texels is None else {"tex": self.texel_gradients.of_texture(grad_texels)}

"""Which triangle each pixel sees, and where on it."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.mesh.inputs import MAX_EXTENT, check_mesh, is_narrow
from any3d.mesh.regions import plan_regions
from any3d.mesh.visibility import count_tiles, plan_drawing
from any3d.op import Op, Zeros, arguments, indices, long_indices, op, output, trained
from any3d.op.arguments import read_resolution, shape_error
from any3d.runtime import Program, allocator, upload

_OP = "rasterize"
_FORWARD = Program(Path(__file__).with_name("rasterize.hip"))
_BACKWARD = Program(Path(__file__).with_name("rasterize_backward.hip"))


def rasterize(
    pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None = None, grad_db: bool = True
) -> tuple[Tensor, Tensor]:
    """Draw triangles of either winding, clipped to -w <= x, y, z <= w. Row 0 is the bottom of the image.

    Args:
        pos: Clip-space vertices, [batch, vertices, 4], or [vertices, 4] together with `ranges`.
        tri: Vertex indices, [triangles, 3]. A triangle with a bad index or a non-finite vertex is skipped.
        resolution: (height, width).
        ranges: [batch, 2], the first triangle and the triangle count of each image. What lies past the end of `tri`
            is skipped. Unused if `pos` has a batch.
        grad_db: Whether the gradient of `rast_db` reaches `pos`.

    Returns:
        `rast`, holding (u, v, z/w, triangle index + 1), and `rast_db`, holding (du/dX, du/dY, dv/dX, dv/dY).
        Both are [batch, height, width, 4] and zero on the background. z/w and the id carry no gradient.
    """
    return rasterize_with(Rasterize, pos, tri, resolution, ranges, grad_db)


def rasterize_with(
    kind: type[Op], pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None, grad_db: bool
) -> tuple[Tensor, Tensor]:
    height, width = read_resolution(_OP, resolution, MAX_EXTENT)
    return kind.call(pos, tri, _if_used(ranges, pos), None, height, width, bool(grad_db), False)[:2]


class DepthPeeler:
    """Draws a scene layer by layer, front to back. Takes the arguments of `rasterize`."""

    def __init__(
        self, pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None = None, grad_db: bool = True
    ) -> None:
        self._scene = pos, tri, _if_used(ranges, pos)
        self._size, self._grad_db = read_resolution("DepthPeeler", resolution, MAX_EXTENT), bool(grad_db)
        self._peeled: Tensor | None = None
        self._kind: type[Op] = Rasterize

    def __enter__(self) -> "DepthPeeler":
        return self

    def __exit__(self, *exception: object) -> None:
        self._peeled = None

    def rasterize_next_layer(self) -> tuple[Tensor, Tensor]:
        """Like `rasterize`, for the nearest surface that lies strictly behind the last layer."""
        rast, rast_db, self._peeled = self._kind.call(*self._scene, self._peeled, *self._size, self._grad_db, True)
        return rast, rast_db


def _if_used(ranges: Tensor | None, pos: Any) -> Tensor | None:
    return ranges if ranges is not None and isinstance(pos, Tensor) and pos.ndim == 2 else None


_DECLARATION: dict[str, Any] = {
    "pos": trained("batch vertices 4 | vertices 4"),
    "tri": indices("triangles 3"),
    "ranges": indices("batch 2").optional.raw,
    "peeled": long_indices("earlier_pixels").optional,  # the `cells` of the layer in front
    "height": int,
    "width": int,
    "grad_db": bool,
    "peels": bool,
    "returns": {
        "rast": output("batch height width 4"),
        "rast_db": output("batch height width 4"),
        "cells": output("pixels", torch.int64, when="peels"),
    },
}


@op("rasterize", **_DECLARATION)
class Rasterize(Op):
    is_exact = True

    def measure(self) -> None:
        read_resolution(_OP, (self.height, self.width), MAX_EXTENT)
        check_mesh(_OP, self.triangles, "pos", self.vertices)
        count_tiles(_OP, self.height, self.width)
        self.has_ranges = len(self.shapes["pos"]) == 2
        if self.has_ranges and "ranges" not in self.shapes:
            raise shape_error(_OP, "pos", "[batch, vertices, 4] unless ranges is given", self.shapes["pos"])
        self.pixels = self.batch * self.height * self.width
        if "peeled" in self.shapes and self.earlier_pixels != self.pixels:
            raise shape_error(_OP, "peeled", f"[{self.pixels}], from the same scene", self.shapes["peeled"])

    def plan(self) -> None:
        self.scene = {
            "triangles": self.triangles,
            "vertices": self.vertices,
            "width": self.width,
            "height": self.height,
        }
        self.image = {"vertices_per_image": 0 if self.has_ranges else self.vertices, "pixels": self.pixels}
        self.defines = {"NARROW": is_narrow(*self.shapes.values(), self.batch * self.triangles)}
        self.new_image = allocator(self.shapes["rast"], torch.float32, self.device)
        self.drawings: dict[int, Callable[..., dict[str, Any]]] = {}

    def forward(self, pos: Tensor, tri: Tensor, ranges: Tensor | None, peeled: Tensor | None) -> dict[str, Any]:
        ranges, longest = self.read_ranges(ranges) if self.has_ranges else (None, self.triangles)
        if (draw := self.drawings.get(longest)) is None:
            draw = self.plan_by_regions(longest) or self.plan_by_triangles(longest)
            self.drawings = {longest: draw}
        return draw(pos, tri, ranges, peeled)

    def plan_by_regions(self, longest: int) -> Callable[..., dict[str, Any]] | None:
        launch = plan_regions(self.device, self.batch, longest, **self.scene) if self.defines["NARROW"] else None
        if launch is None:
            return None
        new_image, peels, new_cells = self.new_image, self.peels, allocator((self.pixels,), torch.int64, self.device)

        def draw(pos: Tensor, tri: Tensor, ranges: Tensor | None, peeled: Tensor | None) -> dict[str, Any]:
            rast, rast_db, cells = new_image(), new_image(), new_cells() if peels else None
            launch(pos, tri, ranges, peeled, cells, rast, rast_db)
            return {"rast": rast, "rast_db": rast_db, "cells": cells}

        return draw

    def plan_by_triangles(self, longest: int) -> Callable[..., dict[str, Any]]:
        new_cells, launches = plan_drawing(_FORWARD, _OP, self.device, self.batch, longest, self.defines, **self.scene)
        resolve = _FORWARD.kernel("rasterize_resolve", self.device, **self.defines).bind(
            self.pixels, **self.scene, **self.image
        )
        new_image, peels, pixels = self.new_image, self.peels, self.pixels

        def draw(pos: Tensor, tri: Tensor, ranges: Tensor | None, peeled: Tensor | None) -> dict[str, Any]:
            cells = new_cells()
            for launch in launches:
                launch(pos, tri, ranges, peeled, cells)
            rast, rast_db = new_image(), new_image()  # only now, so that the GPU draws meanwhile
            resolve(pos, tri, cells, rast, rast_db)
            return {"rast": rast, "rast_db": rast_db, "cells": cells[:pixels] if peels else None}

        return draw

    def read_ranges(self, ranges: Any) -> tuple[Tensor, int]:
        """`ranges` on the device, and a bound on their lengths."""
        ranges = arguments.indices(_OP, "ranges", ranges)
        if not ranges.is_cpu:
            # Reading them would wait for the GPU. The kernel skips what lies outside `tri`.
            return ranges, self.triangles
        if self.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise ValueError(f"{_OP}: ranges must be on {self.device} while a graph is being captured, got cpu")
        pairs = ranges.tolist()
        for image, (first, length) in enumerate(pairs):
            if first < 0 or length < 0:
                expected = "a (first, count) of at least 0"
                raise ValueError(f"{_OP}: ranges[{image}] must be {expected}, got ({first}, {length})")
        return upload(ranges, self.device), min(max((length for _, length in pairs), default=0), self.triangles)

    @functools.cached_property
    def back(self) -> Callable[..., None]:
        return _BACKWARD.kernel("rasterize_backward", self.device, EXACT=self.is_exact, **self.defines).bind(
            self.pixels, **self.scene, **self.image
        )

    def backward(
        self,
        pos: Tensor,
        tri: Tensor,
        rast: Tensor,
        grad_rast: Tensor | None,
        grad_rast_db: Tensor | None,
        grad_pos: Zeros,
    ) -> None:
        self.back(pos, tri, rast, grad_rast, grad_rast_db if self.grad_db else None, grad_pos)


@op("rasterize_as_nvdiffrast", **_DECLARATION)
class RasterizeAsNvdiffrast(Rasterize):
    """The same values, with nvdiffrast's gradient. barycentric.h says how that differs from the true one."""

    is_exact = False

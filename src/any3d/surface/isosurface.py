"""The surface on which a grid of values has a given level."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from any3d.op import Op, Zeros, op, output, trained
from any3d.op.arguments import INT32_MAX, check_limit
from any3d.primitives.lists import OrderedLists
from any3d.runtime import Program, empty
from any3d.surface.cube_cases import case_table
from any3d.surface.inputs import Surface

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_WORD = 64
_LARGEST_SIDE = 2**24  # float32 coordinates cannot tell more points apart


def marching_cubes(
    values: Tensor, level: float = 0.0, offsets: Tensor | None = None, *, closed: bool = False
) -> Surface:
    """A vertex on each edge of the grid that crosses `level`, and the triangles between them.

    Point (i, j, k) lies at those coordinates. Faces are counter-clockwise as seen from the higher values, so a signed
    distance gives them facing outward. Away from NaNs the surface is a manifold, open only at the grid's border.
    Gradients reach `values` and `offsets`, with the connections held fixed.

    Args:
        values: [x, y, z]. A value that equals `level` counts as above it. A NaN is unknown: its edges get no vertex,
            and the faces that would use one are left out.
        offsets: [x, y, z, 3], which move the grid's points.
        closed: Whether to put a layer of `level + 1` round the grid, which closes the surface there.
    """
    return Surface(*MarchingCubes.call(values, offsets, float(level), bool(closed), False))


def dual_marching_cubes(
    values: Tensor, level: float = 0.0, offsets: Tensor | None = None, *, closed: bool = False, quads: bool = False
) -> Surface:
    """A vertex in the middle of each patch of `marching_cubes`, and a quad round each crossed edge (Nielson, 2004).

    It takes the same arguments and is a manifold too, but has far fewer thin triangles. An edge at a NaN gets no quad.

    Args:
        quads: Whether the faces are [quads, 4]. Otherwise each is cut where that leaves the larger smallest angle.
    """
    return Surface(*DualMarchingCubes.call(values, offsets, float(level), bool(closed), 4 if quads else 3, False))


class _Isosurface(Op):
    """What the two share. They differ in the kernel that connects the sites."""

    def measure(self) -> None:
        check_limit(self.name, "each side of values", max(self.shapes["values"]), _LARGEST_SIDE)

    def plan(self) -> None:
        sides = [side + 2 * self.closed for side in self.shapes["values"]]
        self.sizes = dict(zip(("size_x", "size_y", "size_z"), sides, strict=True))
        self.has_cells = min(sides) > 1 and min(self.shapes["values"]) > 0
        self.rows = sides[0] * sides[1]
        self.words = self.rows * -(-sides[2] // _WORD)

    def find_sites(self, values: Tensor, level: float, keeps_unused: bool) -> tuple[Tensor, ...]:
        """The bits of the points that are below, unknown, and sites; the sites before each word; and their keys."""
        if not math.isfinite(level):
            raise ValueError(f"{self.name}: level must be finite, got {level}")
        bits = empty(3, self.words * self.has_cells, dtype=torch.int64, device=self.device).unbind()
        if not self.has_cells:
            return *bits, bits[0], bits[0]
        signs = _KERNELS.kernel("isosurface_signs", self.device)
        signs.launch_unchecked(self.rows * signs.wave, values, *bits[:2], level, **self.sizes, padding=self.closed)
        return *bits, *OrderedLists(self.words, self.device).fill(
            lambda *lists: _KERNELS.launch(
                "isosurface_sites", self.words, *bits, *lists, **self.sizes, keeps_unused=keeps_unused
            ),
            torch.int64,
        )

    def connect(self, sites: tuple[Tensor, ...], corners: int, **more: Any) -> tuple[Tensor, Tensor]:
        """The recipe of each vertex, and the faces."""
        count = len(sites[-1])
        states = empty(count, dtype=torch.int32, device=self.device)

        def visit(firsts: Tensor, recipes: Tensor | None = None, faces: Tensor | None = None) -> None:
            arguments = case_table(self.device, more.get("parts_below", False)), states, firsts, recipes, faces, count
            _KERNELS.launch(self.name, count, sites[0], *sites[1:], *arguments, **self.sizes, **more)

        firsts = OrderedLists(2 * count, self.device).count(visit)
        vertex_count, both = firsts[count::count].tolist() if count else (0, 0)
        check_limit(self.name, "the number of vertices", vertex_count, INT32_MAX)
        recipes = empty(vertex_count, dtype=torch.int64, device=self.device)
        faces = empty(both - vertex_count, corners, dtype=torch.int32, device=self.device)
        if vertex_count:
            visit(firsts, recipes, faces)
        return recipes, faces

    def place(self, values: Tensor, offsets: Tensor | None, recipes: Tensor, level: float) -> Tensor:
        count = len(recipes)
        vertices = empty(count, 3, device=self.device)
        arguments = values, offsets, recipes, vertices, count, level
        _KERNELS.launch("isosurface_place", count, *arguments, **self.sizes, padding=self.closed)
        return vertices

    def backward(
        self,
        values: Tensor,
        offsets: Tensor | None,
        level: float,
        recipes: Tensor,
        grad_vertices: Tensor | None,
        grad_values: Zeros | None,
        grad_offsets: Zeros | None,
    ) -> None:
        if grad_vertices is None:
            return
        arguments = values, offsets, recipes, grad_vertices, grad_values, grad_offsets, len(recipes), level
        _KERNELS.launch("isosurface_place_backward", len(recipes), *arguments, **self.sizes, padding=self.closed)


_GRID: dict[str, Any] = {
    "values": trained("x y z"),
    "offsets": trained("x y z 3").optional,
    "level": 0.0,
    "closed": False,
}
_VERTICES, _RECIPES = output("?vertices 3"), output("?vertices", torch.int64, kept=True)


@op(
    "marching_cubes",
    **_GRID,
    parts_below=False,  # whether the corners that are kept apart on a cell's side are those below the level
    returns={"vertices": _VERTICES, "faces": output("?faces 3", torch.int32), "recipes": _RECIPES},
)
class MarchingCubes(_Isosurface):
    def forward(self, values: Tensor, offsets: Tensor | None, level: float) -> dict[str, Tensor]:
        recipes, faces = self.connect(self.find_sites(values, level, False), 3, parts_below=self.parts_below)
        return {"vertices": self.place(values, offsets, recipes, level), "faces": faces, "recipes": recipes}


@op(
    "dual_marching_cubes",
    **_GRID,
    corners=3,
    keeps_unused=False,  # the vertices of patches that lie wholly at NaNs, as diso does
    returns={"vertices": _VERTICES, "faces": output("?faces corners", torch.int32), "recipes": _RECIPES},
)
class DualMarchingCubes(_Isosurface):
    def forward(self, values: Tensor, offsets: Tensor | None, level: float) -> dict[str, Tensor]:
        sites = self.find_sites(values, level, self.keeps_unused)
        recipes, faces = self.connect(sites, 4, keeps_unused=self.keeps_unused)
        vertices = self.place(values, offsets, recipes, level)
        if self.corners == 3:
            quads, faces = faces, empty(2 * len(faces), 3, dtype=torch.int32, device=self.device)
            _KERNELS.launch("dual_marching_cubes_split", len(quads), vertices, quads, faces, len(quads))
        return {"vertices": vertices, "faces": faces, "recipes": recipes}

"""A mesh that is changed in place."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from any3d import surface
from any3d.op import arguments
from any3d.surface.inputs import check_faces

from ._adjacency import Adjacency, Lists, offsets_of
from .xatlas import Atlas


class CuMesh(Adjacency):
    def __init__(self) -> None:
        self._set(torch.empty(0, 3), torch.empty(0, 3, dtype=torch.int32))

    def _set(self, vertices: Tensor, faces: Tensor) -> None:
        self._mesh = surface.Surface(vertices, faces)
        self.clear_cache()

    def clear_cache(self) -> None:
        self._lists = Lists(self._mesh)
        self._charts: Tensor | None = None

    def init(self, vertices: Tensor, faces: Tensor) -> None:
        vertices = arguments.floats("init", "vertices", vertices)
        faces = arguments.indices("init", "faces", faces, vertices.device)
        for name, rows in ("vertices", vertices), ("faces", faces):
            if rows.ndim != 2 or rows.shape[1] != 3:
                raise arguments.shape_error("init", name, f"[{name}, 3]", rows)
        check_faces("init", faces, len(vertices))
        self._set(vertices.detach().clone(), faces.clone())

    def read(self) -> tuple[Tensor, Tensor]:
        return self._mesh.vertices.clone(), self._mesh.faces.clone()

    @property
    def num_vertices(self) -> int:
        return len(self._mesh.vertices)

    @property
    def num_faces(self) -> int:
        return len(self._mesh.faces)

    def remove_faces(self, face_mask: Tensor) -> None:
        """True keeps a face, as in the original."""
        self._set(*surface.keep_faces(*self._mesh, face_mask))

    def remove_unreferenced_vertices(self) -> None:
        self._set(*surface.keep_faces(*self._mesh))

    def remove_duplicate_faces(self) -> None:
        self._set(*surface.remove_duplicate_faces(*self._mesh))

    def remove_degenerate_faces(self, abs_thresh: float = 1e-24, rel_thresh: float = 1e-12) -> None:
        self._set(*surface.remove_degenerate_faces(*self._mesh, abs_thresh, rel_thresh))

    def remove_non_manifold_faces(self) -> None:
        self._set(*surface.remove_non_manifold_faces(*self._mesh))

    def remove_small_connected_components(self, min_area: float) -> None:
        self._set(*surface.remove_small_parts(*self._mesh, min_area))

    def fill_holes(self, max_hole_perimeter: float = 3e-2) -> None:
        self._set(*surface.fill_holes(*self._mesh, max_hole_perimeter))

    def repair_non_manifold_edges(self) -> None:
        self._set(*surface.split_non_manifold(*self._mesh))

    def unify_face_orientations(self) -> None:
        self._set(self._mesh.vertices, surface.unify_winding(self._mesh.faces))

    def simplify(self, target_num_faces: int, verbose: bool = False, options: dict[str, float] | None = None) -> None:
        """The original adds `lambda_edge_length` once to the planes of about ten faces. We add ours to each."""
        if self.num_faces > target_num_faces:
            evenness = min((options or {}).get("lambda_edge_length", 1e-2) / 10, 1)
            self._set(*surface.simplify(*self._mesh, target_num_faces, evenness=evenness))

    def compute_charts(
        self,
        threshold_cone_half_angle_rad: float = math.pi / 2,
        refine_iterations: int = 100,
        global_iterations: int = 3,
        smooth_strength: float = 1,
        area_penalty_weight: float = 0.1,
        perimeter_area_ratio_weight: float = 1e-4,
    ) -> None:
        self._charts = surface.charts(
            *self._mesh,
            threshold_cone_half_angle_rad,
            rounds=global_iterations,
            refinements=refine_iterations,
            smoothness=smooth_strength,
            area_weight=area_penalty_weight,
            perimeter_weight=perimeter_area_ratio_weight,
        )

    def read_atlas_charts(self) -> tuple[int, Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Their number, each face's chart, and the charts as meshes end to end: sources, faces and both offsets."""
        if self._charts is None:
            raise RuntimeError("read_atlas_charts: call compute_charts first, and again after each change of the mesh")
        charts, order = self._charts.sort(stable=True)
        keys, faces = (charts[:, None].long() << 32 | self._mesh.faces[order]).unique(return_inverse=True)
        offsets = [offsets_of(each.bincount()) for each in (keys >> 32, charts)]
        return len(offsets[0]) - 1, self._charts.clone(), (keys & 0xFFFFFFFF).int(), faces.int(), offsets[0], offsets[1]

    def uv_unwrap(
        self,
        compute_charts_kwargs: dict[str, Any] | None = None,
        xatlas_compute_charts_kwargs: dict[str, Any] | None = None,
        xatlas_pack_charts_kwargs: dict[str, Any] | None = None,
        return_vmaps: bool = False,
        verbose: bool = False,
    ) -> tuple[Tensor, ...]:
        """The vertices, faces and texture coordinates on the CPU, and if asked, each vertex's row in this mesh."""
        self.remove_degenerate_faces()
        self.compute_charts(**compute_charts_kwargs or {})
        count, _, *parts = self.read_atlas_charts()
        sources, faces, vertex_offsets, face_offsets = (part.cpu() for part in parts)
        vertices, uvs, atlas = self._mesh.vertices.cpu(), torch.empty(0, 2), Atlas()
        if count:
            chart_sources = sources.split(vertex_offsets.diff().tolist())
            for rows, chart, first in zip(
                chart_sources, faces.split(face_offsets.diff().tolist()), vertex_offsets, strict=False
            ):
                atlas.add_mesh(vertices[rows], chart - first)
            atlas.compute_charts(**xatlas_compute_charts_kwargs or {})
            atlas.pack_charts(**xatlas_pack_charts_kwargs or {})
            cut_rows, cut_faces, cut_uvs = zip(*map(atlas.get_mesh, range(count)), strict=True)
            firsts = itertools.accumulate(map(len, cut_rows), initial=0)
            sources = torch.cat([rows[cut] for rows, cut in zip(chart_sources, cut_rows, strict=True)])
            faces = torch.cat([cut + first for cut, first in zip(cut_faces, firsts, strict=False)])
            uvs = torch.cat(cut_uvs)
        return vertices[sources], faces, uvs, *([sources] if return_vmaps else [])

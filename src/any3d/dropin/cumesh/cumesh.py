"""A mesh that is changed in place."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d import surface
from any3d.surface.inputs import check_faces, checked_rows
from any3d.surface.unwrap import DEFAULT_ANGLE

from ._adjacency import Adjacency, Lists, offsets_of
from .xatlas import Atlas

_ASSUMED_TEXTURE = 2048  # programs do not say what size they will bake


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
        vertices = checked_rows("init", "vertices", vertices, 3)
        faces = checked_rows("init", "faces", faces, 3, vertices.device)
        check_faces("init", faces, len(vertices))
        self._set(vertices.clone(), faces.clone())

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
            border_weight=perimeter_area_ratio_weight,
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
        """The vertices, faces and texture coordinates on the CPU, and if asked, each vertex's row in this mesh.

        Of the options, only the cone's angle, the padding and the resolution mean anything to `surface.unwrap`.
        """
        charting = _options(CuMesh.compute_charts, compute_charts_kwargs)
        _options(Atlas.compute_charts, xatlas_compute_charts_kwargs)
        packing = _options(Atlas.pack_charts, xatlas_pack_charts_kwargs)
        size, angle = packing["resolution"] or _ASSUMED_TEXTURE, charting["threshold_cone_half_angle_rad"]
        self.remove_degenerate_faces()
        cut = surface.unwrap(*self._mesh, size, padding=2 + packing["padding"], max_angle=min(angle, DEFAULT_ANGLE))
        self._charts = cut.charts
        return tuple(
            each.cpu() for each in (cut.vertices, cut.faces, cut.uvs, *([cut.sources] if return_vmaps else []))
        )


def _options(method: Callable[..., None], given: dict[str, Any] | None) -> dict[str, Any]:
    """With the method's defaults. A name that it does not take is a TypeError, as in the original."""
    bound = inspect.signature(method).bind(None, **given or {})
    bound.apply_defaults()
    return bound.arguments

"""The original's wrapper of xatlas, on the xatlas of PyPI. It runs on the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from any3d.op.arguments import shape_error
from any3d.surface.inputs import check_faces


def _xatlas() -> Any:
    try:
        import xatlas
    except ModuleNotFoundError:
        raise ModuleNotFoundError("this needs xatlas, which 'pip install xatlas' adds", name="xatlas") from None
    return xatlas


def _with_fields(options: Any, fields: dict[str, Any]) -> Any:
    for name, value in fields.items():
        setattr(options, name, value)
    return options


class Atlas:
    def __init__(self) -> None:
        self._atlas, self._chart_options = _xatlas().Atlas(), _xatlas().ChartOptions()

    def add_mesh(
        self, vertices: Tensor, faces: Tensor, normals: Tensor | None = None, uvs: Tensor | None = None
    ) -> None:
        if faces.ndim != 2 or faces.shape[1] != 3:
            raise shape_error("add_mesh", "faces", "[faces, 3]", faces)
        check_faces("add_mesh", faces, len(vertices))
        positions, *others = (None if each is None else each.numpy(force=True) for each in (vertices, normals, uvs))
        self._atlas.add_mesh(positions, faces.numpy(force=True).astype(np.uint32), *others)

    def compute_charts(
        self,
        max_chart_area: float = 0.0,
        max_boundary_length: float = 0.0,
        normal_deviation_weight: float = 2.0,
        roundness_weight: float = 0.01,
        straightness_weight: float = 6.0,
        normal_seam_weight: float = 4.0,
        texture_seam_weight: float = 0.5,
        max_cost: float = 2.0,
        max_iterations: int = 1,
        use_input_mesh_uvs: bool = False,
        fix_winding: bool = False,
        verbose: bool = False,
    ) -> None:
        """The work is done by `pack_charts`, since PyPI's xatlas has one call for both."""
        fields = {name: value for name, value in locals().items() if name not in ("self", "verbose")}
        _with_fields(self._chart_options, fields)

    def pack_charts(
        self,
        max_chart_size: int = 0,
        padding: int = 0,
        texels_per_unit: float = 0.0,
        resolution: int = 0,
        bilinear: bool = True,
        block_align: bool = False,
        brute_force: bool = False,
        rotate_charts: bool = True,
        rotate_charts_to_axis: bool = True,
        verbose: bool = False,
    ) -> None:
        fields = {name: value for name, value in locals().items() if name not in ("self", "verbose")}
        fields["blockAlign"], fields["bruteForce"] = fields.pop("block_align"), fields.pop("brute_force")
        self._atlas.generate(self._chart_options, _with_fields(_xatlas().PackOptions(), fields))

    def get_mesh(self, index: int) -> tuple[Tensor, Tensor, Tensor]:
        """The source of each vertex, the faces, and the texture coordinates."""
        sources, faces, uvs = self._atlas.get_mesh(index)
        return (
            torch.from_numpy(sources.astype(np.int32)),
            torch.from_numpy(faces.astype(np.int32)),
            torch.from_numpy(uvs),
        )

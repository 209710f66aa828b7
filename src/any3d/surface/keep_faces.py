"""Dropping faces, and the vertices that no face uses."""

from pathlib import Path

import torch
from torch import Tensor

from any3d.op import Input, Op, op, output
from any3d.runtime import Program, empty, zeros
from any3d.surface.inputs import FACES, VERTICES, Surface, check_faces

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def keep_faces(vertices: Tensor, faces: Tensor, keep: Tensor | None = None) -> Surface:
    """The faces that the mask `keep` [faces] marks, or all, and only the vertices that they use. Both stay in order."""
    sources, faces = KeepFaces.call(vertices, faces, keep)
    return Surface(vertices.index_select(0, sources), faces)


@op(
    "keep_faces",
    vertices=VERTICES,
    faces=FACES,
    keep=Input("face_count", (torch.bool,)).optional,
    returns={"sources": output("?used", torch.int64), "kept": output("?kept 3", torch.int32)},
)
class KeepFaces(Op):
    def forward(self, vertices: Tensor, faces: Tensor, keep: Tensor | None) -> dict[str, Tensor]:
        check_faces(self.name, faces, len(vertices))
        rows = torch.arange(len(faces), device=self.device) if keep is None else keep.nonzero().view(-1)
        count, is_used = len(rows), zeros(len(vertices), dtype=torch.bool, device=self.device)
        kept = empty(count, 3, dtype=torch.int32, device=self.device)
        _KERNELS.launch("keep_faces_mark", count, faces, rows, is_used, count)
        _KERNELS.launch("keep_faces_renumber", count, faces, rows, is_used.cumsum(0, dtype=torch.int32), kept, count)
        return {"sources": is_used.nonzero().view(-1), "kept": kept}

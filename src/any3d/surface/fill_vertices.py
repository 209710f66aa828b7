"""Spreading values over a mesh from the vertices that have one."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op import Input, Op, floats, indices, op, output
from any3d.runtime import Program, empty
from any3d.surface.inputs import FACES, VERTICES, check_faces

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "fill_vertices"


def fill_vertices(
    vertices: Tensor, faces: Tensor, values: Tensor, known: Tensor, order: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`values` [vertices, channels] and the mask `known` [vertices], after values have spread as far as they can.

    A sweep gives each vertex in turn the mean of its known neighbours, weighted by 1 / max(distance, 1e-4)². Those are
    the next corner in each of its faces. Once the front has stopped, as many sweeps again, and two more, smooth the
    result. A sweep is serial, so CPU tensors are much the quickest. It passes no gradient.

    Args:
        order: The vertices that a sweep visits, which may repeat. By default, those that are not known.
    """
    return FillVertices.call(vertices, faces, values, known, order)


@op(
    _OP,
    vertices=VERTICES,
    faces=FACES,
    values=floats("vertex_count channels"),
    known=Input("vertex_count", (torch.bool,)),
    order=indices("steps").optional,
    returns={"filled": output("vertex_count channels"), "reached": output("vertex_count", torch.bool)},
)
class FillVertices(Op):
    def forward(
        self,
        vertices: Tensor,
        faces: Tensor,
        values: Tensor,
        known: Tensor,
        order: Tensor | None,
        filled: Tensor,
        reached: Tensor,
    ) -> None:
        check_faces(_OP, faces, self.vertex_count)
        order = (~known).nonzero()[:, 0].int() if order is None else order
        if len(strays := order[(order < 0) | (order >= self.vertex_count)]):
            raise ValueError(f"{_OP}: order must hold indices from 0 to {self.vertex_count - 1}, got {int(strays[0])}")
        owners, corners = faces.view(-1).sort(stable=True)
        starts = F.pad(owners.bincount(minlength=self.vertex_count).cumsum(0), (1, 0))
        graph = vertices, starts, faces.roll(-1, 1).view(-1)[corners], order
        state = filled.copy_(values), reached.copy_(known), empty(self.channels, device=self.device)
        failures, before, sweeps_left = starts.new_zeros(1), 0, 2
        while sweeps_left:
            _KERNELS.launch(_OP, 1, *graph, *state, failures, len(order), self.channels)
            sweeps_left += 1 if int(failures) != before else -1
            before = int(failures)

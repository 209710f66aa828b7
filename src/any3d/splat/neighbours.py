"""Distances to nearest neighbours, from which splatting takes its first scales."""

from pathlib import Path

from torch import Tensor

from any3d.op import Op, floats, op, output
from any3d.op.arguments import INT32_MAX, check_limit
from any3d.primitives.point_tree import build_point_tree, tree_sizes
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def neighbour_distances(points: Tensor) -> Tensor:
    """The mean squared distance from each of [N, 3] points to its three nearest others, or to as many as there are.

    It is exact, and has no gradient. Splitting at medians keeps the time near N log N however the points cluster.
    """
    return NeighbourDistances.call(points)


@op("neighbour_distances", points=floats("N 3"), returns={"out": output("N")})
class NeighbourDistances(Op):
    def measure(self) -> None:
        check_limit(self.name, "the number of points", self.N, INT32_MAX)

    def plan(self) -> None:
        leaves, leaf_size = tree_sizes(self.N)
        kernel = _KERNELS.kernel(self.name, self.device)
        self.search = kernel.bind(leaves * leaf_size, leaves=leaves, leaf_size=leaf_size, count=self.N)

    def forward(self, points: Tensor, out: Tensor) -> None:
        if not (finite := points.isfinite().all(1)).all():
            first = int((~finite).nonzero()[0])
            raise ValueError(f"{self.name}: points must be finite, got {points[first].tolist()} in row {first}")
        self.search(*build_point_tree(points.detach()[None]), out)

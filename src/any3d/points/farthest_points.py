"""Spreading a sample evenly over a cloud."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op import Op, floats, long_indices, op, output
from any3d.op.arguments import FLOATS, INT32_MAX, check_limit, check_tensor, integer, shape_error
from any3d.runtime import Program, empty

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "farthest_points"
_VALUES_IN_A_LAUNCH = 2**28  # for each block. Windows resets a GPU whose kernel runs for two seconds.


def farthest_points(
    points: Tensor, count: int | Tensor, starts: Tensor | None = None, first: Tensor | None = None
) -> Tensor:
    """Chooses points one by one, each the farthest from those before it. Of equal distances, the earlier point.

    No point is chosen twice. The time for a cloud grows as its points times its count.

    Args:
        points: [points, dims], all finite. Several clouds lie end to end.
        count: How many to choose from every cloud, or [clouds] from each.
        starts: [clouds + 1]: where each cloud starts, and then the number of points. By default there is one.
        first: [clouds]: the first choice, counted from the cloud's start. By default 0.

    Returns:
        int64 [the sum of the counts]: rows of `points`, cloud by cloud, in the order in which they were chosen.
    """
    check_tensor(_OP, "points", points, None, FLOATS)
    if starts is None:
        starts = torch.tensor([0, *points.shape[:1]], device=points.device)
    if not isinstance(count, Tensor):
        count = torch.full((max(starts.numel() - 1, 0),), integer(_OP, "count", count), device=points.device)
    return FarthestPoints.call(points, count, starts, first)


@op(
    _OP,
    points=floats("total dims"),
    counts=long_indices("clouds"),
    starts=long_indices("bounds"),
    first=long_indices("clouds").optional,
    returns={"chosen": output("?chosen", torch.int64)},
)
class FarthestPoints(Op):
    def measure(self) -> None:
        if self.dims == 0:
            raise shape_error(_OP, "points", "[points, dims], with dims > 0", self.shapes["points"])
        if self.bounds != self.clouds + 1:
            raise shape_error(_OP, "starts", f"[{self.clouds + 1}], one more than the counts", self.shapes["starts"])
        check_limit(_OP, "the number of points", self.total, INT32_MAX)

    def forward(self, points: Tensor, counts: Tensor, starts: Tensor, first: Tensor | None) -> dict[str, Tensor]:
        first = torch.zeros_like(counts) if first is None else first
        longest, most, total = self.check(points, counts.cpu(), starts.cpu(), first.cpu())
        chosen_starts, chosen = F.pad(counts.cumsum(0), (1, 0)), empty(total, dtype=torch.int64, device=self.device)
        chosen[chosen_starts[:-1][counts > 0]] = (starts[:-1] + first)[counts > 0]
        distances, kernel = points.new_full((self.total,), torch.inf), _KERNELS.kernel(_OP, self.device, DIMS=self.dims)
        step = max(_VALUES_IN_A_LAUNCH // max(longest * self.dims, 1), 1)
        for choice in range(1, most, step):
            arguments = points, starts, chosen_starts, distances, chosen, choice, min(choice + step, most), self.clouds
            kernel.launch_unchecked(self.clouds * kernel.block, *arguments)
        return {"chosen": chosen}

    def check(self, points: Tensor, counts: Tensor, starts: Tensor, first: Tensor) -> tuple[int, int, int]:
        """The size of the largest cloud, the largest count, and the sum of the counts."""
        lengths = starts.clamp(-1, self.total + 1).diff()
        if starts[0] != 0 or starts[-1] != self.total or (lengths < 0).any():
            raise ValueError(f"{_OP}: starts must rise from 0 to {self.total}, the number of points, got {starts}")
        for name, values, highest in (
            ("count", counts, lengths),
            ("first", first.where(counts > 0, 0), (lengths - 1).clamp(min=0)),
        ):
            for cloud in ((values < 0) | (values > highest)).nonzero()[:1, 0].tolist():
                raise ValueError(
                    f"{_OP}: {name} must be from 0 to {highest[cloud]} for cloud {cloud}, got {values[cloud]}"
                )
        if not points.isfinite().all():
            raise ValueError(
                f"{_OP}: points must be finite, got row {int(points.isfinite().all(1).byte().argmin())} that is not"
            )
        return (int(lengths.max()), int(counts.max()), int(counts.sum())) if self.clouds else (0, 0, 0)

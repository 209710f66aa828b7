"""Reading sparse voxels at any point."""

from pathlib import Path
from typing import Any

from torch import Tensor

from any3d.op import Op, Zeros, op, output, trained, untraced
from any3d.op.arguments import choose, shape_error
from any3d.runtime import Program, empty
from any3d.sparse.sites import Sites

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "sample_voxels"


@untraced
def sample_voxels(features: Tensor, sites: Sites, points: Tensor, mode: str = "trilinear") -> Tensor:
    """The features at `points`. Voxel i covers [i, i + 1) along each axis, and its value sits at i + 0.5.

    Args:
        features: [rows, channels], in the order of `sites.indices`.
        sites: On a grid of three axes. Keep it for all the calls that read the same voxels.
        points: [batch, count, 3], in voxels. Those of item b read the voxels of item b.
        mode: "nearest" reads the voxel that holds the point. "trilinear" blends those of the eight round it that
            exist, and divides by the sum of their weights, so that values do not fade beside an empty voxel.

    Returns:
        float32 [batch, count, channels]. It is zero where there is no voxel, or the point is not finite. Gradients
        reach the features and the points.
    """
    return SampleVoxels.call(features, points, sites, choose(_OP, "mode", mode, {"trilinear": False, "nearest": True}))


@op(
    _OP,
    features=trained("rows channels"),
    points=trained("batch count 3"),
    sites=object,
    nearest=False,
    returns={"out": output("batch ?count channels")},
)
class SampleVoxels(Op):
    def forward(self, features: Tensor, points: Tensor, sites: Sites) -> dict[str, Tensor]:
        if not isinstance(sites, Sites):
            raise TypeError(f"{_OP}: sites must be a Sites, got {type(sites).__name__}")
        if len(sites.shape) != 3 or sites.device != self.device:
            raise ValueError(f"{_OP}: sites must have 3 axes on {self.device}, got {sites.shape} on {sites.device}")
        if self.rows != sites.count:
            raise shape_error(_OP, "features", f"[{sites.count}, channels], a row for each row of indices", features)
        out = empty(self.batch, self.count, self.channels, device=self.device)
        self.run("sample_voxels_forward", sites, features, points, out)
        return {"out": out}

    def backward(
        self,
        features: Tensor,
        points: Tensor,
        sites: Sites,
        grad_out: Tensor | None,
        grad_features: Zeros | None,
        grad_points: Zeros | None,
    ) -> None:
        if grad_out is not None:
            self.run("sample_voxels_backward", sites, features, points, grad_out, grad_features, grad_points)

    def run(self, kernel: str, sites: Sites, *tensors: Any) -> None:
        count = self.batch * self.count
        _KERNELS.launch(kernel, count, *tensors, count, self.count, self.channels, self.nearest, **sites.as_voxels())

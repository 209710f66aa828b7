"""Sparse convolution."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op import Op, any_floats, op, output, untraced
from any3d.op.arguments import ALL_FLOATS, check_tensor, shape_error
from any3d.sparse import direct, gather_mm, implicit_gemm
from any3d.sparse.inputs import check_features, in_one_dtype
from any3d.sparse.links import Links
from any3d.sparse.neighbours import Neighbours
from any3d.sparse.sum_rows import plan_sum_rows

_OP = "convolve"


@untraced
def convolve(
    features: Tensor, weight: Tensor, neighbours: Neighbours, bias: Tensor | None = None, *, allow_tf32: bool = False
) -> Tensor:
    """Each output row is the sum, over the taps that have an input row, of that tap's weights times the row.

    Args:
        features: [input rows, in], in the order of `neighbours.source.indices`.
        weight: [out, *kernel_size, in], in the dtype of the features unless autocast is on.
        bias: [out].
        allow_tf32: Whether an NVIDIA GPU may round float32 to TF32. PyTorch's own switch for matmuls allows it too.

    Returns:
        [output rows, out], in the order of `neighbours.target.indices`. Sums are made in float32, or float64.
    """
    check_features(_OP, features, neighbours)
    features, weight, bias = in_one_dtype(_OP, features, weight, bias)
    if weight.shape[1:-1] != neighbours.window.size:
        raise shape_error(_OP, "weight", f"[out, {', '.join(map(str, neighbours.window.size))}, in]", weight)
    tf32 = features.dtype is torch.float32 and features.is_cuda and _uses_tf32(allow_tf32)
    return Convolve.call(features, weight, bias, neighbours, tf32)


def pointwise(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A kernel of size 1, with `weight` as [out, in]. It is `linear`, on no more rows at once than is safe on AMD."""
    check_tensor("pointwise", "features", features, None, ALL_FLOATS)
    if features.ndim != 2:
        raise shape_error("pointwise", "features", "[N, channels]", features)
    features, weight, bias = in_one_dtype("pointwise", features, weight, bias)
    if len(features) <= gather_mm.MAX_ROWS:
        return F.linear(features, weight, bias)
    if torch.is_grad_enabled():
        return torch.cat([F.linear(part, weight, bias) for part in features.split(gather_mm.MAX_ROWS)])
    out = features.new_empty(len(features), len(weight))  # without the second copy that `cat` would need
    for part, place in zip(features.split(gather_mm.MAX_ROWS), out.split(gather_mm.MAX_ROWS), strict=True):
        place.copy_(F.linear(part, weight, bias))
    return out


def _uses_tf32(allowed: bool) -> bool:
    if torch.version.hip:
        return False
    matmul = torch.backends.cuda.matmul
    # Since PyTorch 2.9, reading the old switch is an error once the new one has been set.
    return allowed or (matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32)


def _by_tap(weight: Tensor) -> Tensor:
    """A view as [taps, in, out]."""
    return weight.flatten(1, -2).permute(1, 2, 0)


def _without_triton(features: Tensor, weight: Tensor, bias: Tensor | None, links: Links, mirrored: bool) -> Tensor:
    return (direct if direct.suits(features, weight) else gather_mm).convolve(features, weight, bias, links, mirrored)


@op(
    _OP,
    features=any_floats("rows inputs"),
    weight=any_floats("outputs *taps inputs"),
    bias=any_floats("outputs").optional,
    neighbours=object,
    tf32=False,
    returns={"out": output("?rows outputs", "features")},
)
class Convolve(Op):
    def plan(self) -> None:
        shape, dtype = self.shapes["weight"], self.dtypes["weight"]
        self.forward_product = implicit_gemm.plan_convolve(shape, dtype, self.device, self.tf32, False)
        self.features_product = implicit_gemm.plan_convolve(shape, dtype, self.device, self.tf32, True)
        self.weight_product = implicit_gemm.plan_weight_gradient(shape, dtype, self.device, self.tf32)
        self.sum_rows = plan_sum_rows(shape[:1], dtype, dtype, self.device)
        self.is_empty = not self.rows * shape.numel()

    def forward(
        self, features: Tensor, weight: Tensor, bias: Tensor | None, neighbours: Neighbours
    ) -> dict[str, Tensor]:
        links = neighbours.forward
        out = self.forward_product(features, weight, bias, links, False) if self.has_work(links) else None
        return {"out": _without_triton(features, _by_tap(weight), bias, links, False) if out is None else out}

    def backward(
        self, wanted: set[str], features: Tensor, weight: Tensor, neighbours: Neighbours, grad_out: Tensor | None
    ) -> dict[str, Tensor]:
        gradients = {}
        # The weights come first, so that their partial sums are freed before the largest gradient is made.
        if grad_out is not None and "weight" in wanted:
            gradients["weight"] = self.weight_gradient(features, grad_out, neighbours.forward)
        if grad_out is not None and "bias" in wanted:
            gradients["bias"] = self.sum_rows(grad_out)
        if grad_out is not None and "features" in wanted:
            gradients["features"] = self.features_gradient(grad_out, weight, neighbours)
        return gradients

    def has_work(self, links: Links) -> bool:
        return links.rows > 0 and not self.is_empty

    def features_gradient(self, grad: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
        """A convolution along the reversed links, with the weights transposed."""
        source, target, _, forward, backward, mirrored = neighbours
        if source.has_duplicates or target.has_duplicates or not self.has_work(forward):
            return gather_mm.scatter_gradient(grad, _by_tap(weight), forward, source.count)
        out = self.features_product(grad, weight, None, backward, mirrored)
        return _without_triton(grad, _by_tap(weight).mT, None, backward, mirrored) if out is None else out

    def weight_gradient(self, features: Tensor, grad: Tensor, links: Links) -> Tensor:
        out = self.weight_product(features, grad, links) if self.has_work(links) else None
        return gather_mm.weight_gradient(features, grad, links).view(self.shapes["weight"]) if out is None else out

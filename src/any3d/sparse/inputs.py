"""Reading the features that the sparse ops take."""

from typing import Any

import torch
from torch import Tensor

from any3d.op.arguments import ALL_FLOATS, check_tensor, shape_error
from any3d.sparse.neighbours import Neighbours


def check_features(op: str, features: Any, neighbours: Neighbours) -> None:
    if not isinstance(neighbours, Neighbours):
        raise TypeError(
            f"{op}: neighbours must come from submanifold, strided or transposed, got {type(neighbours).__name__}"
        )
    check_tensor(op, "features", features, None, ALL_FLOATS)
    source = neighbours.source
    if features.device != source.device:
        raise ValueError(f"{op}: features must be on {source.device} like the indices, got {features.device}")
    if features.ndim != 2 or features.shape[0] != source.count:
        raise shape_error(op, "features", f"[{source.count}, channels], a row for each row of indices", features)


def in_one_dtype(op: str, features: Tensor, weight: Any, bias: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    """The dtype is autocast's if that is on, as for `torch.nn.functional.linear`."""
    device, dtype = features.device, features.dtype
    check_tensor(op, "weight", weight, device, ALL_FLOATS)
    if weight.ndim < 2:
        raise shape_error(op, "weight", "[out, *kernel_size, in]", weight)
    if features.shape[1] != weight.shape[-1]:
        raise shape_error(op, "features", f"[N, {weight.shape[-1]}], with the layer's input channels", features)
    if dtype is not torch.float64 and torch.is_autocast_enabled(device.type):
        dtype = torch.get_autocast_dtype(device.type)
        features, weight = features.to(dtype), weight.to(dtype)
    elif weight.dtype is not dtype:
        raise TypeError(f"{op}: weight must be {dtype} like the features, or autocast be on; got {weight.dtype}")
    if bias is not None:
        if check_tensor(op, "bias", bias, device, ALL_FLOATS) is not dtype:
            bias = bias.to(dtype)
        if bias.shape != weight.shape[:1]:
            raise shape_error(op, "bias", f"[{weight.shape[0]}]", bias)
    return features, weight, bias

"""Recognising a call whose tensors are like those of an earlier one, which has been checked.

It uses the guards of `torch.compile`. They are private, but compare the class, dtype, device, layout, shape, strides
and `requires_grad` of all the tensors in one call, which in Python takes seven for each.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from any3d.op.base import Op
from any3d.op.declaration import Declaration
from any3d.runtime.memory import contiguous_strides


class _Absent(Tensor):
    """No tensor of a user's has this class."""


def absent() -> Tensor:
    """What stands for an optional tensor that is None."""
    return torch.empty((), device="cpu").as_subclass(_Absent)


def remember(declared: Declaration, key: Any, tensors: Sequence[Tensor], plan: Op, is_trained: bool) -> None:
    """A length that depends on the data may differ in a repeat, along the first axis of a contiguous tensor."""
    if len(set(map(id, tensors))) < len(tensors):
        return  # the guards refuse a tensor that comes twice
    sizes: list[Any] = []
    strides: list[Any] = []
    for spec, tensor in zip(declared.tensors.values(), tensors, strict=True):
        may_differ = spec.shape.startswith("?") and not spec.is_raw and tensor.ndim > 0
        sizes.append([None, *tensor.shape[1:]] if may_differ else [*tensor.shape])
        strides.append([*(contiguous_strides(tensor.shape) if may_differ else tensor.stride())])
    guards = torch._C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides)
    declared.repeats[key] = guards.check, plan, is_trained

"""What cameras, meshes, materials and lights share: they hold tensors, and move like one."""

import builtins
import copy
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

_Self = TypeVar("_Self", bound="Holder")
Number = builtins.float  # a holder's own `float` hides the type in its class body


class Holder:
    def to(self: _Self, *args: Any, **kwargs: Any) -> _Self:
        """Like `Tensor.to`, but indices keep their dtype."""

        def move(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point():
                return tensor.to(*args, **kwargs)
            return tensor.to(tensor.new_empty(0).to(*args, **kwargs).device)

        return self._mapped(move)

    def cpu(self: _Self) -> _Self:
        return self.to("cpu")

    def cuda(self: _Self, device: Any = None) -> _Self:
        return self.to("cuda" if device is None else device)

    def half(self: _Self) -> _Self:
        return self.to(torch.float16)

    def float(self: _Self) -> _Self:
        return self.to(torch.float32)

    def double(self: _Self) -> _Self:
        return self.to(torch.float64)

    def detach(self: _Self) -> _Self:
        return self._mapped(Tensor.detach)

    def _mapped(self: _Self, function: Callable[[Tensor], Tensor]) -> _Self:
        result = copy.copy(self)
        vars(result).update({name: _map(function, value) for name, value in vars(self).items()})
        return result


def _map(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, list):
        return [_map(function, each) for each in value]
    if isinstance(value, Holder):
        return value._mapped(function)
    return function(value) if isinstance(value, Tensor) else value

"""What a call does besides returning, noted so that a trial call can be undone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def memory_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Effects:
    """It sees PyTorch's ops, and not what a bare kernel writes."""

    def __init__(self) -> None:
        self.grads: dict[Tensor, Tensor | None] = {}
        """Each leaf that `backward` reached, with the `grad` that it had just before."""
        self.written: list[tuple[Tensor, Tensor]] = []
        """Each tensor from before the call that it wrote to, with its values before that."""

    @contextmanager
    def noted(self) -> Iterator[None]:
        with _Backwards(self), _Writes(self):
            yield

    def undo(self) -> None:
        for tensor, values in reversed(self.written):
            tensor.data.copy_(values)
        for leaf, grad in self.grads.items():
            leaf.grad = grad


class _Backwards(TorchFunctionMode):
    def __init__(self, effects: Effects) -> None:
        super().__init__()
        self._effects = effects

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func in (Tensor.backward, torch.autograd.backward):
            for leaf in _leaves([root for root in tree_leaves(args[0]) if isinstance(root, Tensor)]):
                self._effects.grads.setdefault(leaf, leaf.grad)
        return func(*args, **(kwargs or {}))


def _leaves(roots: list[Tensor]) -> Iterator[Tensor]:
    pending: list[Any] = [root.grad_fn for root in roots]
    seen = {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable


class _Writes(TorchDispatchMode):
    def __init__(self, effects: Effects) -> None:
        super().__init__()
        self._effects = effects
        self._fresh: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, func._schema
        given = dict(zip((argument.name for argument in schema.arguments), args, strict=False)) | kwargs
        targets = [
            given.get(argument.name)
            for argument in schema.arguments
            if argument.alias_info and argument.alias_info.is_write
        ]
        if "batch_norm" in schema.name:  # its schema does not admit to writing these
            targets += [given.get("running_mean"), given.get("running_var")]
        if torch.Tag.inplace_view not in func.tags:
            self._effects.written += [
                (t, t.detach().clone()) for t in _dense(targets) if memory_of(t) not in self._fresh
            ]
        result = func(*args, **kwargs)
        self._fresh |= {*map(memory_of, _dense(result))} - {*map(memory_of, _dense(given))}
        return result


def _dense(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor) and value.layout is torch.strided]

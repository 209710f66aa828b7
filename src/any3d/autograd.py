"""How the operations meet autograd and `torch.compile`."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.autograd.function import FunctionMeta, once_differentiable

from any3d.runtime import aligned

_P = ParamSpec("_P")
_R = TypeVar("_R")


_TRACED_FORMS: dict[str, Callable[..., Any]] = {}


def untraced(op: Callable[_P, _R]) -> Callable[_P, _R]:
    """In place of `op`, `torch.compile` traces its `traced_form`, or else breaks the graph to run it."""
    name = f"{op.__module__}.{op.__qualname__}"

    @functools.wraps(op)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if not torch.compiler.is_compiling():
            return op(*args, **kwargs)
        # The compiler is slow to import, so `disable` is not called before it runs.
        return (_TRACED_FORMS[name] if name in _TRACED_FORMS else torch.compiler.disable(op))(*args, **kwargs)

    return wrapper


def traced_form(op: Callable[..., Any]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Marks a function that does what an `untraced` op does, through `torch.library`, whose dispatch is slower."""

    def mark(form: Callable[_P, _R]) -> Callable[_P, _R]:
        _TRACED_FORMS[f"{op.__module__}.{op.__qualname__}"] = form
        return form

    return mark


class _KernelFunctionMeta(FunctionMeta):
    def __init__(cls: Any, *definition: Any) -> None:
        super().__init__(*definition)
        gradients, guarded = cls.gradients, once_differentiable(cls.gradients)

        def backward(ctx: Any, *grads: Tensor | None) -> Any:
            ready = [None if grad is None else aligned(grad) for grad in grads]
            return (guarded if torch.is_grad_enabled() else gradients)(ctx, *ready)

        # The engine calls the second. PyTorch's own only finds out, each time, that the first is the one to call.
        cls.backward, cls._backward_cls.apply = staticmethod(backward), backward


class KernelFunction(torch.autograd.Function, metaclass=_KernelFunctionMeta):
    """An op with three static methods: `compute`, and autograd's `forward`, which also saves what `gradients` needs."""

    @staticmethod
    def compute(*arguments: Any) -> Any:
        raise NotImplementedError

    @staticmethod
    def gradients(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        """Like `backward`, but each of `grads` is ready for a kernel to read, and a second derivative is an error."""
        raise NotImplementedError

    @classmethod
    def call(cls, *arguments: Any) -> Any:
        """Skips autograd, which costs as much as a launch, unless some tensor needs a gradient."""
        if torch.is_grad_enabled():
            for argument in arguments:
                if isinstance(argument, Tensor) and argument.requires_grad:
                    # The `apply` under Function's own, which adds only the support of functorch that we lack anyway.
                    return super(torch.autograd.Function, cls).apply(*arguments)  # type: ignore[misc]
        return cls.compute(*arguments)

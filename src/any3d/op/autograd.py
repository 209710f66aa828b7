"""An op's autograd node."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from any3d.op.declaration import Declaration
from any3d.runtime import modes


def make_node(name: str, forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """The function that makes the node. It takes the tuple of the plan and all inputs, and then the trained inputs.

    Inside the tuple, an input does not make autograd visit the op that produced it.
    """
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    node = type(name.rpartition("::")[2].title().replace("_", ""), (torch.autograd.Function,), methods)
    node._backward_cls.apply = backward  # type: ignore[attr-defined]  # PyTorch's own only looks for this function
    # The `apply` under Function's own, which only adds support for torch.func, and takes as long as a launch.
    return super(torch.autograd.Function, node).apply  # type: ignore[misc]


def watched_backward(declared: Declaration, backward: Callable[..., Any], *arguments: Any) -> Sequence[Tensor | None]:
    """An eager op's backward pass under `create_graph`, or under a mode."""
    if declared.cls.backward_is_differentiable:
        return backward(*arguments)
    modes.refuse_tracers(f"the backward pass of an eager {declared.name}")
    return only_once(declared.name, lambda: backward(*arguments), arguments)


def only_once(
    name: str, compute: Callable[[], Sequence[Tensor | None]], sources: Sequence[Any]
) -> Sequence[Tensor | None]:
    """The gradients from `compute`, such that differentiating them is an error and never silently zero.

    `sources` are all that they were computed from. PyTorch's `once_differentiable` looks only at the incoming
    gradients, and so misses the usual case, in which those are constants.
    """
    modes.refuse_tangents(name, sources)
    with torch.no_grad():
        results = compute()
    linked = [source for source in sources if isinstance(source, Tensor) and source.requires_grad]
    return _Undifferentiable.apply(name, results, *linked) if linked and torch.is_grad_enabled() else results


class _Undifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, results: Sequence[Tensor | None], *linked: Tensor) -> tuple[Tensor | None, ...]:
        ctx.op_name = name
        return tuple(None if result is None else result.detach() for result in results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> None:
        raise NotImplementedError(
            f"{ctx.op_name} has no second derivative, so it is not possible to differentiate twice"
        )

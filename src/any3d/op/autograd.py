"""An op's autograd node."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from any3d.op.declaration import Declaration
from any3d.op.eager import Eager, saved_names
from any3d.runtime import modes


def make_node(declared: Declaration, eager: Callable[[], Eager]) -> Callable[..., Any]:
    """The function that makes the node. It takes the tuple of the plan and all inputs, and then the trained inputs.

    Inside the tuple, an input does not make autograd visit the op that produced it.
    """
    names, saved = ["the plan", *declared.inputs, *declared.outputs], saved_names(declared)
    count = sum(name in declared.tensors or name in declared.outputs for name in saved)
    pick_tensors, pick_settings = (
        _picker([names.index(name) for name in part]) for part in (saved[:count], saved[count:])
    )
    returned = 0 if len(declared.returned) == 1 else slice(len(declared.returned))
    is_differentiable = declared.cls.backward_is_differentiable

    def forward(ctx: Any, call: tuple[Any, ...], *trained: Tensor | None) -> Any:
        outputs = eager().forward(call[0], True, *call[1:])
        values = call + outputs
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*pick_tensors(values))
        ctx.call = call[0], pick_settings(values)
        return outputs[returned]

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        (plan, settings), tensors = ctx.call, ctx.saved_tensors
        arguments = plan, ctx.needs_input_grad[1:], *tensors, *settings, *grads
        if is_differentiable or not (torch.is_grad_enabled() or modes.is_watched()):
            return None, *eager().backward(*arguments)
        modes.refuse_tracers(f"the backward pass of an eager {declared.name}")
        return None, *only_once(declared.name, lambda: eager().backward(*arguments), (*tensors, *grads))

    title = declared.name.rpartition("::")[2].title().replace("_", "")
    node = type(
        title, (torch.autograd.Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    )
    # The `apply` under Function's own, which only adds support for torch.func, and takes as long as a launch.
    return super(torch.autograd.Function, node).apply  # type: ignore[misc]


def _picker(places: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`itemgetter` gives a tuple only for two places or more, and for a slice."""
    return operator.itemgetter(
        *places if len(places) > 1 else [slice(places[0], places[0] + 1) if places else slice(0)]
    )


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

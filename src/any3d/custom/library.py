"""A user's op as an op of `torch.library`."""

import itertools
import keyword
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from any3d.custom.kernel import Kernel
from any3d.custom.op import OPS, Op, RlxOp, Spec, qualified
from any3d.runtime import aligned, empty

_SCALARS = {"?": "bool", "f": "float", "d": "float"}


def register_op(
    name: str,
    kernel: Kernel | str,
    infer: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    *,
    launch: Callable[..., Mapping[str, Any]] | None = None,
    zeroed: bool = False,
) -> Callable[..., Any]:
    """Make an op that allocates its outputs, for autograd, `torch.compile`, `capture` and `Graph`.

    Its arguments are the kernel's const pointers and scalars, in order, and it returns the other pointers' tensors. A
    scalar named like `x_numel` or `x_size0` is filled in from the shape of `x`. Registering a name again replaces it.

    Args:
        name: It becomes `torch.ops.custom.NAME`, unless it is given as "namespace::name".
        kernel: A `Kernel`, or the source of one.
        infer: Takes the op's arguments with shapes in place of tensors, and returns the output's shape, or a list of
            shapes for several outputs. It should raise for shapes that the kernel cannot take.
        backward: Takes the outputs' gradients, the op's arguments and its outputs, in that order, and returns a
            gradient or None for each tensor argument. It may call PyTorch's ops and registered ones.
        launch: Takes what `infer` takes, and returns keywords for the kernel: `threads` and compile-time parameters.
        zeroed: Whether the outputs start as zeros, as atomic sums need.
    """
    if not isinstance(name, str) or not re.fullmatch(r"([A-Za-z_]\w*::)?[A-Za-z_]\w*", name):
        raise ValueError(f"register_op: name must be an identifier, or two around '::', got {name!r}")
    if not callable(infer) or not (backward is None or callable(backward)):
        raise TypeError(f"register_op: infer and backward must be functions, got {infer!r} and {backward!r}")
    kernel = kernel if isinstance(kernel, Kernel) else Kernel(kernel)
    op = (RlxOp if RlxOp.suits(kernel) else Op)(name, kernel, infer, launch, zeroed)
    if not op.outputs or not any(p.dtypes for p in op.inputs) or any(p.c_type == "void*" for p in op.outputs):
        raise ValueError(
            f"register_op: {kernel!r} must read a const pointer, and write one that is neither const nor void"
        )

    if qualified(name) in OPS and "torch._dynamo" in sys.modules:
        torch.compiler.reset()  # compiled code holds the old op's shapes and gradient
    defined = torch.library.custom_op(
        qualified(name), lambda *inputs: _run(op, inputs), mutates_args=(), schema=_schema(op)
    )
    defined.register_fake(lambda *inputs: _fake(op, inputs))
    if backward is not None:
        _register_backward(defined, op, backward)
    OPS[qualified(name)] = op
    namespace, short = qualified(name).split("::")

    def call(*arguments: Any, **named: Any) -> Any:
        # By name, so that it follows a later registration.
        return getattr(getattr(torch.ops, namespace), short)(*arguments, **named)

    call.__name__ = call.__qualname__ = name
    return call


def _schema(op: Op) -> str:
    inputs = []
    for place, parameter in enumerate(op.inputs):
        name = f"{parameter.name}_" if keyword.iskeyword(parameter.name) else parameter.name  # `in` is common in C
        kind = "Tensor" if parameter.dtypes else _SCALARS.get(parameter.code, "SymInt")
        inputs.append(f"{kind} {name}" if place < len(op.inputs) - op.optional else f"{kind}? {name}=None")
    outputs = ", ".join(["Tensor"] * len(op.outputs))
    return f"({', '.join(inputs)}) -> {outputs if len(op.outputs) == 1 else f'({outputs})'}"


def _specs(op: Op, inputs: tuple[Any, ...]) -> tuple[list[Any], torch.device]:
    """The dispatcher leaves out the last arguments where they have their defaults."""
    tensors = [(p.name, value) for p, value in zip(op.inputs, inputs, strict=False) if isinstance(value, Tensor)]
    device = tensors[0][1].device
    for name, tensor in tensors:
        if tensor.device != device:
            raise ValueError(f"{op.name}: {name} must be on {device} like the arguments before it, got {tensor.device}")
    specs = [Spec(value.shape, value.dtype) if isinstance(value, Tensor) else value for value in inputs]
    return specs + [None] * (len(op.inputs) - len(inputs)), device


def _fake(op: Op, inputs: tuple[Any, ...]) -> Any:
    specs, device = _specs(op, inputs)
    return _packed([torch.empty(shape, dtype=dtype, device=device) for shape, dtype in op.plan(specs).outputs])


def _run(op: Op, inputs: tuple[Any, ...]) -> Any:
    specs, device = _specs(op, inputs)
    call = op.plan(specs)
    outputs = [empty(*shape, dtype=dtype, device=device) for shape, dtype in call.outputs]
    for output in outputs if op.zeroed else ():
        output.zero_()
    if isinstance(op, RlxOp):  # outside a graph there is no arena, so one is made for the call
        parts = [tensor.flatten() for tensor in (*inputs, *outputs) if tensor is not None]
        *offsets, end = itertools.accumulate(map(len, parts), initial=0)
        op.check_arena(end)
        arena = torch.cat(parts)
        op.kernel(arena, *op.offset_arguments(call, offsets), threads=call.threads, **call.parameters)
        return outputs[0].copy_(arena[offsets[-1] :].view_as(outputs[0]))
    ready = [aligned(value) if isinstance(value, Tensor) else value for value in inputs]
    op.kernel(*op.arguments(call, ready, outputs), threads=call.threads, **call.parameters)
    return _packed(outputs)


def _packed(outputs: list[Tensor]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _register_backward(defined: Any, op: Op, backward: Callable[..., Any]) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.places = [place for place, value in enumerate(inputs) if isinstance(value, Tensor)]
        ctx.numbers = [None if isinstance(value, Tensor) else value for value in inputs]
        ctx.save_for_backward(
            *(inputs[place] for place in ctx.places), *(output if isinstance(output, tuple) else [output])
        )

    def gradients(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = iter(ctx.saved_tensors)
        inputs = [next(saved) if place in ctx.places else value for place, value in enumerate(ctx.numbers)]
        results = backward(*grads, *(value for value in inputs if value is not None), *saved)
        results = results if isinstance(results, tuple | list) else [results]
        if len(results) != len(ctx.places):
            names = ", ".join(op.inputs[place].name for place in ctx.places)
            raise ValueError(
                f"{op.name}: backward must return a gradient or None for each of {names}, got {len(results)}"
            )
        by_place = dict(zip(ctx.places, results, strict=True))
        return tuple(by_place.get(place) for place in range(len(ctx.needs_input_grad)))

    defined.register_autograd(gradients, setup_context=save)

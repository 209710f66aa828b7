"""A user's op as one of ours: the adapter from a kernel's signature to a declaration of `any3d.op`."""

import copy
import inspect
import keyword
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from any3d.custom.kernel import Kernel
from any3d.custom.op import OPS, RlxOp, Spec, qualified
from any3d.custom.op import Op as KernelOp
from any3d.op import Input, Op, output
from any3d.op.declaration import Declaration
from any3d.op.declare import complete
from any3d.runtime.signature import ANY_DTYPE

_SCALARS = {"?": bool, "f": float, "d": float}
_DECLARED: dict[str, tuple[Callable[..., Any], list[type]]] = {}
"""For each name, the `call` of its latest op, and the types that it takes as they are."""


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
        launch: Takes what `infer` takes, and returns the keywords of the kernel's call, such as `threads` or `grid`.
        zeroed: Whether the outputs start as zeros, as atomic sums need.
    """
    if not isinstance(name, str) or not re.fullmatch(r"([A-Za-z_]\w*::)?[A-Za-z_]\w*", name):
        raise ValueError(f"register_op: name must be an identifier, or two around '::', got {name!r}")
    if not callable(infer) or not (backward is None or callable(backward)):
        raise TypeError(f"register_op: infer and backward must be functions, got {infer!r} and {backward!r}")
    kernel = kernel if isinstance(kernel, Kernel) else Kernel(kernel)
    op = (RlxOp if RlxOp.suits(kernel) else KernelOp)(name, kernel, infer, launch, zeroed)
    if not op.outputs or not any(p.dtypes for p in op.inputs) or any(p.c_type == "void*" for p in op.outputs):
        raise ValueError(
            f"register_op: {kernel!r} must read a const pointer, and write one that is neither const nor void"
        )

    if qualified(name) in OPS and "torch._dynamo" in sys.modules:
        torch.compiler.reset()  # compiled code holds the old op's shapes and gradient
    OPS[qualified(name)] = op
    declaration = _declare(op, backward)
    complete(declaration, qualified(name))
    _DECLARED[qualified(name)] = declaration.cls.call, _plain_types(op)
    key = qualified(name)
    namespace, short = key.split("::")

    def call(*arguments: Any, **named: Any) -> Any:
        # By name, so that it follows a later registration.
        if not named and not torch.compiler.is_compiling():
            eager, types = _DECLARED[key]
            if len(arguments) == len(types) and all(map(isinstance, arguments, types)):
                return eager(*arguments)
        # The dispatcher fills in defaults, converts numbers, and words the errors for the rest.
        return getattr(getattr(torch.ops, namespace), short)(*arguments, **named)

    call.__name__ = call.__qualname__ = name
    return call


def _plain_types(op: KernelOp) -> list[type]:
    return [Tensor if parameter.dtypes else _SCALARS.get(parameter.code, int) for parameter in op.inputs]


def _declare(op: KernelOp, user_backward: Callable[..., Any] | None) -> Declaration:
    """The user's names may be any of Python's words, so the declaration numbers its inputs and outputs instead."""
    inputs: dict[str, Any] = {f"in{place}": kind for place, kind in enumerate(_plain_types(op))}
    tensors = [name for name, kind in inputs.items() if kind is Tensor]
    required = list(inputs)[: len(inputs) - op.optional]
    inputs |= {
        name: Input(f"*{name}", ANY_DTYPE, is_trained=True, is_optional=name not in required) for name in tensors
    }
    outputs = {f"out{place}": output(f"*out{place}", f"out{place}") for place in range(len(op.outputs))}
    labels = {name: p.name + "_" * keyword.iskeyword(p.name) for name, p in zip(inputs, op.inputs, strict=True)}

    class UserOp(Op):
        name, backward_is_differentiable = op.name, True

        def measure(self) -> None:
            specs = {name: Spec(shape, self.dtypes[name]) for name, shape in self.shapes.items()}
            self.use = op.plan([specs.get(name) if name in tensors else getattr(self, name) for name in inputs])
            for name, (shape, dtype) in zip(outputs, self.use.outputs, strict=True):
                self.dtypes[name] = dtype
                setattr(self, name, shape)

        def plan(self) -> None:
            self.launch = op.bind(self.use, self.device)
            self.given = [
                each.shape if isinstance(each, Spec) else each for each in self.use.inputs if each is not None
            ]
            self.answers = copy.deepcopy(self.ask())

        def ask(self) -> Any:
            return op.launch and op.launch(*self.given), op.infer(*self.given)

        def is_stale(self) -> bool:
            """The user's two functions may read anything, such as a setting that has changed since."""
            return self.ask() != self.answers

        @_taking([*tensors, *outputs])
        def forward(self, *values: Any) -> None:
            self.launch(values[: len(tensors)], values[len(tensors) :])

        @_taking([*(f"grad_{name}" for name in outputs), *inputs, *outputs])
        def backward(self, *values: Any) -> dict[str, Tensor | None]:
            if user_backward is None:
                raise RuntimeError(f"{op.name} has no autograd formula; give register_op a backward")
            results = user_backward(*(value for value in values if value is not None))
            results = results if isinstance(results, tuple | list) else [results]
            given = [name for name in tensors if name in self.shapes]
            if len(results) != len(given):
                names = ", ".join(op.inputs[int(name[2:])].name for name in given)
                raise ValueError(
                    f"{op.name}: backward must return a gradient or None for each of {names}, got {len(results)}"
                )
            return dict(zip(given, results, strict=True))

    return Declaration(UserOp, inputs, outputs, labels)


def _taking(names: list[str]) -> Callable[[Any], Any]:
    """Gives a method of `*values` the parameter names from which the declaration learns what to pass."""

    def name_parameters(method: Any) -> Any:
        kind = inspect.Parameter.POSITIONAL_ONLY
        method.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in ("self", *names)])
        return method

    return name_parameters

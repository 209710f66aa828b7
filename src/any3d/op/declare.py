"""Making everything that an op needs from its declaration."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from any3d.op.base import Op
from any3d.op.declaration import Declaration
from any3d.op.eager import generate
from any3d.op.library import LibraryOp
from any3d.op.specs import Input, Output
from any3d.runtime import modes

_P = ParamSpec("_P")
_R = TypeVar("_R")
_OpClass = TypeVar("_OpClass", bound=type[Op])

OPS: dict[str, Declaration] = {}
"""Our own ops by name, of the families that have been imported."""


def op(name: str, /, *, returns: dict[str, Output], **inputs: Any) -> Callable[[_OpClass], _OpClass]:
    """Declare an op. Each keyword is an input, in order: a tensor from `specs.py`, or a setting's type or default."""

    def declare(cls: _OpClass) -> _OpClass:
        cls.name = name
        OPS[name] = Declaration(cls, inputs, returns)
        complete(OPS[name], f"any3d::{name}")
        return cls

    return declare


def complete(declared: Declaration, qualified_name: str) -> None:
    """Gives the op's class its `call` and `gradients`."""
    name = declared.name
    namespace, short_name = qualified_name.split("::")
    # Half precision is converted outside the library's op, where autograd sees it.
    steps = [(spec.is_trained, spec.dtype) if isinstance(spec, Input) else None for spec in declared.inputs.values()]
    conditions = [spec.when for spec in declared.outputs.values() if not spec.is_kept]
    is_compiled = declared.is_traceable and not any("?" in spec.shape for spec in declared.outputs.values())

    def detour(*values: Any) -> Any:
        """For a call under a compiler or a mode, or with a subclass of Tensor."""
        if torch.compiler.is_compiling():
            return through_library(values) if is_compiled else torch.compiler.disable(watched)(*values)
        return watched(*values)

    def watched(*values: Any) -> Any:
        declared.check_tensors(values)
        modes.refuse_transforms(name)
        modes.refuse_tangents(name, values)
        if declared.is_traceable and (modes.is_dispatching() or not all(map(modes.has_memory, values))):
            declared.measure(values)  # so that an input past a limit is refused before anything is converted
            return through_library(values)
        modes.refuse_tracers(name)
        modes.refuse_without_memory(name, *values)
        return eager.call(*values, _may_detour=False)

    def through_library(values: tuple[Any, ...]) -> Any:
        inputs = [_for_library(value, step) for value, step in zip(values, steps)]  # noqa: B905  (for PyTorch 2.4)
        outputs = getattr(getattr(torch.ops, namespace), short_name)(*inputs)
        return outputs if len(declared.outputs) <= 1 else _returned(outputs, conditions)

    eager = generate(declared, detour)
    declared.cls.call = staticmethod(eager.call)
    if declared.is_traceable:
        declared.cls.gradients = LibraryOp(declared, eager, qualified_name).gradients


def _for_library(value: Any, step: tuple[bool, torch.dtype | None] | None) -> Any:
    if step is None or not isinstance(value, Tensor) or not value.is_floating_point():
        return value
    if step[1] is torch.float32 and value.dtype in (torch.float16, torch.bfloat16) and step[0]:
        return value.float()
    return value if step[0] or not value.requires_grad else value.detach()


def _returned(outputs: tuple[Tensor, ...], conditions: list[str]) -> Any:
    """An output that has a condition is None where the library gave its placeholder, which has one empty axis."""
    results = [None if conditions[i] and _is_placeholder(outputs[i]) else outputs[i] for i in range(len(conditions))]
    return results[0] if len(results) == 1 else tuple(results)


def _is_placeholder(value: Tensor) -> bool:
    return value.dim() == 1 and value.shape[0] == 0


def untraced(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a function whose work depends on values. `torch.compile` breaks its graph, and runs it as it is."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        # The compiler is slow to import, so `disable` is not called before it runs.
        return (torch.compiler.disable(function) if torch.compiler.is_compiling() else function)(*args, **kwargs)

    return wrapper

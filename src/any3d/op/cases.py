"""An op's case: a small call of it, with what its twin says that it gives.

A case is all that the doctor and the generic tests need. From it they check values and gradients on every device,
`opcheck`, each of PyTorch's modes, determinism, and what the op does with hostile values.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d import checking
from any3d.op.base import Op
from any3d.op.declare import OPS


class Sample(NamedTuple):
    arguments: dict[str, Any]
    """Those of the op's `call`, by name, less those that are None or have their default. Tensors are on the CPU."""
    twin: Callable[..., Any]
    """Gives the op's outputs, in float64 on the CPU. It is given those arguments that it takes by name."""
    view: Callable[..., Any] | None = None
    """Takes the op's outputs and gives what is compared, where that is not the outputs themselves."""
    fixed: tuple[str, ...] = ()
    """Inputs that could get a gradient, but get none in this call."""


class Case(NamedTuple):
    op: type[Op]
    sample: Callable[[torch.device], Sample]
    tolerance: float

    def arguments(self, sample: Sample, device: torch.device) -> dict[str, Any]:
        """All of them, in order. The tensors are copies, since an op may write its inputs."""
        declared = OPS[self.op.name]
        values = dict.fromkeys(declared.inputs) | declared.defaults | sample.arguments
        return {name: v.to(device, copy=True) if isinstance(v, Tensor) else v for name, v in values.items()}

    def trained(self, sample: Sample) -> list[str]:
        return [name for name in OPS[self.op.name].trained if name in sample.arguments and name not in sample.fixed]

    def results(self, sample: Sample, arguments: dict[str, Any]) -> tuple[Tensor, ...]:
        """Runs the op, and gives what is compared with the twin. Inputs that it writes count as outputs."""
        outputs = _as_tuple(self.op.call(**arguments))
        outputs += tuple(arguments[name] for name, spec in OPS[self.op.name].tensors.items() if spec.is_written)
        return tuple(
            each for each in (_as_tuple(sample.view(*outputs)) if sample.view else outputs) if each is not None
        )


CASES: dict[str, Case] = {}
"""By the name of the doctor's row, which starts with that of the op."""


def case(op: type[Op], detail: str = "", tolerance: float = 1e-4) -> Callable[[Callable[..., Sample]], Any]:
    """Marks a function that makes a `Sample`. It may take the device, for arguments that must be built there."""

    def add(make: Callable[..., Sample]) -> Callable[..., Sample]:
        takes_device = "device" in inspect.signature(make).parameters
        name = f"{op.name}, {detail}" if detail else op.name
        CASES[name] = Case(op, lambda device: make(device=device) if takes_device else make(), tolerance)
        checking.CHECKS[name] = checking.Check(functools.partial(_worst_error, CASES[name]), tolerance)
        return make

    return add


def _as_tuple(outputs: Any) -> tuple[Any, ...]:
    return tuple(outputs) if isinstance(outputs, tuple) else (outputs,)


def _worst_error(case: Case, device: torch.device) -> float:
    sample = case.sample(device)
    arguments, trained = case.arguments(sample, device), case.trained(sample)
    taken = inspect.signature(sample.twin).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    exact = {
        name: value.double() if isinstance(value, Tensor) and value.is_floating_point() else value
        for name, value in sample.arguments.items()
        if takes_all or name in taken
    }
    return checking.worst_twin_error(
        lambda *leaves: case.results(sample, arguments | dict(zip(trained, leaves, strict=True))),
        lambda *leaves: sample.twin(**exact | dict(zip(trained, leaves, strict=True))),
        [arguments[name] for name in trained],
    )

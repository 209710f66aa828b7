"""A kernel with a rule for its shapes: what an op launches, for PyTorch and for a `Graph` alike."""

import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.custom.kernel import Kernel
from any3d.runtime.signature import Parameter

OPS: dict[str, "Op"] = {}

_SIZE = re.compile(r"(\w+)_(?:numel|size(\d+))")
_RLX_INPUTS = 4
_RLX_NAMES = "arena out_off out_len n_inputs " + " ".join(f"in{i}_off in{i}_len" for i in range(_RLX_INPUTS))
_RLX_MAX_ELEMENTS = 2**32 - 1


class Spec(NamedTuple):
    """A tensor without its values."""

    shape: torch.Size
    dtype: torch.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)


class Call(NamedTuple):
    """One use of an op, worked out from the specs and numbers that it was given."""

    inputs: tuple[Any, ...]
    outputs: tuple[Spec, ...]
    threads: int
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Op:
    """The kernel's const pointers and scalars are the inputs, and its other pointers the outputs.

    A scalar named like `x_numel` or `x_size0` is no input: it is filled in from the shape of `x`.
    """

    name: str
    kernel: Kernel
    infer: Callable[..., Any]
    launch: Callable[..., Mapping[str, Any]] | None
    zeroed: bool

    @functools.cached_property
    def inputs(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.kernel.signature.parameters if not p.is_written and p.name not in self._sizes)

    @functools.cached_property
    def outputs(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.kernel.signature.parameters if p.is_written)

    @property
    def optional(self) -> int:
        """How many of the last inputs may be None."""
        return 0

    @functools.cached_property
    def _sizes(self) -> dict[str, tuple[str, str | None]]:
        declared = self.kernel.signature.parameters
        found = (_SIZE.fullmatch(p.name) for p in declared if not p.dtypes)
        return {
            size[0]: (size[1], size[2]) for size in found if size and size[1] in {p.name for p in declared if p.dtypes}
        }

    def plan(self, inputs: Sequence[Any]) -> Call:
        """`inputs` has a `Spec` for each tensor. Its sizes may be symbolic."""
        shapes = [value.shape if isinstance(value, Spec) else value for value in inputs if value is not None]
        parameters = dict(self.launch(*shapes)) if self.launch else {}
        threads = parameters.pop("threads", None)
        declared, parameters = self._declared(inputs, parameters)
        for parameter, value in zip(self.inputs, inputs, strict=True):
            if isinstance(value, Spec) and value.dtype not in (accepted := declared[parameter.name].dtypes):
                raise TypeError(f"{self.name}: {parameter.name} must be {accepted[0]}, got {value.dtype}")
        dtypes = [parameters.get(p.c_type[:-1], declared[p.name].dtypes[0]) for p in self.outputs]
        outputs = tuple(map(Spec, self._read_shapes(self.infer(*shapes)), dtypes))
        return Call(tuple(inputs), outputs, outputs[0].numel if threads is None else threads, parameters)

    def _declared(
        self, inputs: Sequence[Any], parameters: dict[str, Any]
    ) -> tuple[dict[str, Parameter], dict[str, Any]]:
        """The kernel's parameters once its types are known, and the compile-time parameters with those types."""
        dtypes = {p.name: value.dtype for p, value in zip(self.inputs, inputs, strict=True) if isinstance(value, Spec)}
        parameters = self.kernel.with_types(parameters, [dtypes.get(p.name) for p in self.kernel.signature.parameters])
        types = {name: value for name, value in parameters.items() if isinstance(value, torch.dtype)}
        return {p.name: p for p in self.kernel.signature_for(**types).parameters}, parameters

    def _read_shapes(self, inferred: Any) -> list[torch.Size]:
        try:
            shapes = [torch.Size(shape) for shape in ([inferred] if len(self.outputs) == 1 else inferred)]
            if len(shapes) == len(self.outputs) and all(size >= 0 for shape in shapes for size in shape):
                return shapes
        except TypeError:
            pass
        wanted = "a shape" if len(self.outputs) == 1 else f"{len(self.outputs)} shapes"
        raise ValueError(
            f"{self.name}: infer must return {wanted} for {', '.join(p.name for p in self.outputs)}, got {inferred!r}"
        )

    def bind(self, call: Call, device: torch.device) -> Callable[[Sequence[Any], Sequence[Tensor]], None]:
        """The function that takes the op's tensors and its outputs, and fills those."""
        declared, tensors = self.kernel.signature.parameters, [p.name for p in self.inputs if p.dtypes]
        values = self.arguments(call, call.inputs, call.outputs)
        numbers = {p.name: value for p, value in zip(declared, values, strict=True) if not p.dtypes}
        kernel, extent = self.kernel.prepare(device, call.threads, call.parameters)
        launch = kernel.bind(extent, **numbers)
        places = [[*tensors, *(p.name for p in self.outputs)].index(p.name) for p in declared if p.dtypes]

        def run(inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
            for output in outputs if self.zeroed else ():
                output.zero_()
            launch(*map((*inputs, *outputs).__getitem__, places))

        return run

    def arguments(self, call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        """The kernel's, given what stands for each of the op's inputs and outputs."""
        names = [p.name for p in (*self.inputs, *self.outputs)]
        values, specs = (
            dict(zip(names, each, strict=True)) for each in ((*inputs, *outputs), (*call.inputs, *call.outputs))
        )
        for name, (tensor, axis) in self._sizes.items():
            if axis is not None and int(axis) >= len(specs[tensor].shape):
                raise ValueError(
                    f"{self.name}: {tensor} must have an axis {axis} for {name}, got shape {list(specs[tensor].shape)}"
                )
            values[name] = specs[tensor].numel if axis is None else specs[tensor].shape[int(axis)]
        return [values[p.name] for p in self.kernel.signature.parameters]


class RlxOp(Op):
    """RLX's fixed signature: one to four inputs and one output of float32, as offsets in elements into one arena."""

    @staticmethod
    def suits(kernel: Kernel) -> bool:
        codes = kernel.signature.format
        return codes == "P" + "I" * (3 + 2 * _RLX_INPUTS) and (
            kernel.name == "rlx_custom" or " ".join(p.name for p in kernel.signature.parameters) == _RLX_NAMES
        )

    @functools.cached_property
    def inputs(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(f"in{i}", "float*", "P", (torch.float32,)) for i in range(_RLX_INPUTS))

    @functools.cached_property
    def outputs(self) -> tuple[Parameter, ...]:
        return (Parameter("out", "float*", "P", (torch.float32,), is_written=True),)

    @property
    def optional(self) -> int:
        return _RLX_INPUTS - 1

    def _declared(
        self, inputs: Sequence[Any], parameters: dict[str, Any]
    ) -> tuple[dict[str, Parameter], dict[str, Any]]:
        return {p.name: p for p in (*self.inputs, *self.outputs)}, parameters

    def bind(self, call: Call, device: torch.device) -> Callable[[Sequence[Any], Sequence[Tensor]], None]:
        """Outside a graph there is no arena, so one is made for each call."""
        *offsets, end = itertools.accumulate(
            (spec.numel for spec in (*filter(None, call.inputs), *call.outputs)), initial=0
        )
        self.check_arena(end)
        kernel, extent = self.kernel.prepare(device, call.threads, call.parameters)
        arguments = self.offset_arguments(call, offsets)

        def run(inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
            out = outputs[0].zero_() if self.zeroed else outputs[0]
            arena = torch.cat([tensor.detach().flatten() for tensor in (*inputs, out) if tensor is not None])
            kernel.launch(extent, arena, *arguments)
            out.copy_(arena[offsets[-1] :].view_as(out))

        return run

    def check_arena(self, elements: int) -> None:
        if elements > _RLX_MAX_ELEMENTS:
            raise ValueError(
                f"{self.name}: 32-bit offsets reach {_RLX_MAX_ELEMENTS} floats, and the arena needs {elements}"
            )

    def offset_arguments(self, call: Call, offsets: Sequence[int]) -> list[int]:
        """Those after the arena. `offsets` are in elements: one for each input that is there, and then the output's."""
        *inputs, output = zip(
            offsets, (spec.numel for spec in (*filter(None, call.inputs), *call.outputs)), strict=True
        )
        return [*output, len(inputs), *functools.reduce(operator.add, inputs + [(0, 0)] * (_RLX_INPUTS - len(inputs)))]


def qualified(name: str) -> str:
    return name if "::" in name else f"custom::{name}"


def find_op(name: str) -> Op:
    if (op := OPS.get(qualified(name))) is None:
        known = ", ".join(op.name for op in OPS.values()) or "none"
        raise ValueError(f"there is no op {name!r}; register_op has been given {known}")
    return op

"""An op's declaration, and making its plans."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op import arguments
from any3d.op.base import Op
from any3d.op.specs import Input, Output, match_shape, resolve_shape
from any3d.runtime.devices import backends
from any3d.runtime.memory import aligned, allocator

_MOST_PLANS = 512


class Parameter(NamedTuple):
    """What the type of a parameter of `forward` or `backward` says."""

    may_be_none: bool
    is_zeroed: bool


class Declaration:
    """`inputs` has an `Input` for each tensor, and for each setting its type or its default value.

    The type `tuple` is a tuple of integers or None. An op with a setting of type `object` cannot be traced.
    """

    def __init__(
        self, cls: type[Op], inputs: dict[str, Any], outputs: dict[str, Output], labels: dict[str, str] | None = None
    ) -> None:
        self.cls, self.name, self.inputs, self.outputs = cls, cls.name, inputs, outputs
        self.labels = {name: name for name in inputs} | (labels or {})
        """What users call each input."""
        self.tensors = {name: spec for name, spec in inputs.items() if isinstance(spec, Input)}
        self.defaults = {name: spec for name, spec in inputs.items() if not isinstance(spec, Input | type)}
        self.trained = [name for name, spec in self.tensors.items() if spec.is_trained]
        self.returned = [name for name, spec in outputs.items() if not spec.is_kept]
        self.forward, self.backward = _parameters(cls, "forward"), _parameters(cls, "backward")
        if "inputs" in self.forward:
            self.forward = dict.fromkeys(inputs, self.forward["inputs"])
        self.planned = [name for name in inputs if name not in self.tensors and name not in self.forward]
        """The settings on which a plan depends."""
        self.is_traceable = not any(spec is object for spec in inputs.values())
        self.plans: dict[Any, Op] = {}
        self.repeats: dict[Any, tuple[Any, ...]] = {}
        """For the last call of each kind: its guard from repeats.py, its plan, and whether it is trained."""
        backends.dependants.add(self)

    def cache_clear(self) -> None:
        self.plans.clear()
        self.repeats.clear()

    def check_tensors(self, values: Sequence[Any]) -> Any:
        """Checks all but the shapes, and returns the device."""
        device = None
        for (name, spec), value in zip(self.inputs.items(), values, strict=True):
            if isinstance(spec, Input) and not (value is None and spec.is_optional):
                on_host = spec.is_raw and not spec.is_written and isinstance(value, Tensor) and value.is_cpu
                arguments.check_tensor(self.name, self.labels[name], value, None if on_host else device, spec.accepts)
                device = value.device if device is None else device
        return device

    def measure(self, values: Sequence[Any]) -> Op:
        """A plan without its kernels, which fake tensors allow too."""
        plan, named = self.cls(), dict(zip(self.inputs, values, strict=True))
        plan.device, plan.shapes, plan.dtypes = self.check_tensors(values), {}, {}
        sizes = {name: named[name] for name in self.planned}  # so a shape may use a setting as one of its sizes
        for name, spec in self.tensors.items():
            if (value := named[name]) is not None:
                match_shape(self.name, self.labels[name], spec.shape, value.shape, sizes)
                plan.dtypes[name] = value.dtype if spec.is_raw else spec.dtype or value.dtype
                if "?" not in spec.shape:
                    plan.shapes[name] = value.shape
        vars(plan).update(sizes)
        plan.measure()
        for name, result in self.outputs.items():
            if not result.when or getattr(plan, result.when):
                plan.dtypes[name] = plan.dtypes[result.dtype] if isinstance(result.dtype, str) else result.dtype
                if "?" not in result.shape:
                    plan.shapes[name] = torch.Size(resolve_shape(result.shape, vars(plan)))
        return plan

    def make_plan(self, key: Any, values: Sequence[Any]) -> Op:
        """The whole plan. The attributes that start with an underscore are for the code of `eager.py`."""
        plan = self.measure(values)
        backends[plan.device]  # raises for a device that runs no kernels
        plan.plan()
        for name, parameter in self.forward.items():
            if name in self.outputs:
                setattr(plan, f"_new_{name}", _allocator(plan, name, parameter.is_zeroed))
        for name, parameter in self.backward.items():
            if name.startswith("grad_") and name[5:] in self.trained:
                setattr(plan, f"_new_{name}", _allocator(plan, name[5:], parameter.is_zeroed))
        given = dict(zip(self.inputs, values, strict=True))
        vars(plan)["_converts"] = any(given[n].dtype is not dtype for n, dtype in plan.dtypes.items() if n in given)
        if len(self.plans) >= _MOST_PLANS:
            self.cache_clear()
        if key is not None:
            self.plans[key] = plan
        return plan

    def convert(self, name: str, value: Tensor | None) -> Tensor | None:
        """An input as a kernel can read it. Gradients flow back through any conversion."""
        if value is None:
            return None
        convert = _CONVERSIONS.get(self.tensors[name].dtype)
        return aligned(value) if convert is None else convert(self.name, self.labels[name], value)

    def recheck(self, plan: Op, name: str, value: Any, label: str | None = None) -> Tensor:
        """For a tensor of the backward pass that may not be as the plan says, since its `data` can be replaced."""
        label = label or f"the saved {self.labels.get(name, name)}"
        arguments.check_tensor(self.name, label, value, plan.device, (plan.dtypes[name],))
        if value.shape != plan.shapes.get(name, value.shape):
            raise arguments.shape_error(self.name, label, str(list(plan.shapes[name])), value)
        return aligned(value)


_CONVERSIONS: dict[Any, Any] = {
    torch.float32: arguments.floats,
    torch.int32: arguments.indices,
    torch.int64: arguments.long_indices,
}


def _parameters(cls: type[Op], method: str) -> dict[str, Parameter]:
    declared = list(inspect.signature(getattr(cls, method)).parameters.values())[1:] if hasattr(cls, method) else []
    return {each.name: Parameter(_admits_none(each), "zeros" in str(each.annotation)) for each in declared}


def _admits_none(parameter: inspect.Parameter) -> bool:
    return type(None) in getattr(parameter.annotation, "__args__", ())


def _allocator(plan: Op, name: str, is_zeroed: bool) -> Any:
    if name not in plan.shapes:
        return lambda: None
    return allocator(plan.shapes[name], plan.dtypes[name], plan.device, is_zeroed)

"""An op as `torch.ops.any3d.NAME`, which is how compilers, tracers, dispatch modes and tensor subclasses see it.

It gives all outputs, with an empty tensor in place of one that is None. `NAME_backward` takes a flag for each input,
the gradients of the float outputs, all inputs, and the outputs that were saved. It gives the flagged gradients.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from any3d.op.autograd import only_once
from any3d.op.base import Op
from any3d.op.declaration import Declaration
from any3d.op.eager import Eager, saved_names
from any3d.op.specs import Input, resolve_shape
from any3d.runtime import modes

_SCHEMA_TYPES = {int: "SymInt", float: "float", bool: "bool", str: "str", tuple: "SymInt[]?"}


class LibraryOp:
    def __init__(self, declared: Declaration, eager: Eager, qualified_name: str) -> None:
        self._declared, self._eager = declared, eager
        self._saved = [name for name in declared.outputs if name in declared.backward]
        # With a dtype that is only known from the inputs, an output counts as one that may have a gradient.
        dtypes = {name: declared.outputs[name].dtype for name in declared.returned}
        self._graded = [name for name, dtype in dtypes.items() if isinstance(dtype, str) or dtype.is_floating_point]
        written = [declared.labels[name] for name, spec in declared.tensors.items() if spec.is_written]
        results = ", ".join(["Tensor"] * len(declared.outputs))
        schema = f"({self._schema(True)}) -> {results if len(declared.outputs) == 1 else f'({results})'}"
        self.forward = torch.library.custom_op(qualified_name, self._run, mutates_args=written, schema=schema)
        self.forward.register_fake(self._fake)
        if not declared.backward:
            return
        self.forward.register_autograd(self._differentiate, setup_context=self._save)
        if not declared.cls.backward_is_differentiable:
            saved = "".join(f", Tensor {name}" for name in self._saved)
            schema = f"(bool[] wants, Tensor?[] grads, {self._schema(False)}{saved}) -> Tensor[]"
            self.backward = torch.library.custom_op(
                f"{qualified_name}_backward", self._run_backward, mutates_args=(), schema=schema
            )
            self.backward.register_fake(self._fake_backward)

    def _schema(self, has_defaults: bool) -> str:
        """Only optional tensors at the very end have a default."""
        words: list[str] = []
        for place, (name, spec) in reversed(list(enumerate(self._declared.inputs.items()))):
            if isinstance(spec, Input):
                kind = "Tensor" + f"(a{place}!)" * spec.is_written + "?" * spec.is_optional
            else:
                kind = _SCHEMA_TYPES[spec if isinstance(spec, type) else type(spec)]
            has_defaults = has_defaults and kind == "Tensor?"
            words.insert(0, f"{kind} {self._declared.labels[name]}" + "=None" * has_defaults)
        return ", ".join(words)

    def _read(self, inputs: Sequence[Any]) -> list[Any]:
        """The dispatcher leaves out what has its default, and turns a tuple into a list."""
        modes.refuse_tangents(self._declared.name)
        values = [tuple(value) if isinstance(value, list) else value for value in inputs]
        return values + [None] * (len(self._declared.inputs) - len(values))

    def _run(self, *inputs: Any) -> Any:
        plan, *values = self._eager.prepare(*self._read(inputs))
        return self._packed(plan, self._eager.forward(plan, True, *values))

    def _fake(self, *inputs: Any) -> Any:
        plan, outputs = self._declared.measure(self._read(inputs)), []
        unknown = functools.cache(lambda name: torch.library.get_ctx().new_dynamic_size())
        for name, spec in self._declared.outputs.items():
            shape = resolve_shape(spec.shape, vars(plan), unknown) if name in plan.dtypes else None
            outputs.append(None if shape is None else torch.empty(shape, dtype=plan.dtypes[name], device=plan.device))
        return self._packed(plan, outputs)

    def _packed(self, plan: Op, outputs: Sequence[Tensor | None]) -> Any:
        tensors = [
            torch.empty(0, dtype=spec.dtype, device=plan.device) if value is None else value  # type: ignore[arg-type]
            for value, spec in zip(outputs, self._declared.outputs.values(), strict=True)
        ]
        return tensors[0] if len(tensors) == 1 else tuple(tensors) or None

    def _save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = dict(zip(self._declared.outputs, output if isinstance(output, tuple) else (output,), strict=True))
        values = *self._read(inputs), *(outputs[name] for name in self._saved)
        ctx.settings = [None if isinstance(value, Tensor) else value for value in values]
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in values))
        ctx.mark_non_differentiable(*(value for name, value in outputs.items() if name not in self._graded))
        ctx.set_materialize_grads(False)

    def _differentiate(self, ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        declared, count = self._declared, len(ctx.needs_input_grad)
        values = [s if t is None else t for t, s in zip(ctx.saved_tensors, ctx.settings, strict=True)]
        needs = dict(zip(declared.inputs, ctx.needs_input_grad, strict=False))
        wants = [name in declared.trained and needs.get(name) is True for name in declared.inputs]
        graded = [grad for name, grad in zip(declared.outputs, grads, strict=True) if name in self._graded]
        if all(grad is None for grad in graded):
            return (None,) * count
        if declared.cls.backward_is_differentiable:
            plan = declared.measure(values[: len(declared.inputs)])
            results = iter(self._backward(plan, wants, graded, values))
        else:
            results = iter(only_once(declared.name, lambda: self.backward(wants, graded, *values), [*values, *graded]))
        return tuple(next(results) if wanted else None for wanted in wants)[:count]

    def _backward(self, plan: Op, wants: Sequence[bool], grads: Sequence[Any], values: Sequence[Any]) -> list[Any]:
        declared = self._declared
        named = dict(zip([*declared.inputs, *self._saved], values, strict=True))
        named |= {name: None for name in self._saved if name not in plan.dtypes}
        incoming = {name: grad for name, grad in zip(self._graded, grads, strict=True) if name in plan.dtypes}
        flags = [wanted for name, wanted in zip(declared.inputs, wants, strict=True) if name in declared.trained]
        saved = map(named.__getitem__, saved_names(declared))
        results = self._eager.backward(plan, flags, *saved, *map(incoming.get, declared.returned))
        return [result for result, wanted in zip(results, flags, strict=True) if wanted]

    def _run_backward(self, wants: Sequence[bool], grads: Sequence[Tensor | None], *values: Any) -> list[Tensor]:
        declared, count = self._declared, len(self._declared.inputs)
        plan, *inputs = self._eager.prepare(*self._read(values[:count]))
        checked = [
            declared.recheck(plan, name, grad, f"the gradient of {name}")
            if grad is not None and name in plan.dtypes
            else None
            for name, grad in zip(self._graded, grads, strict=True)
        ]
        results = self._backward(plan, wants, checked, [*inputs, *values[count:]])
        return [
            torch.zeros_like(value) if result is None else _alone(result)
            for result, value in zip(results, self._wanted(wants, inputs), strict=True)
        ]

    def _fake_backward(self, wants: Sequence[bool], grads: Any, *values: Any) -> list[Tensor]:
        return [value.new_empty(value.shape) for value in self._wanted(wants, values)]

    def _wanted(self, wants: Sequence[bool], values: Sequence[Any]) -> list[Tensor]:
        named = zip(self._declared.inputs, values, wants, strict=False)
        return [value for name, value, wanted in named if wanted and name in self._declared.trained]

    def gradients(self, **named: Any) -> list[Tensor]:
        """The gradient of each trained input, given all inputs, the saved outputs and each `grad_OUTPUT` by name."""
        declared = self._declared
        values = [(declared.defaults | named).get(name) for name in (*declared.inputs, *self._saved)]
        wants = [name in declared.trained and named.get(name) is not None for name in declared.inputs]
        grads = [named.get(f"grad_{name}") for name in self._graded]
        if declared.cls.backward_is_differentiable:
            return self._backward(declared.measure(values[: len(declared.inputs)]), wants, grads, values)
        run = self.backward if modes.is_watched() else self._run_backward
        return list(only_once(declared.name, lambda: run(wants, grads, *values), [*values, *grads]))  # type: ignore[arg-type]


def _alone(result: Tensor) -> Tensor:
    """A library's results may not share memory, and must be laid out as their fakes are."""
    is_whole = result.is_contiguous() and result.untyped_storage().nbytes() == result.nbytes
    return result if is_whole else result.clone(memory_format=torch.contiguous_format)

"""An op's ordinary call, which stays out of PyTorch's dispatcher.

Its functions are generated as straight-line code from the declaration, because small scenes are bound by the host. To
read them for one op, print `source(OPS[name])`.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op.autograd import make_node, watched_backward
from any3d.op.base import Op
from any3d.op.declaration import Declaration
from any3d.op.repeats import absent, remember
from any3d.op.specs import Input, Output
from any3d.runtime import modes
from any3d.runtime.memory import WIDEST_ACCESS, aligned

# Two pieces of code recur in the functions, since a call of a function costs as much as the checks of a tensor.
_FORWARD = """\
{allocate_outputs}
    _made = _plan.forward({forward})
{take_outputs}"""
_BACKWARD = """\
{prepare_backward}
    _made = _plan.backward({backward})"""
_FUNCTIONS = f"""\
def call({{signature}}, *, _may_detour=True):
    if _may_detour and (_is_compiling() or _is_watched()):
        return _detour({{inputs}})
    try:
        _are_alike, _plan, _trains = _repeats[{{short_key}}]
        _is_repeat = _are_alike({{tensors}}) and not ({{addresses}}) % {WIDEST_ACCESS}{{and_fresh}}
    except (KeyError, AttributeError, TypeError, RuntimeError):
        _is_repeat = False
    if not _is_repeat:
        if _may_detour and ({{any_is_unusual}}):
            return _detour({{inputs}})
        _plan, {{inputs}} = prepare({{inputs}}_may_detour)
        _trains = {{any_needs_grad}}
    if _trains and _is_grad_enabled():
        return _apply((_plan, {{inputs}}), {{trained}})
    _keeps = False
{_FORWARD}
    return {{returned}}

def prepare({{inputs}}_remembers=False):
    _key = None
    try:
        _key = ({{key}})
        _plan, _is_ready = _plans[_key], {{all_are_ready}}
    except (KeyError, AttributeError, TypeError, RuntimeError) as _error:
        _plan, _is_ready = None, False
        _key = _key if isinstance(_error, KeyError) else None
    if _plan is None{{or_stale}}:
        _plan = _declared.make_plan(_key, ({{inputs}}))
    if not _is_ready or _plan._converts:
{{convert}}
    elif _remembers:
        _remember(_declared, ({{short_key}}), ({{tensors}}), _plan, {{any_needs_grad}})
    return _plan, {{inputs}}

def forward(_plan, _keeps, {{inputs}}):
{_FORWARD}
    return ({{outputs}})

def backward(_plan, _wanted, {{saved}}{{incoming}}):
{{check_saved}}
{_BACKWARD}
    return ({{gradients}})

def node_forward(_ctx, _call, *_trained):
    (_plan, {{inputs}}), _keeps = _call, True
{_FORWARD}
    _ctx.set_materialize_grads(False)
    _ctx.save_for_backward({{saved_tensors}})
    _ctx.call = _plan, ({{marks}}), {{saved_settings}}
    return {{returned}}

def node_backward(_ctx, {{incoming}}):
    [_plan, _marks, {{saved_settings}}], [{{saved_tensors}}] = _ctx.call, _ctx.saved_tensors
    _wanted = _ctx.needs_input_grad[1:]
    if _is_grad_enabled() or _is_watched():
        return None, *_watched_backward(_declared, backward, _plan, _wanted, {{saved}}{{incoming}})
    if ({{marks}}) != _marks:  # a hook or an assignment to `data` has replaced a saved tensor
        return None, *backward(_plan, _wanted, {{saved}}{{incoming}})
{_BACKWARD}
    return None, {{gradients}}
"""
_IS_READY = f"{{0}}.is_contiguous() and not {{0}}.data_ptr() % {WIDEST_ACCESS} and not {{0}}.is_neg()"
_CHECK_SAVED = "    {0} = None if {0} is None else _declared.recheck(_plan, {0!r}, {0})"
_READ_INCOMING = f"    {{0}} = {{absent}} if {{0}} is None else {{0}} if {_IS_READY} else _aligned({{0}})"


class Eager(NamedTuple):
    call: Callable[..., Any]
    prepare: Callable[..., Any]
    """Takes the inputs, and gives the plan and then the inputs as kernels can read them."""
    forward: Callable[..., Any]
    """Takes the plan, whether to make what is kept for the backward pass, and the inputs. Gives all outputs."""
    backward: Callable[..., Any]
    """Takes the plan, a flag for each trained input, the `saved_names`, and each returned output's gradient."""


def saved_names(declared: Declaration) -> list[str]:
    """What the backward pass needs of a call: the tensors, and then the settings."""
    names = [name for name in declared.backward if name in declared.inputs or name in declared.outputs]
    return sorted(names, key=lambda name: name not in declared.tensors and name not in declared.outputs)


def generate(declared: Declaration, detour: Callable[..., Any]) -> Eager:
    """`detour` takes a call that a mode may be watching."""
    scope: dict[str, Any] = {
        "_declared": declared,
        "_plans": declared.plans,
        "_repeats": declared.repeats,
        "_remember": remember,
        **{f"_no_{name}": absent() for name, spec in declared.tensors.items() if spec.is_optional},
        "_detour": detour,
        "_watched_backward": watched_backward,
        "_aligned": aligned,
        "_compress": itertools.compress,
        "_zeros": _zeros,
        "_PLAIN": frozenset({Tensor, torch.nn.Parameter, type(None)}),
        "_is_compiling": torch.compiler.is_dynamo_compiling,  # every other tracer is a mode
        "_is_watched": modes.is_watched,
        "_is_grad_enabled": torch.is_grad_enabled,
    }
    exec(compile(source(declared), f"<call of {declared.name}>", "exec"), scope)
    scope["_apply"] = make_node(declared.name, scope["node_forward"], scope["node_backward"])
    return Eager(*(scope[name] for name in Eager._fields))


def source(declared: Declaration) -> str:
    tensors, outputs, trained = declared.tensors, declared.outputs, declared.trained
    read = {name: spec for name, spec in tensors.items() if not spec.is_raw}
    settings = [
        f"{name}={declared.defaults[name]!r}" if name in declared.defaults else name for name in declared.inputs
    ]
    saved = saved_names(declared)
    saved_tensors = [name for name in saved if name in tensors or name in outputs]
    checked = [] if declared.cls.backward_is_differentiable else saved_tensors  # no kernel reads the others
    return _FUNCTIONS.format(
        or_stale=" or _plan.is_stale()" * (declared.cls.is_stale is not Op.is_stale),
        and_fresh=" and not _plan.is_stale()" * (declared.cls.is_stale is not Op.is_stale),
        short_key=_row([_key_of_first(tensors), *declared.planned]),
        tensors=_row(_if_given(spec, name, name, f"_no_{name}") for name, spec in tensors.items()),
        addresses=" | ".join(_if_given(spec, name, f"{name}.data_ptr()", 0) for name, spec in read.items()) or "0",
        signature=", ".join(settings),
        inputs=_row(declared.inputs),
        trained=_row(trained),
        any_is_unusual=" or ".join(f"type({name}) not in _PLAIN" for name in tensors),
        any_needs_grad=" or ".join(_if_given(tensors[n], n, f"{n}.requires_grad", False) for n in trained) or "False",
        returned=declared.returned[0] if len(declared.returned) == 1 else f"({_row(declared.returned)})",
        key=_row([*(_key(name, spec) for name, spec in tensors.items()), *declared.planned]),
        all_are_ready=" and ".join(_if_given(spec, n, _IS_READY.format(n), True) for n, spec in read.items()) or "True",
        convert="\n".join(f"        {name} = _declared.convert({name!r}, {name})" for name in read) or "        pass",
        allocate_outputs="\n".join(
            f"    {name} = _plan._new_{name}()" + " if _keeps else None" * spec.is_kept
            for name, spec in outputs.items()
            if name in declared.forward
        ),
        forward=_row(declared.forward),
        take_outputs="\n".join(f"    {name} = _made.get({name!r})" for name in outputs if name not in declared.forward),
        outputs=_row(outputs),
        saved=_row(saved),
        saved_tensors=_row(saved_tensors),
        marks=_row(_mark(name, (tensors | outputs)[name]) for name in checked),
        check_saved="\n".join(map(_CHECK_SAVED.format, checked)),
        saved_settings=_row(saved[len(saved_tensors) :]),
        incoming=_row(f"grad_{name}" for name in declared.returned),
        prepare_backward="\n".join(filter(None, (_for_backward(declared, name) for name in declared.backward))),
        backward=_row(declared.backward),
        gradients=_row(f"grad_{n}" if f"grad_{n}" in declared.backward else f"_made.get({n!r})" for n in trained),
    )


def _row(words: Any) -> str:
    return "".join(f"{word}, " for word in words)


def _if_given(spec: Input, name: str, expression: str, otherwise: Any) -> str:
    return f"({otherwise} if {name} is None else {expression})" if spec.is_optional else expression


def _key(name: str, spec: Input) -> str:
    form = f"{name}.{'ndim' if '?' in spec.shape else 'shape'}, {name}.dtype, {name}.device"
    return f"None if {name} is None else ({form})" if spec.is_optional else form


def _key_of_first(tensors: dict[str, Input]) -> str:
    """It keeps apart the calls that a program makes in turn, so that each is found as a repeat."""
    name, spec = next(iter(tensors.items()))
    return "0" if "?" in spec.shape else _if_given(spec, name, f"{name}.shape", None)


def _mark(name: str, spec: Input | Output) -> str:
    """What tells the memory of a saved tensor from any other."""
    mark = f"{name}.data_ptr(), {name}.nbytes"
    return f"{name} is None or ({mark})" if (spec.is_optional if isinstance(spec, Input) else spec.when) else mark


def _for_backward(declared: Declaration, name: str) -> str:
    """The line that readies one parameter of `backward`."""
    owner, parameter = name.removeprefix("grad_"), declared.backward[name]
    if name == "wanted":
        return f"    wanted = set(_compress({tuple(declared.trained)}, _wanted))"
    if name in declared.tensors or name in declared.outputs:
        return ""
    if owner != name and owner in declared.returned:
        absent = "None" if parameter.may_be_none else f"_zeros(_plan, {owner!r})"
        if "?" in declared.outputs[owner].shape and not parameter.may_be_none:
            raise TypeError(f"{declared.name}: {name} must admit None, since no zeros of its size can be planned")
        if declared.cls.backward_is_differentiable:
            return f"    {name} = {absent} if {name} is None else {name}"
        return _READ_INCOMING.format(name, absent=absent)
    if owner != name and owner in declared.trained:
        return f"    {name} = _plan._new_{name}()" + f" if _wanted[{declared.trained.index(owner)}] else None" * (
            parameter.may_be_none
        )
    if name not in declared.inputs:
        raise TypeError(f"{declared.name}: backward takes {name!r}, which is no input, output or gradient of one")
    return ""


def _zeros(plan: Any, name: str) -> Tensor:
    return torch.zeros(plan.shapes[name], dtype=plan.dtypes[name], device=plan.device)

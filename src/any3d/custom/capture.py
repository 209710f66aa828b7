"""A whole step, forward and backward, as one graph replay."""

import functools
import os
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from any3d.checking import relative_error
from any3d.custom.effects import Effects, memory_of
from any3d.custom.recording import record
from any3d.errors import CaptureError

# Atomic sums come out in another order each time.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 3e-2


def capture(fn: Callable[..., Any], *example_inputs: Any) -> Callable[..., Any]:
    """Record `fn` as one HIP or CUDA graph, and return a function that replays it. On the CPU, return `fn` itself.

    `fn` may call `backward` or `autograd.grad`, and step a capturable optimiser. It is called three times here, with
    its effects on tensors undone, and never again, so its Python side effects and branches stay as they were. A
    replay takes tensors of the examples' shapes, and the examples' other values. Its results are new tensors with no
    `grad_fn`.

    Raises:
        CaptureError: If `fn` waits for the GPU, or if the first replay differs from an ordinary call.
    """
    devices = {value.device for value in tree_flatten(example_inputs)[0] if isinstance(value, Tensor)}
    if len(devices) > 1:
        raise ValueError(f"capture: the inputs must be on one device, got {', '.join(sorted(map(str, devices)))}")
    if not torch.cuda.is_available() or any(device.type != "cuda" for device in devices):
        return fn
    device = devices.pop() if devices else torch.device("cuda", torch.cuda.current_device())
    with torch.cuda.device(device):
        return functools.update_wrapper(_Replay(fn, example_inputs, device), fn, updated=())


class _Replay:
    def __init__(self, fn: Callable[..., Any], examples: tuple[Any, ...], device: torch.device) -> None:
        leaves, self._layout = tree_flatten(examples)
        self._is_deterministic = torch.are_deterministic_algorithms_enabled()
        # An optimiser inside `fn` may know a trained tensor by identity, so that one is borrowed and not copied.
        self._borrowed = [isinstance(value, Tensor) and value.requires_grad and value.is_leaf for value in leaves]
        self._inputs = [
            value if borrowed else _copied(value) for value, borrowed in zip(leaves, self._borrowed, strict=True)
        ]
        self._memory = [value.detach() if isinstance(value, Tensor) else value for value in self._inputs]
        step = functools.partial(fn, *tree_unflatten(self._inputs, self._layout))
        originals = [_copied(each) for each in self._memory]

        stream = torch.cuda.Stream()  # autograd ties its nodes to the stream that they were first used on
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), torch.random.fork_rng([device]), _keeping_grads(self._inputs):
            first = Effects()  # this call loads the kernels, and lets `fn` make whatever it makes once
            try:
                with first.noted():
                    step()
            finally:
                self._restore(first, originals)
            with _keeping_grads(list(first.grads)):
                self._record(step, list(first.grads), originals, device, stream)
        torch.cuda.synchronize()

    def _record(
        self, step: Callable[[], Any], trained: list[Tensor], originals: list[Any], device: torch.device, stream: Any
    ) -> None:
        grads_before = [torch.zeros_like(leaf) for leaf in trained]

        def call() -> tuple[Any, list[Tensor | None]]:
            for leaf, grad in zip(trained, grads_before, strict=True):
                leaf.grad = grad
            return step(), [leaf.grad for leaf in trained]

        effects, random_state = Effects(), torch.cuda.get_rng_state()
        try:
            with _refusing_waits(), effects.noted():
                wanted = _results(call(), device)
            written = {memory_of(tensor) for tensor, _ in effects.written}
            self._changed = [
                isinstance(now, Tensor) and (memory_of(now) in written or not _same(now, before))
                for now, before in zip(self._memory, originals, strict=True)
            ]
            self._restore(effects, originals)
            try:
                self._replay, (result, grads_after) = record(call, device, stream)
            except (RuntimeError, ValueError) as error:
                raise CaptureError(f"capture: the function cannot be recorded: {error}") from error
            torch.cuda.set_rng_state(random_state)
            self._replay()
            _compare(_results((result, grads_after), device), wanted)
        finally:
            self._restore(effects, originals)
        outputs, self._output_layout = tree_flatten(result)
        self._outputs = [None if output is None else output.detach() for output in outputs]
        self._grads = list(zip(trained, grads_before, grads_after, strict=True))

    def _restore(self, effects: Effects, originals: list[Any]) -> None:
        effects.undo()
        for now, before in zip(self._memory, originals, strict=True):
            if isinstance(now, Tensor) and not _same(now, before):  # a bare kernel wrote it
                now.copy_(before)

    @torch.no_grad()
    def __call__(self, *inputs: Any) -> Any:
        if torch.are_deterministic_algorithms_enabled() and not self._is_deterministic:
            _alert_not_deterministic()
        values, layout = tree_flatten(inputs)
        if layout != self._layout:
            nesting = "" if len(inputs) != self._layout.num_children else " nested in another way"
            raise TypeError(
                f"the captured function takes {self._layout.num_children} arguments, got {len(inputs)}{nesting}"
            )
        places = [place for place, value in enumerate(values) if self._differs(place, value)]
        # Copies come first, since an argument may be a borrowed tensor in another place.
        lent = {
            place: (values[place].clone(), self._memory[place].clone()) for place in places if self._borrowed[place]
        }
        for place in sorted(places, key=lent.__contains__):
            self._memory[place].data.copy_(lent[place][0] if place in lent else values[place])
        owners = {self._inputs[place]: values[place] for place in places}
        for leaf, before, _ in self._grads:
            if (grad := owners.get(leaf, leaf).grad) is None:
                before.zero_()
            else:
                before.copy_(grad)

        self._replay()

        outputs = [None if output is None else output.clone() for output in self._outputs]
        for leaf, _, after in self._grads:
            owners.get(leaf, leaf).grad = None if after is None else after.clone()
        changes = {place: self._memory[place].clone() for place in places if self._changed[place]}
        for place, (_, own) in lent.items():
            self._memory[place].data.copy_(own)
        for place, changed in changes.items():
            values[place].copy_(changed)
        return tree_unflatten(outputs, self._output_layout)

    def _differs(self, place: int, value: Any) -> bool:
        """Whether an argument has to be copied in. It raises if the graph cannot take it."""
        example = self._memory[place]
        if not isinstance(example, Tensor):
            if isinstance(value, Tensor) or (value is not example and value != example):
                raise ValueError(f"input {place} was captured as {example!r}, got {value!r}; only tensors can change")
            return False
        if value is self._inputs[place] and value.data_ptr() == example.data_ptr():
            return False
        if not isinstance(value, Tensor) or _form(value) != _form(example):
            got = _form(value) if isinstance(value, Tensor) else type(value).__name__
            raise ValueError(f"input {place} was captured as {_form(example)}, got {got}")
        if not (value.is_leaf and value.requires_grad) and any(
            leaf is self._inputs[place] for leaf, _, _ in self._grads
        ):
            raise ValueError(
                f"input {place} must be a leaf that requires a gradient, since the function calls backward"
            )
        return True


def _alert_not_deterministic() -> None:
    message = (
        "the captured function does not have a deterministic implementation, since it was recorded before "
        "torch.use_deterministic_algorithms(True); capture it again"
    )
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(message)
    warnings.warn(message, stacklevel=4)  # past `no_grad`


def _form(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.dtype, tensor.device


def _copied(value: Any) -> Any:
    return value.detach().clone().requires_grad_(value.requires_grad) if isinstance(value, Tensor) else value


@contextmanager
def _keeping_grads(values: list[Any]) -> Iterator[None]:
    grads = {value: value.grad for value in values if isinstance(value, Tensor) and value.is_leaf}
    try:
        yield
    finally:
        for leaf, grad in grads.items():
            leaf.grad = grad


@contextmanager
def _refusing_waits() -> Iterator[None]:
    """A wait inside a recording would fail with the driver's error, and could spoil the stream."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        plumbing = os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(plumbing)
        ]
        raise CaptureError(
            f"capture: {frames[-1].name} waits for the GPU at {frames[-1].filename}:{frames[-1].lineno}, to read "
            f"a count or a value back or to copy from the host: {frames[-1].line}\n"
            "Only work of fixed size can be captured, which "
            "rules out splat rendering without a capacity, new sparse neighbour maps, boolean indexing and .item()."
        ) from error
    finally:
        torch.cuda.set_sync_debug_mode(before)


def _results(returned: Any, device: torch.device) -> list[Tensor]:
    values = [value for value in tree_flatten(returned)[0] if value is not None]
    for value in values:
        if not isinstance(value, Tensor) or value.device != device:
            got = f"a tensor on {value.device}" if isinstance(value, Tensor) else repr(value)
            raise CaptureError(f"capture: a replay can only give tensors on {device}, and the function gave {got}")
    return [value.detach().clone() for value in values]


def _same(got: Tensor, want: Tensor) -> bool:
    """Equal, where a NaN equals only a NaN."""
    return got.shape == want.shape and bool(((got == want) | (got.isnan() & want.isnan())).all())


def _close(got: Tensor, want: Tensor) -> bool:
    """Equal but for the rounding of finite floats."""
    if got.is_complex():
        got, want = torch.view_as_real(got), torch.view_as_real(want)
    if got.shape != want.shape or not got.is_floating_point():
        return _same(got, want)
    finite, tolerance = want.isfinite(), _TOLERANCE if got.itemsize > 2 else _HALF_TOLERANCE
    return _same(got, want) or (
        _same(got[~finite], want[~finite]) and relative_error(got[finite], want[finite]) <= tolerance
    )


def _compare(got: list[Tensor], wanted: list[Tensor]) -> None:
    if len(got) != len(wanted) or not all(map(_close, got, wanted)):
        raise CaptureError(
            "capture: the first replay differs from an ordinary call. The function must do the same each time, and not "
            "depend on Python's state, such as a counter or random numbers drawn on the host."
        )

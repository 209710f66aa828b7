"""`any3d run --cpu`: whatever a program asks of `cuda` happens on the CPU. It is applied when PyTorch is imported."""

import functools
import re
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from any3d.patches import cpu_as_gpu

_CPU = torch.device("cpu")
_HALVES = torch.float16, torch.bfloat16


def redirect() -> None:
    _Redirect().__enter__()
    _follow_into_threads()
    _follow_into_backward()
    _redirect_autocast()
    torch.Generator = _Generator  # type: ignore[misc]
    torch.serialization.register_package(0, lambda _: None, lambda data, place: data if _is_cuda(place) else None)
    _redirect_default_type()
    _redirect_range()
    cpu_as_gpu.replace_torch_cuda()


def _is_cuda(value: Any) -> bool:
    return isinstance(value, str | torch.device) and re.fullmatch(r"cuda(:\d+)?", str(value)) is not None


def _moved(device: Any) -> Any:
    """A bare number names a GPU too."""
    return _CPU if _is_cuda(device) or type(device) is int else device


class _Redirect(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.cuda or func is torch.Tensor.pin_memory:
            return args[0]
        if func is torch.device:
            return (
                _CPU
                if any(_moved(value) is _CPU for value in (*args[:1], kwargs.get("type")))
                else func(*args, **kwargs)
            )
        if func is torch.Tensor.to and len(args) > 1:
            args = (args[0], _moved(args[1]), *args[2:])
        elif func is torch._C._nn._parse_to and args:
            args = (_moved(args[0]), *args[1:])
        elif func is torch.Tensor.type and len(args) > 1 and isinstance(args[1], str):
            args = (args[0], args[1].replace(".cuda.", "."), *args[2:])
        if "device" in kwargs:
            kwargs["device"] = _moved(kwargs["device"])
        kwargs.pop("pin_memory", None)
        if func is torch.conv2d and len(args) > 1 and args[0].dtype is args[1].dtype and args[0].dtype in _HALVES:
            return _in_float32(func, args, kwargs)
        return func(*args, **kwargs)


def _in_float32(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> torch.Tensor:
    """Most CPUs take forty times as long for a convolution in half precision, and a diffusion model seems to hang."""

    def widened(value: Any) -> Any:
        return value.float() if isinstance(value, torch.Tensor) else value

    return func(*map(widened, args), **{name: widened(value) for name, value in kwargs.items()}).to(args[0].dtype)


def _follow_into_threads() -> None:
    """A mode belongs to one thread. The profiling hook is the public way to run something as each one starts."""
    kept = threading.local()

    def start(*event: Any) -> None:
        sys.setprofile(None)
        kept.mode = _UntilThreadEnds()

    threading.setprofile(start)


class _UntilThreadEnds:
    """PyTorch would drop a thread's mode only after Python has joined it, which aborts a process that is exiting."""

    def __init__(self) -> None:
        self._thread, self._mode = threading.get_ident(), _Redirect().__enter__()

    def __del__(self, current_thread: Callable[[], int] = threading.get_ident) -> None:
        if current_thread() == self._thread:  # a daemon's locals are dropped by the main thread
            self._mode.__exit__(None, None, None)


def _follow_into_backward() -> None:
    """A mode is off inside the calls that it handles, and `backward` runs the program's own code."""
    run = torch.autograd._engine_run_backward

    def run_redirected(*args: Any, **kwargs: Any) -> Any:
        with _Redirect():
            return run(*args, **kwargs)

    torch.autograd._engine_run_backward = run_redirected


def _redirect_autocast() -> None:
    initialise = torch.autocast.__init__

    @functools.wraps(initialise)
    def on_cpu(self: Any, device_type: str, dtype: torch.dtype | None = None, *args: Any, **kwargs: Any) -> None:
        if _is_cuda(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        initialise(self, device_type, dtype, *args, **kwargs)

    torch.autocast.__init__ = on_cpu  # type: ignore[method-assign]


def _redirect_default_type() -> None:
    set_type = torch.set_default_tensor_type

    @functools.wraps(set_type)
    def on_cpu(t: Any) -> None:
        set_type(t.replace(".cuda.", ".") if isinstance(t, str) else t)

    torch.set_default_tensor_type = on_cpu


def _redirect_range() -> None:
    """It is the one factory that no mode is shown."""
    count = torch.range

    @functools.wraps(count)
    def on_cpu(*args: Any, device: Any = None, **kwargs: Any) -> torch.Tensor:
        return count(*args, device=_moved(device), **kwargs)

    torch.range = on_cpu


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch._C.Generator)


class _Generator(torch._C.Generator, metaclass=_AnyGenerator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(_moved(device))

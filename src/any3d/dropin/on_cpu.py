"""`any3d run --cpu`: whatever a program asks of `cuda` happens on the CPU. It is applied when PyTorch is imported."""

import contextlib
import functools
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_CPU = torch.device("cpu")
_LIBRARY = re.compile(r"[\\/](site|dist)-packages[\\/]")
_ANY3D = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_TENSOR_TYPES = "BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"


def redirect() -> None:
    _Redirect().__enter__()
    _follow_into_threads()
    _follow_into_backward()
    _redirect_autocast()
    torch.Generator = _Generator  # type: ignore[misc]
    torch.serialization.register_package(0, lambda _: None, lambda data, place: data if _is_cuda(place) else None)
    vars(torch.cuda).update(_device_functions())
    # The class itself stays, since PyTorch checks its bases.
    torch.cuda.Event.__new__ = lambda *args, **kwargs: _Event()  # type: ignore[method-assign]
    vars(torch.cuda).update({f"{name}Tensor": getattr(torch, f"{name}Tensor") for name in _TENSOR_TYPES})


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
        return func(*args, **kwargs)


def _follow_into_threads() -> None:
    """A mode belongs to one thread. The profiling hook is the public way to run something as each one starts."""

    def start(*event: Any) -> None:
        sys.setprofile(None)
        _Redirect().__enter__()

    threading.setprofile(start)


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


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch._C.Generator)


class _Generator(torch._C.Generator, metaclass=_AnyGenerator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(_moved(device))


class _Event:
    """Work on the CPU is done when its call returns, so an event is a reading of the clock."""

    def __init__(self) -> None:
        self.record()

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "_Event") -> float:
        return (end_event._seconds - self._seconds) * 1e3

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """There is nothing to wait for."""


def _device_functions() -> dict[str, Callable[..., Any]]:
    """`torch.cuda` for the program itself. Installed libraries still see no GPU, and take their own way for the CPU."""

    def for_the_program(answer: Any, otherwise: Any) -> Callable[[], Any]:
        def ask() -> Any:
            caller = sys._getframe(1).f_code.co_filename
            return otherwise if _LIBRARY.search(caller) or caller.startswith(_ANY3D) else answer

        return ask

    def always(answer: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: answer

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0
    properties = SimpleNamespace(
        name="CPU", total_memory=memory, major=0, minor=0, multi_processor_count=os.cpu_count()
    )
    idle = (
        "synchronize",
        "set_device",
        "empty_cache",
        "ipc_collect",
        "reset_peak_memory_stats",
        "set_per_process_memory_fraction",
    )
    counters = "current_device", "memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"
    return {
        "is_available": for_the_program(True, False),
        "device_count": for_the_program(1, 0),
        "get_device_name": always("CPU"),
        "get_device_capability": always((0, 0)),
        "get_device_properties": always(properties),
        "mem_get_info": always((memory, memory)),
        "is_bf16_supported": always(True),
        "device": contextlib.nullcontext,
        **{name: always(None) for name in idle},  # one function each, since PyTorch's compiler tells them apart
        **{name: always(0) for name in counters},
    }

"""What `torch.cuda` answers under `any3d run --cpu`: one device, whose work is done when each call returns."""

import collections
import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from any3d.runtime import host

_LIBRARY = re.compile(r"[\\/](site|dist)-packages[\\/]")
_ANY3D = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_TENSOR_TYPES = "BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"
_GPU_STATE_BYTES = 16  # a GPU's generator saves a seed and an offset


def replace_torch_cuda() -> None:
    tensor_types = {f"{name}Tensor": getattr(torch, f"{name}Tensor") for name in _TENSOR_TYPES}
    memory, random = _memory_functions(), _random_functions()
    vars(torch.cuda).update(_device_functions() | _stream_functions() | memory | random | tensor_types)
    vars(torch.cuda.memory).update(memory)
    vars(torch.cuda.random).update(random)
    vars(torch.cpu).update(random)  # where `fork_rng` looks for them in a build for the CPU
    vars(torch.cuda.nvtx).update(_each_always(0, "range_push range_pop range_start range_end mark"))
    torch.cuda.default_generators = (torch.default_generator,)
    torch.Tensor.record_stream = _always(None)  # type: ignore[method-assign]
    # The classes themselves stay, since PyTorch checks their bases.
    torch.cuda.Event.__new__ = lambda *args, **kwargs: _Event()  # type: ignore[method-assign]
    torch.cuda.Stream.__new__ = lambda *args, **kwargs: _Stream()  # type: ignore[method-assign]


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


def _each_always(answer: Any, names: str) -> dict[str, Callable[..., Any]]:
    """One function for each name, since PyTorch's compiler tells them apart."""
    return {name: _always(answer) for name in names.split()}


def _for_the_program(answer: Any, otherwise: Any) -> Callable[[], Any]:
    """Installed libraries still see no GPU, and take their own way for the CPU."""

    def ask() -> Any:
        caller = sys._getframe(1).f_code.co_filename
        return otherwise if _LIBRARY.search(caller) or caller.startswith(_ANY3D) else answer

    return ask


def _device_functions() -> dict[str, Callable[..., Any]]:
    properties = SimpleNamespace(
        name="CPU", total_memory=host.total_memory(), major=0, minor=0, multi_processor_count=os.cpu_count()
    )
    return {
        "is_available": _for_the_program(True, False),
        "device_count": _for_the_program(1, 0),
        "current_device": _always(0),
        "get_device_name": _always("CPU"),
        "get_device_capability": _always((0, 0)),
        "get_device_properties": _always(properties),
        "is_bf16_supported": _always(True),
        "device": contextlib.nullcontext,
        **_each_always(None, "init synchronize set_device ipc_collect"),
    }


def _memory_functions() -> dict[str, Callable[..., Any]]:
    """PyTorch does not count the CPU's memory, so every counter reads 0."""
    counters = "memory_allocated memory_reserved memory_cached"
    resets = "peak_memory_stats accumulated_memory_stats max_memory_allocated max_memory_cached"
    return {
        "mem_get_info": _always((host.total_memory(), host.total_memory())),
        "memory_stats": lambda device=None: collections.defaultdict(int),
        "memory_summary": _always("any3d run --cpu does not count memory"),
        "memory_snapshot": lambda *args, **kwargs: [],
        **_each_always(0, " ".join(f"{name} max_{name}" for name in counters.split())),
        **_each_always(None, " ".join(f"reset_{name}" for name in resets.split())),
        **_each_always(None, "empty_cache set_per_process_memory_fraction"),
    }


def _random_functions() -> dict[str, Callable[..., Any]]:
    """Numbers that a program draws on `cuda` come from the CPU's generator, so that is the one it saves and seeds."""
    generator = torch.default_generator

    def set_rng_state(new_state: Tensor, device: Any = None) -> None:
        if new_state.numel() == _GPU_STATE_BYTES:  # from a checkpoint that a GPU wrote, whose stream cannot go on here
            generator.manual_seed(sum(new_state.contiguous().view(torch.int64).tolist()) % 2**63)
        else:
            generator.set_state(new_state)

    def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
        for state in list(new_states)[:1]:
            set_rng_state(state)

    def manual_seed(seed: int) -> None:
        generator.manual_seed(int(seed))

    return {
        "get_rng_state": lambda device=None: generator.get_state(),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state": set_rng_state,
        "set_rng_state_all": set_rng_state_all,
        "manual_seed": manual_seed,
        "manual_seed_all": lambda seed: manual_seed(seed),
        "initial_seed": lambda: generator.initial_seed(),
    }


def _stream_functions() -> dict[str, Callable[..., Any]]:
    default = _Stream()
    return {
        "stream": lambda stream: contextlib.nullcontext(),
        "set_stream": _always(None),
        "is_current_stream_capturing": _always(False),
        **_each_always(default, "current_stream default_stream"),
    }


class _Finished:
    """Streams and events never have anything left to wait for."""

    device = torch.device("cpu")

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        return None


class _Event(_Finished):
    """A reading of the clock."""

    def __init__(self) -> None:
        self.record()

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def wait(self, stream: Any = None) -> None:
        return None

    def elapsed_time(self, end_event: "_Event") -> float:
        return (end_event._seconds - self._seconds) * 1e3


class _Stream(_Finished, contextlib.nullcontext[None]):
    cuda_stream = priority = 0

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event

    def wait_event(self, event: _Event) -> None:
        return None

    def wait_stream(self, stream: "_Stream") -> None:
        return None

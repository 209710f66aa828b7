"""The CPU: kernels as plain loops on a thread pool, or as real waves under a scheduler that checks them."""

import contextlib
import ctypes
import functools
import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from any3d.errors import LaunchError, ToolchainError
from any3d.runtime import host
from any3d.runtime.backend import Backend, Launcher
from any3d.runtime.cxx import CpuTarget, load_shared
from any3d.runtime.source import Source, expand_includes

_CHUNKS_PER_THREAD = 16
_SOLO_SECONDS = 100e-6  # about what it costs to wake another thread and wait for it
_FORWARD, _REVERSE = -1, -2
_DYNAMIC_SHARED_LOCK = threading.Lock()  # each library has that memory once, and not once for each thread


class _Grid(ctypes.Structure):
    """Mirrors `any3d::Grid` in include/cpu_launch.h."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("width", "height", "depth", "chunk", "next"))


class CpuBackend(Backend):
    def __init__(self, checking_wave: int | None = None, order: str = "0") -> None:
        """`order` is "forward", "reverse" or the seed from which the checking mode shuffles lanes and blocks."""
        if order not in ("forward", "reverse") and not order.isdecimal():
            raise ValueError(f"ANY3D_CPU_ORDER must be 'forward', 'reverse' or a whole number, got {order!r}")
        self._checking_wave = checking_wave
        self.poisons = checking_wave is not None
        self.resident_threads = 512 if self.poisons else 32 * (os.cpu_count() or 1)
        fixed = {"forward": _FORWARD, "reverse": _REVERSE}.get(order)
        self._orders = itertools.repeat(fixed) if fixed else itertools.count(int(order) % 2**30 << 32)

    def target(self, source: Source) -> CpuTarget:
        return CpuTarget(self._checking_wave) if self._checking_wave else CpuTarget.suiting(source)

    def load(self, source: Source, binary: bytes) -> dict[str, Launcher]:
        library, wave = load_shared(binary), self.target(source).wave
        entries = {name: getattr(library, f"any3d_{name}") for name in source.signatures}
        if wave == 1:
            return {name: functools.partial(_run_loops, entry) for name, entry in entries.items()}
        find_shared = getattr(library, "any3d_dynamic_shared", None)
        if find_shared:
            find_shared.restype = ctypes.c_void_p
        shared = ctypes.c_void_p(find_shared() if find_shared else None)
        return {name: self._wave_launcher(name, entry, wave, source.block, shared) for name, entry in entries.items()}

    def _wave_launcher(self, name: str, entry: Any, wave: int, block: int, shared: ctypes.c_void_p) -> Launcher:
        run_waves, alone = _wave_scheduler(), _DYNAMIC_SHARED_LOCK if shared else contextlib.nullcontext()

        def launch(width: int, height: int, arguments: Any, depth: int = 1, shared_bytes: int = 0) -> None:
            fault, order = ctypes.create_string_buffer(1024), ctypes.c_int64(next(self._orders))
            shape = width, height, depth, block, wave
            with alone:
                if run_waves(entry, arguments, *shape, order, shared, shared_bytes, fault, len(fault)):
                    raise LaunchError(f"kernel {name}, with {wave} lanes to a wave: {fault.value.decode()}")

        return launch


def _run_loops(
    entry: Callable[..., None], width: int, height: int, arguments: Any, depth: int = 1, shared_bytes: int = 0
) -> None:
    """Threads claim chunks of the grid from a shared counter. ctypes releases the GIL while they do."""
    blocks, threads = width * height * depth, torch.get_num_threads()
    grid = _Grid(width, height, depth, -(-blocks // (threads * _CHUNKS_PER_THREAD)), 0)
    work = functools.partial(entry, arguments, ctypes.byref(grid))
    everything = threads * _CHUNKS_PER_THREAD

    chunks, deadline = 1, time.perf_counter() + _SOLO_SECONDS
    while grid.next < blocks and time.perf_counter() < deadline:
        work(chunks)
        chunks *= 2
    if grid.next >= blocks:
        return
    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # an interpreter that is shutting down starts no threads
            for _ in range(threads - 1):
                helpers.append(_pool().submit(work, everything))
        work(everything)
    finally:  # even after Ctrl-C, no helper may outlive the tensors that it writes
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="any3d")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a forked child inherits the pool without its threads


@functools.cache
def _wave_scheduler() -> Any:
    if not host.HAS_WAVE_SCHEDULER:
        raise ToolchainError("running real waves on the CPU needs Linux")
    text = expand_includes(Path(__file__).with_name("wave_scheduler.cpp"))
    return load_shared(CpuTarget(1).build_text("wave_scheduler", text)).any3d_run_waves

"""Loading and launching through a vendor's module API. CUDA's and HIP's differ in little but their names."""

import ctypes
import struct
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from any3d.errors import LaunchError
from any3d.runtime.backend import Backend, Launcher
from any3d.runtime.source import Source
from any3d.runtime.target import Target

_THREADS_PER_UNIT = 2048
_MAILBOX_BYTES = 16
_WITHOUT_TIMING = 2  # an event's flag, for both vendors


class Names(NamedTuple):
    """The prefix of a vendor's functions, and the rest of those names that differ."""

    prefix: str
    launch: str
    allocate_on_host: str
    create_event: str
    copy_to_host: str


class _Mailbox(NamedTuple):
    memory: ctypes.Array[ctypes.c_char]
    """Pinned, since a copy to any other memory waits for the whole queue."""
    event: ctypes.c_void_p


class _Thread(threading.local):
    is_settled = False
    """Whether this thread's calls go to the device and always will, so that `is_current` need not be asked."""


class GpuBackend(Backend):
    def __init__(self, library: ctypes.CDLL, names: Names, index: int, current_stream: Callable[[int], int]) -> None:
        """`current_stream` gives the handle of the stream that work for a device index goes on."""
        self.library, self.index = library, index
        self._names, self._prefix, self._current_stream = names, names.prefix, current_stream
        # No argtypes: they double the cost of a call, and every argument is a C int or already a ctypes object.
        self._launch_kernel = getattr(library, names.prefix + names.launch)
        self._images: list[bytes] = []
        self._thread = _Thread()
        self._free_mailboxes: list[_Mailbox] = []

    def describe(self, target: Target, compute_units: int) -> None:
        self._target, self.arch, self.resident_threads = target, target.name, compute_units * _THREADS_PER_UNIT

    def target(self, source: Source) -> Target:
        return self._target

    def is_default_stream(self) -> bool:
        return not self._current_stream(self.index)

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, self._prefix + name)(*arguments):
            raise LaunchError(f"{self._prefix}{name} failed on GPU {self.index}: {self.error_text(status)}")

    def load(self, source: Source, binary: bytes) -> dict[str, Launcher]:
        self._images.append(binary)  # a runtime may read the image as late as the first launch
        module, launchers = ctypes.c_void_p(), {}
        with self.made_current():
            try:
                self.call("ModuleLoadData", ctypes.byref(module), binary)
                for name in source.signatures:
                    function = ctypes.c_void_p()
                    self.call("ModuleGetFunction", ctypes.byref(function), module, name.encode())
                    if source.shared_bytes:
                        self.allow_shared(function, source.shared_bytes)
                    launchers[name] = self._launcher(name, function, source.block, source.shared_bytes)
            except LaunchError as error:
                raise LaunchError(
                    f"cannot load {source.path.name}, compiled for {self._target.name}: {error}"
                ) from None
        return launchers

    def allow_shared(self, function: ctypes.c_void_p, size: int) -> None:
        """Called before a kernel is launched with `size` bytes of shared memory."""

    def _launcher(self, name: str, function: ctypes.c_void_p, block: int, declared: int) -> Launcher:
        launch_kernel, current_stream, is_current = self._launch_kernel, self._current_stream, self.is_current
        allowed, index, thread = declared, self.index, self._thread

        def launch(width: int, height: int, arguments: Any, depth: int = 1, shared: int = declared) -> None:
            nonlocal allowed
            if shared > allowed:
                with self.made_current():
                    self.allow_shared(function, shared)
                allowed = shared
            handle = current_stream(index)
            stream = ctypes.c_void_p(handle) if handle else None
            if thread.is_settled or is_current():
                status = launch_kernel(function, width, height, depth, block, 1, 1, shared, stream, arguments, None)
            else:
                with self.made_current():
                    status = launch_kernel(function, width, height, depth, block, 1, 1, shared, stream, arguments, None)
            if status:
                raise LaunchError(
                    f"kernel {name} did not launch on GPU {self.index} with {width} x {height} x {depth} blocks of "
                    f"{block} threads: {self.error_text(status)}"
                )

        return launch

    def start_reading(self, address: int, size: int, layout: str) -> Callable[[], list[int]]:
        """See `memory.start_reading`. Through PyTorch, this costs the host as much as six launches."""
        if not (self._thread.is_settled or self.is_current()):
            with self.made_current():
                return self.start_reading(address, size, layout)
        try:
            memory, event = mailbox = self._free_mailboxes.pop()
        except IndexError:
            memory, event = mailbox = self._new_mailbox()
        stream = ctypes.c_void_p(self._current_stream(self.index))
        self.call(self._names.copy_to_host, memory, ctypes.c_void_p(address), ctypes.c_size_t(size), stream)
        self.call("EventRecord", event, stream)

        def finish() -> list[int]:
            self.call("EventSynchronize", event)
            values = list(struct.unpack_from(layout, memory))
            self._free_mailboxes.append(mailbox)
            return values

        return finish

    def _new_mailbox(self) -> _Mailbox:
        memory, event = ctypes.POINTER(ctypes.c_char * _MAILBOX_BYTES)(), ctypes.c_void_p()
        self.call(self._names.allocate_on_host, ctypes.byref(memory), ctypes.c_size_t(_MAILBOX_BYTES), 0)
        self.call(self._names.create_event, ctypes.byref(event), _WITHOUT_TIMING)
        return _Mailbox(memory.contents, event)

    @abstractmethod
    def is_current(self) -> bool:
        """Whether the calling thread's driver calls go to this device."""

    @abstractmethod
    def made_current(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def error_text(self, status: int) -> str: ...

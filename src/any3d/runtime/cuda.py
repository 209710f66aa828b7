"""NVIDIA GPUs: NVRTC and the CUDA driver API."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path

from any3d.runtime import host
from any3d.runtime.gpu import GpuBackend, Names
from any3d.runtime.libraries import load_library
from any3d.runtime.rtc import CudaTarget

_NAMES = Names("cu", "LaunchKernel", "MemHostAlloc", "EventCreate", "MemcpyDtoHAsync_v2")
# Values of CUdevice_attribute.
_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76
_MAX_DYNAMIC_SHARED_SIZE = 8  # a CUfunction_attribute
_ContextSlot = ctypes.c_void_p * 1


class CudaBackend(GpuBackend):
    def __init__(self, index: int, current_stream: Callable[[int], int]) -> None:
        library = load_library(Path(host.CUDA_DRIVER))
        super().__init__(library, _NAMES, index, current_stream)
        self._device, self._context = ctypes.c_int(), ctypes.c_void_p()
        self._get_current = library.cuCtxGetCurrent
        self.call("Init", 0)
        self.call("DeviceGet", ctypes.byref(self._device), index)
        # The primary context is the one that holds PyTorch's memory and streams.
        self.call("DevicePrimaryCtxRetain", ctypes.byref(self._context), self._device)
        major, minor, units = map(self._attribute, (_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _MULTIPROCESSOR_COUNT))
        count = ctypes.c_int()
        self.call("DeviceGetCount", ctypes.byref(count))
        self._is_only_gpu = count.value == 1
        self.describe(CudaTarget(major * 10 + minor), units)

    def _attribute(self, attribute: int) -> int:
        value = ctypes.c_int()
        self.call("DeviceGetAttribute", ctypes.byref(value), attribute, self._device)
        return value.value

    def allow_shared(self, function: ctypes.c_void_p, size: int) -> None:
        self.call("FuncSetAttribute", function, _MAX_DYNAMIC_SHARED_SIZE, size)  # or else 48 KB is the limit

    def is_current(self) -> bool:
        slot = _ContextSlot()
        self._get_current(slot)
        if slot[0] is None and self.index == 0:
            # A new thread, such as autograd's. Its first call to CUDA's runtime would bind device 0 in the same way.
            self.call("CtxSetCurrent", self._context)
            return True
        current = slot[0] == self._context.value
        # With one GPU there is no other to change to, so the driver is not asked again.
        self._thread.is_settled = current and self._is_only_gpu
        return current

    @contextlib.contextmanager
    def made_current(self) -> Iterator[None]:
        self.call("CtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self.call("CtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def error_text(self, status: int) -> str:
        name, text = ctypes.c_char_p(), ctypes.c_char_p()
        self.library.cuGetErrorName(status, ctypes.byref(name))
        self.library.cuGetErrorString(status, ctypes.byref(text))
        return f"{name.value.decode()} ({text.value.decode()})" if name.value and text.value else f"CUDA error {status}"

"""AMD GPUs: hipRTC and the HIP module API."""

import contextlib
import ctypes
import struct
from collections.abc import Callable, Iterator

from any3d.runtime.gpu import GpuBackend, Names
from any3d.runtime.libraries import find_library, load_library
from any3d.runtime.rtc import HipTarget

_NAMES = Names("hip", "ModuleLaunchKernel", "HostMalloc", "EventCreateWithFlags", "MemcpyDtoHAsync")
# hipDeviceProp_tR0600, a layout that ROCm 6 froze under that name: warpSize at byte 308, multiProcessorCount at 388
# and gcnArchName at 1160, of 1472.
_PROPERTIES = struct.Struct("308x i 76x i 768x 256s 56x")


class HipBackend(GpuBackend):
    def __init__(self, index: int, current_stream: Callable[[int], int]) -> None:
        library = load_library(find_library("amdhip64"))
        super().__init__(library, _NAMES, index, current_stream)
        library.hipGetErrorName.restype = library.hipGetErrorString.restype = ctypes.c_char_p
        properties = ctypes.create_string_buffer(_PROPERTIES.size)
        self.call("Init", 0)
        self.call("GetDevicePropertiesR0600", properties, index)
        # The runtime's answer already reflects HSA_OVERRIDE_GFX_VERSION, and is the only target that it will load.
        wave, units, arch = _PROPERTIES.unpack(properties.raw)
        self.describe(HipTarget(arch.partition(b"\0")[0].decode(), wave), units)

    def max_grid(self, block: int) -> tuple[int, int]:
        # HIP counts the threads along x in 32 bits, and lets the count wrap without an error.
        return (2**32 - 1) // block, 65535

    def _current_device(self) -> int:
        index = ctypes.c_int(-1)
        self.library.hipGetDevice(ctypes.byref(index))
        return index.value

    def is_current(self) -> bool:
        return self._current_device() == self.index

    @contextlib.contextmanager
    def made_current(self) -> Iterator[None]:
        previous = self._current_device()
        self.call("SetDevice", self.index)
        try:
            yield
        finally:
            self.call("SetDevice", previous)

    def error_text(self, status: int) -> str:
        # HIP also keeps the error for the next hipGetLastError, where PyTorch would blame it on a kernel of its own.
        self.library.hipGetLastError()
        return f"{self.library.hipGetErrorName(status).decode()} ({self.library.hipGetErrorString(status).decode()})"

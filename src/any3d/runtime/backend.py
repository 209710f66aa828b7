"""What a device must offer for kernels to run on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from any3d.runtime.source import Source
from any3d.runtime.target import Target

MOST_SHARED_BYTES = 2**16

Launcher = Callable[..., None]
"""Takes the grid's width and height in blocks, and an array of pointers to the arguments. After those it may be given
the grid's depth and the bytes of dynamic shared memory."""


class Grid(NamedTuple):
    """A launch by its blocks, where ours are by a number of threads."""

    x: int
    y: int
    z: int
    shared_bytes: int


class Backend(ABC):
    arch = "cpu"
    resident_threads: int
    """How many threads keep the whole device busy: the size for a kernel that shares out work by itself."""
    poisons = False
    """Whether fresh memory is filled with a value that shows when it is read."""

    @abstractmethod
    def target(self, source: Source) -> Target: ...

    @abstractmethod
    def load(self, source: Source, binary: bytes) -> dict[str, Launcher]:
        """A launcher for each kernel of `source`."""

    def is_default_stream(self) -> bool:
        """Whether this thread's launches go on a GPU's default stream."""
        return False

    def max_grid(self, block: int) -> tuple[int, int]:
        """The most blocks along x and y."""
        return 2**31 - 1, 65535

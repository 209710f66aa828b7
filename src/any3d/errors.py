"""The errors that any3d adds to Python's own. Bad arguments raise TypeError or ValueError."""


class ToolchainError(RuntimeError):
    """A compiler or a driver library is missing or unusable."""


class CompileError(RuntimeError):
    """The compiler refused a kernel. The message holds its log."""


class LaunchError(RuntimeError):
    """A kernel could not be loaded or launched, or broke a rule that the checking mode enforces."""


class CaptureError(RuntimeError):
    """A function cannot be recorded as a graph, or its recording does not do what it does."""


class CommandError(Exception):
    """A command cannot do what it was asked. The message is all that its user needs to see."""

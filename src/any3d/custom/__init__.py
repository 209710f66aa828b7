"""Users' own kernels, ops and graphs. `any3d` itself offers these names."""

from any3d.runtime import Program  # noqa: F401  (first, for its advice where PyTorch is missing)

# isort: split
from any3d.custom.capture import capture
from any3d.custom.graph import Graph, Value
from any3d.custom.kernel import Kernel
from any3d.custom.library import register_op
from any3d.custom.session import CompiledGraph, Session, is_available

__all__ = ["CompiledGraph", "Graph", "Kernel", "Session", "Value", "capture", "is_available", "register_op"]

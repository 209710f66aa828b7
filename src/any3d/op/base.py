"""The class from which an op's own is made."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import torch
from torch import Tensor

Zeros = Annotated[Tensor, "zeros"]
"""As the type of a result or a gradient that an op is given to fill: it starts as zeros, as atomic sums need."""


class Op:
    """An instance is a plan: all that follows from one device, one set of shapes and dtypes, and the settings.

    Its attributes are the settings and the named sizes, and `shapes` and `dtypes` have each tensor's by name. An
    optional tensor that is None is in neither.

    The names of the parameters of `forward` and `backward` say what they are given:

    - An input, a setting, or an output. `forward` gets an output to fill. What `backward` names is saved for it. A
      setting that `forward` names may change from call to call without a new plan, so it is no attribute.
    - `grad_OUTPUT`, the gradient that comes in, and `grad_INPUT`, a gradient to fill. If the type admits None, it is
      None where autograd has none or wants none. Otherwise it is always a tensor.
    - `*inputs`, as the only parameter of `forward`: all inputs and settings, in order.
    - `wanted`, the names of the inputs whose gradients are needed.

    Either may instead make a result itself, and return it in a dict under the name of its output or input.
    """

    call: ClassVar[Callable[..., Any]]
    """Runs the op on its inputs and settings, and gives its outputs, less those that are kept for the backward pass."""
    gradients: ClassVar[Callable[..., Any]]
    """The backward pass by itself, for a library with an autograd node of its own. See `library.py`."""

    backward_is_differentiable: ClassVar[bool] = False
    """Set this if `backward` only calls PyTorch and other ops, and returns its results. The op then has a second
    derivative. Otherwise asking for one is an error."""

    name: ClassVar[str]
    device: torch.device
    shapes: dict[str, torch.Size]
    dtypes: dict[str, torch.dtype]

    def measure(self) -> None:
        """Check what the shapes alone do not say, and set the sizes of the outputs. Sizes may be symbolic here."""

    def plan(self) -> None:
        """Choose the kernels and bind them. It comes after `measure`, and only with real tensors."""

    def is_stale(self) -> bool:
        """Whether a kept plan must be made anew, for an op whose plans depend on more than its arguments."""
        return False

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

"""Checking and normalising the arguments of the operations. Errors name the op, the argument and what came."""

import operator
from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from any3d.runtime.memory import WIDEST_ACCESS, aligned

INT32_MAX = 2**31 - 1
ALL_FLOATS = torch.float32, torch.float16, torch.bfloat16, torch.float64

_T = TypeVar("_T")
FLOATS = torch.float32, torch.float16, torch.bfloat16
INDICES = torch.int32, torch.int64


def floats(op: str, name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """`value` as a float32 tensor that a kernel can read. Gradients flow back through any conversion."""
    if _is_ready(value, torch.float32, device):
        return value
    _check_before_copying(op, name, value, device, FLOATS)
    return aligned(value.float())


def indices(op: str, name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """`value` as an int32 tensor that a kernel can read."""
    if _is_ready(value, torch.int32, device):
        return value
    if _check_before_copying(op, name, value, device, INDICES) is torch.int64:
        value = value.clamp(-INT32_MAX - 1, INT32_MAX).int()  # a bare cast would wrap a bad index into a good one
    return aligned(value)


def _check_before_copying(
    op: str, name: str, value: Any, device: torch.device | None, dtypes: tuple[torch.dtype, ...]
) -> torch.dtype:
    """The ops count rows in 32 bits. A copy of more would run out of memory before they could say so."""
    dtype = check_tensor(op, name, value, device, dtypes)
    if value.numel() > INT32_MAX:
        check_limit(op, f"each size of {name}", max(value.shape), INT32_MAX)
    return dtype


def _is_ready(value: Any, dtype: torch.dtype, device: torch.device | None) -> bool:
    """The usual case in one step, which small scenes notice."""
    return (
        isinstance(value, Tensor)
        and value.dtype is dtype
        and (device is None or value.device == device)
        and value.layout is torch.strided
        and value.is_contiguous()
        and not value.data_ptr() % WIDEST_ACCESS
        and not value.is_neg()
    )


def long_indices(op: str, name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """`value` as an int64 tensor that a kernel can read."""
    check_tensor(op, name, value, device, INDICES)
    return aligned(value.long())


def check_shaped(op: str, name: str, value: Any, device: torch.device | None, shape: tuple[int, ...]) -> Tensor:
    """`value` in float32, for one that is worked on before it reaches an op. Unlike `floats`, this can be traced."""
    check_tensor(op, name, value, device, FLOATS)
    if value.shape != shape:
        raise shape_error(op, name, str(list(shape)), value)
    return value.float()


def summing_dtype(tensor: Tensor) -> torch.dtype:
    """float32, or the tensor's own if that is wider."""
    return torch.promote_types(tensor.dtype, torch.float32)


def choose(op: str, name: str, value: Any, choices: Mapping[Any, _T]) -> _T:
    try:
        return choices[value]
    except (KeyError, TypeError):
        raise ValueError(f"{op}: {name} must be one of {', '.join(map(repr, choices))}, got {value!r}") from None


def integer(op: str, name: str, value: Any) -> int:
    if isinstance(value, (int, torch.SymInt)):  # so that a compiler's symbolic size stays one
        return value  # type: ignore[return-value]
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}") from None


def read_resolution(op: str, resolution: Any, longest: int) -> tuple[int, int]:
    try:
        height, width = resolution
    except (TypeError, ValueError):
        raise ValueError(f"{op}: resolution must be (height, width), got {resolution!r}") from None
    if type(height) is not int or type(width) is not int:
        height, width = integer(op, "resolution[0]", height), integer(op, "resolution[1]", width)
    if not (0 < height <= longest and 0 < width <= longest):
        raise ValueError(f"{op}: resolution must be from 1 to {longest} each way, got ({height}, {width})")
    return height, width


def shape_error(op: str, name: str, expected: str, got: Tensor | torch.Size) -> ValueError:
    return ValueError(f"{op}: {name} must have shape {expected}, got {list(getattr(got, 'shape', got))}")


def check_limit(op: str, what: str, value: int, limit: int) -> None:
    if value > limit:
        raise ValueError(f"{op}: {what} must be at most {limit}, got {value}")


def check_tensor(
    op: str, name: str, value: Any, device: torch.device | None, dtypes: tuple[torch.dtype, ...]
) -> torch.dtype:
    if not isinstance(value, Tensor):
        raise TypeError(f"{op}: {name} must be a tensor, got {type(value).__name__}")
    if device is not None and value.device != device:
        raise ValueError(f"{op}: {name} must be on {device} like the arguments before it, got {value.device}")
    if value.layout is not torch.strided:
        raise ValueError(f"{op}: {name} must be a dense tensor, got a {value.layout} one")
    if (dtype := value.dtype) not in dtypes:
        *others, last = (str(accepted).removeprefix("torch.") for accepted in dtypes)
        raise TypeError(f"{op}: {name} must be {', '.join(others)}{' or ' * bool(others)}{last}, got {dtype}")
    return dtype


def blamed_on(op: str, error: Exception) -> Exception:
    """An inner op's error under the name of the function that the user called."""
    return type(error)(f"{op}: {str(error).partition(': ')[2]}")

"""Noticing the modes of PyTorch under which a tensor's memory is not the whole truth.

A kernel reads and writes memory behind PyTorch's back. A tracer would record nothing of it, a fake tensor has no
memory, and a tangent would not be carried along. PyTorch has no public way to ask for these modes, so the private ones
are all in this file.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils import _python_dispatch

_Key, _Mode = torch._C.DispatchKey, torch._C._TorchDispatchModeKey
count_modes, _is_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing
_top_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
_is_transforming = torch._C._are_functorch_transforms_active
is_deterministic = torch._C._get_deterministic_algorithms


def is_watched() -> Any:
    """Whether any dispatch mode, tracer, `torch.func` transform or forward-mode level may be active.

    Every call of an op asks, so this reads only flags. The last one is the only cheap sign of a mode that works before
    autograd. It needs confirming, since all threads share it, and PyTorch 2.4 leaves it set after tracing.
    """
    return (
        count_modes()
        or _is_transforming()
        or _is_tracing()
        or forward_ad._current_level >= 0
        or (_python_dispatch._is_in_torch_dispatch_mode and is_dispatching())
    )


def is_dispatching() -> bool:
    """Whether a dispatch mode or a tracer is active on this thread, and so must see each op as one of the library's."""
    has_key = torch._C._dispatch_tls_is_dispatch_key_included
    return bool(count_modes() or _is_tracing() or has_key(_Key.PreDispatch) or has_key(_Key.Functionalize))


def may_recompute() -> bool:
    """Whether hooks may take what autograd saves, as a checkpoint's do."""
    if not torch.is_grad_enabled():
        return False
    if _top_hooks is not None:
        return _top_hooks(False) is not None
    try:  # older releases of PyTorch tell only by refusing to disable hooks that are in use
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


def has_memory(value: Any) -> bool:
    """False for a subclass of Tensor that computes in Python, such as a fake tensor."""
    return not isinstance(value, Tensor) or type(value).__torch_dispatch__ is Tensor.__torch_dispatch__


def refuse_without_memory(name: str, *values: Any) -> None:
    for value in values:
        if not has_memory(value):
            raise NotImplementedError(f"{name} needs real values, and got a {type(value).__name__}")


def refuse_tracers(name: str) -> None:
    """Raise if PyTorch is recording or faking its calls. A mode that only looks on, such as a counter, may stay."""
    if not is_watched():
        return
    refuse_transforms(name)
    is_faked = any(torch._C._get_dispatch_mode(mode) for mode in (_Mode.FAKE, _Mode.PROXY, _Mode.FUNCTIONAL))
    if is_faked or _is_tracing() or (is_dispatching() and not count_modes()):
        raise NotImplementedError(
            f"{name} needs real values, so it cannot run on fake tensors or be traced. "
            "torch.compile can run it, outside its graph."
        )


def refuse_transforms(name: str) -> None:
    if _is_transforming():
        raise NotImplementedError(f"{name} does not support torch.func; use torch.autograd.grad and batch dimensions")


def refuse_tangents(name: str, values: Iterable[Any] | None = None) -> None:
    """Raise if one of `values` has a forward-mode tangent. Below autograd they cannot be seen, so None means any."""
    if forward_ad._current_level >= 0 and (
        values is None or any(isinstance(v, Tensor) and forward_ad.unpack_dual(v).tangent is not None for v in values)
    ):
        raise NotImplementedError(f"{name} has no forward-mode derivative")

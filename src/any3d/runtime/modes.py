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

_Key = torch._C.DispatchKey
_included_keys = torch._C._dispatch_tls_local_include_set
_IN_INFERENCE = torch._C.DispatchKeySet(_Key.BackendSelect)
_ORDINARY = frozenset(keys.raw_repr() for keys in (_IN_INFERENCE, _IN_INFERENCE.add(_Key.ADInplaceOrView)))
_Mode = torch._C._TorchDispatchModeKey


def is_watched() -> bool:
    """Whether any dispatch mode, tracer, `torch.func` transform or forward-mode level is active on this thread."""
    return _included_keys().raw_repr() not in _ORDINARY or forward_ad._current_level >= 0


def is_dispatching() -> bool:
    """`is_watched`, less forward mode."""
    return _included_keys().raw_repr() not in _ORDINARY


def refuse_tracers(name: str) -> None:
    """Raise if PyTorch is recording or faking its calls. A mode that only looks on, such as a counter, may stay."""
    if not is_dispatching():
        return
    refuse_transforms(name)
    is_faked = any(torch._C._get_dispatch_mode(mode) for mode in (_Mode.FAKE, _Mode.PROXY, _Mode.FUNCTIONAL))
    if is_faked or torch.jit.is_tracing() or any(map(_included_keys().has, (_Key.PreDispatch, _Key.Functionalize))):
        raise NotImplementedError(
            f"{name} needs real values, so it cannot run on fake tensors or be traced. "
            "torch.compile can run it, outside its graph."
        )


def refuse_transforms(name: str) -> None:
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError(f"{name} does not support torch.func; use torch.autograd.grad and batch dimensions")


def refuse_tangents(name: str, values: Iterable[Any] | None = None) -> None:
    """Raise if one of `values` has a forward-mode tangent. Below autograd they cannot be seen, so None means any."""
    if forward_ad._current_level >= 0 and (
        values is None or any(isinstance(v, Tensor) and forward_ad.unpack_dual(v).tangent is not None for v in values)
    ):
        raise NotImplementedError(f"{name} has no forward-mode derivative")

"""Graph capture on the CPU, so that `capture`'s own logic runs without a GPU.

As on a GPU, recording changes no tensor, and a replay repeats the recorded operations on the recorded memory without
running any of the function's Python. A bare `Kernel` launch is not seen.
"""

import contextlib
import importlib
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_CAPTURE = importlib.import_module("any3d.custom.capture")


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps, self.overwritten = [], []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        named = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | (kwargs or {})
        written = [named[each.name] for each in op._schema.arguments if each.alias_info and each.alias_info.is_write]
        self.overwritten += [(tensor.data, tensor.clone()) for tensor in tree_leaves(written)]
        result = op(*args, **kwargs or {})
        if not op.is_view:
            self.steps.append((op, *tree_map_only(torch.Tensor, lambda each: each.data, (args, kwargs or {}, result))))
        return result

    def replay(self):
        for op, args, kwargs, result in self.steps:
            for old, new in zip(tree_leaves(result), tree_leaves(op(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor):
                    old.copy_(new)


def _record(work, device, stream):
    with _Tape() as tape:
        result = work()
    for tensor, before in reversed(tape.overwritten):
        tensor.copy_(before)
    return tape.replay, result


@contextlib.contextmanager
def capturing_on_the_cpu():
    idle = {name: mock.MagicMock() for name in ("Stream", "current_stream", "synchronize", "set_sync_debug_mode")}
    with (
        mock.patch.multiple(
            torch.cuda,
            stream=contextlib.nullcontext,
            get_sync_debug_mode=int,
            get_rng_state=lambda *device: torch.get_rng_state(),
            set_rng_state=lambda state, *device: torch.set_rng_state(state),
            **idle,
        ),
        mock.patch.object(_CAPTURE, "record", _record),
        mock.patch("any3d.capture", lambda fn, *examples: _CAPTURE._Replay(fn, examples, torch.device("cpu"))),
    ):
        yield torch.device("cpu")

"""The attention ops' self-checks, forward and backward against their twins."""

import functools

import torch
from torch import Tensor

from any3d import attention
from any3d.attention import twins
from any3d.checking import Check, worst_twin_error

_TOLERANCE = 3e-3


def _random(device: torch.device, *shapes: tuple[int, ...]) -> list[Tensor]:
    return [
        torch.randn(shape).to(device, torch.float16 if device.type == "cuda" else torch.float32) for shape in shapes
    ]


def _attend(device: torch.device) -> float:
    inputs = _random(device, (2, 90, 4, 64), (2, 150, 2, 64), (2, 150, 2, 64))
    causal = functools.partial(attention.attend, causal=True), functools.partial(twins.attend, causal=True)
    return max(worst_twin_error(attention.attend, twins.attend, inputs), worst_twin_error(*causal, inputs))


def _attend_varlen(device: torch.device) -> float:
    q_starts, k_starts = [0, 30, 30, 200, 201], [0, 50, 60, 190, 260]
    starts = [attention.Sequences(each) for each in (q_starts, k_starts)]
    return worst_twin_error(
        lambda q, k, v: attention.attend_varlen(q, k, v, starts[0], starts[1], causal=True),
        lambda q, k, v: twins.attend_varlen(q, k, v, q_starts, k_starts, causal=True),
        _random(device, (201, 3, 64), (260, 3, 64), (260, 3, 64)),
    )


CHECKS = {"attend": Check(_attend, _TOLERANCE), "attend_varlen": Check(_attend_varlen, _TOLERANCE)}

"""Each op's case with its values spoilt. The other modules add what needs to know the op, such as its empty sizes."""

import functools

import torch

from any3d.checking import all_checks
from any3d.op import OPS
from any3d.op.cases import CASES
from hostile.values import backward, floats, indices

_CPU = torch.device("cpu")


def _spoilt(value, is_trained):
    if not isinstance(value, torch.Tensor) or value.dtype is torch.bool:
        return value
    if value.is_floating_point():
        return floats(value.float()).detach().to(value.dtype).requires_grad_(is_trained)
    return indices(value, int(value.max()) + 1)


def _hostile(case):
    sample = functools.cache(case.sample)

    def run():
        trained = OPS[case.op.name].trained
        outputs = case.op.call(**{k: _spoilt(v, k in trained) for k, v in case.arguments(sample(_CPU), _CPU).items()})
        backward(*outputs if isinstance(outputs, tuple) else [outputs])

    return run


all_checks()
globals().update({name.replace(", ", "_").replace(" ", "_"): _hostile(case) for name, case in CASES.items()})

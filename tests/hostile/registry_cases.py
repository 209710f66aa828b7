"""Each op's case with its values spoilt. The other modules add what needs to know the op, such as its empty sizes."""

import functools

import torch

from any3d.checking import all_checks
from any3d.op import OPS
from any3d.op.cases import CASES
from hostile.values import INT_MAX, backward, floats, indices, is_a_refusal

_CPU = torch.device("cpu")


def _spoilt(value, is_trained, mercy):
    """With a `mercy` of 1 the indices stay in range. With 2 they stay as they are, and the floats are finite."""
    if not isinstance(value, torch.Tensor) or value.dtype is torch.bool:
        return value
    if value.is_floating_point():
        spoilt = floats(value.float()).detach().to(value.dtype)
        return (spoilt.nan_to_num() if mercy == 2 else spoilt).requires_grad_(is_trained)
    spoilt = indices(value, count := min(int(value.max()) + 1, INT_MAX))
    return (spoilt, spoilt.clamp(0, count - 1), value)[mercy]


def _hostile(case):
    sample = functools.cache(case.sample)

    def attempt(mercy):
        trained, clean = OPS[case.op.name].trained, case.arguments(sample(_CPU), _CPU)
        outputs = case.op.call(**{k: _spoilt(v, k in trained, mercy) for k, v in clean.items()})
        backward(*outputs if isinstance(outputs, tuple) else [outputs])

    def run():
        for mercy in range(3):  # an op that refuses a bad index still has to meet the other hostile values
            try:
                return attempt(mercy)
            except ValueError as error:
                if mercy == 2 or not is_a_refusal(error):
                    raise

    return run


all_checks()
globals().update({name.replace(", ", "_").replace(" ", "_"): _hostile(case) for name, case in CASES.items()})

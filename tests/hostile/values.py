"""Hostile tensors. All randomness is PyTorch's, which is seeded before each case."""

import math
import os
import re

import torch

SEEDS = int(os.environ.get("ANY3D_HOSTILE_SEEDS") or 0)
INT_MIN, INT_MAX = -(2**31), 2**31 - 1
NOT_FINITE = [math.nan, -math.nan, math.inf, -math.inf]
# Where a square, a reciprocal or a conversion to an integer first fails.
_EXTREME = [3.4e38, 1e30, 2e19, 2.0**63, 2.0**32, 2.0**31, 2.0**24 + 2, 1e5, 1.0, 1e-20, 1.2e-38, 1e-45, 0.0]
FLOATS = [*NOT_FINITE, *_EXTREME, *(-value for value in _EXTREME)]


def is_a_refusal(error):
    """Whether it is worded as an op words a refusal, and an accident does not."""
    return bool(re.match(r"\w+: .* got ", str(error)))


def pick(*choices):
    return choices[int(torch.randint(len(choices), ()))]


def variant(usual, *others):
    """A choice that costs a compilation, which only a long run can afford."""
    return pick(usual, *others) if SEEDS else usual


def flip():
    return pick(False, True)


def size(most):
    """From 1 to `most`, and now and then 0."""
    return 0 if torch.rand(()) < 0.05 else extent(most)


def extent(most):
    return int(torch.randint(1, most + 1, ()))


def scalar(usual):
    return pick(usual, usual, usual, pick(*FLOATS))


def some(*shape):
    """A mask. It is often sparse or empty, so that one bad input does not always hide the others from a kernel."""
    return torch.rand(shape) < pick(0, 0, 0.01, 0.03, 0.1, 0.3, 1)


def drawn_from(choices, shape, dtype=torch.float32):
    return torch.tensor(choices, dtype=dtype)[torch.randint(len(choices), shape)]


def _placed(tensor):
    """Now and then at an address that no vector load may use."""
    if torch.rand(()) < 0.9:
        return tensor
    return tensor.new_empty(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor).detach()


def floats(clean):
    """A leaf like `clean`, with some values replaced or some rows scaled, so that their sums and products overflow."""
    clean = clean.detach()
    if pick(False, False, True):
        rows = (*clean.shape[:-1], 1)
        spoilt = torch.where(some(*rows), clean * drawn_from(FLOATS, rows), clean)
    else:
        spoilt = torch.where(some(*clean.shape), drawn_from(FLOATS, clean.shape), clean)
    return _placed(spoilt.reshape(clean.shape)).requires_grad_()


def noise(*shape):
    return floats(torch.randn(shape))


def not_finite(clean, rows):
    """`clean` with one value that is not finite in each row that the mask `rows` marks."""
    flat = clean.reshape(rows.numel(), clean.shape[rows.ndim :].numel())
    hit = rows.view(-1, 1) & (torch.arange(flat.shape[1]) == torch.randint(flat.shape[1], (len(flat), 1)))
    return torch.where(hit, drawn_from(NOT_FINITE, flat.shape), flat).view(clean.shape)


def outside(shape, count):
    """int64 indices that are not in [0, count). Some would be after a cast, or a product in 32 bits."""
    near = [-1, -2, -count - 1, count, count + 1, 2 * count + 3]
    far = [INT_MIN, INT_MIN + 1, INT_MAX, INT_MAX - 1, 2**30, 2**32 // 3 + 1, 2**32, -(2**63), 2**63 - 1]
    return drawn_from(near + far, shape, torch.int64)


def indices(clean, count):
    """`clean` in either width, with some indices moved outside [0, count) and some to another place inside it."""
    spoilt = torch.where(some(*clean.shape), torch.randint(max(count, 1), clean.shape), clean.long())
    spoilt = torch.where(some(*clean.shape), outside(clean.shape, count), spoilt)
    return _placed(spoilt if flip() else spoilt.clamp(INT_MIN, INT_MAX).int())


def backward(*outputs):
    """Sends hostile cotangents into some of the outputs."""
    outputs = [output for output in outputs if output is not None and output.requires_grad]
    if outputs:
        outputs = pick(outputs, [pick(*outputs)])
        torch.autograd.backward(outputs, [noise(*output.shape).detach().to(output.dtype) for output in outputs])

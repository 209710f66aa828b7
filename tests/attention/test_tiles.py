import functools

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from any3d import attention
from any3d.attention import tiles, twins
from any3d.checking import relative_error, worst_twin_error

WINDOWS = [
    ((150,), {"size": (8,), "dilation": (2,), "stride": (3,)}),
    ((150,), {"size": (9,), "dilation": (1,), "stride": (4,), "causal": (True,)}),
    ((19, 23), {"size": (9, 3), "dilation": (2, 7)}),
    ((12, 21), {"size": (12, 1), "dilation": (1, 1), "causal": (False, True)}),
    ((5, 9, 7), {"size": (2, 3, 3), "dilation": (2, 1, 1), "stride": (1, 3, 2), "causal": (True, False, False)}),
]


def random(device, *shapes):
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    return [torch.randn(shape).to(device, dtype) for shape in shapes], 3e-3 if device.type == "cuda" else 1e-5


@pytest.mark.parametrize(("tokens", "window"), WINDOWS, ids=str)
def test_neighbourhoods_agree_with_the_twin_whole_and_in_chunks(tokens, window, fast_device, monkeypatch):
    inputs, tolerance = random(fast_device, (2, *tokens, 4, 16), (2, *tokens, 2, 16), (2, *tokens, 2, 24))
    ours, twin = (functools.partial(op, **window) for op in (attention.attend_neighbours, twins.attend_neighbours))
    assert worst_twin_error(ours, twin, inputs) < tolerance
    monkeypatch.setattr(tiles, "_VALUES_IN_A_CHUNK", 100_000)
    assert relative_error(ours(*inputs), twin(*(each.cpu().double() for each in inputs))) < tolerance


@pytest.mark.parametrize("align", ["start", "end"])
@pytest.mark.parametrize(("queries", "keys"), [(300, 300), (170, 420), (420, 170)])
@pytest.mark.parametrize("bias", [None, "keys", "all"])
def test_a_narrow_window_agrees_with_the_twin(queries, keys, align, bias, fast_device):
    biases = {None: [], "keys": [(2, 1, 1, keys)], "all": [(3, queries, keys)]}[bias]
    inputs, tolerance = random(fast_device, (2, queries, 3, 16), (2, keys, 3, 16), (2, keys, 3, 16), *biases)
    ours, twin = (functools.partial(op, window=(11, 6), align=align) for op in (attention.attend, twins.attend))
    assert worst_twin_error(ours, twin, inputs) < tolerance


def test_a_narrow_window_skips_the_padding_of_short_sequences(fast_device):
    starts, options = [0, 200, 430, 680], {"window": (7, None), "causal": True}
    inputs, tolerance = random(fast_device, *[(680, 2, 16)] * 3)
    ours = functools.partial(attention.attend_varlen, q_starts=attention.Sequences(starts), **options)
    twin = functools.partial(twins.attend_varlen, q_starts=starts, k_starts=starts, **options)
    assert worst_twin_error(ours, twin, inputs) < tolerance


@pytest.mark.parametrize(
    ("small", "large", "call"),
    [
        ((1024,), (4096,), functools.partial(attention.attend, window=(16, 16))),
        ((32, 32), (64, 64), functools.partial(attention.attend_neighbours, size=5, dilation=2)),
    ],
)
def test_four_times_the_tokens_take_four_times_the_products(small, large, call):
    def products(tokens):
        q = torch.randn(1, *tokens, 2, 8, requires_grad=True)
        with sdpa_kernel([SDPBackend.MATH]), FlopCounterMode(display=False) as counter:
            call(q, q, q).sum().backward()
        return counter.get_total_flops()

    assert products(large) == 4 * products(small) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 5, "dilation": 2}, r"size \* dilation <= 8"),
        ({"size": 3, "stride": 4}, "stride <= size"),
        ({"size": (3, 3, 3)}, "size must be one value or 2"),
    ],
)
def test_a_window_that_does_not_fit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        attention.attend_neighbours(*torch.ones(3, 1, 8, 12, 1, 4), **options)

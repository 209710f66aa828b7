import functools
import importlib
import itertools

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from any3d import attention
from any3d.attention import twins
from any3d.checking import relative_error, worst_twin_error

OPTIONS = [
    {},
    {"causal": True},
    {"causal": True, "align": "start", "scale": 0.3},
    {"window": (3, 5)},
    {"causal": True, "window": (20, None)},
]
dense, varlen = (importlib.import_module(f"any3d.attention.{name}") for name in ("attend", "attend_varlen"))


@pytest.fixture(params=["fused", "unfused"])
def tolerance(request, fast_device, monkeypatch):
    """Unfused is a Radeon card's case. Chunks are made small, so that there are several."""
    monkeypatch.setattr(dense, "_CHUNK_SCORES", 1)
    with sdpa_kernel([SDPBackend.MATH]) if request.param == "unfused" else torch.enable_grad():
        yield 3e-3 if fast_device.type == "cuda" else 1e-5


def random(device, *shapes):
    return [
        torch.randn(shape).to(device, torch.float16 if device.type == "cuda" else torch.float32) for shape in shapes
    ]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("queries", "keys"), [(70, 70), (45, 90), (90, 45), (1, 30)])
def test_attend_agrees_with_its_twin(queries, keys, options, fast_device, tolerance):
    inputs = random(fast_device, (2, queries, 6, 16), (2, keys, 2, 16), (2, keys, 2, 16))
    if queries == 1 and options.get("align"):  # one key is seen, so the gradients of q and k are zero but for rounding
        inputs[0] = inputs[0].repeat(1, 2, 1, 1)
    ours, twin = (functools.partial(op, **options) for op in (attention.attend, twins.attend))
    assert worst_twin_error(ours, twin, inputs) < tolerance


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("bias", [(2, 3, 70, 41), (70, 41), (2, 1, 1, 41)], ids=str)
def test_a_bias_gets_its_gradient_and_v_may_have_another_size(bias, causal, fast_device, tolerance):
    inputs = random(fast_device, (2, 70, 3, 16), (2, 41, 3, 16), (2, 41, 3, 24), bias)
    ours, twin = (functools.partial(op, causal=causal) for op in (attention.attend, twins.attend))
    assert worst_twin_error(ours, twin, inputs) < tolerance


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_attend_varlen_agrees_with_its_twin(options, fast_device, tolerance):
    lengths = [5, 0, 70, 3, 66, 9, 1, 40, 16], [9, 4, 50, 0, 47, 2, 1, 90, 16]
    starts = [list(itertools.accumulate(each, initial=0)) for each in lengths]
    on_device = [torch.tensor(each, dtype=torch.int32, device=fast_device) for each in starts]
    error = worst_twin_error(
        lambda *qkv: attention.attend_varlen(*qkv, *on_device, **options),
        lambda *qkv: twins.attend_varlen(*qkv, *starts, **options),
        random(fast_device, (starts[0][-1], 4, 16), (starts[1][-1], 2, 16), (starts[1][-1], 2, 16)),
    )
    assert error < tolerance


def test_nvidia_cards_use_pytorchs_variable_length_kernel(gpu):
    if torch.version.hip or torch.cuda.get_device_capability(gpu) < (8, 0):
        pytest.skip("it depends on the card and on PyTorch's build")
    with torch.inference_mode():
        assert all(varlen._flash_works.__wrapped__(gpu, dtype, 64) for dtype in (torch.float16, torch.bfloat16))


@pytest.mark.parametrize("packed", [False, True])
def test_dropout_is_unbiased_and_the_same_in_the_backward_pass(packed, fast_device, tolerance):
    (q,) = random(fast_device, (200, 2, 16))
    v = torch.ones_like(q, requires_grad=True)
    starts = attention.Sequences([0, 90, 200])
    out = (
        attention.attend_varlen(q / 4, q, v, starts, dropout=0.3)
        if packed
        else attention.attend(q[None] / 4, q[None], v[None], dropout=0.3)
    )
    assert abs(out.mean() - 1) < 0.03 and out.std() > 0.01
    (cotangent,) = random(fast_device, out.shape)
    (grad,) = torch.autograd.grad(out, v, cotangent)  # the result is linear in v, if the same weights were dropped
    assert relative_error(grad.float().sum(0), (out * cotangent).float().view_as(q).sum(0)) < tolerance


class Watch(TorchDispatchMode):
    """The number of operations, and the most values that one of them gave."""

    calls = largest = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **kwargs or {})
        self.calls, self.largest = (
            self.calls + 1,
            max(self.largest, out.numel() if isinstance(out, torch.Tensor) else 0),
        )
        return out


@pytest.mark.parametrize("causal", [False, True])
def test_without_a_fused_kernel_no_score_matrix_is_made_or_kept(causal, monkeypatch):
    monkeypatch.setattr(dense, "_CHUNK_SCORES", 2**16)
    q, saved = torch.randn(1, 2048, 2, 8, requires_grad=True), {}

    def keep(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with sdpa_kernel([SDPBackend.MATH]), Watch() as watch:
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            out = attention.attend(q, q, q, causal=causal)
        out.sum().backward()
    assert watch.largest <= 32 * 2 * 2048 and sum(saved.values()) <= 4 * q.nbytes


@pytest.mark.parametrize("backends", [[SDPBackend.MATH], None], ids=["unfused", "as chosen"])
def test_memory_is_linear_up_to_32_768_tokens(backends, gpu):
    def peak(tokens):
        q = torch.randn(1, tokens, 8, 64, device=gpu, dtype=torch.float16, requires_grad=True)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        with sdpa_kernel(backends) if backends else torch.enable_grad():
            attention.attend(q, q, q).sum().backward()
        most = torch.cuda.max_memory_allocated() - before
        assert q.grad.isfinite().all()
        return most

    half, whole = peak(16_384), peak(32_768)
    assert whole < 2.5 * half and whole < 8 * 32_768**2 * 2 / 4  # a quarter of the scores


def test_more_windows_take_no_more_operations():
    calls = []
    for repeats in (1, 10):
        windows = attention.Sequences.from_lengths(list(range(1, 65)) * repeats)
        q = torch.randn(windows.total, 1, 8)
        with Watch() as watch:
            attention.attend_varlen(q, q, q, windows)
        calls.append(watch.calls)
    assert calls[0] == calls[1]


def test_more_sequences_than_a_grid_axis_holds(fast_device):
    (q,) = random(fast_device, (140_000, 1, 8))
    got = attention.attend_varlen(q, q, q, attention.Sequences.from_lengths([2] * 70_000))
    assert relative_error(got, twins.attend(*[q.cpu().double().view(-1, 2, 1, 8)] * 3).flatten(0, 1)) < 1e-3


@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0)])
def test_nothing_to_attend_gives_zeros_and_zero_gradients(queries, keys, fast_device):
    q, k = (value.requires_grad_() for value in random(fast_device, (queries, 2, 8), (keys, 2, 8)))
    starts = attention.Sequences([0, queries]), attention.Sequences([0, keys])
    for out in (attention.attend(q[None], k[None], k[None])[0], attention.attend_varlen(q, k, k, *starts)):
        assert torch.equal(out, torch.zeros_like(q))
        assert not any(grad.any() for grad in torch.autograd.grad(out.sum(), (q, k)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda q: attention.attend(q[0], q, q), ValueError, r"q must have shape \[batch, tokens, heads, size\]"),
        (lambda q: attention.attend(q, q[:, :, :3], q[:, :, :3]), ValueError, "a divisor of 4"),
        (lambda q: attention.attend(q, q, q[:, :2]), ValueError, r"v must have shape \[1, 6, 4, size\]"),
        (lambda q: attention.attend(q, q.half(), q), TypeError, "k must be torch.float32 like q"),
        (lambda q: attention.attend(q, q, q, q), ValueError, r"bias must have shape \[1, 4, 6, 6\]"),
        (lambda q: attention.attend(q, q, q, dropout=1), ValueError, "dropout must be"),
        (lambda q: attention.attend_varlen(*[q[0]] * 3, torch.tensor([0, 9])), ValueError, "hold its 6 tokens, got 9"),
        (lambda q: attention.attend_varlen(*[q[0]] * 3, torch.tensor([0, 9, 6])), ValueError, "never fall"),
        (lambda q: attention.attend_varlen(*[q[0]] * 3, torch.tensor([0.0, 6])), TypeError, "list of integers"),
        (lambda q: attention.attend_varlen(*[q[0]] * 3, [0, 6], [0, 2, 6]), ValueError, "1 sequences, and k has 2"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.randn(1, 6, 4, 8))

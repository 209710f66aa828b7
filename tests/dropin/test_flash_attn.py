import flash_attn
import pytest
import torch
from flash_attn.bert_padding import pad_input, unpad_input

from any3d.attention import twins
from any3d.checking import relative_error

pytestmark = pytest.mark.skipif("any3d" not in flash_attn.__file__, reason="a working flash_attn is installed")


def test_all_six_functions_as_trellis_calls_them(fast_device):
    qkv = torch.randn(2, 40, 3, 4, 64).to(fast_device, torch.float16)
    (q, k, v), flat = qkv.unbind(2), qkv.flatten(0, 1)
    starts, longest = torch.tensor([0, 40, 80], dtype=torch.int32, device=fast_device), torch.tensor(40)
    results = [
        flash_attn.flash_attn_func(q, k, v),
        flash_attn.flash_attn_qkvpacked_func(qkv),
        flash_attn.flash_attn_kvpacked_func(q, qkv[:, :, 1:]),
        flash_attn.flash_attn_varlen_func(*flat.unbind(1), starts, starts, 40, 40),
        flash_attn.flash_attn_varlen_qkvpacked_func(flat, cu_seqlens=starts, max_seqlen=longest),
        flash_attn.flash_attn_varlen_kvpacked_func(
            flat[:, 0], flat[:, 1:], starts, starts, max_seqlen_q=40, max_seqlen_k=40
        ),
    ]
    want = twins.attend(*qkv.cpu().double().unbind(2))
    assert all(out.dtype is torch.float16 and relative_error(out.view(want.shape), want) < 1e-3 for out in results)


@pytest.mark.parametrize(
    ("queries", "keys", "options", "seen"),
    [
        (2, 4, {"causal": True}, [[1, 1, 1, 0], [1, 1, 1, 1]]),
        (3, 2, {"causal": True}, [[0, 0], [1, 0], [1, 1]]),
        (2, 5, {"window_size": (1, -1)}, [[0, 0, 1, 1, 1], [0, 0, 0, 1, 1]]),
    ],
)
def test_masks_are_aligned_at_the_bottom_right(queries, keys, options, seen, fast_device):
    q, k = (torch.zeros(count, 1, 8, device=fast_device, dtype=torch.float16) for count in (queries, keys))
    v, starts = (
        torch.eye(8).to(k)[:keys, None],
        [torch.tensor([0, n], device=fast_device).int() for n in (queries, keys)],
    )
    for out in (
        flash_attn.flash_attn_func(q[None], k[None], v[None], **options)[0],
        flash_attn.flash_attn_varlen_func(q, k, v, *starts, queries, keys, **options),
    ):
        assert (out[:, 0, :keys] > 0).tolist() == seen and out.isfinite().all()


def test_padding_and_back():
    states, mask = torch.randn(3, 4, 5), torch.tensor([[1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 1, 1]])
    packed, indices, starts, longest, used = unpad_input(states, mask)
    assert (starts.tolist(), longest, used.tolist()) == ([0, 2, 2, 5], 3, [2, 0, 3])
    assert torch.equal(pad_input(packed, indices, 3, 4), states * mask[..., None])


@pytest.mark.parametrize(
    "option", [{"softcap": 30.0}, {"alibi_slopes": torch.ones(1)}, {"return_attn_probs": True}], ids=str
)
def test_an_option_that_we_lack_raises(option):
    with pytest.raises(NotImplementedError, match=next(iter(option))):
        flash_attn.flash_attn_qkvpacked_func(torch.zeros(1, 2, 3, 1, 8), **option)


def test_tokens_after_the_last_sequence_are_padding(fast_device):
    q, k, v = torch.randn(3, 16, 2, 8, device=fast_device, requires_grad=True)
    starts = torch.tensor([0, 5, 13], dtype=torch.int32, device=fast_device)
    out = flash_attn.flash_attn_varlen_func(q, k, v, starts, starts, 8, 8)
    torch.testing.assert_close(
        out[:13], flash_attn.flash_attn_varlen_func(q[:13], k[:13], v[:13], starts, starts, 8, 8)
    )
    assert out.shape == q.shape and not out[13:].any() and not torch.autograd.grad(out.sum(), v)[0][13:].any()

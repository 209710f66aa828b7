import importlib.metadata

import pytest
import torch
import xformers.ops as xops
from xformers.ops import fmha
from xformers.ops.fmha import attn_bias

from any3d.attention import twins
from any3d.checking import worst_twin_error

pytestmark = pytest.mark.skipif("any3d" not in xops.__file__, reason="a working xformers is installed")

BLOCKS = fmha.BlockDiagonalMask.from_seqlens(torch.tensor([3, 1, 6]), [4, 2, 7])
MASKS = {
    "lower triangular": (xops.LowerTriangularMask(), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]),
    "with a bias": (xops.LowerTriangularMask().add_bias(torch.rand(1, 2, 10, 13)), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]),
    "from the bottom right": (attn_bias.LowerTriangularFromBottomRightMask(), [4, 5, 6, 7, 8, 9, 10, 11, 12, 13]),
    "blocks": (BLOCKS, [4, 4, 4, 2, 7, 7, 7, 7, 7, 7]),
    "causal blocks": (BLOCKS.make_causal(), [1, 2, 3, 1, 1, 2, 3, 4, 5, 6]),
    "causal blocks from the bottom right": (BLOCKS.make_causal_from_bottomright(), [2, 3, 4, 2, 2, 3, 4, 5, 6, 7]),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_acts_as_its_dense_form(name, fast_device):
    mask, keys_seen = MASKS[name]
    dense = mask.materialize((1, 2, 10, 13), torch.float64)
    assert dense[0, 0].isfinite().sum(1).tolist() == keys_seen
    error = worst_twin_error(
        lambda *qkv: xops.memory_efficient_attention(*qkv, mask.to(fast_device)),
        lambda *qkv: twins.attend(*qkv, dense),
        [torch.randn(1, tokens, 2, 16).to(fast_device) for tokens in (10, 13, 13)],
    )
    assert error < 1e-5


@pytest.mark.parametrize("heads", [(), (3,), (2, 3)], ids=str)
def test_three_to_five_axes_with_a_tensor_bias(heads, fast_device):
    def plain(q, k, v, bias):
        q, k, v = (value.movedim(1, -2) for value in (q, k, v))
        return ((q @ k.mT * 0.2 + bias).softmax(-1) @ v).movedim(-2, 1)

    shapes = (2, 10, *heads, 16), (2, 13, *heads, 16), (2, 13, *heads, 8), (2, *heads, 10, 13)
    error = worst_twin_error(
        lambda *inputs: xops.memory_efficient_attention(
            *inputs, 0.0, 0.2, op=xops.MemoryEfficientAttentionFlashAttentionOp
        ),
        plain,
        [torch.randn(shape).to(fast_device) for shape in shapes],
    )
    assert error < 1e-5


def test_a_list_of_tensors_is_joined_and_split():
    tensors = [torch.randn(2, 5, 3, 8), torch.randn(3, 4, 3, 8)]
    mask, joined = fmha.BlockDiagonalMask.from_tensor_list(tensors)
    parts = mask.split(xops.memory_efficient_attention(joined, joined, joined, attn_bias=mask))
    torch.testing.assert_close(parts, [twins.attend(each, each, each) for each in tensors])


def test_only_xformers_has_metadata_and_only_when_asked_for():
    assert importlib.metadata.version("xformers") == importlib.import_module("xformers").__version__
    assert "served by any3d" not in {each.metadata["Summary"] for each in importlib.metadata.distributions()}


def test_what_we_lack_cannot_be_imported():
    with pytest.raises(ImportError):
        from xformers.ops import SwiGLU  # noqa: F401

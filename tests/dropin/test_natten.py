import natten
import pytest
import torch
from torch.testing import assert_close


def test_the_upsamplers_call_reads_a_coarse_grid_round_each_pixel(fast_device):
    """With keys that are all equal, each pixel gets the mean of its window, which moves inward at the border."""
    coarse = torch.arange(7.0, device=fast_device).repeat_interleave(4)
    v = torch.stack(torch.meshgrid(coarse, coarse, indexing="ij"), 2)[None, :, :, None].repeat(1, 1, 1, 2, 8)
    q = torch.randn(1, 28, 28, 2, 8, device=fast_device)
    got = natten.na2d(q, torch.ones_like(q), v, kernel_size=(5, 3), dilation=(4, 4), stride=1, backend="cutlass-fna")
    assert_close(got[..., :2], torch.stack([v[..., 0].clamp(2, 4), v[..., 1].clamp(1, 5)], 4), atol=1e-4, rtol=0)


def test_what_it_lacks_is_refused_so_that_programs_take_the_fused_way():
    with pytest.raises(ImportError, match="na2d_av"):
        from natten.functional import na2d_av  # noqa: F401
    with pytest.raises(NotImplementedError, match="additional_keys"):
        natten.na1d(*torch.ones(3, 1, 8, 1, 4), 3, additional_keys=torch.ones(1, 2, 1, 4))
    with pytest.raises(ValueError, match=r"\[batch, X, Y, Z, heads, size\]"):
        natten.na3d(*torch.ones(3, 1, 8, 1, 4), 3)

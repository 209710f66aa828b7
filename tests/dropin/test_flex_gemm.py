import gc
import weakref

import flex_gemm
import pytest
import torch
import torch.nn.functional as F
import vox2seq
from torch.testing import assert_close

from any3d import sparse
from any3d.sparse.twins import random_indices

SHAPE = torch.Size([2, 4, 5, 6, 7])
spconv, grid_sample_3d = flex_gemm.ops.spconv, flex_gemm.ops.grid_sample.grid_sample_3d


def voxels(device):
    coords, feats = random_indices(150, SHAPE[2:]), torch.randn(150, 4)
    dense = torch.zeros(2, *SHAPE[2:], 4).index_put_(tuple(coords.T), feats).movedim(4, 1)
    return feats.to(device), coords.to(device), dense


@pytest.mark.parametrize("kernel", [(1, 1, 1), (3, 3, 3), (5, 1, 3), (2, 2, 4)])
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.float16, 5e-2)])
def test_a_submanifold_convolution_is_the_dense_one_also_from_its_cache(kernel, dtype, error, fast_device):
    (feats, coords, dense), cache = voxels(fast_device), None
    for _ in range(2):
        weight, bias = torch.randn(4, *kernel, 4), torch.randn(4)
        layer = weight.to(fast_device, dtype), bias.to(fast_device, dtype)
        got, cache = spconv.sparse_submanifold_conv3d(feats.to(dtype), coords, SHAPE, *layer, cache)
        padded = F.pad(dense, [side for size in kernel[::-1] for side in (size // 2, (size - 1) // 2)])
        want = F.conv3d(padded, weight.movedim(4, 1), bias).movedim(1, 4)[tuple(coords.cpu().T)]
        assert_close(got.cpu().float(), want, rtol=0, atol=error)
    assert cache["neighbor_map"].shape == (150, weight[0, ..., 0].numel()) and got.dtype is dtype


def test_a_strided_convolution_finds_its_outputs_or_takes_them(fast_device):
    (feats, coords, dense), weight = voxels(fast_device), torch.randn(3, 3, 3, 3, 4)
    want = F.conv3d(dense, weight.movedim(4, 1), stride=2, padding=1).movedim(1, 4)
    arguments, window = (feats, coords, SHAPE, weight.to(fast_device)), {"stride": (2, 2, 2), "padding": (1, 1, 1)}
    got, found, cache = spconv.sparse_conv3d(*arguments, **window)
    assert len(found) == want.any(4).sum()
    assert_close(got.cpu(), want[tuple(found.cpu().T)], rtol=0, atol=1e-4)
    assert_close(spconv.sparse_conv3d(*arguments, None, cache, **window)[:2], (got, found))
    assert_close(spconv.sparse_conv3d(*arguments, out_coords=found.flip(0)[:9], **window)[0], got.flip(0)[:9])


def test_sampling_keeps_its_table_while_the_features_live_and_the_coordinates_agree(monkeypatch):
    feats, coords, _ = voxels("cpu")
    made, build = [], sparse.Sites.__init__
    monkeypatch.setattr(
        sparse.Sites, "__init__", lambda self, *rest: (made.append(weakref.ref(self)), build(self, *rest))[1]
    )
    centre = (coords[:1, 1:] + 0.5).expand(2, 1, 3)
    for _ in range(3):
        assert_close(grid_sample_3d(feats, coords.clone(), SHAPE, centre)[coords[0, 0], 0], feats[0])
    assert len(made) == 1
    coords[[0, 1]] = coords[[1, 0]]
    assert_close(grid_sample_3d(feats, coords, SHAPE, centre)[coords[1, 0], 0], feats[1])
    del feats
    gc.collect()
    assert [table() for table in made] == [None, None]


def test_sampling_takes_any_integers_and_keeps_the_features_type():
    feats, coords, points = (
        torch.tensor([[2.0]]).half(),
        torch.zeros(1, 4, dtype=torch.uint8),
        torch.tensor([[[-0.9, 0, 0]]]),
    )
    nearest, blended = (
        grid_sample_3d(feats, coords, (1, 1, 2, 2, 2), points, mode) for mode in ("nearest", "trilinear")
    )
    assert (nearest.item(), blended.item(), nearest.dtype) == (2, 0, torch.float16)


@pytest.mark.parametrize("mode", ["z_order", "hilbert"])
@pytest.mark.parametrize(
    ("batch", "side", "dtype"), [(4, 1000, torch.int32), (5, 1000, torch.int64), (2, 2**21, torch.int64)]
)
def test_codes_hold_the_item_above_the_place(mode, batch, side, dtype):
    coords, shape = (
        torch.cat([torch.randint(batch, (50, 1)), torch.randint(side, (50, 3))], 1).int(),
        (batch, 1, side, 3, side),
    )
    codes = flex_gemm.ops.serialize.encode_seq(coords, shape, mode)
    assert codes.dtype is dtype and torch.equal(flex_gemm.ops.serialize.decode_seq(codes, shape, mode), coords)


def test_vox2seq_permutes_the_axes_and_has_x_highest():
    coords = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 2], [1023, 5, 77]], dtype=torch.int32)
    assert vox2seq.encode(coords[:3]).tolist() == [4, 2, 8] and vox2seq.encode(coords[:3], [1, 2, 0]).tolist() == [
        1,
        4,
        16,
    ]
    assert torch.equal(vox2seq.decode(vox2seq.encode(coords, [1, 2, 0], "hilbert"), [1, 2, 0], "hilbert"), coords)

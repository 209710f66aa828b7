"""The parts of spconv's interface that the recordings do not show."""

import copy
import gc
import io
import subprocess
import sys
import weakref
from collections import OrderedDict

import numpy as np
import pytest
import spconv.pytorch as spconv
import torch
from spconv.pytorch import functional, ops
from spconv.pytorch.hash import HashTable
from spconv.pytorch.utils import PointToVoxel, gather_features_by_pc_voxel_id
from torch import nn

from any3d.checking import relative_error
from any3d.sparse import sites
from any3d.sparse.twins import random_indices


def tensor(device="cpu", axes=3, count=60, channels=5):
    shape = [6, 7, 8, 4][:axes] if axes > 1 else [50]
    return spconv.SparseConvTensor(
        torch.randn(count, channels).to(device), random_indices(count, shape).to(device), shape, 2
    )


def afresh(x):
    return spconv.SparseConvTensor(x.features, x.indices.clone(), x.spatial_shape, x.batch_size)


@pytest.fixture
def hashed(monkeypatch):
    """A weak reference to each set of sites that is made."""
    made, init = [], sites.Sites.__init__
    monkeypatch.setattr(
        sites.Sites, "__init__", lambda self, *args: (made.append(weakref.ref(self)), init(self, *args))[1]
    )
    return made


@pytest.mark.parametrize("axes", [1, 2, 3, 4])
def test_every_layer_in_every_dimension_trains(axes, fast_device):
    def make(kind, *args, **options):
        return getattr(spconv, f"{kind}{axes}d")(*args, **options)

    net = spconv.SparseSequential(
        make("SubMConv", 5, 7, 3, indice_key="same", algo=spconv.ConvAlgo.Native),
        nn.BatchNorm1d(7),
        make("SparseConv", 7, 5, 3, 2, 1, indice_key="down"),
        spconv.SparseReLU(),
        make("SparseMaxPool", 2, indice_key="pool"),
        make("SparseInverseConv", 5, 7, 2, "pool"),
        make("SparseInverseConv", 7, 5, 3, indice_key="down"),
        make("SubMConv", 5, 7, 3, indice_key="same"),
    ).to(fast_device)
    x = tensor(fast_device, axes)
    y = net(x)
    assert torch.equal(y.indices, x.indices) and y.spatial_shape == x.spatial_shape and not x.indice_dict
    up = make("SparseConvTranspose", 7, 5, 2, 2).to(fast_device)(y)
    assert up.spatial_shape == [2 * size for size in x.spatial_shape] and len(up.indices) == 60 * 2**axes
    up.dense().square().sum().backward()
    assert all(parameter.grad.any() for parameter in net.parameters() if parameter.ndim > 1)


def test_layers_on_the_same_coordinates_share_a_map_without_a_key(hashed):
    x, first, second = tensor(), spconv.SubMConv3d(5, 5, 3), spconv.SubMConv3d(5, 5, 3)
    second(first(x).replace_feature(x.features))
    second(spconv.SparseConvTensor(x.features, x.indices.clone(), x.spatial_shape, 2, None, None, x.indice_dict))
    assert len(hashed) == 1 and len(x.level()._maps) == 1


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: setattr(x, "indices", x.indices.roll(1, 0)),
        lambda x: x.indices.data.copy_(x.indices.roll(1, 0)),
        lambda x: x.indices[:, 0].copy_(torch.arange(len(x.indices)) % 2),
        lambda x: setattr(x, "spatial_shape", [9, 9, 9]),
    ],
    ids=["replaced", "written through data", "written in place", "a new grid"],
)
def test_a_map_is_never_reused_after_the_coordinates_change(change, mode, fast_device):
    layers = [spconv.SubMConv3d(5, 5, 3, indice_key="a"), spconv.SparseConv3d(5, 5, 2, 2)]
    for layer in [each.to(fast_device) for each in layers]:
        with mode():
            x = layer(tensor(fast_device, count=200))
            layer(x)
            change(x)
            got, want = layer(x), layer(afresh(x))
        assert torch.equal(got.features, want.features) and got.spatial_shape == want.spatial_shape


def test_a_map_made_for_inference_serves_training():
    x, net = (
        tensor(),
        spconv.SparseSequential(spconv.SubMConv3d(5, 5, 3), spconv.SparseMaxPool3d(2), spconv.SparseAvgPool3d(2)),
    )
    with torch.inference_mode():
        net(x)
    net(x).features.sum().backward()
    assert net[0].weight.grad.any()


def test_an_inverse_layer_follows_rows_that_were_pruned_and_reordered(fast_device):
    down, up = spconv.SparseConv3d(5, 7, 2, 2, indice_key="a"), spconv.SparseInverseConv3d(7, 5, 2, "a")
    coarse, up = down.to(fast_device)(tensor(fast_device)), up.to(fast_device)
    kept = torch.randperm(len(coarse.indices), device=fast_device)[:20]
    pruned = coarse.replace_feature(coarse.features[kept])
    pruned.indices = coarse.indices[kept]
    zeroed = coarse.replace_feature(torch.zeros_like(coarse.features).index_copy(0, kept, pruned.features))
    torch.testing.assert_close(up(zeroed).features, up(pruned).features)


def test_maps_are_freed_with_the_last_tensor(hashed):
    net = spconv.SparseSequential(
        spconv.SubMConv3d(5, 5, 3, indice_key="a"),
        spconv.SparseConv3d(5, 5, 2, 2, indice_key="b"),
        spconv.SparseInverseConv3d(5, 5, 2, "b"),
    )
    gc.disable()
    try:
        net(tensor()).features.sum().backward()
        assert [reference() for reference in hashed] == [None, None]
    finally:
        gc.enable()


def test_what_trellis_does_to_a_tensor(fast_device):
    x, layer = tensor(fast_device), spconv.SubMConv3d(5, 7, 3, dilation=1, bias=True, indice_key=None, algo=None)
    first = spconv.SparseConvTensor(x.features, x.indices, list(x.indices.max(0)[0] + 1)[1:], x.indices[:, 0].max() + 1)
    second = spconv.SparseConvTensor(
        first.features, first.indices, first.spatial_shape, 2, first.grid, first.voxel_num, first.indice_dict
    )
    for name in ("benchmark", "benchmark_record", "thrust_allocator", "_timer", "force_algo", "int8_scale"):
        setattr(second, name, getattr(first, name))
    second._features = x.features.view(60, 5, 1)
    assert second.features.shape == (60, 5, 1) and layer.out_channels == 7
    layer = layer.to(fast_device)
    assert torch.equal(layer(second.replace_feature(x.features)).features, layer(x).features)


def test_a_kernel_of_1_reads_its_weight_as_in_by_out():
    x, layer = tensor(), spconv.SubMConv3d(5, 7, 1)
    torch.testing.assert_close(layer(x).features, x.features @ layer.weight.reshape(5, 7) + layer.bias)


def test_no_rows_pass_through_a_whole_network(fast_device):
    net = spconv.SparseSequential(
        spconv.SubMConv3d(5, 7, 3), nn.BatchNorm1d(7), spconv.SubMConv3d(7, 5, 1), spconv.SparseConv3d(5, 7, 3, 2),
        spconv.SparseMaxPool3d(2), spconv.SparseAvgPool3d(1), spconv.SparseConvTranspose3d(7, 5, 2, 2),
    ).to(fast_device)  # fmt: skip
    y = net(tensor(fast_device, count=0))
    assert y.features.shape == (0, 5) and y.indices.shape == (0, 4) and not spconv.SparseGlobalMaxPool()(y).any()
    y.dense().sum().backward()
    assert not net[0].weight.grad.any()


def test_an_empty_item_in_a_batch_stays_empty_and_changes_no_other(fast_device):
    net = spconv.SparseSequential(spconv.SubMConv3d(5, 7, 3), spconv.SparseConv3d(7, 4, 3, 2)).to(fast_device)
    x = tensor(fast_device)
    spread = x.indices * x.indices.new_tensor([2, 1, 1, 1])
    got = net(spconv.SparseConvTensor(x.features, spread, x.spatial_shape, 4)).dense()
    assert got[::2].any() and not got[1::2].any()
    torch.testing.assert_close(got[::2], net(x).dense())


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("autocast", [False, True], ids=["cast", "autocast"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.filterwarnings("ignore:.*target dtype is not supported")
def test_each_dtype_trains_and_evaluates_with_and_without_autocast(dtype, autocast, training, fast_device):
    net = spconv.SparseSequential(spconv.SubMConv3d(18, 18, 3), spconv.SparseConv3d(18, 7, 3, 2)).train(training)
    x, exact = tensor(fast_device, channels=18), copy.deepcopy(net).to(fast_device, torch.float64)
    want, stored = exact(x.replace_feature(x.features.double())).features, torch.float32 if autocast else dtype
    with torch.autocast(fast_device.type, dtype, autocast), torch.set_grad_enabled(training):
        got = net.to(fast_device, stored)(x.replace_feature(x.features.to(dtype))).features
    tolerance = max(2 * torch.finfo(dtype).eps, 1e-5)
    assert got.dtype is dtype and relative_error(got, want) < tolerance
    if training:
        (got.sum() + want.sum()).backward()
        assert (
            net[0].weight.grad.dtype is stored and relative_error(net[0].weight.grad, exact[0].weight.grad) < tolerance
        )


def test_the_first_layer_of_a_process_works_with_either_type_of_index(fast_device):
    script = f"""
import numpy, spconv.pytorch as spconv, torch
layer = spconv.SubMConv3d(1, 1, 3, bias=False).to("{fast_device}")
torch.nn.init.ones_(layer.weight)
for dtype in (numpy.int32, numpy.int64):
    indices = torch.from_numpy(numpy.array([[0, 0, 0, 0], [0, 1, 1, 1], [0, 2, 2, 2]], dtype)).to("{fast_device}")
    x = spconv.SparseConvTensor(torch.ones(3, 1).to(indices.device), indices, numpy.array([3, 3, 3], dtype), dtype(1))
    print(layer(x).features.flatten().tolist())"""
    printed = subprocess.check_output([sys.executable, "-c", "import any3d; any3d.install()" + script], text=True)
    assert printed.splitlines() == ["[2.0, 3.0, 2.0]"] * 2


def test_dense_and_back():
    x = tensor()
    back = spconv.SparseConvTensor.from_dense(x.dense(channels_first=False))
    assert torch.equal(spconv.ToDense()(back), x.dense()) and len(back.indices) == 60
    assert torch.equal(x.dense()[(x.indices[7, 0], slice(None), *x.indices[7, 1:])], x.features[7])


def test_global_pools(fast_device):
    x = tensor(fast_device)
    items = [x.features[x.indices[:, 0] == item] for item in range(2)]
    torch.testing.assert_close(spconv.SparseGlobalMaxPool()(x), torch.stack([rows.amax(0) for rows in items]))
    torch.testing.assert_close(spconv.SparseGlobalAvgPool()(x), torch.stack([rows.mean(0) for rows in items]))


def test_containers_and_tables():
    x, layer = tensor(), spconv.SubMConv3d(5, 5, 3)
    both = spconv.ConcatTable().add(spconv.Identity()).add(layer)
    added = spconv.SparseSequential(OrderedDict(both=both, sum=spconv.AddTable()), last=spconv.RemoveGrid())
    assert len(added) == 3 and added[-3] is added.both
    assert torch.equal(added(x).features, layer(x, add_input=x).features)
    assert torch.equal(spconv.JoinTable()(both(x)).features, torch.cat([x.features, layer(x).features], 1))
    other = tensor()
    torch.testing.assert_close(functional.sparse_add_hash_based(x, other).dense(), x.dense() + other.dense())
    with pytest.raises(ValueError, match="same indices"):
        spconv.AddTable()([x, other])


def test_layers_and_tensors_can_be_copied_and_pickled():
    down, up = spconv.SparseConv3d(5, 7, 2, 2, indice_key="a"), spconv.SparseInverseConv3d(7, 5, 2, "a")
    with torch.no_grad():
        coarse, file = down(tensor()), io.BytesIO()
    torch.save((up, coarse), file)
    for layer, x in (torch.load(io.BytesIO(file.getvalue()), weights_only=False), copy.deepcopy((up, coarse))):
        assert torch.equal(layer(x).features, up(coarse).features)


def test_the_voxel_count_is_recorded_and_optional_in_a_checkpoint():
    layer = spconv.SparseConv3d(5, 7, np.array([2, 2, 2]), 2, record_voxel_count=True)
    layer.load_state_dict(spconv.SparseConv3d(5, 7, 2).state_dict())
    counts = [len(layer(tensor(count=count)).indices) for count in (60, 10)]
    assert layer.get_max_num_voxels().tolist() == [counts[0]]


def test_point_to_voxel(fast_device):
    points = torch.tensor([[0.1, 2.1, 0.6], [9, 0, 0], [0.3, 2.3, 0.8], [1.5, 0.5, 0.1]], device=fast_device)
    voxelizer = PointToVoxel([1, 1, 0.5], [0, 0, 0, 2, 3, 2], 3, 10, 3, fast_device)
    voxels, indices, counts, ids = voxelizer.generate_voxel_with_id(points, empty_mean=True)
    assert voxelizer.grid_size == [4, 3, 2] and indices.tolist() == [[1, 2, 0], [0, 0, 1]] and counts.tolist() == [2, 1]
    torch.testing.assert_close(voxels[0], torch.stack([points[0], points[2], (points[0] + points[2]) / 2]))
    assert not voxelizer(points)[0][1, 1:].any()
    assert gather_features_by_pc_voxel_id(counts, ids, -7).tolist() == [2, -7, 2, 1]


def test_hash_table(fast_device):
    def values(*numbers):
        return torch.tensor(numbers, device=fast_device)

    table = HashTable(fast_device, torch.int64, torch.int64, 8)
    assert table.query(values(1))[1].tolist() == [True]
    table.insert(values(2**40, 3, -5), values(10, 20, 30))
    assert table.insert_exist_keys(values(3, 4), values(21, 0)).tolist() == [0, 1]
    found, missing = table.query(values(3, 9, 2**40))
    assert found[~missing].tolist() == [21, 10] and missing.tolist() == [False, True, False]
    assert table.assign_arange_().item() == 3 and sorted(table.items()[1].tolist()) == [0, 1, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda x: spconv.SubMConv3d(4, 7, 3)(x),
            ValueError,
            r"\[N, 4\], with the layer's input channels, got \[60, 5\]",
        ),
        (lambda x: spconv.SubMConv3d(4, 7, 1)(x), ValueError, "the layer's input channels"),
        (lambda x: spconv.SubMConv2d(5, 7, 3)(x), ValueError, "SubMConv2d: the input must have 2 axes"),
        (lambda x: spconv.SubMConv3d(5, 7, 3)(x.features), TypeError, "must be a SparseConvTensor"),
        (lambda x: spconv.SparseInverseConv3d(5, 7, 2, "a")(x), ValueError, "must name an earlier strided"),
        (lambda x: spconv.SparseConvTensor(x.features, -x.indices, [9] * 3, 2).dense(), ValueError, "must lie in"),
        (lambda x: spconv.SparseConvTensor(x.features, x.indices, [9] * 2, 2), ValueError, r"shape \[N, 3\]"),
        (lambda x: setattr(x, "features", x.features), ValueError, "replace_feature"),
        (lambda x: spconv.SubMConv3d(4, 4, 3, groups=2), NotImplementedError, "groups must be 1"),
        (lambda x: ops.get_indice_pairs, AttributeError, "has no spconv.pytorch.ops.get_indice_pairs"),
    ],
)
def test_bad_use_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(tensor())


def test_the_voxel_generator_for_numpy_counts_z_first():
    import cumm.tensorview as tv
    from spconv import utils

    generator = utils.Point2VoxelCPU3d([1, 1, 1], [0, 0, 0, 4, 3, 2], 4, max_num_voxels=9, max_num_points_per_voxel=2)
    points = torch.tensor([[3.5, 0.5, 1.5, 7], [9, 0, 0, 8], [3.25, 0.25, 1.25, 9], [0, 2, 0, 1]]).numpy()
    voxels, cells, counts = (each.numpy() for each in generator.point_to_voxel(tv.from_numpy(points)))
    assert voxels[..., 3].tolist() == [[7, 9], [1, 0]] and cells.tolist() == [[1, 0, 3], [0, 2, 0]]
    assert counts.tolist() == [2, 1] and not hasattr(utils, "VoxelGenerator")
